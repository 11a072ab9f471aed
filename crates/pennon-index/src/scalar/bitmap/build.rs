//! Groups rows by key, and writes the sets in the order of their keys.
//!
//! Rows are grouped a stretch at a time, since sets are far smaller than rows. The sets are sorted,
//! and spilled if need be, and those of one key are united as they are written.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, GenericListArray, OffsetSizeTrait, RecordBatch, new_null_array,
};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pennon_format::Error as Fault;

use super::group::group;
use super::{FILE, NULL_LISTS_KEY, STATISTICS_KEY};
use crate::row_set::stored::unite;
use crate::scalar::check_ids;
use crate::scalar::key_type::KeyType;
use crate::scalar::sort::{Sorter, weight};
use crate::scalar::values::{Entries, Value, Values};
use crate::{BuildOptions, DROPPED, Folder, IndexFileWriter, Result, RowSet};
use crate::{SegmentBuilder, StoredFile};

pub(in crate::scalar) struct Builder {
    pub(super) key_type: KeyType,
    /// Keys with sets. A key may have several.
    pub(super) sets: Sorter,
    pub(super) null_keys: RowSet,
    /// `None` for a BITMAP.
    pub(super) null_lists: Option<RowSet>,
    /// Keys with ids, yet to be grouped.
    rows: Vec<Entries>,
    weight: usize,
    folder: Folder,
    options: BuildOptions,
}

impl Builder {
    pub(in crate::scalar) fn new(
        key_type: KeyType,
        of_lists: bool,
        folder: Folder,
        options: &BuildOptions,
    ) -> Self {
        Self {
            key_type,
            sets: Sorter::new(options.memory_bytes / 2, options),
            null_keys: RowSet::new(),
            null_lists: of_lists.then(RowSet::new),
            rows: Vec::new(),
            weight: 0,
            folder,
            options: options.clone(),
        }
    }

    fn group_rows(&mut self) -> Result<()> {
        self.weight = 0;
        let sets = group(std::mem::take(&mut self.rows), self.options.threads);
        sets.into_iter().try_for_each(|sets| self.sets.push(sets))
    }
}

/// The items of `lists`, each with the id of its list.
fn items<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    ids: &[u64],
    null_lists: &mut RowSet,
) -> (ArrayRef, Vec<u64>) {
    let offsets = lists.value_offsets();
    let (start, end) = (offsets[0].as_usize(), offsets[ids.len()].as_usize());
    let (mut owners, mut nulls) = (Vec::with_capacity(end - start), Vec::new());
    for (row, &id) in ids.iter().enumerate() {
        // A null list may have items under it.
        let owner = if lists.is_valid(row) { id } else { DROPPED };
        owners.resize(offsets[row + 1].as_usize() - start, owner);
        nulls.extend(lists.is_null(row).then_some(id));
    }
    null_lists.extend(nulls);
    (lists.values().slice(start, end - start), owners)
}

impl SegmentBuilder for Builder {
    fn push(&mut self, values: &ArrayRef, ids: &[u64]) -> Result<()> {
        check_ids(values, ids)?;
        let (keys, ids) = match (&mut self.null_lists, values.data_type()) {
            (None, _) => (values.clone(), ids.to_vec()),
            (Some(nulls), DataType::List(_)) => items(values.as_list::<i32>(), ids, nulls),
            (Some(nulls), DataType::LargeList(_)) => items(values.as_list::<i64>(), ids, nulls),
            (_, other) => return Err(Fault::invalid(format_args!("{other} is not a list")).into()),
        };
        let (entries, nulls) = self.key_type.entries(&keys, ids)?;
        self.null_keys.extend(nulls);
        self.weight += weight(&entries);
        self.rows.push(entries);
        // Where every key is distinct, the sets outweigh the rows.
        if self.weight > self.options.memory_bytes / 4 { self.group_rows() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<StoredFile>> {
        self.group_rows()?;
        let mut writer = Writer::new(self.key_type, &self.folder, &self.options)?;
        if !self.null_keys.is_empty() {
            let mut set = Values::no_bytes();
            set.push(Value::Bytes(&self.null_keys.encode()));
            writer.write_rows(new_null_array(writer.key_type.data_type(), 1), set)?;
        }
        self.sets.finish(|block| writer.write(&block))?;
        Ok(vec![writer.finish(self.null_lists)?])
    }
}

struct Writer {
    key_type: KeyType,
    schema: SchemaRef,
    file: IndexFileWriter,
    rows: usize,
    /// One key, and its sets so far. The next block may bring more.
    open: Entries,
    ready: Entries,
}

impl Writer {
    fn new(key_type: KeyType, folder: &Folder, options: &BuildOptions) -> Result<Self> {
        // Sets are dense already, and a search should not wait for one to be unpacked.
        let as_they_are = [("lance-encoding:compression", "none")];
        let schema = Arc::new(Schema::new(vec![
            Field::new("keys", key_type.data_type().clone(), true),
            Field::new("bitmaps", DataType::Binary, true).with_metadata(as_they_are),
        ]));
        let file = folder.create(FILE, &schema, &options.write_options())?;
        let open = Entries { keys: key_type.no_keys(), values: Values::no_bytes() };
        Ok(Self { key_type, schema, file, rows: 0, ready: open.clone(), open })
    }

    fn write(&mut self, block: &Entries) -> Result<()> {
        for (key, set) in block.keys.iter().zip(block.values.iter()) {
            if self.open.keys.last() != Some(key) {
                self.close_key()?;
                self.open.keys.set(key);
            }
            self.open.values.push(set);
        }
        self.write_ready()
    }

    fn finish(mut self, null_lists: Option<RowSet>) -> Result<StoredFile> {
        self.close_key()?;
        self.write_ready()?;
        if let Some(rows) = null_lists {
            self.file.add_buffer(NULL_LISTS_KEY, &rows.encode())?;
        }
        self.file.set_metadata(STATISTICS_KEY, serde_json::json!({ "num_bitmaps": self.rows }));
        self.file.finish()
    }

    fn close_key(&mut self) -> Result<()> {
        let Self { open: Entries { keys, values: sets }, ready, .. } = self;
        let Some(key) = keys.last() else { return Ok(()) };
        ready.keys.push(key);
        match sets.len() {
            1 => ready.values.push(sets.get(0)),
            _ => ready.values.push_with(|out| unite(sets.iter().map(Value::bytes), out))?,
        }
        sets.clear();
        Ok(())
    }

    fn write_ready(&mut self) -> Result<()> {
        let Entries { keys, values } = std::mem::replace(&mut self.ready, self.open.emptied());
        self.write_rows(self.key_type.array(keys)?, values)
    }

    fn write_rows(&mut self, keys: ArrayRef, sets: Values) -> Result<()> {
        self.rows += keys.len();
        self.key_type.check_distinct(self.rows)?;
        let sets = KeyType::of(&DataType::Binary).expect("it has an order").array(sets)?;
        let batch = RecordBatch::try_new(self.schema.clone(), vec![keys, sets]);
        self.file.write(&batch.map_err(Fault::invalid)?)
    }
}
