//! Sorts any number of entries by key within a memory budget.

mod memory;
mod merger;
mod radix;
mod spill;

use std::io;
use std::path::PathBuf;

pub(super) use self::memory::{sort, sort_pairs, weight};
pub(super) use self::merger::Merger;
pub(super) use self::radix::{Pair, cut};
use self::spill::Spill;
use super::values::Entries;
use crate::{BuildOptions, Error, Result};

/// The size of the blocks in which entries are spilled, merged and written. The budget holds one
/// block of each of some hundred runs.
pub(super) fn block_bytes(budget: usize) -> usize {
    (budget / 512).clamp(1 << 10, 4 << 20)
}

pub(super) struct Sorter {
    pieces: Vec<Entries>,
    weight: usize,
    budget: usize,
    threads: usize,
    spill: Option<Spill>,
    spill_folder: PathBuf,
}

impl Sorter {
    pub(super) fn new(budget: usize, options: &BuildOptions) -> Self {
        let (threads, spill_folder) = (options.threads, options.spill_folder.clone());
        Self { pieces: Vec::new(), weight: 0, budget, threads, spill: None, spill_folder }
    }

    pub(super) fn push(&mut self, entries: Entries) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        self.weight += weight(&entries);
        self.pieces.push(entries);
        if self.weight > self.budget {
            self.spill_run().map_err(|error| self.blame(error))?;
        }
        Ok(())
    }

    /// Hands all entries to `sink` in order, in blocks that are not empty.
    pub(super) fn finish(mut self, mut sink: impl FnMut(Entries) -> Result<()>) -> Result<()> {
        if self.spill.is_some() {
            self.spill_run().map_err(|error| self.blame(error))?;
        }
        let Some(mut spill) = self.spill.take() else {
            return self.sorted().into_iter().try_for_each(sink);
        };
        let mut merger = Merger::new(spill.runs(), self.threads, block_bytes(self.budget));
        while let Some(run) = merger.wanted() {
            let block = spill.next_block(run).map_err(|error| self.blame(error))?;
            merger.supply(block).into_iter().try_for_each(&mut sink)?;
        }
        Ok(())
    }

    fn sorted(&mut self) -> Vec<Entries> {
        self.weight = 0;
        sort(std::mem::take(&mut self.pieces), self.threads, block_bytes(self.budget))
    }

    fn spill_run(&mut self) -> io::Result<()> {
        let run = self.sorted();
        match &mut self.spill {
            Some(spill) => spill.write_run(run),
            none => none.insert(Spill::new(&self.spill_folder)?).write_run(run),
        }
    }

    fn blame(&self, error: io::Error) -> Error {
        Error::io(format_args!("a spill file in {}", self.spill_folder.display()), error)
    }
}
