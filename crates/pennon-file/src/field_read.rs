//! Reads some rows of one field: finds their pages, opens those that are cold, and decodes.

use std::ops::Range;

use arrow_array::ArrayRef;
use deepsize::DeepSizeOf;
use pennon_encoding::{BufferRange, LeafBuilder, PageLayout, PagePlan, Schedule};
use pennon_format::{ByteRange, Error, Fetched, Result, Step, Task, ensure_intact};
use smallvec::SmallVec;

use crate::FileReader;
use crate::column::Page;
use crate::field_plan::Leaves;

/// A read from a file of version 2.1 or later, of rows that ascend within it.
pub(crate) struct LeavesRead<'a> {
    reader: &'a FileReader,
    plan: &'a Leaves,
    rows: &'a [Range<u64>],
    length: u64,
    /// In the order of the leaves, then of the rows.
    visits: Vec<Visit<'a>>,
    state: State,
}

enum State {
    Start,
    Opening(Vec<ColdPage>),
    /// The ranges of all visits, in their order.
    Reading(Vec<BufferRange>),
}

/// The part of a read that falls into one page.
struct Visit<'a> {
    leaf: usize,
    page: &'a Page,
    /// The wanted ranges that touch the page.
    rows: &'a [Range<u64>],
    /// Page entries in each row: more than 1 below a fixed-size list of structs.
    scale: u64,
    schedule: Schedule,
    /// How many byte ranges it has asked for.
    reads: usize,
}

/// A page that waits for its checksum tables and then for the buffers that its plan is made of.
struct ColdPage {
    visit: usize,
    layout: PageLayout,
    tables: Vec<usize>,
    buffers: Vec<BufferRange>,
}

impl Visit<'_> {
    /// The wanted rows, counted from the start of the page.
    fn rows_in_page(&self) -> impl Iterator<Item = Range<u64>> + use<'_> {
        let Range { start, end } = self.page.rows;
        let clip = move |row: u64| (row * self.scale).clamp(start, end) - start;
        self.rows.iter().map(move |r| clip(r.start)..clip(r.end)).filter(|r| !r.is_empty())
    }

    fn plan(&self) -> Result<&PagePlan> {
        self.page.plan.get().ok_or_else(|| Error::invalid("a failed read was resumed"))
    }
}

impl<'a> LeavesRead<'a> {
    pub(crate) fn new(
        reader: &'a FileReader,
        plan: &'a Leaves,
        rows: &'a [Range<u64>],
        length: u64,
    ) -> Self {
        Self { reader, plan, rows, length, visits: Vec::new(), state: State::Start }
    }

    fn find_pages(&mut self) -> Result<()> {
        let leaves = self.plan.decoder.leaves().iter().zip(&self.plan.columns);
        for (leaf, (path, &number)) in leaves.enumerate() {
            let (column, scale) = (self.reader.column(number)?, path.entries_per_row());
            ensure_intact!(
                self.length.checked_mul(scale) == Some(column.len()),
                "the pages of column {number} do not add up to the file's {} rows",
                self.length
            );
            let (mut rest, mut done) = (self.rows, 0);
            while let Some(first) = rest.first() {
                let entry = done.max(first.start * scale);
                if entry >= first.end * scale {
                    rest = &rest[1..];
                    continue;
                }
                let page = column.page_of(entry);
                done = page.rows.end;
                let rows = &rest[..rest.partition_point(|rows| rows.start * scale < done)];
                rest = &rest[rows.len() - 1..];
                let schedule = Schedule::default();
                self.visits.push(Visit { leaf, page, rows, scale, schedule, reads: 0 });
            }
        }
        Ok(())
    }

    /// Finds the pages without a plan, and adds what they lack to `need`.
    fn cold_pages(&self, need: &mut Vec<ByteRange>) -> Result<Vec<ColdPage>> {
        let mut prepare = |visit: usize, page: &Page| {
            let rows = page.rows.end - page.rows.start;
            let layout = PageLayout::parse(&page.description, rows, &page.buffer_sizes())?;
            let (tables, places): (Vec<_>, Vec<_>) = page.missing_tables().unzip();
            need.extend(places);
            let buffers = layout.buffers_to_open();
            for buffer in &buffers {
                need.push(page.locate(buffer)?);
            }
            Ok(ColdPage { visit, layout, tables, buffers })
        };
        let pages = self.visits.iter().map(|visit| visit.page).enumerate();
        pages
            .filter(|(_, page)| page.plan.get().is_none())
            .map(|(visit, page)| prepare(visit, page).map_err(|error| page.blame(error)))
            .collect()
    }

    fn open(&self, cold: ColdPage, fetched: &[Fetched<'_>]) -> Result<()> {
        let Visit { leaf, page, .. } = self.visits[cold.visit];
        let (tables, buffers) = fetched.split_at(cold.tables.len());
        for (&buffer, bytes) in cold.tables.iter().zip(tables) {
            self.reader.grow(page.load_table(buffer, bytes)?);
        }
        let buffers = verified(page, &cold.buffers, buffers)?;
        let path = &self.plan.decoder.leaves()[leaf];
        let open = || cold.layout.open(path, &buffers, page.has_sealed_chunks());
        self.reader.keep(&page.plan, DeepSizeOf::deep_size_of, open).map(drop)
    }

    fn schedule(&mut self) -> Result<Step<ArrayRef>> {
        let (mut wanted, mut need) = (Vec::new(), Vec::new());
        for visit in &mut self.visits {
            let (page, first) = (visit.page, wanted.len());
            visit.schedule = visit.plan()?.schedule(visit.rows_in_page(), &mut wanted);
            visit.reads = wanted.len() - first;
            for range in &wanted[first..] {
                need.push(page.locate(range).map_err(|error| page.blame(error))?);
            }
        }
        if need.is_empty() {
            return self.decode(&[], &[]).map(Step::Done);
        }
        self.state = State::Reading(wanted);
        Ok(Step::Need(need))
    }

    fn decode(&self, wanted: &[BufferRange], fetched: &[Fetched<'_>]) -> Result<ArrayRef> {
        let rows = self.rows.iter().map(|rows| rows.end - rows.start).sum();
        let (mut visits, mut next) = (self.visits.iter().peekable(), 0);
        self.plan.decoder.assemble(&mut |leaf, path| {
            let mut builder = LeafBuilder::new(path, rows)?;
            while let Some(visit) = visits.next_if(|visit| visit.leaf == leaf) {
                let reads = next..next + visit.reads;
                next = reads.end;
                verified(visit.page, &wanted[reads.clone()], &fetched[reads])
                    .and_then(|bytes| visit.plan()?.decode(&visit.schedule, &bytes, &mut builder))
                    .map_err(|error| visit.page.blame(error))?;
            }
            let column = self.plan.columns[leaf];
            builder.finish().map_err(|error| error.within(format_args!("column {column}")))
        })
    }
}

fn verified<'a>(
    page: &Page,
    wanted: &[BufferRange],
    fetched: &[Fetched<'a>],
) -> Result<SmallVec<[Fetched<'a>; 2]>> {
    let mut checked = SmallVec::with_capacity(wanted.len());
    for (wanted, fetched) in wanted.iter().zip(fetched) {
        checked.push(page.verify(wanted, fetched)?);
    }
    Ok(checked)
}

impl Task for LeavesRead<'_> {
    type Output = ArrayRef;

    fn advance(&mut self, mut fetched: &[Fetched<'_>]) -> Result<Step<ArrayRef>> {
        let cold = match std::mem::replace(&mut self.state, State::Start) {
            State::Start => {
                self.visits.clear();
                self.find_pages()?;
                let mut need = Vec::new();
                let cold = self.cold_pages(&mut need)?;
                if !need.is_empty() {
                    self.state = State::Opening(cold);
                    return Ok(Step::Need(need));
                }
                cold
            }
            State::Opening(cold) => cold,
            State::Reading(wanted) => return self.decode(&wanted, fetched).map(Step::Done),
        };
        for cold in cold {
            let page = self.visits[cold.visit].page;
            let (own, rest) = fetched.split_at(cold.tables.len() + cold.buffers.len());
            self.open(cold, own).map_err(|error| page.blame(error))?;
            fetched = rest;
        }
        self.schedule()
    }
}
