//! A large file that is being written.

use std::io;
use std::sync::Arc;

use crate::local::Draft;
use crate::upload::Upload;
use crate::{Error, IoCounters, IoStats, Result};

/// Takes a file's bytes in bounded memory. The file appears at [`Sink::finish`]; a sink that is
/// dropped leaves nothing.
///
/// Its methods block, so call them from [`unblock`](crate::unblock) or a thread of your own.
#[derive(Debug)]
pub struct Sink {
    target: Target,
    path: String,
    written: u64,
    failed: bool,
    counters: Arc<IoCounters>,
}

#[derive(Debug)]
pub(crate) enum Target {
    Local(Draft),
    Remote(Upload),
}

impl Sink {
    pub(crate) fn new(target: Target, path: String, counters: Arc<IoCounters>) -> Self {
        Self { target, path, written: 0, failed: false, counters }
    }

    /// Where the file will be, for messages.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Makes the content durable and gives it its name, replacing any file that has it. The name
    /// is durable after [`Store::sync_folder`](crate::Store::sync_folder).
    pub fn finish(self) -> Result<()> {
        let finished = match self.target {
            _ if self.failed => Err(io::Error::other("an earlier write to the file failed")),
            Target::Local(mut draft) => draft.sync().and_then(|()| draft.replace()),
            Target::Remote(upload) => upload.finish(),
        };
        finished.map_err(|error| Error::io(&self.path, error))?;
        self.counters.add(IoStats::one_write(self.written));
        Ok(())
    }
}

impl io::Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match &mut self.target {
            Target::Local(draft) => draft.write_all(bytes),
            Target::Remote(upload) => upload.write_all(bytes),
        };
        self.failed |= written.is_err();
        self.written += bytes.len() as u64;
        written.map(|()| bytes.len())
    }

    /// Does nothing, since nobody can see the bytes before [`Sink::finish`].
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
