//! Reads the values of the rows in which two versions differ.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use futures::stream::{self, StreamExt, TryStreamExt};

use super::DeltaStream;
use super::diff::{Side, Stretch};
use super::evolve::{Ancestry, convert};
use super::find::Place;
use crate::names;
use crate::read::{SYSTEM_COLUMNS, batch_of};
use crate::{Dataset, Error, Result};

const CHANGE_TYPE: &str = "_change_type";
/// The most rows that are read at a time, and the stored bytes that they aim not to exceed.
const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 8 << 20;

/// Reads rows of one version under the stream's schema.
struct Images {
    physical: Dataset,
    /// For each of the stream's columns but the last, this version's name for it.
    names: Vec<Option<String>>,
    ancestry: Arc<Ancestry>,
    schema: SchemaRef,
    batch_rows: usize,
}

/// Rows that are still to be read.
struct Pending {
    images: Arc<Images>,
    change: &'static str,
    positions: Vec<u64>,
}

/// `rows` is the schema of the values and lineage columns, as `new` has them.
pub(super) async fn changes(
    old: Option<Dataset>,
    new: Dataset,
    rows: SchemaRef,
) -> Result<DeltaStream> {
    if rows.fields().find(CHANGE_TYPE).is_some() {
        return Err(Error::invalid(format_args!(
            "the table has a column {CHANGE_TYPE:?} of its own; name the other columns"
        )));
    }
    let fields = rows.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let fields: Vec<_> = fields.chain([Field::new(CHANGE_TYPE, DataType::Utf8, false)]).collect();
    let schema = Arc::new(Schema::new_with_metadata(fields, rows.metadata().clone()));

    let after = Arc::new(Images::new(&new, &new, &schema).await?);
    let (mut before, mut work) = (None, Vec::new());
    if let Some(old) = &old {
        before = Some(Arc::new(Images::new(old, &new, &schema).await?));
        work.push((Arc::new(Side::new(old, Some(&new))), true));
    }
    work.push((Arc::new(Side::new(&new, old.as_ref())), false));
    let mut steps = Vec::new();
    for (side, is_old) in work {
        steps.extend(side.stretches().into_iter().map(|stretch| (side.clone(), is_old, stretch)));
    }

    let compare = move |(side, is_old, stretch): (Arc<Side>, bool, Stretch)| {
        let (before, after) = (before.clone(), after.clone());
        async move {
            let difference = side.compare(stretch, !is_old).await?;
            let (own, change) = match &before {
                Some(before) if is_old => (before, "delete"),
                _ => (&after, "insert"),
            };
            let lacking = difference.lacking.chunks(own.batch_rows);
            let mut pending: Vec<_> = lacking.map(|rows| own.pending(change, rows)).collect();
            if let Some(before) = &before {
                for pairs in difference.updated.chunks(before.batch_rows.min(after.batch_rows)) {
                    let (now, then): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
                    pending.push(before.pending("update_preimage", &then));
                    pending.push(after.pending("update_postimage", &now));
                }
            }
            Result::<_>::Ok(stream::iter(pending).then(Pending::read))
        }
    };
    let groups = stream::iter(steps).then(compare).try_flatten();
    let batches = groups.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten();
    Ok(DeltaStream::new(schema, batches))
}

impl Images {
    async fn new(version: &Dataset, last: &Dataset, schema: &SchemaRef) -> Result<Self> {
        let ancestry = Arc::new(Ancestry::trace(version, last).await?);
        let name = |field: &Arc<Field>| match last.manifest().schema().field(field.name()) {
            None if SYSTEM_COLUMNS.contains(&field.name().as_str()) => Some(field.name().clone()),
            _ => ancestry.former_name(&[field.name().clone()]).map(str::to_owned),
        };
        let row_bytes = |fragment: &pennon_table::Fragment| {
            let sizes = fragment.files().iter().filter_map(|file| file.size());
            sizes.fold(0, u64::saturating_add) / u64::from(fragment.physical_rows())
        };
        let widest = version.manifest().fragments().iter().map(row_bytes).max().unwrap_or(0);
        Ok(Self {
            physical: version.with_deleted_rows(),
            names: schema.fields()[..schema.fields().len() - 1].iter().map(name).collect(),
            ancestry: ancestry.clone(),
            schema: schema.clone(),
            batch_rows: (BATCH_BYTES / widest.max(1)).clamp(1, BATCH_ROWS) as usize,
        })
    }

    fn pending(self: &Arc<Self>, change: &'static str, rows: &[Place]) -> Pending {
        let positions = rows.iter().map(|place| place.among(&self.physical)).collect();
        Pending { images: self.clone(), change, positions }
    }

    fn conform(&self, read: &RecordBatch, change: &str) -> Result<RecordBatch> {
        let (rows, arrays) = (read.num_rows(), names::columns(read));
        let column = |(name, field): (&Option<String>, &Arc<Field>)| {
            let Some(array) = name.as_deref().and_then(|name| arrays.get(name)) else {
                return Ok(new_null_array(field.data_type(), rows));
            };
            let mut path = vec![field.name().clone()];
            convert(array, field.data_type(), &mut path, &self.ancestry).map_err(|error| {
                Error::invalid(format_args!(
                    "the values that column {:?} has in version {} do not fit its later type: \
                     {error}; leave it out, or ask for the changes up to and from its change",
                    field.name(),
                    self.physical.version()
                ))
            })
        };
        let columns = self.names.iter().zip(self.schema.fields()).map(column);
        let mut columns: Vec<ArrayRef> = columns.collect::<Result<_>>()?;
        columns.push(Arc::new(StringArray::new_repeated(change, rows)));
        batch_of(&self.schema, columns, rows).map_err(Error::too_large)
    }
}

impl Pending {
    async fn read(self) -> Result<Vec<RecordBatch>> {
        let Self { images, change, positions } = self;
        let names: Vec<String> = images.names.iter().flatten().cloned().collect();
        let read = images.physical.take(positions).nested_columns(names).batches().await?;
        read.iter().map(|batch| images.conform(batch, change)).collect()
    }
}
