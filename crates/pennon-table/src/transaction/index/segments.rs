//! The rules that hold among the segments of one index: one column, one kind, one id domain, and
//! no fragment named twice.

use std::collections::BTreeSet;

use pennon_format::{Error, Result};
use roaring::{MultiOps, RoaringBitmap};

use super::check::has_fields;
use super::{CreateIndex, Intent};
use crate::{FragReuseLedger, IndexEntry, IndexKind, Manifest, wire};

/// Why a change does not fit a version.
pub(super) enum Refusal {
    Error(Error),
    /// It does not go with the segments that are there. That is a conflict if they are not those
    /// that it saw, and otherwise the caller's mistake.
    Clash(String),
    /// Something that it was made from is no longer there.
    Gone(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

macro_rules! invalid {
    ($($message:tt)+) => {
        return Err(Error::invalid(format_args!($($message)+)).into())
    };
}

impl CreateIndex {
    /// The rules for each segment by itself.
    pub(super) fn check(&self, base: &Manifest, existing: &[IndexEntry]) -> Result<()> {
        if self.added.is_empty() && self.removed.is_empty() {
            invalid!("at least one index segment is required");
        }
        let is_removed = |entry: &IndexEntry| self.removed.iter().any(|old| old.id() == entry.id());
        let kept = || existing.iter().filter(|entry| !is_removed(entry));
        // The reuse history may go with the last index, which is the way out if it is damaged.
        let is_last = self.added.is_empty() && kept().next().is_none();
        let removed = self.removed.iter().filter(|old| !(is_last && old.is_fragment_reuse()));
        if let Some(entry) = self.added.iter().chain(removed).find(|entry| entry.is_system()) {
            invalid!("the index name {:?} is reserved", entry.name());
        }
        let mut ids: BTreeSet<_> = kept().map(IndexEntry::id).collect();
        for new in &self.added {
            let (id, name, version) = (new.id(), new.name(), new.dataset_version());
            if !ids.insert(id) {
                invalid!("duplicate segment uuid {id}");
            } else if name.is_empty() {
                invalid!("an index needs a name");
            } else if new.type_url().is_none() || !new.has_bitmap() {
                invalid!("segment {id} of {name:?} lacks its details or its fragments");
            } else if version > base.version() {
                invalid!("segment {id} of {name:?} was built at future dataset version {version}");
            } else if new.fields().next().is_none() || !has_fields(base, new) {
                invalid!("segment {id} of {name:?} is on a column that the table lacks");
            } else if new.message.local_fragment_aliases.is_some() {
                return Err(Error::unsupported("pennon commits no index with fragment aliases"));
            }
            base.locate_index(new).and(new.bitmap()).map_err(Error::invalid)?;
        }
        let stays = |name| kept().chain(&self.added).any(|entry| entry.name() == name);
        match self.removed.iter().find(|old| !stays(old.name())) {
            Some(old) if existing.iter().any(IndexEntry::is_mem_wal) => {
                Err(Error::unsupported(format_args!(
                    "pennon cannot drop the index {:?}: the table's write-ahead log (MemWAL) may \
                     count on it",
                    old.name()
                )))
            }
            _ => Ok(()),
        }
    }
}

/// The segments of one name in the base, and at least one new one.
pub(super) struct Index<'a> {
    pub base: &'a Manifest,
    pub ledger: &'a FragReuseLedger,
    pub old: Vec<&'a IndexEntry>,
    pub new: Vec<&'a IndexEntry>,
}

impl<'a> Index<'a> {
    /// Checks the new segments, and gives the old ones that make way for them besides `removed`.
    pub(super) fn admit(
        &self,
        intent: Intent,
        removed: &[IndexEntry],
    ) -> Result<Vec<&'a IndexEntry>, Refusal> {
        let (first, name) = (self.new[0], self.new[0].name());
        let mut named = RoaringBitmap::new();
        for new in &self.new {
            if let Some(difference) = difference(first, new) {
                invalid!("the segment set of {name:?} {difference}");
            }
            let own = self.ledger.bitmap_of(new)?;
            if let Some(id) = (&own & &named).min() {
                invalid!("overlapping fragment coverage in the segment set of {name:?}: {id}");
            }
            named |= own;
        }
        if self.old.iter().any(|old| !old.fields().eq(first.fields())) {
            let reason = format!("the index {name:?} already exists with different fields");
            return Err(Refusal::Clash(reason));
        }
        let is_removed = |entry: &IndexEntry| removed.iter().any(|old| old.id() == entry.id());
        let superseded = match intent {
            Intent::Rebuild => self.old.clone(),
            Intent::Add => self.superseded(named)?,
            _ => self.check_replacement(&named, is_removed).map(|()| Vec::new())?,
        };
        let goes = |old: &IndexEntry| superseded.iter().any(|each| each.id() == old.id());
        let mut kept = self.old.iter().filter(|old| !goes(old) && !is_removed(old));
        match kept.find_map(|old| difference(old, first)) {
            Some(difference) => Err(Refusal::Clash(format!("the index {name:?} {difference}"))),
            None => Ok(superseded),
        }
    }

    /// The fragments that each old segment names and still has a claim to.
    fn claims(&self) -> Result<Vec<RoaringBitmap>> {
        let claim =
            |old: &&IndexEntry| Ok(self.ledger.bitmap_of(old)? - self.base.overlaid_since(old));
        self.old.iter().map(claim).collect()
    }

    /// The old segments for which nothing is left to answer once the new ones name `named`.
    fn superseded(&self, named: RoaringBitmap) -> Result<Vec<&'a IndexEntry>, Refusal> {
        let (first, name, live) = (self.new[0], self.new[0].name(), self.base.fragment_ids());
        let covered = self.ledger.owned(std::slice::from_ref(&named)).union();
        let missing = Vec::from_iter(&live - &covered);
        if missing.is_empty() {
            return Ok(self.old.clone());
        }
        let other = |old: &&&IndexEntry| old.type_url() != first.type_url() || !old.has_bitmap();
        if let Some(old) = self.old.iter().find(other) {
            let [old, new] = [old, first].map(|entry| entry.type_url().unwrap_or("unknown"));
            return Err(Refusal::Clash(format!(
                "cannot change index '{name}' from type '{old}' to type '{new}' with partial \
                 fragment coverage; the new segments lack fragments {missing:?}"
            )));
        }
        // Old and new segments may have the sources of a transition between them.
        let mut stored = self.claims()?;
        stored.push(named.clone());
        let mut superseded = Vec::new();
        for ((old, claim), owned) in self.old.iter().zip(&stored).zip(self.ledger.owned(&stored)) {
            let (owned, overlaps) = (owned & &live, !claim.is_disjoint(&named));
            let left = if overlaps { owned - &covered } else { owned };
            if left.is_empty() || claim.is_subset(&named) {
                superseded.push(*old);
            } else if overlaps {
                return Err(Refusal::Clash(format!(
                    "the new segments would orphan fragments {:?} from existing segment {} of \
                     {name:?}",
                    Vec::from_iter(left),
                    old.id()
                )));
            }
        }
        Ok(superseded)
    }

    /// A segment that is made from others can have whole only what they had whole.
    fn check_replacement(
        &self,
        named: &RoaringBitmap,
        is_removed: impl Fn(&IndexEntry) -> bool,
    ) -> Result<(), Refusal> {
        let claims = self.claims()?;
        let owned = self.ledger.owned(&claims);
        let inputs = self.old.iter().zip(&owned).filter(|(old, _)| is_removed(old));
        let copied = inputs.map(|(_, owned)| owned).union() & named;
        for ((old, claim), owned) in self.old.iter().zip(&claims).zip(&owned) {
            let twice = (claim & named) | (owned & &copied);
            if let Some(id) = twice.min().filter(|_| !is_removed(old)) {
                return Err(Refusal::Clash(format!(
                    "segment {} of {:?} stays, and has rows of fragment {id} too",
                    old.id(),
                    old.name()
                )));
            }
        }
        Ok(())
    }
}

/// What keeps two segments from being of one index.
fn difference(a: &IndexEntry, b: &IndexEntry) -> Option<&'static str> {
    let settings = |entry: &IndexEntry| {
        BTreeSet::from_iter(wire::entries(entry.details()).map(|field| field.stored.to_vec()))
    };
    // Old writers left the settings of a full-text index to its files.
    let has_settings =
        |e: &IndexEntry| e.kind() == Some(IndexKind::Inverted) && !e.details().is_empty();
    if !a.fields().eq(b.fields()) {
        Some("has segments that were built for different fields")
    } else if a.type_url() != b.type_url() {
        Some("mixes incompatible index detail types")
    } else if a.domain() != b.domain() {
        Some("mixes row-ID and row-address segments")
    } else if has_settings(a) && has_settings(b) && settings(a) != settings(b) {
        Some("has inconsistent inverted index details across segments")
    } else {
        None
    }
}
