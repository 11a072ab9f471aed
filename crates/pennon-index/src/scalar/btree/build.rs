//! Sorts rows, and writes them with the bounds of their pages.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pennon_file::WriteOptions;
use pennon_format::Error as Fault;

use super::{DATA_FILE, LOOKUP_FILE, PAGE_ROWS_KEY, PARTITIONED_KEY};
use crate::scalar::key_type::KeyType;
use crate::scalar::sort::Sorter;
use crate::scalar::values::{Entries, Values};
use crate::scalar::{batch, check_ids};
use crate::{BuildOptions, Folder, IndexFileWriter, Result, RowSet, SegmentBuilder, StoredFile};

const NULLS_PER_BATCH: usize = 8 << 10;

pub(in crate::scalar) struct Builder {
    sorter: Sorter,
    writer: Writer,
}

impl Builder {
    pub(in crate::scalar) fn new(
        key_type: KeyType,
        page_rows: u64,
        folder: Folder,
        options: &BuildOptions,
    ) -> Result<Self> {
        // A run of text is gathered from all over its memory, so a long one saves little time.
        // Short ones keep the build of a large table near the size of a small one's.
        let share = if matches!(key_type.no_keys(), Values::Words(_)) { 1 } else { 4 };
        let writer = Writer::new(key_type, page_rows, folder, options)?;
        Ok(Self { sorter: Sorter::new(options.memory_bytes / share, options), writer })
    }
}

impl SegmentBuilder for Builder {
    fn push(&mut self, values: &ArrayRef, ids: &[u64]) -> Result<()> {
        check_ids(values, ids)?;
        let (entries, nulls) = self.writer.key_type.entries(values, ids.to_vec())?;
        self.writer.nulls.extend(nulls);
        self.sorter.push(entries)
    }

    fn finish(self: Box<Self>) -> Result<Vec<StoredFile>> {
        let Self { sorter, mut writer } = *self;
        sorter.finish(|block| writer.write(block))?;
        writer.finish()
    }
}

/// Writes both files from entries that come in order.
pub(super) struct Writer {
    pub(super) key_type: KeyType,
    /// The null rows. They go first, so all must be here before the first entry.
    pub(super) nulls: RowSet,
    page_rows: u64,
    folder: Folder,
    options: WriteOptions,
    schema: SchemaRef,
    data: IndexFileWriter,
    rows: u64,
    null_rows: u64,
    /// The first key of each page that starts with one.
    firsts: Values,
    /// The last key of each full page that ends with one.
    lasts: Values,
    /// The last key so far.
    latest: Values,
}

impl Writer {
    pub(super) fn new(
        key_type: KeyType,
        page_rows: u64,
        folder: Folder,
        options: &BuildOptions,
    ) -> Result<Self> {
        let schema = Arc::new(Schema::new(vec![
            Field::new("values", key_type.data_type().clone(), true),
            Field::new("ids", DataType::UInt64, false),
        ]));
        let options = options.write_options();
        Ok(Self {
            data: folder.create(DATA_FILE, &schema, &options)?,
            firsts: key_type.no_keys(),
            lasts: key_type.no_keys(),
            latest: key_type.no_keys(),
            nulls: RowSet::new(),
            rows: 0,
            null_rows: 0,
            key_type,
            page_rows,
            folder,
            options,
            schema,
        })
    }

    pub(super) fn write(&mut self, Entries { keys, values }: Entries) -> Result<()> {
        self.write_nulls()?;
        let (page, rows) = (self.page_rows, self.rows);
        let at = |place: u64| {
            let first = (place + page - rows % page) % page;
            (first as usize..keys.len()).step_by(page as usize).map(|row| keys.get(row))
        };
        at(0).for_each(|key| self.firsts.push(key));
        at(page - 1).for_each(|key| self.lasts.push(key));
        keys.last().into_iter().for_each(|key| self.latest.set(key));
        self.write_rows(self.key_type.array(keys)?, values.into_words())
    }

    pub(super) fn finish(mut self) -> Result<Vec<StoredFile>> {
        self.write_nulls()?;
        if !self.rows.is_multiple_of(self.page_rows) {
            self.latest.iter().for_each(|key| self.lasts.push(key));
        }
        let pages = u32::try_from(self.rows.div_ceil(self.page_rows))
            .map_err(|_| Fault::invalid("the index has too many pages; make them larger"))?;
        // Pages without the key are the first, since they hold the nulls.
        let bounds = |keys: &Values| {
            let nulls = std::iter::repeat_n(None, pages as usize - keys.len());
            self.key_type.nullable(nulls.chain(keys.iter().map(Some)))
        };
        let nulls_in = |page: u32| {
            let before = u64::from(page) * self.page_rows;
            self.null_rows.saturating_sub(before).min(self.page_rows) as u32
        };
        let lookup = batch([
            ("min", bounds(&self.firsts)?, true),
            ("max", bounds(&self.lasts)?, true),
            (
                "null_count",
                Arc::new(UInt32Array::from_iter_values((0..pages).map(nulls_in))),
                false,
            ),
            ("page_idx", Arc::new(UInt32Array::from_iter_values(0..pages)), false),
        ])?;
        let mut file = self.folder.create(LOOKUP_FILE, &lookup.schema(), &self.options)?;
        file.write(&lookup)?;
        file.set_metadata(PAGE_ROWS_KEY, self.page_rows);
        file.set_metadata(PARTITIONED_KEY, false);
        Ok(vec![self.data.finish()?, file.finish()?])
    }

    fn write_nulls(&mut self) -> Result<()> {
        let nulls = std::mem::take(&mut self.nulls);
        let mut rest = nulls.iter().peekable();
        while rest.peek().is_some() {
            let ids: Vec<_> = rest.by_ref().take(NULLS_PER_BATCH).collect();
            self.null_rows += ids.len() as u64;
            self.write_rows(new_null_array(self.key_type.data_type(), ids.len()), ids)?;
        }
        Ok(())
    }

    fn write_rows(&mut self, values: ArrayRef, ids: Vec<u64>) -> Result<()> {
        self.rows += ids.len() as u64;
        let columns = vec![values, Arc::new(UInt64Array::from(ids))];
        self.data
            .write(&RecordBatch::try_new(self.schema.clone(), columns).map_err(Fault::invalid)?)
    }
}
