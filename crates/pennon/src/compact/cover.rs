//! Which fragments can become one without an index losing their rows.

use std::collections::BTreeMap;

use pennon_format::Result;
use pennon_index::IdDomain;
use pennon_table::{FragReuseLedger, Fragment, IndexEntry, Manifest};
use roaring::RoaringBitmap;

use super::options::Settings;
use crate::fragment::live_rows_in;

/// Sets of fragments. A group lies wholly inside each or wholly outside.
pub(super) struct Borders(Vec<RoaringBitmap>);

impl Borders {
    pub(super) fn of(
        manifest: &Manifest,
        ledger: &FragReuseLedger,
        settings: &Settings,
    ) -> Result<Self> {
        let (mut indexes, mut sets) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let entries = manifest.indices()?;
        for entry in entries.iter().filter(|entry| !entry.is_system()) {
            indexes.entry(entry.name()).or_default().push(entry);
        }
        let stable = manifest.has_stable_row_ids();
        let is_remapped = |entry: &&IndexEntry| match entry.kind().and(entry.domain()) {
            Some(domain) if stable => domain == IdDomain::Address,
            known => known.is_some() && !settings.defer_remap,
        };
        for segments in indexes.into_values() {
            // A remap can merge segments. Large ones stay apart, or all might end as one.
            let (merges, mut small) = (segments.iter().all(is_remapped), RoaringBitmap::new());
            for own in ledger.coverage(manifest, segments)? {
                match merges && live_rows_in(manifest, &own.fragments) < settings.target_rows {
                    true => small |= own.fragments,
                    false => sets.push(own.fragments),
                }
            }
            sets.push(small);
        }
        Ok(Self(sets))
    }

    pub(super) fn separate(&self, a: &Fragment, b: &Fragment) -> bool {
        self.0.iter().any(|ids| ids.contains(a.id().0) != ids.contains(b.id().0))
    }
}
