//! One nameless file that holds a list of batches for each range. It goes when it is dropped.
//!
//! A block is where the range's block before it starts, its own length, and an Arrow stream. So
//! memory holds only the start of each range's last block, however much is spilled.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;

use crate::tasks::lock;
use crate::{Error, Result};

const HEADER: usize = 16;
/// A batch may be a small slice of large arrays.
const MOST_RESERVED: usize = 4 << 20;
const NONE: u64 = u64::MAX;

pub(super) struct Spill {
    folder: PathBuf,
    blocks: Mutex<Blocks>,
}

/// The blocks of a range that are still to be read, once they have been looked up.
#[derive(Default)]
pub(super) struct Unread(Option<Vec<(u64, u64)>>);

struct Blocks {
    file: File,
    last: Vec<u64>,
}

impl Spill {
    /// This blocks.
    pub(super) fn new(folder: PathBuf, ranges: usize) -> Result<Self> {
        let failed = |source| Error::Io { path: folder.display().to_string(), source };
        let file = pennon_io::spill_file(&folder).map_err(failed)?;
        Ok(Self { folder, blocks: Mutex::new(Blocks { file, last: vec![NONE; ranges] }) })
    }

    fn blocks(&self) -> MutexGuard<'_, Blocks> {
        lock(&self.blocks)
    }

    fn attempt<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Result<T> {
        work().map_err(|source| Error::Io { path: self.folder.display().to_string(), source })
    }

    /// This blocks.
    pub(super) fn append(&self, range: usize, batch: &RecordBatch) -> Result<()> {
        self.attempt(|| {
            let mut start =
                Vec::with_capacity(HEADER + batch.get_array_memory_size().min(MOST_RESERVED));
            start.resize(HEADER, 0);
            let block = StreamWriter::try_new(start, batch.schema_ref());
            let block = block.and_then(|mut all| all.write(batch).and_then(|()| all.into_inner()));
            let mut block = block.map_err(io::Error::other)?;
            let (length, mut blocks) = ((block.len() - HEADER) as u64, self.blocks());
            let start = blocks.file.seek(SeekFrom::End(0))?;
            let before = std::mem::replace(&mut blocks.last[range], start);
            block[..HEADER].copy_from_slice([before, length].map(u64::to_le_bytes).as_flattened());
            blocks.file.write_all(&block)
        })
    }

    /// The next batches of `range`, of about `limit` bytes together. This blocks.
    pub(super) fn read(
        &self,
        range: usize,
        rest: &mut Unread,
        limit: usize,
    ) -> Result<Vec<RecordBatch>> {
        self.attempt(|| {
            let extents = match &mut rest.0 {
                Some(extents) => extents,
                unknown => unknown.insert(self.extents(range)?),
            };
            let (mut batches, mut bytes) = (Vec::new(), 0);
            while let Some(extent) = extents.pop_if(|_| bytes <= limit as u64) {
                bytes += extent.1;
                batches.push(self.batch(extent)?);
            }
            Ok(batches)
        })
    }

    /// The start and the length of each stream of `range`, the last one first.
    fn extents(&self, range: usize) -> io::Result<Vec<(u64, u64)>> {
        let (mut extents, mut start) = (Vec::new(), self.blocks().last[range]);
        while start != NONE {
            let mut header = [[0; 8]; 2];
            self.read_at(start, header.as_flattened_mut())?;
            let [before, length] = header.map(u64::from_le_bytes);
            extents.push((start + HEADER as u64, length));
            start = before;
        }
        Ok(extents)
    }

    fn batch(&self, (start, length): (u64, u64)) -> io::Result<RecordBatch> {
        let mut stream = vec![0u8; length as usize];
        self.read_at(start, &mut stream)?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(stream));
        Ok(batch.map_err(io::Error::other)?.ok_or(io::ErrorKind::UnexpectedEof)?)
    }

    fn read_at(&self, start: u64, bytes: &mut [u8]) -> io::Result<()> {
        let file = &mut self.blocks().file;
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(bytes)
    }
}
