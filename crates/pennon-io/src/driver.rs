//! The one driver of [`Task`].
//!
//! A local task runs from start to end on the calling thread, so that its bytes are still in the
//! processor's cache when it decodes them. A task that would have to wait is parked. The parked
//! tasks then share one round of reads, and go on.

use std::sync::Arc;

use arrow_buffer::Buffer;
use pennon_format::{ByteRange, Fetched, Step, Task};

use crate::coalesce::{Coalescing, ReadPlan};
use crate::local::{LocalFile, Scratch};
use crate::remote::RemoteFile;
use crate::{Error, IoCounters, IoStats, Result};

/// Enough for every Arrow type.
const ARROW_ALIGNMENT: usize = 16;
/// An object store sends this much in a fraction of the time that one more round trip takes.
const SMALL_FILE: u64 = 256 << 10;

/// A file that is open for reading. It must not change while it is.
#[derive(Debug)]
pub struct File {
    pub(crate) source: Source,
    pub(crate) path: String,
    pub(crate) size: u64,
    pub(crate) counters: Arc<IoCounters>,
}

#[derive(Debug)]
pub(crate) enum Source {
    Local(Arc<LocalFile>),
    Remote(RemoteFile),
    /// All of a small file from an object store.
    Held(Buffer),
}

/// A task that has asked for bytes.
struct Waiting<T> {
    index: usize,
    task: T,
    need: Vec<ByteRange>,
    rounds: u64,
}

/// The state of one call to [`File::run_all`].
struct Run<T: Task> {
    outputs: Vec<Option<T::Output>>,
    parked: Vec<Waiting<T>>,
    stats: IoStats,
}

impl File {
    /// Where the file is, for messages.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The bytes of it that are in memory: see [`Store::open_small`](crate::Store::open_small).
    pub fn held_bytes(&self) -> usize {
        match &self.source {
            Source::Held(bytes) => bytes.len(),
            _ => 0,
        }
    }

    pub(crate) async fn hold_if_small(&mut self, counters: Option<&IoCounters>) -> Result<()> {
        if let (Source::Remote(file), ..=SMALL_FILE) = (&self.source, self.size) {
            let read = Box::pin(file.read_one((0..self.size).into())).await;
            let bytes = read.map_err(|error| Error::io(&self.path, error))?;
            let stats = IoStats::one_read(bytes.len());
            self.counters.add(stats);
            counters.inspect(|counters| counters.add(stats));
            // A copy, since the answer may be a small part of the connection's buffer.
            self.source = Source::Held(bytes.as_slice().into());
        }
        Ok(())
    }

    /// Whether the file's name has come to mean another file, or none, since it was opened. An
    /// object store is not asked, and its files count as unchanged.
    pub fn is_stale(&self) -> bool {
        matches!(&self.source, Source::Local(file) if file.is_stale())
    }

    /// Runs one task. The reads are counted in `counters` as well as in the store's.
    pub async fn run<T: Task>(&self, task: T, counters: Option<&IoCounters>) -> Result<T::Output> {
        Ok(self.run_all([task], counters).await?.swap_remove(0))
    }

    /// Runs tasks together, and gives their outputs in order. The reads are counted in `counters`
    /// as well as in the store's.
    pub async fn run_all<T: Task>(
        &self,
        tasks: impl IntoIterator<Item = T>,
        counters: Option<&IoCounters>,
    ) -> Result<Vec<T::Output>> {
        let mut run = Run { outputs: Vec::new(), parked: Vec::new(), stats: IoStats::default() };
        let mut result = self.start(tasks, &mut run);
        while result.is_ok() && !run.parked.is_empty() {
            result = Box::pin(self.resume(&mut run)).await;
        }
        self.counters.add(run.stats);
        counters.inspect(|counters| counters.add(run.stats));
        result.map(|()| run.outputs.into_iter().map(|done| done.expect("none is parked")).collect())
    }

    fn start<T: Task>(&self, tasks: impl IntoIterator<Item = T>, run: &mut Run<T>) -> Result<()> {
        let tasks = tasks.into_iter();
        run.outputs.reserve_exact(tasks.size_hint().0);
        let mut scratch = Scratch::borrow();
        for (index, mut task) in tasks.enumerate() {
            run.outputs.push(None);
            let step = task.advance(&[]);
            self.go_on(
                Waiting { index, task, need: Vec::new(), rounds: 0 },
                step,
                run,
                &mut scratch,
            )?;
        }
        Ok(())
    }

    /// Takes a task on from `step` until it is done or has to be parked.
    fn go_on<T: Task>(
        &self,
        mut waiting: Waiting<T>,
        mut step: pennon_format::Result<Step<T::Output>>,
        run: &mut Run<T>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        loop {
            waiting.need = match step.map_err(|error| Error::format(&self.path, error))? {
                Step::Need(need) => need,
                Step::Done(output) => {
                    run.outputs[waiting.index] = Some(output);
                    return Ok(());
                }
            };
            if let Some(range) = waiting.need.iter().find(|range| range.end() > self.size) {
                return Err(self.past_the_end(range));
            }
            if waiting.need.iter().all(|range| range.len == 0) {
                step = waiting.task.advance(&vec![Fetched::Borrowed(&[]); waiting.need.len()]);
                continue;
            }
            if let Source::Held(bytes) = &self.source {
                let part = |range: &ByteRange| &bytes[range.offset as usize..range.end() as usize];
                let parts: Vec<_> = waiting.need.iter().map(part).map(Fetched::Borrowed).collect();
                step = waiting.task.advance(&parts);
                continue;
            }
            waiting.rounds += 1;
            run.stats.rounds = run.stats.rounds.max(waiting.rounds);
            let advanced = match &self.source {
                Source::Local(file) => scratch
                    .read_warm(file, &waiting.need, &mut run.stats, |got| waiting.task.advance(got))
                    .map_err(|error| Error::io(&self.path, error))?,
                _ => None,
            };
            let Some(advanced) = advanced else {
                run.parked.push(waiting);
                return Ok(());
            };
            step = advanced;
        }
    }

    /// Reads what all parked tasks need, and takes each of them on.
    async fn resume<T: Task>(&self, run: &mut Run<T>) -> Result<()> {
        let parked = std::mem::take(&mut run.parked);
        let ranges: Vec<_> = parked.iter().flat_map(|waiting| &waiting.need).copied().collect();
        let mut plan = ReadPlan::default();
        let buffers = match &self.source {
            Source::Local(file) => {
                plan.fill(&ranges, Coalescing::LOCAL);
                file.read_cold(&plan.reads).await
            }
            Source::Remote(file) => {
                plan.fill(&ranges, Coalescing::REMOTE);
                file.read(&plan.reads).await
            }
            Source::Held(_) => unreachable!("a task never waits for a file in memory"),
        };
        let buffers = buffers.map_err(|error| Error::io(&self.path, error))?;
        run.stats.reads += plan.reads.len() as u64;
        run.stats.bytes_read += plan.bytes();

        let mut scratch = Scratch::borrow();
        let mut parts = ranges.iter().zip(&plan.read_of).map(|(range, &read)| match range.len {
            0 => Fetched::Borrowed(&[]),
            _ => part_of(&buffers[read], plan.reads[read].offset, range),
        });
        for mut waiting in parked {
            let fetched: Vec<_> = parts.by_ref().take(waiting.need.len()).collect();
            let step = waiting.task.advance(&fetched);
            self.go_on(waiting, step, run, &mut scratch)?;
        }
        Ok(())
    }

    #[cold]
    fn past_the_end(&self, range: &ByteRange) -> Error {
        let (start, end, size) = (range.offset, range.end(), self.size);
        let message = format!("bytes {start}..{end} lie outside the file, which has {size}");
        Error::format(&self.path, pennon_format::Error::corrupt(message))
    }
}

/// The bytes of `range` in a buffer that was read from `offset`. They are shared only if holding
/// on to them pins little else.
fn part_of<'a>(buffer: &'a Buffer, offset: u64, range: &ByteRange) -> Fetched<'a> {
    let (start, len) = ((range.offset - offset) as usize, range.len as usize);
    let bytes = &buffer[start..start + len];
    if range.keep
        && len >= buffer.len() / 2
        && bytes.as_ptr().addr().is_multiple_of(ARROW_ALIGNMENT)
    {
        Fetched::Shared(buffer.slice_with_length(start, len))
    } else {
        Fetched::Borrowed(bytes)
    }
}
