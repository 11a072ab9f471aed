//! Sorted runs in one temporary file, which has no name and so cannot be left behind.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::scalar::values::{Entries, Values};

/// All runs are written before the first is read.
pub(super) struct Spill {
    file: File,
    runs: Vec<VecDeque<Block>>,
}

struct Block {
    position: u64,
    rows: usize,
    /// For the keys and the values, the length of their data unless they are words.
    data: [Option<usize>; 2],
}

impl Spill {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: pennon_io::spill_file(folder)?, runs: Vec::new() })
    }

    pub(super) fn runs(&self) -> usize {
        self.runs.len()
    }

    pub(super) fn write_run(&mut self, blocks: Vec<Entries>) -> io::Result<()> {
        let run = blocks.into_iter().map(|block| {
            let (position, rows) = (self.file.stream_position()?, block.len());
            Ok(Block {
                position,
                rows,
                data: [self.write(&block.keys)?, self.write(&block.values)?],
            })
        });
        let run = run.collect::<io::Result<_>>()?;
        self.runs.push(run);
        Ok(())
    }

    pub(super) fn next_block(&mut self, run: usize) -> io::Result<Option<Entries>> {
        let Some(Block { position, rows, data }) = self.runs[run].pop_front() else {
            return Ok(None);
        };
        self.file.seek(SeekFrom::Start(position))?;
        let mut read = |data| -> io::Result<_> {
            Ok(match data {
                None => Values::Words(self.read(rows)?),
                Some(len) => Values::Bytes { offsets: self.read(rows + 1)?, data: self.read(len)? },
            })
        };
        Ok(Some(Entries { keys: read(data[0])?, values: read(data[1])? }))
    }

    fn write(&mut self, values: &Values) -> io::Result<Option<usize>> {
        match values {
            Values::Words(words) => self.file.write_all(cast_slice(words)).map(|()| None),
            Values::Bytes { offsets, data } => {
                self.file.write_all(cast_slice(offsets))?;
                self.file.write_all(data).map(|()| Some(data.len()))
            }
        }
    }

    fn read<T: Pod>(&mut self, len: usize) -> io::Result<Vec<T>> {
        let mut items = vec![T::zeroed(); len];
        self.file.read_exact(cast_slice_mut(&mut items))?;
        Ok(items)
    }
}
