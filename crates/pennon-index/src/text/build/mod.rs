//! Builds a text segment from rows.
//!
//! Rows wait until there are enough for a round, in which each thread inverts a share of them into
//! a [`Shard`] of its own. When the shards fill the memory budget they are written as one
//! partition, so nothing is spilled and a search meets few partitions, however many cores built it.

mod shard;

use std::mem::take;

use arrow_array::{Array, ArrayRef};
use pennon_format::Error as Fault;

use self::shard::Shard;
use super::write::{Documents, PartitionWriter, SegmentWriter};
use super::{TextSettings, Tokenizer};
use crate::parallel::try_parallel;
use crate::{BuildOptions, Folder, Result, SegmentBuilder, StoredFile};

/// The text that a thread inverts in one round, if the budget allows.
const SHARE_BYTES: usize = 4 << 20;
/// Less text than this is not worth a thread.
const LEAST_SHARE_BYTES: usize = 32 << 10;
/// Each shard has a vocabulary of its own, which a smaller part of the budget would not repay.
const LEAST_SHARD_BYTES: usize = 16 << 20;
/// Documents are numbered in 32 bits, and a round adds far fewer than this.
const MOST_DOCUMENTS: usize = 1 << 31;

struct Builder {
    /// Absent after a failure.
    segment: Option<SegmentWriter>,
    tokenizer: Tokenizer,
    shards: Vec<Shard>,
    /// What the shards may hold. The rest of the budget is for a round, and for writing.
    shard_bytes: usize,
    round_bytes: usize,
    waiting: Vec<ArrayRef>,
    waiting_ids: Vec<u64>,
    waiting_bytes: usize,
}

pub(crate) fn builder(
    settings: &TextSettings,
    folder: Folder,
    options: &BuildOptions,
) -> Result<Box<dyn SegmentBuilder>> {
    let tokenizer = Tokenizer::new(settings)?;
    let shard_bytes = options.memory_bytes / 2;
    let shards = options.threads.clamp(1, (shard_bytes / LEAST_SHARD_BYTES).max(2));
    Ok(Box::new(Builder {
        segment: Some(SegmentWriter::new(settings, folder, options)),
        shards: (0..shards).map(|_| Shard::new(&tokenizer, settings.with_position)).collect(),
        tokenizer,
        shard_bytes,
        round_bytes: (shards * SHARE_BYTES).min(options.memory_bytes / 64).max(LEAST_SHARE_BYTES),
        waiting: Vec::new(),
        waiting_ids: Vec::new(),
        waiting_bytes: 0,
    }))
}

impl Builder {
    /// Inverts the rows that wait.
    fn run_round(&mut self) -> Result<()> {
        let (pieces, ids) = (take(&mut self.waiting), take(&mut self.waiting_ids));
        let threads =
            (take(&mut self.waiting_bytes) / LEAST_SHARE_BYTES).clamp(1, self.shards.len());
        try_parallel(self.shards[..threads].iter_mut().enumerate(), threads, |(number, shard)| {
            let share = ids.len() * number / threads..ids.len() * (number + 1) / threads;
            let mut first = 0;
            for piece in &pieces {
                let rows = share.start.max(first)..share.end.min(first + piece.len());
                if !rows.is_empty() {
                    shard.add(&piece.slice(rows.start - first, rows.len()), &ids[rows])?;
                }
                first += piece.len();
            }
            Ok(())
        })?;
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.shards.iter().map(Shard::size).sum::<usize>() > self.shard_bytes
            || self.shards.iter().map(Shard::documents).sum::<usize>() > MOST_DOCUMENTS
    }

    /// Empties the shards into a partition, unless they have no documents.
    fn flush(&mut self) -> Result<SegmentWriter> {
        let segment = self.segment.take().ok_or_else(|| Fault::invalid("the build has failed"))?;
        let mut documents = Documents::default();
        let shards: Vec<Shard> = self
            .shards
            .iter_mut()
            .map(|shard| shard.take(&self.tokenizer, &mut documents))
            .collect();
        if documents.ids.is_empty() {
            return Ok(segment);
        }
        let mut partition = PartitionWriter::new(segment, documents)?;
        partition.write(&shards)?;
        drop(shards);
        partition.finish()
    }
}

impl SegmentBuilder for Builder {
    fn push(&mut self, values: &ArrayRef, ids: &[u64]) -> Result<()> {
        if values.len() != ids.len() {
            let (values, ids) = (values.len(), ids.len());
            return Err(Fault::invalid(format_args!("{values} values came with {ids} ids")).into());
        }
        let bytes = values.to_data().get_slice_memory_size().map_err(Fault::invalid)?;
        let row_bytes = bytes / ids.len().max(1) + size_of::<u64>();
        let mut done = 0;
        while done < ids.len() {
            let room = (self.round_bytes - self.waiting_bytes).div_ceil(row_bytes);
            let rows = room.min(ids.len() - done);
            self.waiting.push(values.slice(done, rows));
            self.waiting_ids.extend(&ids[done..done + rows]);
            self.waiting_bytes += rows * row_bytes;
            done += rows;
            if self.waiting_bytes >= self.round_bytes {
                self.run_round().inspect_err(|_| self.segment = None)?;
                if self.is_full() {
                    self.segment = Some(self.flush()?);
                }
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<StoredFile>> {
        self.run_round()?;
        self.flush()?.finish()
    }
}
