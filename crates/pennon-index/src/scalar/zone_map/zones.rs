//! The file of a ZONEMAP, read and written whole.
//!
//! A zone lies within the 32-bit offsets of its fragment. Its bounds are never NaN.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::{UInt32Type, UInt64Type};
use arrow_array::{ArrayRef, UInt32Array, UInt64Array, make_array, new_null_array};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use pennon_format::{Error as Fault, FileVersion};

use super::DEFAULT_ZONE_ROWS;
use crate::scalar::batch;
use crate::scalar::files::{self, Bounds};
use crate::scalar::key_type::KeyType;
use crate::scalar::values::{Value, Values};
use crate::{BuildOptions, Folder, IndexFile, Result, RowSet, StoredFile};

const FILE: &str = "zonemap.lance";
const ZONE_ROWS_KEY: &str = "rows_per_zone";
const NULLS_KEY: &str = "null_bitmap";
/// Version 0 lacks it.
const NEGATIVE_NANS: &str = "negative_nan_count";

pub(super) struct Zones {
    /// `None` for a nested column, whose zones have no bounds.
    pub(super) key_type: Option<KeyType>,
    pub(super) zone_rows: u64,
    pub(super) zones: Vec<Zone>,
    /// Old segments do not know them.
    pub(super) nulls: Option<RowSet>,
}

#[derive(Clone, Default)]
pub(super) struct Zone {
    pub(super) fragment: u32,
    pub(super) offsets: Range<u64>,
    /// The least and the greatest value, if there are any and they are known.
    pub(super) bounds: Option<Values>,
    pub(super) nulls: u32,
    pub(super) nans: u32,
    pub(super) negative_nans: u32,
}

impl Zone {
    pub(super) fn len(&self) -> u64 {
        self.offsets.end - self.offsets.start
    }

    pub(super) fn bounds(&self) -> Option<(Value<'_>, Value<'_>)> {
        self.bounds.as_ref().map(|bounds| (bounds.get(0), bounds.get(1)))
    }

    pub(super) fn set_bounds(&mut self, min: Value<'_>, max: Value<'_>, key_type: &KeyType) {
        let bounds = self.bounds.insert(key_type.no_keys());
        bounds.push(min);
        bounds.push(max);
    }
}

impl Zones {
    pub(super) async fn read(folder: &Folder) -> Result<(Self, IndexFile)> {
        let file = files::open(folder, FILE, 2).await?;
        let key_type = KeyType::of(file.schema().field(file.column("min")?).data_type());
        let mut names = vec!["fragment_id", "zone_start", "zone_length", "null_count", "nan_count"];
        let has_signs = file.column(NEGATIVE_NANS).is_ok();
        names.extend(has_signs.then_some(NEGATIVE_NANS));
        names.extend(key_type.iter().flat_map(|_| ["min", "max"]));
        let positions = names.iter().map(|name| file.column(name)).collect::<Result<Vec<_>>>()?;
        let all = 0..file.rows();
        let (columns, nulls) = futures::future::try_join(
            files::read(&file, &positions, std::slice::from_ref(&all)),
            files::named_set(&file, NULLS_KEY),
        )
        .await?;

        let long = |column: usize| files::numbers::<UInt64Type>(&file, &columns[column]);
        let short = |column: usize| files::numbers::<UInt32Type>(&file, &columns[column]);
        let (fragments, starts, lengths) = (long(0)?, long(1)?, long(2)?);
        let (null_counts, nans) = (short(3)?, short(4)?);
        let negative_nans = has_signs.then(|| short(5)).transpose()?;
        let mut zones = Vec::with_capacity(fragments.len());
        for n in 0..fragments.len() {
            let end = starts[n].checked_add(lengths[n]).filter(|end| *end <= 1 << 32);
            let (Ok(fragment), Some(end)) = (fragments[n].try_into(), end) else {
                return Err(file.corrupt(format_args!("zone {n} lies outside any fragment")));
            };
            zones.push(Zone {
                fragment,
                offsets: starts[n]..end,
                bounds: None,
                nulls: null_counts[n],
                nans: nans[n],
                negative_nans: negative_nans.map_or(0, |counts| counts[n]),
            });
        }
        if let (Some(key_type), [.., mins, maxes]) = (&key_type, &columns[..]) {
            let mins = Bounds::new(&file, mins, key_type)?;
            let maxes = Bounds::new(&file, maxes, key_type)?;
            for (n, zone) in zones.iter_mut().enumerate() {
                let (Some(mut min), Some(mut max)) = (mins.get(n), maxes.get(n)) else { continue };
                // In version 0 a NaN takes the place of the real bound.
                if let Some((lowest, highest)) = key_type.infinities() {
                    min = if (lowest..=highest).contains(&min) { min } else { lowest };
                    max = if (lowest..=highest).contains(&max) { max } else { highest };
                }
                if min > max {
                    return Err(file.corrupt(format_args!("the bounds of zone {n} are reversed")));
                }
                zone.set_bounds(min, max, key_type);
            }
        }
        let nulls = nulls.or_else(|| null_counts.iter().all(|n| *n == 0).then(RowSet::new));
        let zone_rows = files::size_in(&file, ZONE_ROWS_KEY, DEFAULT_ZONE_ROWS)?;
        Ok((Self { key_type, zone_rows, zones, nulls }, file))
    }

    pub(super) fn write(
        mut self,
        column: &DataType,
        folder: &Folder,
        options: &BuildOptions,
    ) -> Result<Vec<StoredFile>> {
        self.zones.sort_by_key(|zone| (zone.fragment, zone.offsets.start));
        let zones = || self.zones.iter();
        let bounds = |end: usize| {
            let keys = zones().map(|zone| Some(zone.bounds.as_ref()?.get(end)));
            match self.key_type.as_ref().map(|key_type| key_type.nullable(keys)) {
                // Bounds are optional, and a dictionary may be too small for them.
                None | Some(Err(Fault::Unsupported { .. })) => {
                    no_bounds(column, self.zones.len(), options.version)
                }
                Some(outcome) => outcome,
            }
        };
        let short = |of: fn(&Zone) -> u32| Arc::new(UInt32Array::from_iter_values(zones().map(of)));
        let long = |of: fn(&Zone) -> u64| Arc::new(UInt64Array::from_iter_values(zones().map(of)));
        let rows = batch([
            ("min", bounds(0)?, true),
            ("max", bounds(1)?, true),
            ("null_count", short(|zone| zone.nulls), false),
            ("nan_count", short(|zone| zone.nans), false),
            (NEGATIVE_NANS, short(|zone| zone.negative_nans), false),
            ("fragment_id", long(|zone| zone.fragment.into()), false),
            ("zone_start", long(|zone| zone.offsets.start), false),
            ("zone_length", long(Zone::len), false),
        ])?;
        let mut file = folder.create(FILE, &rows.schema(), &options.write_options())?;
        file.write(&rows)?;
        file.set_metadata(ZONE_ROWS_KEY, self.zone_rows);
        if let Some(nulls) = &self.nulls {
            file.add_buffer(NULLS_KEY, &nulls.encode())?;
        }
        Ok(vec![file.finish()?])
    }
}

fn no_bounds(column: &DataType, zones: usize, version: FileVersion) -> Result<ArrayRef, Fault> {
    match (column, version) {
        // That version has no null structs, and nobody looks at the bounds of one.
        (DataType::Struct(_), FileVersion::V2_0) => {
            zeros(column, zones).map(make_array).map_err(Fault::invalid)
        }
        _ => Ok(new_null_array(column, zones)),
    }
}

/// Zeros, empty values, and structs of them.
fn zeros(data_type: &DataType, len: usize) -> Result<ArrayData, ArrowError> {
    let nulls = ArrayData::new_null(data_type, len);
    let children = match data_type {
        DataType::Struct(members) => members.iter().map(|it| zeros(it.data_type(), len)).collect(),
        DataType::FixedSizeList(item, _) => {
            zeros(item.data_type(), nulls.child_data()[0].len()).map(|items| vec![items])
        }
        DataType::Dictionary(_, values) => zeros(values, 1).map(|values| vec![values]),
        _ => Ok(nulls.child_data().to_vec()),
    };
    nulls.into_builder().nulls(None).child_data(children?).build()
}
