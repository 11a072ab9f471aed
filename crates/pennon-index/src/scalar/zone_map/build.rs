//! Sums up rows by zone as they pass.

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::zones::{Zone, Zones};
use crate::scalar::check_ids;
use crate::scalar::key_type::KeyType;
use crate::scalar::values::Value;
use crate::{BuildOptions, Folder, Result, RowSet, SegmentBuilder, StoredFile};

pub(in crate::scalar) struct Builder {
    pub(super) zones: Zones,
    column: DataType,
    folder: Folder,
    options: BuildOptions,
}

impl Builder {
    pub(in crate::scalar) fn new(
        column: &DataType,
        zone_rows: u64,
        folder: Folder,
        options: &BuildOptions,
    ) -> Self {
        let (key_type, nulls) = (KeyType::of(column), Some(RowSet::new()));
        let zones = Zones { key_type, zone_rows, zones: Vec::new(), nulls };
        Self { zones, column: column.clone(), folder, options: options.clone() }
    }
}

impl SegmentBuilder for Builder {
    fn push(&mut self, values: &ArrayRef, addresses: &[u64]) -> Result<()> {
        check_ids(values, addresses)?;
        let Zones { key_type, zone_rows, zones, nulls: all_nulls } = &mut self.zones;
        let keys = key_type.as_ref().map(|key_type| key_type.keys(values)).transpose()?;
        let nulls = values.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let is_null = |row: &usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(*row));
        if let (Some(all), Some(_)) = (all_nulls, &nulls) {
            all.extend((0..addresses.len()).filter(is_null).map(|row| addresses[row]));
        }

        let mut start = 0;
        while let Some(&address) = addresses.get(start) {
            let (fragment, offset) = ((address >> 32) as u32, u64::from(address as u32));
            let first = offset - offset % *zone_rows;
            let (base, room) = (address - offset + first, (*zone_rows).min((1 << 32) - first));
            let within = addresses[start..].iter().map(|address| address.wrapping_sub(base));
            let within = within.take_while(|at| *at < room);
            let (rows, last) = within.fold((0, 0), |(rows, last), at| (rows + 1, at.max(last)));
            if zones.last().is_none_or(|z| (z.fragment, z.offsets.start) != (fragment, first)) {
                zones.push(Zone { fragment, offsets: first..first, ..Zone::default() });
            }
            let (open, rows) = (zones.len() - 1, start..start + rows);
            let zone = &mut zones[open];
            zone.offsets.end = zone.offsets.end.max(first + last + 1);
            zone.nulls +=
                nulls.as_ref().map_or(0, |n| n.slice(start, rows.len()).null_count()) as u32;
            start = rows.end;
            if let (Some(key_type), Some(keys)) = (&key_type, &keys) {
                widen(zone, rows.filter(|row| !is_null(row)).map(|row| keys.get(row)), key_type);
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<StoredFile>> {
        self.zones.write(&self.column, &self.folder, &self.options)
    }
}

fn widen<'a>(zone: &mut Zone, keys: impl Iterator<Item = Value<'a>>, key_type: &KeyType) {
    let (infinities, before) = (key_type.infinities(), zone.bounds.take());
    let mut bounds = before.as_ref().map(|bounds| (bounds.get(0), bounds.get(1)));
    for key in keys {
        match infinities {
            Some((lowest, highest)) if key < lowest || key > highest => {
                zone.nans += 1;
                zone.negative_nans += u32::from(key < lowest);
            }
            _ => {
                bounds = Some(bounds.map_or((key, key), |(min, max)| (key.min(min), key.max(max))))
            }
        }
    }
    if let Some((min, max)) = bounds {
        zone.set_bounds(min, max, key_type);
    }
}
