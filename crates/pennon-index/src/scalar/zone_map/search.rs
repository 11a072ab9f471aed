//! Finds the zones that may hold a match.

use std::sync::Arc;

use roaring::RoaringBitmap;
use serde_json::{Value as Json, json};

use super::zones::{Zone, Zones};
use crate::scalar::intervals::Intervals;
use crate::scalar::values::{Value, Values};
use crate::scalar::{Hits, Lookup};
use crate::{Folder, Result, RowSet};

/// A longer zone stands for its whole fragment, so that a few stored bytes cannot claim much memory.
const MAX_LISTED_ROWS: u64 = 1 << 24;

pub(in crate::scalar) struct ZoneMap {
    zones: Zones,
    bounded: Intervals,
    /// Zones without bounds that may have values all the same. pylance records no bounds for some
    /// types, and a zone does not say how many of its rows were deleted.
    unbounded: Vec<usize>,
}

impl ZoneMap {
    pub(in crate::scalar) async fn of(folder: &Folder) -> Result<Arc<Self>> {
        if let Some(map) = folder.get(0) {
            return Ok(map);
        }
        let (zones, _) = Zones::read(folder).await?;
        let (mut bounds, mut unbounded) = (Vec::new(), Vec::new());
        for (n, zone) in zones.zones.iter().enumerate() {
            match zone.bounds() {
                Some((min, max)) => bounds.push((n, Some(min), max)),
                None if u64::from(zone.nulls) + u64::from(zone.nans) == zone.len() => {}
                None => unbounded.push(n),
            }
        }
        let empty = zones.key_type.as_ref().map_or_else(Values::no_bytes, |keys| keys.no_keys());
        let bounded = Intervals::new(bounds, &empty);
        let nulls = zones.nulls.as_ref().map_or(0, RowSet::memory);
        let bytes = size_of_val(&*zones.zones) + 2 * bounded.memory() + nulls;
        Ok(folder.keep(0, Self { zones, bounded, unbounded }, bytes))
    }

    pub(in crate::scalar) fn zone_rows(&self) -> u64 {
        self.zones.zone_rows
    }

    pub(in crate::scalar) fn nulls(&self) -> Option<RowSet> {
        self.zones.nulls.clone()
    }

    pub(in crate::scalar) fn statistics(&self) -> Json {
        json!({ "num_zones": self.zones.zones.len(), "rows_per_zone": self.zone_rows() })
    }

    pub(in crate::scalar) fn search(&self, lookup: &Lookup) -> Result<Hits> {
        if let (Lookup::IsNull, Some(rows)) = (lookup, &self.zones.nulls) {
            return Ok(Hits { rows: rows.clone(), exact: true });
        }
        let mut rows = RowSet::new();
        for zones in self.candidates(lookup)?.chunk_by(|a, b| a.fragment == b.fragment) {
            if zones.iter().any(|zone| zone.len() > MAX_LISTED_ROWS) {
                rows.insert_whole(zones[0].fragment);
                continue;
            }
            let mut offsets = RoaringBitmap::new();
            for zone in zones.iter().filter(|zone| zone.len() > 0) {
                offsets.insert_range(zone.offsets.start as u32..=(zone.offsets.end - 1) as u32);
            }
            rows |= RowSet::from_bitmaps([(zones[0].fragment, offsets)]);
        }
        Ok(Hits { rows, exact: false })
    }

    pub(in crate::scalar) fn estimate(&self, lookup: &Lookup) -> Result<u64> {
        if let (Lookup::IsNull, Some(rows)) = (lookup, &self.zones.nulls) {
            return Ok(rows.len());
        }
        let rows = |zone: &Zone| if zone.len() > MAX_LISTED_ROWS { 1 << 32 } else { zone.len() };
        Ok(self.candidates(lookup)?.into_iter().map(rows).fold(0, u64::saturating_add))
    }

    fn candidates(&self, lookup: &Lookup) -> Result<Vec<&Zone>> {
        let zones = self.zones.zones.iter();
        let key_type = match (lookup, &self.zones.key_type) {
            (Lookup::IsNull, _) => return Ok(zones.filter(|zone| zone.nulls > 0).collect()),
            (_, None) => return Ok(zones.collect()),
            (_, Some(key_type)) => key_type,
        };
        let spans = lookup.spans(key_type)?;
        let mut picked = vec![false; zones.len()];
        let bounded = spans.iter().flat_map(|span| self.bounded.meeting(span));
        bounded.for_each(|(n, _)| picked[n] = true);
        self.unbounded.iter().for_each(|n| picked[*n] = spans.len() > 0);

        let takes_nans = match key_type.infinities() {
            Some((Value::Word(lowest), Value::Word(highest))) => spans.iter().any(|span| {
                !span.is_above(Value::Word(lowest - 1)) || !span.is_below(Value::Word(highest + 1))
            }),
            _ => false,
        };
        let picked =
            zones.zip(picked).filter(|(zone, picked)| *picked || takes_nans && zone.nans > 0);
        Ok(picked.map(|(zone, _)| zone).collect())
    }
}
