//! Finds live rows by id or by address.

use futures::future::try_join_all;
use pennon_format::RowAddress;
use pennon_table::{Fragment, LineageColumn};

use super::AT_ONCE;
use crate::{Dataset, Result};

/// A physical row of a version.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    /// The index of its fragment.
    pub(crate) fragment: usize,
    pub(crate) offset: u32,
}

impl Place {
    /// Its position in the [view with deleted rows](Dataset::with_deleted_rows).
    pub(crate) fn among(self, physical: &Dataset) -> u64 {
        physical.0.starts[self.fragment] + u64::from(self.offset)
    }
}

impl Dataset {
    /// For each stable id, its live row if that is in one of `fragments`, given by their indexes.
    pub(crate) async fn find_ids(
        &self,
        fragments: &[usize],
        ids: &[u64],
    ) -> Result<Vec<Option<Place>>> {
        let mut sorted: Vec<(u64, usize)> = ids.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let (wanted, slots): (Vec<u64>, Vec<usize>) = sorted.into_iter().unzip();
        let (mut places, mut missing) = (vec![None; ids.len()], ids.len());
        for group in fragments.chunks(AT_ONCE) {
            if missing == 0 {
                break;
            }
            let search = |&fragment: &usize| self.find_in(fragment, &wanted);
            let searches: Vec<_> = group.iter().map(search).collect();
            for (at, place) in try_join_all(searches).await?.into_iter().flatten() {
                missing -= usize::from(places[slots[at]].replace(place).is_none());
            }
        }
        Ok(places)
    }

    async fn find_in(&self, fragment: usize, wanted: &[u64]) -> Result<Vec<(usize, Place)>> {
        let mut found = Vec::new();
        let ids = self.lineage(fragment, LineageColumn::RowId, None).await?;
        ids.find(wanted, |at, offset| found.push((at, Place { fragment, offset })));
        if !found.is_empty()
            && let Some(deleted) = self.deletions(fragment).await?
        {
            found.retain(|(_, place)| !deleted.contains(place.offset.into()));
        }
        Ok(found)
    }

    /// For each address, its row if that is live.
    pub(crate) async fn find_addresses(&self, addresses: &[u64]) -> Result<Vec<Option<Place>>> {
        let fragments = self.manifest().fragments();
        let place = |&address: &u64| {
            let (id, offset) = (RowAddress(address).fragment(), RowAddress(address).offset());
            let fragment = fragments.binary_search_by_key(&id, Fragment::id).ok()?;
            (offset < fragments[fragment].physical_rows()).then_some(Place { fragment, offset })
        };
        let mut places: Vec<_> = addresses.iter().map(place).collect();
        let mut touched: Vec<_> = places.iter().flatten().map(|place| place.fragment).collect();
        touched.dedup();
        touched.sort_unstable();
        touched.dedup();
        let loads: Vec<_> = touched.iter().map(|&fragment| self.deletions(fragment)).collect();
        let deletions = try_join_all(loads).await?;
        for place in &mut places {
            place.take_if(|place| {
                let deleted = &deletions[touched.partition_point(|&at| at < place.fragment)];
                deleted.as_ref().is_some_and(|deleted| deleted.contains(place.offset.into()))
            });
        }
        Ok(places)
    }
}
