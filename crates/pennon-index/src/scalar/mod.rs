//! The indexes that serve filters: BTREE, BITMAP, LABEL_LIST and ZONEMAP.
//!
//! | Kind | Lookups | Exact |
//! | --- | --- | --- |
//! | BTREE, BITMAP | `In`, `Ranges`, `IsNull` | yes |
//! | LABEL_LIST | `HasAny`, `HasAll` | yes |
//! | ZONEMAP | `In`, `Ranges`, `IsNull` | only `IsNull` |

mod bitmap;
mod btree;
mod files;
mod intervals;
mod key_type;
mod lookup;
mod params;
mod sort;
mod values;
mod zone_map;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use pennon_format::Error as Fault;

pub use self::lookup::{Hits, KeyRange, Lookup};
pub use self::params::ScalarParams;
use self::zone_map::ZoneMap;
use crate::IndexKind::{self, BTree, Bitmap, LabelList};
use crate::{BuildOptions, Folder, Input, Result, RowSet, SegmentBuilder, StoredFile};

/// The rows of the segment in `folder` that match `lookup`.
pub async fn search(kind: IndexKind, folder: &Folder, lookup: &Lookup) -> Result<Hits> {
    lookup.check(kind)?;
    let rows = match (kind, lookup) {
        (BTree, Lookup::IsNull) => btree::nulls(folder).await?,
        (BTree, _) => btree::search(folder, lookup).await?,
        (Bitmap, Lookup::IsNull) => bitmap::nulls(folder).await?,
        (Bitmap | LabelList, _) => bitmap::search(folder, lookup).await?,
        (IndexKind::ZoneMap, _) => return ZoneMap::of(folder).await?.search(lookup),
        _ => return not_scalar(kind),
    };
    Ok(Hits { rows, exact: true })
}

/// Exactly the rows whose value, or for LABEL_LIST whose list, is null. Old LABEL_LIST and ZONEMAP
/// segments do not know them.
pub async fn nulls(kind: IndexKind, folder: &Folder) -> Result<Option<RowSet>> {
    match kind {
        BTree => btree::nulls(folder).await.map(Some),
        Bitmap => bitmap::nulls(folder).await.map(Some),
        LabelList => bitmap::null_lists(folder).await,
        IndexKind::ZoneMap => Ok(ZoneMap::of(folder).await?.nulls()),
        _ => not_scalar(kind),
    }
}

/// At least as many rows as [`search`] would find, judged from what every search reads first.
/// BITMAP and LABEL_LIST cannot tell without the search itself.
pub async fn estimate(kind: IndexKind, folder: &Folder, lookup: &Lookup) -> Result<Option<u64>> {
    lookup.check(kind)?;
    match kind {
        BTree => btree::estimate(folder, lookup).await.map(Some),
        Bitmap | LabelList => Ok(None),
        IndexKind::ZoneMap => ZoneMap::of(folder).await?.estimate(lookup).map(Some),
        _ => not_scalar(kind),
    }
}

/// Reads a whole segment into its folder's cache.
pub async fn prewarm(kind: IndexKind, folder: &Folder) -> Result<()> {
    match kind {
        BTree => btree::prewarm(folder).await?,
        Bitmap | LabelList => bitmap::prewarm(folder).await?,
        _ => {}
    }
    nulls(kind, folder).await.map(drop)
}

/// Figures about one segment, under the names that pylance gives them.
pub async fn statistics(kind: IndexKind, folder: &Folder) -> Result<serde_json::Value> {
    match kind {
        BTree => Ok(btree::Directory::of(folder).await?.statistics()),
        Bitmap | LabelList => bitmap::statistics(folder).await,
        IndexKind::ZoneMap => Ok(ZoneMap::of(folder).await?.statistics()),
        _ => not_scalar(kind),
    }
}

pub(crate) fn builder(
    params: &ScalarParams,
    column: &DataType,
    folder: Folder,
    options: &BuildOptions,
) -> Result<Box<dyn SegmentBuilder>> {
    let (keys, rows) = (params.key_type(column), params.zone_rows);
    Ok(match params.kind() {
        BTree => Box::new(btree::Builder::new(keys?, rows, folder, options)?),
        kind @ (Bitmap | LabelList) => {
            Box::new(bitmap::Builder::new(keys?, kind == LabelList, folder, options))
        }
        IndexKind::ZoneMap => Box::new(zone_map::Builder::new(column, rows, folder, options)),
        kind => return not_scalar(kind),
    })
}

pub(crate) async fn merge(
    params: &ScalarParams,
    column: &DataType,
    inputs: Vec<Input>,
    folder: Folder,
    options: &BuildOptions,
) -> Result<Vec<StoredFile>> {
    let (keys, rows) = (params.key_type(column), params.zone_rows);
    match params.kind() {
        BTree => btree::merge(keys?, rows, inputs, folder, options).await,
        kind @ (Bitmap | LabelList) => {
            let builder = bitmap::Builder::new(keys?, kind == LabelList, folder, options);
            bitmap::merge(builder, inputs, options).await
        }
        IndexKind::ZoneMap => {
            let builder = zone_map::Builder::new(column, rows, folder, options);
            zone_map::merge(builder, inputs, options).await
        }
        kind => not_scalar(kind),
    }
}

fn not_scalar<T>(kind: IndexKind) -> Result<T> {
    Err(Fault::invalid(format_args!("{kind} is not an index that serves filters")).into())
}

fn check_ids(values: &ArrayRef, ids: &[u64]) -> Result<()> {
    match (values.len(), ids.len()) {
        (values, ids) if values == ids => Ok(()),
        (values, ids) => Err(Fault::invalid(format_args!("{values} values have {ids} ids")).into()),
    }
}

/// The batch of these columns, each with its name and whether it is nullable.
fn batch<const N: usize>(columns: [(&str, ArrayRef, bool); N]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(columns).map_err(Fault::invalid)?)
}
