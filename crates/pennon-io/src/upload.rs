//! Writes a file of any size to an object store, in bounded memory.

use std::collections::VecDeque;
use std::io;

use futures::FutureExt;
use futures::future::join_all;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayloadMut};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::background;
use crate::remote::RemoteFile;

/// Some stores want parts of equal size.
const PART_BYTES: usize = 16 << 20;
/// As many as S3 takes.
const MOST_PARTS: usize = 10_000;
const PARTS_IN_FLIGHT: usize = 4;

/// A file on its way to a store: one put if it is small, else parts. Its methods block.
pub(crate) struct Upload {
    file: RemoteFile,
    runtime: Option<Handle>,
    part: PutPayloadMut,
    parts_sent: usize,
    multipart: Option<Box<dyn MultipartUpload>>,
    sending: VecDeque<JoinHandle<object_store::Result<()>>>,
}

impl Upload {
    pub(crate) fn new(file: RemoteFile) -> Self {
        let runtime = Handle::try_current().ok();
        let (parts_sent, multipart, sending) = Default::default();
        Self { file, runtime, part: Self::new_part(), parts_sent, multipart, sending }
    }

    fn new_part() -> PutPayloadMut {
        PutPayloadMut::new().with_block_size(256 << 10)
    }

    pub(crate) fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.part.content_length() == PART_BYTES {
                self.send_part()?;
            }
            let (now, later) =
                bytes.split_at(bytes.len().min(PART_BYTES - self.part.content_length()));
            self.part.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    fn send_part(&mut self) -> io::Result<()> {
        if self.parts_sent == MOST_PARTS {
            let limit = "a file in an object store can have at most 156 GiB";
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
        }
        self.parts_sent += 1;
        self.wait_until(PARTS_IN_FLIGHT - 1)?;
        let runtime = self.runtime.as_ref().ok_or_else(no_runtime)?;
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => {
                let (remote, path) = (&self.file.remote, &self.file.path);
                let started = runtime.block_on(remote.store()?.put_multipart(path));
                none.insert(remote.checked(started)?)
            }
        };
        let part = std::mem::replace(&mut self.part, Self::new_part());
        self.sending.push_back(runtime.spawn(multipart.put_part(part.freeze())));
        Ok(())
    }

    fn wait_until(&mut self, sending: usize) -> io::Result<()> {
        while self.sending.len() > sending
            && let Some(oldest) = self.sending.pop_front()
        {
            self.file.remote.checked(wait(&self.runtime, oldest)??)?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        if self.multipart.is_some() {
            self.send_part()?;
            self.wait_until(0)?;
        }
        let whole = std::mem::take(&mut self.part).freeze();
        let (remote, path) = (&self.file.remote, &self.file.path);
        remote.checked(match &mut self.multipart {
            Some(multipart) => wait(&self.runtime, multipart.complete())?,
            None => wait(&self.runtime, remote.store()?.put(path, whole))?,
        })?;
        self.multipart = None;
        Ok(())
    }
}

fn wait<T>(runtime: &Option<Handle>, request: impl Future<Output = T>) -> io::Result<T> {
    match runtime {
        Some(runtime) => Ok(runtime.block_on(request)),
        None => request.now_or_never().ok_or_else(no_runtime),
    }
}

fn no_runtime() -> io::Error {
    io::Error::other("writing to this store needs a tokio runtime")
}

impl Drop for Upload {
    fn drop(&mut self) {
        let (Some(mut multipart), Some(runtime)) = (self.multipart.take(), &self.runtime) else {
            return;
        };
        let sending = std::mem::take(&mut self.sending);
        sending.iter().for_each(JoinHandle::abort);
        background::start(runtime, async move {
            // A part that arrives after the abort would be kept, and charged for.
            join_all(sending).await;
            drop(multipart.abort().await);
        });
    }
}

/// An upload in parts holds its client, whose `Debug` shows credentials.
impl std::fmt::Debug for Upload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Upload").field(&self.file).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use object_store::memory::InMemory;

    use super::*;
    use crate::remote::{Client, Remote};

    #[test]
    fn a_part_too_many_is_refused_with_the_limit() {
        let remote = Remote::Given(Client::new(Arc::new(InMemory::new())));
        let mut upload = Upload::new(RemoteFile { remote, path: "large".into() });
        upload.parts_sent = MOST_PARTS;
        let error = upload.write_all(&vec![0; PART_BYTES + 1]).unwrap_err();
        assert!(error.to_string().ends_with(&format!("{} GiB", (MOST_PARTS * PART_BYTES) >> 30)));
    }
}
