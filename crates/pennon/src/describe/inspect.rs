//! Describes one file: its columns, their pages, and what their encodings gain.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use futures::{StreamExt, TryStreamExt, stream};
use pennon_file::{FieldPlan, PageSummary};
use pennon_format::{Field, FieldId, FieldShape, FileVersion};
use pennon_table::LineageColumn;

use super::CONCURRENT_FILES;
use crate::session::OpenFile;
use crate::{Error, Fragment, Location, Result, Session};

/// A sample of a column has this many runs, and at most this many rows and stored bytes.
const SAMPLE_RUNS: u64 = 8;
const SAMPLE_ROWS: u64 = 4096;
const SAMPLE_BYTES: u64 = 1 << 20;

/// What a data file or an index file holds. Made by [`inspect`] and [`Fragment::inspect`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// Its path or URL.
    pub location: String,
    /// Its length in bytes.
    pub size: u64,
    /// The version of the file format.
    pub version: FileVersion,
    /// Its rows.
    pub rows: u64,
    /// Whether reads are verified, as they are in every file that pennon wrote.
    pub has_checksums: bool,
    /// Its physical columns, in order.
    pub columns: Vec<ColumnInspection>,
    /// Where each global buffer lies. The first is the file's own descriptor.
    pub global_buffers: Vec<Range<u64>>,
    /// Its schema's metadata, in which an index keeps its settings.
    pub metadata: BTreeMap<String, Vec<u8>>,
}

/// One physical column: a leaf of the schema, or in version 2.0 a list or a struct too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ColumnInspection {
    /// The names that lead to its field, with dots between them.
    pub name: String,
    /// Its field's type, if pennon knows it.
    pub data_type: Option<DataType>,
    /// Whether the table has dropped or replaced it. That is known only through a [`Fragment`].
    pub is_unused: bool,
    /// Whether it has statistics by which a filter can skip zones.
    pub has_statistics: bool,
    /// Its pages, in order.
    pub pages: Vec<PageSummary>,
    /// The bits in each entry of a page as Arrow holds it, if all have the same.
    pub entry_bits: Option<u64>,
    /// The bytes that its values take in Arrow, if they can be read.
    pub arrow_bytes: Option<u64>,
    /// Whether `arrow_bytes` was scaled up from a sample.
    pub is_estimate: bool,
    /// Why the sample could not be read.
    pub problem: Option<String>,
}

impl ColumnInspection {
    /// The stored bytes of its pages.
    pub fn bytes(&self) -> u64 {
        self.pages.iter().map(PageSummary::bytes).fold(0, u64::saturating_add)
    }
}

/// Describes any Lance file. It reads the metadata, and a sample of each column whose values vary
/// in size. It is no check for damage.
pub async fn inspect(location: impl Into<Location>) -> Result<Inspection> {
    let store = Session::default().adopt(location.into().into_store()?);
    summarize(&*OpenFile::uncached(&store, "", None).await?).await
}

impl Fragment {
    /// Describes its data files and then its overlays, as [`file::inspect`](inspect) does, with
    /// the names that the columns have in the table.
    pub async fn inspect(&self) -> Result<Vec<Inspection>> {
        let (table, mut files) = (self.dataset(), Vec::new());
        let chains = chains(&table.manifest().schema().fields);
        let names = BTreeMap::from_iter(chains.iter().map(|chain| (last(chain).id, dotted(chain))));
        for (place, entry) in self.stored().all_files().enumerate() {
            let mut file = summarize(&*table.open_file(self.index(), place, None).await?).await?;
            let listed = super::fields_by_column(entry.columns());
            for (number, column) in (0..).zip(&mut file.columns) {
                let id = listed.get(&number).copied();
                match id.and_then(|id| names.get(&id)) {
                    Some(name) => column.name.clone_from(name),
                    None => column.is_unused = id.and_then(LineageColumn::of_field).is_none(),
                }
            }
            files.push(file);
        }
        Ok(files)
    }
}

async fn summarize(open: &OpenFile) -> Result<Inspection> {
    let (reader, blame) =
        (&open.reader, |error: pennon_format::Error| error.within(open.file.path()));
    let schema = reader.schema().map_err(blame)?;
    let mut chains = chains(&schema.fields);
    // These are the schema's column owners, found without its ids, which need not be distinct.
    chains.retain(|chain| {
        reader.version() == FileVersion::V2_0 || last(chain).shape() == FieldShape::Leaf
    });
    let owners = (0..).zip(&chains).map(|(number, chain)| (last(chain).id, number)).collect();
    let column = |number: u32| {
        let chain = chains.get(number as usize).map_or(&[][..], Vec::as_slice);
        describe_column(open, number, chain, &owners)
    };
    let columns = Vec::from_iter((0..reader.num_columns()).map(column));
    Ok(Inspection {
        location: open.file.path().into(),
        size: open.file.size(),
        version: reader.version(),
        rows: reader.num_rows(),
        has_checksums: reader.has_checksums(),
        columns: stream::iter(columns).buffered(CONCURRENT_FILES).try_collect().await?,
        global_buffers: reader.global_buffers().map_err(blame)?,
        metadata: schema.metadata.clone(),
    })
}

/// `chain` leads to the column's field, and is empty if the schema has none for it.
async fn describe_column(
    open: &OpenFile,
    number: u32,
    chain: &[&Field],
    owners: &BTreeMap<FieldId, u32>,
) -> Result<ColumnInspection> {
    let (reader, blame) =
        (&open.reader, |error: pennon_format::Error| error.within(open.file.path()));
    let field = chain.last();
    let data_type = field.and_then(|field| field.data_type().ok());
    // From version 2.1 on a page counts rows, each of which may have any number of entries.
    let counts_entries = reader.version() == FileVersion::V2_0
        || chain.iter().all(|field| matches!(field.shape(), FieldShape::Leaf | FieldShape::Struct));
    let entry_bits = match (&data_type, field.map(|field| field.shape())) {
        (Some(DataType::LargeList(_)), Some(FieldShape::List)) => Some(64),
        (_, Some(FieldShape::List)) => Some(32),
        (_, Some(FieldShape::Struct | FieldShape::StructVector)) => Some(0),
        (data_type, _) => data_type.as_ref().filter(|_| counts_entries).and_then(bits),
    };
    let mut column = ColumnInspection {
        name: if chain.is_empty() { format!("column {number}") } else { dotted(chain) },
        is_unused: false,
        has_statistics: reader.has_statistics(number).map_err(blame)?,
        pages: reader.pages(number).map_err(blame)?,
        data_type,
        entry_bits,
        arrow_bytes: None,
        is_estimate: false,
        problem: None,
    };
    let entries = column.pages.iter().map(|page| page.rows).fold(0, u64::saturating_add);
    if entry_bits.is_some() || entries == 0 {
        column.arrow_bytes = Some(entries.saturating_mul(entry_bits.unwrap_or(0)).div_ceil(8));
    } else if field.is_some() {
        // A column of an overlay may be shorter than its file.
        let has_rows = chain.iter().all(|field| field.shape() != FieldShape::List);
        let rows =
            reader.num_rows().min(if has_rows || !counts_entries { entries } else { u64::MAX });
        let runs = sample(rows, column.bytes());
        let taken: u64 = runs.iter().map(|run| run.end - run.start).sum();
        match arrow_bytes(open, chain, owners, &runs).await {
            Ok(bytes) => {
                column.arrow_bytes = Some((bytes as f64 * rows as f64 / taken as f64) as u64)
            }
            Err(error @ Error::Io { .. }) => return Err(error),
            Err(error) => column.problem = Some(error.to_string()),
        }
        column.is_estimate = taken < rows;
    }
    Ok(column)
}

/// Runs that are spread over `rows` rows of `bytes` bytes in all.
fn sample(rows: u64, bytes: u64) -> Vec<Range<u64>> {
    let wanted = (SAMPLE_BYTES / (bytes / rows.max(1)).max(1)).clamp(1, SAMPLE_ROWS);
    let (runs, length) = match wanted >= rows {
        true => (rows.min(1), rows),
        false => (wanted.min(SAMPLE_RUNS), (wanted / SAMPLE_RUNS).max(1)),
    };
    (0..runs).map(|run| run * (rows / runs)).map(|start| start..start + length).collect()
}

/// What Arrow needs for the part of these rows that the column holds.
async fn arrow_bytes(
    open: &OpenFile,
    chain: &[&Field],
    owners: &BTreeMap<FieldId, u32>,
    runs: &[Range<u64>],
) -> Result<usize> {
    let version = open.reader.version();
    let only = |below: Field, parent: &&Field| {
        let mut parent = parent.with_children(vec![below]);
        // A map's keys or values alone are a list.
        if parent.logical_type == "map" {
            parent.logical_type = "list.struct".into();
        }
        parent
    };
    let field = chain.iter().rev().skip(1).fold(last(chain).clone(), only);
    let plan = FieldPlan::new(&field, version, &|id| owners.get(&id).copied())?;
    let mut array = open.file.run(open.reader.read(&plan, runs), None).await?;
    // There the lists above have columns of their own.
    if version == FileVersion::V2_0 {
        array = (1..chain.len()).fold(array, |array, _| child(&array).unwrap_or(array));
    }
    array.to_data().get_slice_memory_size().map_err(Error::too_large)
}

fn child(array: &ArrayRef) -> Option<ArrayRef> {
    match array.data_type() {
        DataType::List(_) => Some(array.as_list::<i32>().values().clone()),
        DataType::LargeList(_) => Some(array.as_list::<i64>().values().clone()),
        _ => array.as_struct_opt()?.columns().first().cloned(),
    }
}

fn bits(data_type: &DataType) -> Option<u64> {
    match data_type {
        DataType::Null => Some(0),
        DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(size) => Some(8 * u64::from(size.unsigned_abs())),
        DataType::FixedSizeList(item, size) => {
            bits(item.data_type())?.checked_mul(size.unsigned_abs().into())
        }
        DataType::Struct(members) => {
            members.iter().try_fold(0, |sum, each| bits(each.data_type())?.checked_add(sum))
        }
        DataType::Dictionary(keys, _) => bits(keys),
        other => other.primitive_width().map(|bytes| 8 * bytes as u64),
    }
}

/// The way to each field that is not inside a leaf, parents first.
fn chains(fields: &[Field]) -> Vec<Vec<&Field>> {
    let mut all = Vec::new();
    for field in fields {
        all.push(vec![field]);
        if field.shape() != FieldShape::Leaf {
            all.extend(chains(&field.children).iter().map(|below| [&[field], &below[..]].concat()));
        }
    }
    all
}

fn last<'a>(chain: &[&'a Field]) -> &'a Field {
    chain[chain.len() - 1]
}

fn dotted(chain: &[&Field]) -> String {
    Vec::from_iter(chain.iter().map(|field| field.name.as_str())).join(".")
}
