//! Which fragments each segment of an index answers for, once rows have moved.
//!
//! Under version 0 a segment takes the destinations of a group if it has all its sources. Under
//! version 1 the segments that have the sources between them share the destinations, unless some
//! segment names a destination itself. What is derived here is never stored.

use pennon_format::{FragmentId, Result};
use roaring::{MultiOps, RoaringBitmap};

use super::{FragReuseLedger, Transition, Unknown};
use crate::{IndexEntry, Manifest};

/// What one segment answers for in one version, and which of its addresses count.
///
/// To translate an address: drop it unless the segment [admits](Self::admits) its fragment. While
/// that is not live, map it through the fragment's [consumer](FragReuseLedger::consumer), and drop
/// it if there is none or if the segment [cedes](Self::cedes) the fragment where it lands. Keep it
/// if it ends in one of the [`fragments`](Self::fragments).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SegmentCoverage {
    /// The live fragments that it answers for, less those with a newer overlay on its field.
    pub fragments: RoaringBitmap,
    /// Those of them in which other segments hold some of the rows. A query takes the union, and a
    /// merge or a remap takes all those segments together.
    pub shared: RoaringBitmap,
    /// Whether its files may hold addresses that rewrites have since moved.
    pub lags: bool,
    admitted: RoaringBitmap,
    ceded: RoaringBitmap,
}

impl SegmentCoverage {
    /// Whether addresses that its files hold in `fragment` count. The others are left from before
    /// its column was rewritten there.
    #[inline]
    pub fn admits(&self, fragment: FragmentId) -> bool {
        self.admitted.contains(fragment.0)
    }

    /// Whether another segment answers for all rows that pass through `fragment`.
    #[inline]
    pub fn cedes(&self, fragment: FragmentId) -> bool {
        self.ceded.contains(fragment.0)
    }
}

impl FragReuseLedger {
    /// The coverage in `manifest` of each of `segments`, which are those of one index that the
    /// caller can use. One that records no fragments covers none.
    pub fn coverage<'a>(
        &self,
        manifest: &Manifest,
        segments: impl IntoIterator<Item = &'a IndexEntry>,
    ) -> Result<Vec<SegmentCoverage>> {
        let segments = Vec::from_iter(segments);
        let stored = segments.iter().map(|entry| self.bitmap_of(entry));
        let stored: Vec<_> = stored.collect::<Result<_>>()?;
        let live = match &self.unknown {
            None => manifest.fragment_ids(),
            Some(Unknown::Fragments(ids)) => manifest.fragment_ids() - ids,
            Some(Unknown::Anything) => RoaringBitmap::new(),
        };
        let owned = self.owned(&stored);
        let (mut once, mut twice) = (RoaringBitmap::new(), RoaringBitmap::new());
        for owned in &owned {
            twice |= &once & owned;
            once |= owned;
        }
        let named = if self.version > 0 { stored.iter().union() } else { RoaringBitmap::new() };
        let each = |((entry, stored), owned): ((&IndexEntry, &RoaringBitmap), RoaringBitmap)| {
            let mut fragments = owned & &live;
            fragments -= manifest.overlaid_since(entry);
            let admitted = self.undone(stored, entry.dataset_version()) | self.descendants(stored);
            let lags = self.transitions.iter().any(|each| reads_any(each, &admitted));
            let (shared, ceded) = (&fragments & &twice, &named - stored);
            SegmentCoverage { fragments, shared, lags, admitted, ceded }
        };
        Ok(segments.into_iter().zip(&stored).zip(owned).map(each).collect())
    }

    /// A stored bitmap as Lance takes it on loading. Under version 0 that is with the groups
    /// applied, which its next commit then stores though the files keep their old addresses.
    pub(crate) fn settled(&self, mut bitmap: RoaringBitmap) -> RoaringBitmap {
        for group in self.transitions.iter().filter(|_| self.version == 0) {
            let held = group.source_ids().filter(|&id| bitmap.remove(id)).count();
            if held == group.sources().len() {
                bitmap.extend(group.destination_ids());
            }
        }
        bitmap
    }

    /// The fragments, live or retired, for which each of these settled bitmaps answers.
    pub(crate) fn owned(&self, stored: &[RoaringBitmap]) -> Vec<RoaringBitmap> {
        let (mut owned, named) = (stored.to_vec(), stored.union());
        let mut all = named.clone();
        for transition in self.transitions.iter().filter(|_| self.version > 0) {
            if transition.source_ids().all(|id| all.contains(id)) {
                let made = || transition.destination_ids().filter(|&id| !named.contains(id));
                let owners = owned.iter_mut().filter(|owned| reads_any(transition, owned));
                owners.for_each(|owned| owned.extend(made()));
                all.extend(made());
            }
        }
        owned
    }

    /// `stored`, with the sources that the groups of version 0 may have replaced in the bitmap of
    /// a segment from `version`. One destination is proof enough, since others may have been
    /// taken out since.
    pub(super) fn undone(&self, stored: &RoaringBitmap, version: u64) -> RoaringBitmap {
        self.upstream(stored, |transition| transition.stamp >= Some(version))
    }

    /// `fragments`, with all that gave them rows through transitions that pass the `test`.
    pub(super) fn upstream(
        &self,
        fragments: &RoaringBitmap,
        test: impl Fn(&Transition) -> bool,
    ) -> RoaringBitmap {
        let mut all = fragments.clone();
        for transition in self.transitions.iter().rev().filter(|&transition| test(transition)) {
            if transition.destination_ids().any(|id| all.contains(id)) {
                all.extend(transition.source_ids());
            }
        }
        all
    }

    /// `fragments`, with all that their rows may have gone to.
    pub(super) fn descendants(&self, fragments: &RoaringBitmap) -> RoaringBitmap {
        let mut all = fragments.clone();
        for transition in &self.transitions {
            if reads_any(transition, &all) {
                all.extend(transition.destination_ids());
            }
        }
        all
    }
}

pub(super) fn reads_any(transition: &Transition, fragments: &RoaringBitmap) -> bool {
    transition.source_ids().any(|id| fragments.contains(id))
}
