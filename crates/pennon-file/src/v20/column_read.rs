//! One round of reading from the pages of one column.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::DataType;
use pennon_encoding::BufferRange;
use pennon_encoding::v20::{Extents, Resident, Supply};
use pennon_format::{ByteRange, Fetched, Result, ensure_intact};

use super::column::{ArrayColumn, ArrayPage};
use crate::FileReader;
use crate::column::Page;

pub(crate) struct ColumnRead<'a> {
    reader: &'a FileReader,
    pub(super) number: u32,
    pub(super) column: &'a ArrayColumn,
    data_type: &'a DataType,
    visits: Vec<Visit<'a>>,
    /// The wanted entries of each visit in turn, counted from the start of its page.
    entries: Vec<Range<u64>>,
    /// The requests of each visit in turn, in the round that is under way.
    wanted: Vec<BufferRange>,
}

/// The part of a read that falls into one page.
pub(super) struct Visit<'a> {
    page: &'a Page,
    pub(super) array: &'a ArrayPage,
    pub(super) extents: Option<Extents>,
    entries: Range<usize>,
    resident: Option<Arc<Resident>>,
    /// The buffers whose checksum tables are on their way.
    tables: Vec<usize>,
    wanted: Range<usize>,
}

impl<'a> ColumnRead<'a> {
    /// `entries` ascend and end by `total`, which is how many the level above says there are.
    pub(super) fn new(
        reader: &'a FileReader,
        number: u32,
        data_type: &'a DataType,
        entries: &[Range<u64>],
        total: u64,
    ) -> Result<Self> {
        let pages = reader.column(number)?;
        ensure_intact!(
            pages.len() == total,
            "the pages of column {number} do not add up to {total}"
        );
        let column = ArrayColumn::of(reader, pages)?;
        let (mut visits, mut local) = (Vec::<Visit>::new(), Vec::with_capacity(entries.len()));
        for &Range { mut start, end } in entries {
            while start < end {
                if visits.last().is_none_or(|visit| visit.page.rows.end <= start) {
                    let page = pages.page_of(start);
                    visits.push(Visit {
                        page,
                        array: &column.pages[page.number],
                        extents: None,
                        entries: local.len()..local.len(),
                        resident: column.resident(page.number),
                        tables: Vec::new(),
                        wanted: 0..0,
                    });
                }
                let last = visits.len() - 1;
                let visit = &mut visits[last];
                let rows = &visit.page.rows;
                local.push(start - rows.start..end.min(rows.end) - rows.start);
                visit.entries.end += 1;
                start = rows.end;
            }
        }
        Ok(Self { reader, number, column, data_type, visits, entries: local, wanted: Vec::new() })
    }

    pub(super) fn has_extents(&self) -> bool {
        self.visits.iter().any(|visit| visit.array.layout.has_extents())
    }

    /// Adds to `need` what `want` names for each page, and all that the page itself still lacks.
    pub(super) fn ask(
        &mut self,
        need: &mut Vec<ByteRange>,
        mut want: impl FnMut(&Visit<'_>, &[Range<u64>], &mut Vec<BufferRange>) -> Result<()>,
    ) -> Result<()> {
        self.wanted.clear();
        for visit in &mut self.visits {
            let (page, first) = (visit.page, self.wanted.len());
            for (buffer, place) in page.missing_tables() {
                visit.tables.push(buffer);
                need.push(place);
            }
            if visit.resident.is_none() {
                self.wanted.extend(visit.array.layout.resident_buffers().cloned());
            }
            want(visit, &self.entries[visit.entries.clone()], &mut self.wanted)
                .map_err(|error| page.blame(error))?;
            visit.wanted = first..self.wanted.len();
            for range in &self.wanted[first..] {
                need.push(page.locate(range).map_err(|error| page.blame(error))?);
            }
        }
        Ok(())
    }

    /// Takes the answers to [`Self::ask`] from the front of `inbox`, and has `decode` use them.
    pub(super) fn receive(
        &mut self,
        inbox: &mut &[Fetched<'_>],
        mut decode: impl FnMut(&mut Visit<'_>, &[Range<u64>], &mut Supply<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut verified, nothing) = (Vec::new(), Resident::default());
        for visit in &mut self.visits {
            let (page, layout) = (visit.page, &visit.array.layout);
            let mut visit_page = || {
                let mut wanted = &self.wanted[visit.wanted.clone()];
                let (tables, fetched);
                (tables, *inbox) = inbox.split_at(visit.tables.len());
                (fetched, *inbox) = inbox.split_at(wanted.len());
                for (buffer, bytes) in visit.tables.drain(..).zip(tables) {
                    self.reader.grow(page.load_table(buffer, bytes)?);
                }
                verified.clear();
                for (wanted, fetched) in wanted.iter().zip(fetched) {
                    verified.push(page.verify(wanted, fetched)?);
                }
                let mut verified = &verified[..];
                if visit.resident.is_none() && layout.needs_resident() {
                    let whole = layout.resident_buffers().len();
                    let resident =
                        Arc::new(Resident::load(layout, self.data_type, &verified[..whole])?);
                    self.column.keep(self.reader, page.number, &resident);
                    visit.resident = Some(resident);
                    (wanted, verified) = (&wanted[whole..], &verified[whole..]);
                }
                let resident = visit.resident.clone();
                let mut supply =
                    Supply::new(wanted, verified, resident.as_deref().unwrap_or(&nothing));
                let entries = &self.entries[visit.entries.clone()];
                decode(visit, entries, &mut supply)
            };
            visit_page().map_err(|error| page.blame(error))?;
        }
        Ok(())
    }
}
