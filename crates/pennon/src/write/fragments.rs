//! Writes rows into new data files.
//!
//! Three things overlap: fetching the next input, encoding the present one, and finishing and
//! syncing the files before.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_array::RecordBatch;
use futures::future::{BoxFuture, Either, join_all, select};
use pennon_file::{FileWriter, WriteOptions};
use pennon_io::{unblock, unblock_briefly};
use pennon_table::layout::{DATA_DIR, new_data_file_name};
use pennon_table::{DataFile, FileColumns, Fragment};

use super::dictionaries::Dictionaries;
use super::shape::Converted;
use super::watch::{FragmentEvent, Watcher};
use super::{Shape, Source};
use crate::commit::Litter;
use crate::file::{Encoder, write_error};
use crate::{Error, Result};

/// The files that an object store is sent while the next is encoded.
const UPLOADS: usize = 3;
/// So little input is encoded in less time than it takes to hand it to another thread and back.
const BRIEF_BYTES: usize = 64 << 10;

/// How new data files are written.
#[derive(Clone, Debug, Default)]
pub(crate) struct FileSettings {
    pub(crate) options: WriteOptions,
    pub(crate) limits: Limits,
    pub(crate) watcher: Option<Watcher>,
    /// Whether nothing reads the files before [`Litter::sync`], so that the last may be under way.
    pub(crate) unread: bool,
}

/// When a file is full.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) rows: u64,
    pub(crate) bytes: u64,
    /// Whether it is also full when a dictionary runs out of keys.
    pub(crate) keys: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { rows: 1 << 20, bytes: 90 << 30, keys: true }
    }
}

impl Limits {
    /// As much as a fragment can hold.
    pub(crate) const NONE: Self = Self { rows: u64::MAX, bytes: u64::MAX, keys: false };

    fn check(self) -> Result<()> {
        match self {
            Self { rows: 0, .. } => Err(Error::invalid("max_rows_per_file must be at least 1")),
            Self { bytes: 0, .. } => Err(Error::invalid("max_bytes_per_file must be at least 1")),
            _ => Ok(()),
        }
    }
}

/// Writes all of `source`. The files and their names are durable after [`Litter::sync`].
pub(crate) async fn write(
    litter: &Arc<Litter>,
    mut source: Source,
    shape: &Arc<Shape>,
    settings: &FileSettings,
) -> Result<Vec<Fragment>> {
    let FileSettings { mut options, limits, watcher, unread } = settings.clone();
    limits.check()?;
    // Rows that wait for their page do not count as written, so few may wait if files are small.
    if limits.bytes < Limits::default().bytes {
        let columns = shape.schema.column_owners(options.version).len() as u64;
        let waiting = options.data_cache_bytes.unwrap_or(columns * (8 << 20));
        options.data_cache_bytes = Some(waiting.min(limits.bytes / 4));
    }
    let stop = Stop::default();
    let mut files = Files {
        filler: Some(Box::new(Filler {
            litter: litter.clone(),
            shape: shape.clone(),
            options: options.clone(),
            limits: Limits { rows: limits.rows.min(u32::MAX.into()), ..limits },
            stop: stop.0.clone(),
            input: VecDeque::new(),
            converted: Box::new(std::iter::empty()),
            rest: None,
            open: None,
            may_start: watcher.is_none(),
        })),
        watcher,
        finishing: VecDeque::new(),
        most_finishing: if litter.store.is_local() { 1 } else { UPLOADS },
        unread,
        brief_bytes: litter.store.is_local().then_some(BRIEF_BYTES),
        fragments: Vec::new(),
    };
    let copied = files.copy(&mut source, &stop).await;
    // Also after a failure, so that no file appears once the litter has been swept.
    let finished = files.wait().await;
    copied.and(finished)?;

    if files.fragments.is_empty() {
        // No file has checked that this version can hold the schema.
        let empty = FileWriter::new(std::io::sink(), &shape.schema, &options);
        empty.map_err(|error| write_error(DATA_DIR, error))?;
    }
    Ok(files.fragments)
}

/// Tells the encoding thread to stop at the next batch. Dropping it does so too.
#[derive(Default)]
struct Stop(Arc<AtomicBool>);

impl Drop for Stop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

struct Files {
    /// Away while it works on another thread.
    filler: Option<Box<Filler>>,
    watcher: Option<Watcher>,
    finishing: VecDeque<BoxFuture<'static, Result<Fragment>>>,
    most_finishing: usize,
    unread: bool,
    /// How much more input may come while the write still counts as brief.
    brief_bytes: Option<usize>,
    fragments: Vec<Fragment>,
}

impl Files {
    async fn copy(&mut self, source: &mut Source, stop: &Stop) -> Result<()> {
        let mut next = source.next_group().await?;
        while let Some(group) = next {
            let (encode, fetch) = (Box::pin(self.encode(group)), Box::pin(source.next_group()));
            next = match select(encode, fetch).await {
                Either::Left((encoded, fetch)) => {
                    encoded?;
                    fetch.await?
                }
                Either::Right((fetched, encode)) => {
                    stop.0.store(fetched.is_err(), Relaxed);
                    let encoded = encode.await;
                    fetched.and_then(|next| encoded.map(|()| next))?
                }
            };
        }
        match self.filler.take().and_then(|filler| filler.open) {
            Some(last) => self.finish(last, self.unread).await,
            None => Ok(()),
        }
    }

    async fn encode(&mut self, group: Vec<RecordBatch>) -> Result<()> {
        // Runs take next to no memory until they are expanded.
        let take = |left: usize, batch: &RecordBatch| {
            left.checked_sub(batch.get_array_memory_size().max(8 * batch.num_rows()))
        };
        self.brief_bytes = self.brief_bytes.and_then(|left| group.iter().try_fold(left, take));
        let mut group = Some(group);
        while let Some(mut filler) = self.filler.take() {
            filler.input.extend(group.take().into_iter().flatten());
            let fill = move || Result::<_>::Ok((filler.fill()?, filler));
            let (outcome, filler) = blocking(self.brief_bytes.is_some(), fill).await?;
            let filler = self.filler.insert(filler);
            match outcome {
                Filled::Nothing => break,
                Filled::ReadyToStart => {
                    self.watcher.iter().try_for_each(|it| it.tell(FragmentEvent::Starting))?;
                    filler.may_start = true;
                }
                Filled::File(full) => {
                    filler.may_start = self.watcher.is_none();
                    self.finish(*full, false).await?;
                }
            }
        }
        Ok(())
    }

    /// Starts to finish `file`, and waits for the oldest if too many are being finished. A watcher
    /// hears of each file before the next starts.
    async fn finish(&mut self, file: NewFile, leave_under_way: bool) -> Result<()> {
        if let Some(watcher) = self.watcher.clone() {
            let fragment = unblock(move || file.finish(false)).await?;
            watcher.tell(FragmentEvent::Written(&fragment))?;
            self.fragments.push(fragment);
            return Ok(());
        }
        let is_brief = leave_under_way && self.brief_bytes.is_some();
        self.finishing.push_back(blocking(is_brief, move || file.finish(leave_under_way)));
        if self.finishing.len() > self.most_finishing
            && let Some(oldest) = self.finishing.pop_front()
        {
            self.fragments.push(oldest.await?);
        }
        Ok(())
    }

    async fn wait(&mut self) -> Result<()> {
        for finished in join_all(self.finishing.drain(..)).await {
            self.fragments.push(finished?);
        }
        Ok(())
    }
}

/// Runs `work`, which blocks. It starts at once, or if it `is_brief`, when it is awaited.
fn blocking<T: Send + 'static>(
    is_brief: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> BoxFuture<'static, T> {
    match is_brief {
        true => Box::pin(unblock_briefly(work)),
        false => Box::pin(unblock(work)),
    }
}

/// Fills one file after another. Its work blocks.
struct Filler {
    litter: Arc<Litter>,
    shape: Arc<Shape>,
    options: WriteOptions,
    limits: Limits,
    stop: Arc<AtomicBool>,
    input: VecDeque<RecordBatch>,
    converted: Converted,
    /// What is left of the batch being written, and the most rows to write at once.
    rest: Option<(RecordBatch, usize)>,
    open: Option<NewFile>,
    /// Unset while a watcher has yet to hear of the next file.
    may_start: bool,
}

/// Why a [`Filler`] has stopped.
enum Filled {
    /// The input has run out.
    Nothing,
    ReadyToStart,
    File(Box<NewFile>),
}

impl Filler {
    /// Writes until the input runs out, or until a file is full, which it then gives.
    fn fill(&mut self) -> Result<Filled> {
        while !self.stop.load(Relaxed) {
            let Some((batch, step)) = self.next_batch()? else { break };
            if !self.may_start {
                self.rest = Some((batch, step));
                return Ok(Filled::ReadyToStart);
            }
            let mut file = self.open.take().map_or_else(|| self.start_file(), Ok)?;
            if self.limits.keys && !file.dictionaries.admit(&batch)? {
                self.rest = Some((batch, step));
                return Ok(Filled::File(file.into()));
            }
            let room = (self.limits.rows - file.encoder.rows()) as usize;
            let (rows, all) = (batch.num_rows().min(step).min(room), batch.num_rows());
            file.encoder.write(&if rows == all { batch.clone() } else { batch.slice(0, rows) })?;
            self.rest = (rows < all).then(|| (batch.slice(rows, all - rows), step));
            if rows == room || file.encoder.bytes_written() >= self.limits.bytes {
                return Ok(Filled::File(file.into()));
            }
            self.open = Some(file);
        }
        Ok(Filled::Nothing)
    }

    fn next_batch(&mut self) -> Result<Option<(RecordBatch, usize)>> {
        while self.rest.is_none() {
            let Some(batch) = self.converted.next().transpose()? else {
                let Some(input) = self.input.pop_front() else { break };
                self.converted = self.shape.convert(&input)?;
                continue;
            };
            // A file overshoots its size by about one step.
            let steps = (8 * batch.get_array_memory_size() as u64).div_ceil(self.limits.bytes);
            let step = (batch.num_rows() as u64).div_ceil(steps.max(1)) as usize;
            self.rest = (step > 0).then_some((batch, step));
        }
        Ok(self.rest.take())
    }

    fn start_file(&self) -> Result<NewFile> {
        let name = new_data_file_name();
        let sink = self.litter.store.create(&format!("{DATA_DIR}/{name}"))?;
        let encoder = Encoder::new(sink, &self.shape.schema, &self.options)?;
        let (version, litter) = (self.options.version, self.litter.clone());
        Ok(NewFile { encoder, name, version, litter, dictionaries: Dictionaries::default() })
    }
}

struct NewFile {
    encoder: Encoder,
    dictionaries: Dictionaries,
    name: String,
    version: pennon_format::FileVersion,
    litter: Arc<Litter>,
}

impl NewFile {
    fn finish(self, leave_under_way: bool) -> Result<Fragment> {
        // Noted first, since a store that reports a failure may have made the file all the same.
        self.litter.add([format!("{DATA_DIR}/{}", self.name)]);
        let (sink, summary) = self.encoder.end()?;
        match leave_under_way {
            true => self.litter.start_finish(sink),
            false => sink.finish()?,
        }
        let columns = Arc::new(FileColumns::in_order(self.version, &summary.fields));
        Ok(Fragment::new(vec![DataFile::new(self.name, columns, summary.size)], summary.rows)?)
    }
}
