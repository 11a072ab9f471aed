//! Reads the files, and keeps what has been learned about them.
//!
//! A plan is made from the first block of each file, and rows are converted by it while every value
//! is still looked at. If one changes the plan, the rest is read for what else it shows, and the
//! rows are asked for again. So the result is that of the plan for all the values, wherever they
//! stand, and most files are read once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::block::{Block, Fault, Job, Outcome};
use super::file::{Blocks, File};
use super::parallel::InOrder;
use super::plan::Plan;
use super::source::Source;
use super::text::records::Tidied;
use super::types::Members;
use crate::args::TextOptions;
use crate::error::{Error, Result, Within, catching};
use crate::interrupt;
use crate::progress::Meter;

pub(super) struct Survey {
    pub files: Arc<[File]>,
    /// The columns of each file.
    pub found: Vec<Members>,
    /// Of each file, in the latest pass.
    pub tallies: Vec<Tally>,
    /// The columns of the table that takes the rows.
    pub table: Option<SchemaRef>,
    options: Arc<TextOptions>,
    block_bytes: usize,
    known: Known,
    are_encodings_known: bool,
    /// Whether the latest pass has failed in a way that another will not.
    may_do_better: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub rows: u64,
    pub tidied: Tidied,
    /// The line of the last row, if that looks like a row of totals.
    pub totals: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Known {
    Nothing,
    FirstBlocks,
    All,
}

/// One reading of the files.
pub(super) struct Pass {
    outcomes: InOrder<(usize, Result<Outcome, Fault>)>,
    plan: Option<Arc<Plan>>,
    converts: Arc<AtomicBool>,
    _meter: Meter,
}

impl Survey {
    pub fn new(
        sources: Vec<Source>,
        options: TextOptions,
        table: Option<SchemaRef>,
        block_bytes: usize,
    ) -> Result<Self> {
        let files = sources.into_iter().map(|source| File::new(source, &options, false));
        Ok(Self {
            files: files.collect::<Result<_>>()?,
            found: Vec::new(),
            tallies: Vec::new(),
            options: Arc::new(options),
            table,
            block_bytes,
            known: Known::Nothing,
            are_encodings_known: false,
            may_do_better: false,
        })
    }

    /// The plan for what is known now.
    pub fn plan(&self) -> Result<Plan> {
        Plan::new(&self.files, &self.found, &self.options, self.table.as_deref())
    }

    /// Whether to [`start`](Self::start) again after a failure.
    pub fn may_do_better(&mut self) -> bool {
        std::mem::take(&mut self.may_do_better)
    }

    /// Reads as much as a plan needs, and starts to read the rows by it.
    pub fn start(&mut self) -> Result<(SchemaRef, Pass)> {
        let plan = loop {
            match self.read_for_plan() {
                Err(_) if self.may_do_better() => {}
                plan => break Arc::new(plan?),
            }
        };
        Ok((plan.schema.clone(), self.pass(Some(plan), usize::MAX)))
    }

    fn read_for_plan(&mut self) -> Result<Plan> {
        if self.known == Known::Nothing {
            self.found = vec![Members::default(); self.files.len()];
            for (file, found) in self.files.iter().zip(&mut self.found) {
                for name in file.dialect().iter().flat_map(|dialect| &dialect.names) {
                    found.place(name).within(&file.source.name)?;
                }
            }
            let mut pass = self.pass(None, 1);
            while self.take(&mut pass)?.is_some() {}
            self.known = Known::FirstBlocks;
        }
        match self.plan() {
            // A later value may settle a doubt, or bring a column that is asked for.
            Err(_) if self.known != Known::All => {
                let mut pass = self.pass(None, usize::MAX);
                self.finish(&mut pass)?;
                self.plan()
            }
            plan => plan,
        }
    }

    /// Reads up to so many `blocks` of each file.
    fn pass(&mut self, plan: Option<Arc<Plan>>, blocks: usize) -> Pass {
        self.tallies = vec![Tally::default(); self.files.len()];
        let converts = Arc::new(AtomicBool::new(plan.is_some()));
        let is_read = |&place: &usize| plan.is_some() || self.files[place].source.format.is_text();
        let places: Vec<_> = (0..self.files.len()).filter(is_read).collect();
        let size = places.iter().map(|&place| self.files[place].source.size).sum();
        let stage = if plan.is_some() { "importing" } else { "finding the types" };
        let meter = Meter::bytes(stage, Some(size).filter(|_| blocks > 1));

        let (files, counter, bytes) = (self.files.clone(), meter.counter(), self.block_bytes);
        let columns = plan.as_ref().map_or(1, |plan| plan.schema.flattened_fields().len());
        let items = places.into_iter().flat_map(move |place| {
            let opened = files[place].blocks(bytes, columns, Some(counter.clone()));
            until_failure(opened).take(blocks).map(move |block| (place, block))
        });
        let (files, options, surveys) =
            (self.files.clone(), self.options.clone(), self.known != Known::All);
        let (shared_plan, shared_converts) = (plan.clone(), converts.clone());
        let work = move |(file, block): (usize, Result<Block>)| {
            let (plan, converts) = (shared_plan.as_deref(), shared_converts.load(Relaxed));
            let job = Job { file, options: &options, plan, surveys, converts };
            let outcome =
                catching("this is a bug in pennon", || Ok(block?.read(&files[file], job)));
            (file, outcome.map_err(Fault::Other).flatten())
        };
        Pass { outcomes: InOrder::new(items, work), plan, converts, _meter: meter }
    }

    /// Takes in the next block. Gives whether it showed anything new, and its batch.
    fn take(&mut self, pass: &mut Pass) -> Result<Option<(bool, Option<Result<RecordBatch>>)>> {
        interrupt::check()?;
        let Some((place, outcome)) = pass.outcomes.next() else { return Ok(None) };
        let files = self.files.clone();
        let name = &files[place].source.name;
        let Outcome { found, batch, tidied, last_row } = match outcome {
            Ok(outcome) => outcome,
            Err(Fault::Other(error)) => return Err(error).within(name),
            Err(Fault::Encoding(fault)) => {
                pass.outcomes.stop();
                self.examine_encodings()?;
                return Err(fault.error()).within(name);
            }
        };
        let tally = &mut self.tallies[place];
        tally.rows += batch.iter().flatten().map(|batch| batch.num_rows() as u64).sum::<u64>();
        tally.tidied.empty_rows += tidied.empty_rows;
        tally.tidied.padding |= tidied.padding;
        if let Some((line, is_totals)) = last_row {
            tally.totals = is_totals.then_some(line);
        }
        let is_news = self.found[place].merge(found).within(name)?;
        Ok(Some((is_news, batch.map(|batch| batch.within(name)))))
    }

    /// Looks at every file, so that each of many does not cost a pass of its own.
    fn examine_encodings(&mut self) -> Result {
        if !std::mem::replace(&mut self.are_encodings_known, true) {
            let again = |file: &File| match file.encoding {
                Some(_) => Ok(file.clone()),
                None => File::new(file.source.clone(), &self.options, true),
            };
            self.files = self.files.iter().map(again).collect::<Result<_>>()?;
            (self.known, self.may_do_better) = (Known::Nothing, true);
        }
        Ok(())
    }

    /// Reads the rest for what it shows.
    fn finish(&mut self, pass: &mut Pass) -> Result {
        pass.converts.store(false, Relaxed);
        while self.take(pass)?.is_some() {}
        self.known = Known::All;
        Ok(())
    }

    fn holds(&self, pass: &Pass) -> bool {
        (self.plan().ok().zip(pass.plan.as_deref()))
            .is_some_and(|(now, used)| now.agrees_with(used))
    }

    /// The next rows. They count only if the pass comes to its end without a failure.
    pub fn next_batch(&mut self, pass: &mut Pass) -> Result<Option<RecordBatch>> {
        let Some((is_news, batch)) = self.take(pass)? else { return Ok(None) };
        let outdated = || Error::Failed("the types of the columns have changed".into());
        let failure = match batch.unwrap_or_else(|| Err(outdated())) {
            Ok(batch) if !is_news || self.holds(pass) => return Ok(Some(batch)),
            batch => batch.err(),
        };
        if self.known != Known::All {
            self.finish(pass)?;
            self.may_do_better = failure.is_none() || !self.holds(pass);
        }
        Err(failure.unwrap_or_else(outdated))
    }
}

fn until_failure(opened: Result<Blocks>) -> impl Iterator<Item = Result<Block>> {
    let mut state = Some(opened);
    std::iter::from_fn(move || match state.take()? {
        Ok(mut next) => {
            let block = next().transpose()?;
            state = block.is_ok().then_some(Ok(next));
            Some(block)
        }
        Err(error) => Some(Err(error)),
    })
}
