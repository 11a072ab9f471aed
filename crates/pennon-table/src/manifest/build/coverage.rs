//! Keeps true which fragments each index segment answers for.
//!
//! Taking a fragment from a segment is always safe, since readers scan what no segment covers.
//! Giving it one takes proof that the segment's entries for those rows are current.

use std::collections::BTreeSet;
use std::sync::Arc;

use pennon_format::{Error, Feature, FieldId, FragmentId, Result, Schema};
use roaring::RoaringBitmap;

use super::{Builder, ManifestBuildConfig};
use crate::manifest::{is_overlaid, related};
use crate::{CreateIndex, FragReuseLedger, Fragment, IdDomain, IndexEntry, Manifest, wire};

/// The index entries of a version being built.
pub(super) struct Coverage<'a> {
    pub segments: Vec<Segment>,
    pub config: &'a ManifestBuildConfig,
    base: &'a Manifest,
    schema: Arc<Schema>,
    ledger: Option<Arc<FragReuseLedger>>,
}

pub(super) struct Segment {
    pub entry: IndexEntry,
    /// `None` for an entry that records no fragments.
    pub covered: Option<RoaringBitmap>,
    /// Whether its entries stay valid when rows move.
    id_keyed: bool,
    pub shrunk: bool,
}

impl<'a> Builder<'a> {
    pub(super) fn coverage(&self) -> Result<Coverage<'a>> {
        let segments = self.next.indices()?.into_iter().map(|each| Segment::of(each, self.base));
        let (segments, schema) = (segments.collect::<Result<_>>()?, self.next.schema.clone());
        Ok(Coverage { segments, config: self.config, base: self.base, schema, ledger: None })
    }

    /// Applies a change that an [`IndexCheck`](crate::IndexCheck) has fitted to the base.
    pub(super) fn create_index(&mut self, change: &CreateIndex) -> Result<()> {
        let mut coverage = self.coverage()?;
        let removed: BTreeSet<_> = change.removed.iter().map(IndexEntry::id).collect();
        coverage.segments.retain(|segment| !removed.contains(&segment.entry.id()));
        for new in change.added.iter().filter(|new| !new.is_system()) {
            // An older segment gives up the fragments that overlays have made it useless for.
            let taken = new.bitmap()?.unwrap_or_default();
            let older = coverage.indexes().filter(|older| older.entry.name() == new.name());
            let yielded =
                older.map(|o| (o.entry.id(), self.base.overlaid_since(&o.entry) & &taken));
            for (id, stale) in Vec::from_iter(yielded.filter(|(_, stale)| !stale.is_empty())) {
                coverage.settle()?;
                let mut older = coverage.indexes().filter(|older| older.entry.id() == id);
                older.try_for_each(|older| older.remove(&stale))?;
            }
        }
        for new in &change.added {
            coverage.segments.push(Segment::of(new.clone(), self.base)?);
        }
        self.next.unwritten.clone_from(&change.file);
        coverage.store(&mut self.next)
    }
}

impl Coverage<'_> {
    /// `fields` have new values in place in `fragments`.
    pub(super) fn withdraw(
        &mut self,
        fragments: &BTreeSet<FragmentId>,
        fields: &[FieldId],
    ) -> Result<()> {
        let related = related(&self.schema, fields.iter().copied());
        if fragments.is_empty() || !self.indexes().any(|segment| segment.is_on(&related)) {
            return Ok(());
        }
        let (ledger, live) = (self.settle()?, self.base.fragment_ids());
        let stale = fragments.iter().map(|id| id.0).collect();
        for segment in self.indexes().filter(|segment| segment.is_on(&related)) {
            segment.withdraw(&stale, &ledger, &live)?;
        }
        if ledger.is_tagged() {
            let filled = self.segments.iter().filter(|segment| !segment.is_empty());
            let filled: BTreeSet<_> = filled.map(|each| each.entry.name().to_owned()).collect();
            self.segments
                .retain(|s| !(s.shrunk && s.is_empty() && filled.contains(s.entry.name())));
        }
        Ok(())
    }

    /// The rows of `targets` all come from `sources`, with new values for `fields` at most.
    pub(super) fn follow(
        &mut self,
        sources: &[Fragment],
        targets: &[FragmentId],
        fields: &[FieldId],
    ) {
        let (schema, assigned) =
            (self.schema.clone(), related(&self.schema, fields.iter().copied()));
        let ids = sources.iter().map(|source| source.id().0).collect();
        for segment in self.indexes().filter(|s| !s.is_on(&assigned) && s.holds_ids_of(&ids)) {
            let (entry, own) = (&segment.entry, related(&schema, segment.entry.fields()));
            if !sources.iter().any(|source| is_overlaid(source, &own, entry.dataset_version())) {
                segment.add(&targets.iter().map(|id| id.0).collect());
            }
        }
    }

    /// Writes the entries to `manifest`, less those on a field that it no longer has.
    pub(super) fn store(self, manifest: &mut Manifest) -> Result<()> {
        let fields: BTreeSet<_> = self.schema.walk().map(|field| field.id).collect();
        let logged = self.segments.iter().any(|segment| segment.entry.is_mem_wal());
        let (mut section, mut kept) = (Vec::new(), Vec::new());
        for Segment { mut entry, covered, shrunk, .. } in self.segments {
            let dropped = !entry.is_system() && !entry.fields().all(|id| fields.contains(&id));
            if logged && (shrunk || dropped) {
                return Err(Error::unsupported(format_args!(
                    "pennon cannot take rows out of the index {:?}: the table's write-ahead log \
                     (MemWAL) counts on them",
                    entry.name()
                )));
            }
            if let Some(now) =
                covered.filter(|now| entry.bitmap().ok().flatten().as_ref() != Some(now))
            {
                entry = entry.with_fragments(&now);
            }
            if !dropped {
                wire::put(1, &entry.stored, &mut section);
                kept.push(entry);
            }
        }
        manifest.index_section = (!section.is_empty()).then(|| section.into());
        manifest.declare(&kept);
        Ok(())
    }

    pub(super) fn indexes(&mut self) -> impl Iterator<Item = &mut Segment> {
        self.segments.iter_mut().filter(|segment| !segment.entry.is_system())
    }

    /// Reads the history, and brings the bitmaps up to date with it as Lance does when it loads
    /// them. Otherwise it would give back what we take away.
    pub(super) fn settle(&mut self) -> Result<Arc<FragReuseLedger>> {
        if let Some(ledger) = &self.ledger {
            return Ok(ledger.clone());
        }
        let ledger = FragReuseLedger::of(self.base, self.config.external_history.as_ref())?;
        ledger.require_complete()?;
        for segment in self.indexes() {
            segment.covered = segment.covered.take().map(|covered| ledger.settled(covered));
        }
        Ok(self.ledger.insert(Arc::new(ledger)).clone())
    }
}

impl Manifest {
    /// Sets the flags that these entries call for, and clears those that they are known not to.
    fn declare(&mut self, entries: &[IndexEntry]) {
        let (mut flags, stable) = (self.flags(), self.has_stable_row_ids());
        let domains = || entries.iter().filter(|entry| !entry.is_system()).map(IndexEntry::domain);
        if domains().all(|domain| domain == Some(IdDomain::RowId)) {
            flags.writer &= !Feature::AddressKeyedIndexes.mask();
        }
        for entry in entries {
            let message = &entry.message;
            for (feature, used) in [
                (Feature::AddressKeyedIndexes, stable && entry.domain() == Some(IdDomain::Address)),
                (Feature::TaggedFragmentReuse, entry.is_tagged_history()),
                (Feature::CoveringIndexes, !message.covering_fields.is_empty()),
                (Feature::Clustering, !message.metadata.is_empty()),
            ] {
                if used {
                    flags.set(feature);
                }
            }
        }
        self.header.reader_feature_flags = flags.reader;
        self.header.writer_feature_flags = flags.writer;
    }
}

impl Segment {
    pub(super) fn of(entry: IndexEntry, table: &Manifest) -> Result<Self> {
        let id_keyed = table.has_stable_row_ids() && entry.domain() == Some(IdDomain::RowId);
        Ok(Self { covered: entry.bitmap()?, entry, id_keyed, shrunk: false })
    }

    fn is_on(&self, fields: &BTreeSet<FieldId>) -> bool {
        self.entry.fields().any(|id| fields.contains(&id))
    }

    fn is_empty(&self) -> bool {
        self.covered.as_ref().is_some_and(RoaringBitmap::is_empty)
    }

    /// Whether it has all the rows of `fragments` by their stable ids.
    pub(super) fn holds_ids_of(&self, fragments: &RoaringBitmap) -> bool {
        self.id_keyed && self.covered.as_ref().is_some_and(|ids| fragments.is_subset(ids))
    }

    pub(super) fn add(&mut self, fragments: &RoaringBitmap) {
        self.covered.iter_mut().for_each(|covered| *covered |= fragments);
    }

    pub(super) fn remove(&mut self, fragments: &RoaringBitmap) -> Result<()> {
        self.shrink(|covered| covered - fragments)
    }

    /// Its values in `stale` are no longer those of the table.
    pub(super) fn withdraw(
        &mut self,
        stale: &RoaringBitmap,
        ledger: &FragReuseLedger,
        live: &RoaringBitmap,
    ) -> Result<()> {
        let version = self.entry.dataset_version();
        self.shrink(|covered| ledger.withdrawn(covered, version, stale, live))
    }

    fn shrink(&mut self, rest: impl FnOnce(&RoaringBitmap) -> RoaringBitmap) -> Result<()> {
        let Some(covered) = &mut self.covered else {
            return Err(Error::unsupported(format_args!(
                "the index {:?} does not say which fragments it covers; build it again",
                self.entry.name()
            )));
        };
        let before = covered.len();
        *covered = rest(covered);
        self.shrunk |= covered.len() < before;
        Ok(())
    }
}
