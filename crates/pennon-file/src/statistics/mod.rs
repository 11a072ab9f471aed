//! Bounds and null counts for each run of 4,096 rows, so that a filter can skip data.
//!
//! Zones are the same in every column, whatever its pages, and exist for every leaf that lies
//! under no list.

mod bounds;
mod read;
mod shift;

use std::io;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use pennon_format::pb::file::v2 as pb;
use pennon_format::{Error, Field, FieldId, FieldShape, Result};
use prost::Message;

use self::bounds::{Bounds, Order};
pub(crate) use self::read::ReadStatistics;

const VERSION: u32 = 1;
/// Four bit-packed chunks. Zones then add about 0.2% to a file of narrow columns.
const ROWS_PER_ZONE: u64 = 4096;

/// Consecutive zones of one column. The first and the last may lack rows.
pub(crate) struct Zones {
    order: Order,
    first: u64,
    zones: Vec<Zone>,
}

#[derive(Default)]
struct Zone {
    nulls: u32,
    nans: u32,
    bounds: Bounds,
}

impl Zones {
    /// Adds the zones of the rows that come next.
    pub(crate) fn extend(&mut self, later: Self) {
        (later.first..).zip(later.zones).for_each(|(number, zone)| self.add(number, zone));
    }

    fn add(&mut self, number: u64, zone: Zone) {
        match self.zones.get_mut((number - self.first) as usize) {
            Some(begun) => {
                begun.nulls += zone.nulls;
                begun.nans += zone.nans;
                begun.bounds.include(zone.bounds);
            }
            None => self.zones.push(zone),
        }
    }

    /// Serializes the zones of a whole column, and has `attach` find a place for them.
    pub(crate) fn store(
        self,
        attach: impl FnOnce(Vec<u8>) -> io::Result<pb::Attachment>,
    ) -> io::Result<pb::ColumnStatistics> {
        let counts = |count: fn(&Zone) -> u32| {
            let needed = self.zones.iter().any(|zone| count(zone) > 0);
            if needed { self.zones.iter().map(count).collect() } else { Vec::new() }
        };
        let mut message = pb::Zones {
            null_counts: counts(|zone| zone.nulls),
            nan_counts: counts(|zone| zone.nans),
            ..Default::default()
        };
        self.zones.iter().for_each(|zone| zone.bounds.store(self.order, &mut message));
        let zones = Some(attach(message.encode_to_vec())?);
        Ok(pb::ColumnStatistics { version: VERSION, rows_per_zone: ROWS_PER_ZONE as u32, zones })
    }
}

/// The zones of each leaf of `field` that has any, for rows that start at `first_row`.
pub(crate) fn summarize(
    field: &Field,
    pieces: &[ArrayRef],
    first_row: u64,
) -> Result<Vec<(FieldId, Zones)>> {
    let pieces: Vec<_> = pieces.iter().map(|piece| (piece, piece.logical_nulls())).collect();
    let mut leaves = Vec::new();
    descend(field, &pieces, first_row, &mut leaves)?;
    Ok(leaves)
}

/// Each piece comes with its nulls, those of the structs around it included.
fn descend(
    field: &Field,
    pieces: &[(&ArrayRef, Option<NullBuffer>)],
    first_row: u64,
    leaves: &mut Vec<(FieldId, Zones)>,
) -> Result<()> {
    match field.shape() {
        // JSON is not read back as the text that was written.
        FieldShape::Leaf if field.is_json() => {}
        FieldShape::Leaf => leaves.push((field.id, of_leaf(field, pieces, first_row)?)),
        FieldShape::Struct => {
            for (position, member) in field.children.iter().enumerate() {
                let narrowed = pieces.iter().map(|(piece, nulls)| {
                    let member = piece.as_struct().column(position);
                    (member, NullBuffer::union(nulls.as_ref(), member.logical_nulls().as_ref()))
                });
                descend(member, &narrowed.collect::<Vec<_>>(), first_row, leaves)?;
            }
        }
        FieldShape::List | FieldShape::StructVector => {}
    }
    Ok(())
}

fn of_leaf(
    field: &Field,
    pieces: &[(&ArrayRef, Option<NullBuffer>)],
    mut row: u64,
) -> Result<Zones> {
    let order = Order::of(value_type(&field.data_type()?));
    let mut zones = Zones { order, first: row / ROWS_PER_ZONE, zones: Vec::new() };
    for (piece, nulls) in pieces {
        let mut start = 0;
        while start < piece.len() {
            let len = (piece.len() - start).min((ROWS_PER_ZONE - row % ROWS_PER_ZONE) as usize);
            let nulls = nulls.as_ref().map(|nulls| nulls.slice(start, len));
            let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            let part = piece.slice(start, len);
            let (bounds, nans) = match part.as_any_dictionary_opt() {
                None => Bounds::of(order, &part, nulls.as_ref()),
                Some(_) => Bounds::of(order, &distinct_values(&part, nulls.as_ref())?, None),
            };
            let nulls = nulls.map_or(0, |nulls| nulls.null_count() as u32);
            zones.add(row / ROWS_PER_ZONE, Zone { nulls, nans, bounds });
            start += len;
            row += len as u64;
        }
    }
    Ok(zones)
}

/// The values that the valid rows of a dictionary array use. Floats keep their repeats, so that
/// NaNs are counted right.
fn distinct_values(array: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<ArrayRef> {
    let array = array.as_any_dictionary();
    if array.values().is_empty() {
        return Ok(array.values().clone());
    }
    let keys = array.normalized_keys().into_iter().enumerate();
    let valid = keys.filter(|(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(*row)));
    let mut used: Vec<u64> = valid.map(|(_, key)| key as u64).collect();
    if !array.values().data_type().is_floating() {
        used.sort_unstable();
        used.dedup();
    }
    let used = arrow_array::UInt64Array::from(used);
    arrow_select::take::take(array.values(), &used, None).map_err(Error::invalid)
}

fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}
