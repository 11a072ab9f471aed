//! An open file: its metadata, and whatever reads have learnt about its pages so far.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow_buffer::Buffer;
use arrow_schema::DataType;
use deepsize::{Context, DeepSizeOf};
use pennon_encoding::PageEncoding;
use pennon_format::{
    Error, Fetched, Field, FileVersion, Result, Schema, Step, Task, ZoneStatistics, ensure_intact,
};

use crate::column::{Column, page_type_url};
use crate::copy::ReadPage;
use crate::global_buffer::ReadGlobalBuffer;
use crate::statistics::ReadStatistics;
use crate::tail::{FIRST_READ, ReadTail, Tail};
use crate::{FieldPlan, FieldRead, StoredPage};

/// An open Lance data file. Share one between threads and keep it: column metadata, chunk indexes
/// and dictionaries are loaded on first use and stay.
///
/// It therefore grows, so a cache should [`reweigh`](Self::reweigh) it after each use.
pub struct FileReader {
    tail: Tail,
    schema: OnceLock<Schema>,
    columns: Box<[OnceLock<Box<Column>>]>,
    heap_size: AtomicUsize,
    weight: AtomicUsize,
}

/// What [`FileReader::pages`] tells about a page.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PageSummary {
    /// Its length: top-level rows, or in version 2.0 entries at the column's own depth.
    pub rows: u64,
    /// Where its buffers lie in the file.
    pub buffers: Vec<Range<u64>>,
    /// Its layout and codecs.
    pub encoding: PageEncoding,
}

impl PageSummary {
    /// The bytes in its buffers.
    pub fn bytes(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.end - buffer.start).fold(0, u64::saturating_add)
    }
}

impl FileReader {
    /// Reads and verifies the metadata of a file of `file_size` bytes, as a rule in one round.
    pub fn open(file_size: u64) -> impl Task<Output = Self> + Send + use<> {
        Open(ReadTail::new(file_size, FIRST_READ))
    }

    /// As [`open`](Self::open), for storage on which a second round costs less than needless bytes,
    /// such as a local disk. It starts with less of a small file, whose metadata is short as a rule.
    pub fn open_nearby(file_size: u64) -> impl Task<Output = Self> + Send + use<> {
        Open(ReadTail::new(file_size, (file_size / 32).clamp(FIRST_READ / 8, FIRST_READ)))
    }

    /// The version of the format that the file is in.
    pub fn version(&self) -> FileVersion {
        self.tail.version()
    }

    /// The number of rows.
    pub fn num_rows(&self) -> u64 {
        self.tail.rows
    }

    /// The number of physical columns.
    pub fn num_columns(&self) -> u32 {
        self.tail.columns()
    }

    /// Whether reads are verified. They are in every file that pennon wrote.
    pub fn has_checksums(&self) -> bool {
        self.tail.sealed
    }

    /// The file's own schema. A table reads its files by the manifest's schema instead.
    pub fn schema(&self) -> Result<&Schema> {
        self.keep(&self.schema, DeepSizeOf::deep_size_of, || {
            let stored = self.tail.descriptor()?.schema.unwrap_or_default();
            Schema::from_messages(stored.fields, stored.metadata)
        })
    }

    /// The bytes that a cache should charge for it: its size at the last
    /// [`reweigh`](Self::reweigh), and room to grow.
    pub fn weight(&self) -> usize {
        self.weight.load(Ordering::Relaxed)
    }

    /// Raises the [`weight`](Self::weight) if the reader is new or has outgrown it, and tells
    /// whether it did. This takes constant time.
    pub fn reweigh(&self) -> bool {
        let size = self.deep_size_of();
        let has_outgrown = size > self.weight();
        if has_outgrown {
            self.weight.fetch_max(size + size / 4, Ordering::Relaxed);
        }
        has_outgrown
    }

    /// Binds a field of [`Self::schema`], or a projection of one, to this file's columns.
    pub fn plan(&self, field: &Field) -> Result<FieldPlan> {
        let owners = self.schema()?.column_owners(self.version());
        let column_of = |id| owners.iter().position(|owner| *owner == id).map(|at| at as u32);
        FieldPlan::new(field, self.version(), &column_of)
    }

    /// Reads `rows`, which must ascend and not overlap, of one field.
    ///
    /// From version 2.1 on that takes one round, and one more for pages that no read has touched
    /// before. [`Error::Overflow`] asks for fewer rows at a time.
    pub fn read<'a>(&'a self, plan: &'a FieldPlan, rows: &'a [Range<u64>]) -> FieldRead<'a> {
        FieldRead::new(self, plan, rows)
    }

    /// The statistics of a column whose field is of `leaf_type`. There are none in files from
    /// other writers, nor for a leaf under a list.
    pub fn statistics(
        &self,
        column: u32,
        leaf_type: &DataType,
    ) -> impl Task<Output = Option<Arc<ZoneStatistics>>> + Send + use<'_> {
        ReadStatistics::new(self, column, leaf_type)
    }

    /// Whether a column has [statistics](Self::statistics). This reads nothing.
    pub fn has_statistics(&self, column: u32) -> Result<bool> {
        Ok(self.column(column)?.stored_statistics.is_some())
    }

    /// Reads bytes that belong to no column. Their numbers start at 1.
    pub fn global_buffer(&self, number: u32) -> impl Task<Output = Buffer> + Send + use<'_> {
        ReadGlobalBuffer::new(&self.tail, number)
    }

    /// Where each global buffer lies, by its number. Number 0 is the file's own descriptor.
    pub fn global_buffers(&self) -> Result<Vec<Range<u64>>> {
        self.tail.global_buffers()
    }

    /// Describes the pages of a column.
    pub fn pages(&self, column: u32) -> Result<Vec<PageSummary>> {
        let summaries = self.column(column)?.pages.iter().map(|page| {
            let (rows, sizes) = (page.rows.end - page.rows.start, page.buffer_sizes());
            PageSummary {
                rows,
                buffers: page.buffers.iter().map(|b| b.offset..b.offset + b.size).collect(),
                encoding: PageEncoding::of(self.version(), &page.description, rows, &sizes),
            }
        });
        Ok(summaries.collect())
    }

    /// The stored bytes of each page of a column.
    pub fn page_sizes(&self, column: u32) -> Result<Vec<u64>> {
        let pages = self.column(column)?.pages.iter();
        Ok(pages.map(|page| page.buffers.iter().fold(0, |n, b| b.size.saturating_add(n))).collect())
    }

    /// Reads and verifies a whole page in one round, for a [`PageCopier`](crate::PageCopier).
    pub fn stored_page(
        &self,
        column: u32,
        number: usize,
    ) -> impl Task<Output = StoredPage> + Send + use<'_> {
        ReadPage { reader: self, column, number, tables: None }
    }

    pub(crate) fn column(&self, number: u32) -> Result<&Column> {
        ensure_intact!(
            number < self.num_columns(),
            "column {number} is wanted, but the file has only {}",
            self.num_columns()
        );
        let tail = &self.tail;
        let parse = || {
            let type_url = page_type_url(tail.version());
            Column::parse(number, tail.column(number)?, type_url, tail.file_size(), tail.sealed)
        };
        self.keep(
            &self.columns[number as usize],
            |column| column.heap_size(),
            || parse().map(Box::new),
        )
        .map(Box::as_ref)
        .map_err(|error| error.within(format_args!("column {number}")))
    }

    /// The content of `cell`, made now if need be and then counted into this reader's size.
    pub(crate) fn keep<'a, T>(
        &self,
        cell: &'a OnceLock<T>,
        size: impl FnOnce(&T) -> usize,
        make: impl FnOnce() -> Result<T, Error>,
    ) -> Result<&'a T> {
        if let Some(kept) = cell.get() {
            return Ok(kept);
        }
        let made = make()?;
        Ok(cell.get_or_init(|| {
            self.grow(size(&made));
            made
        }))
    }

    pub(crate) fn grow(&self, bytes: usize) {
        self.heap_size.fetch_add(bytes, Ordering::Relaxed);
    }
}

impl DeepSizeOf for FileReader {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        self.heap_size.load(Ordering::Relaxed)
    }
}

impl fmt::Debug for FileReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileReader")
            .field("version", &self.version())
            .field("rows", &self.num_rows())
            .field("columns", &self.num_columns())
            .finish_non_exhaustive()
    }
}

struct Open(ReadTail);

impl Task for Open {
    type Output = FileReader;

    fn advance(&mut self, fetched: &[Fetched<'_>]) -> Result<Step<FileReader>> {
        let tail = match self.0.advance(fetched)? {
            Step::Need(ranges) => return Ok(Step::Need(ranges)),
            Step::Done(tail) => tail,
        };
        let columns: Box<[_]> = (0..tail.columns()).map(|_| OnceLock::new()).collect();
        let heap_size = AtomicUsize::new(tail.heap_size() + size_of_val(&*columns));
        let (schema, weight) = Default::default();
        Ok(Step::Done(FileReader { tail, schema, columns, heap_size, weight }))
    }
}
