//! Sees to it that no index loses rows when they move.
//!
//! An index covers the new fragments of a group only if it has all the old ones, and with stable
//! row ids only if one segment has. An index that pennon builds is mended until that holds. For any
//! other, the fragments are split into groups in which it does.

use pennon_index::{BuildOptions, IdDomain, IndexKind};
use pennon_table::Operation;
use roaring::{MultiOps, RoaringBitmap};

use super::stale;
use crate::commit::Change;
use crate::index::{Catalog, Index, Recipe, Refresh, Workshop, counted};
use crate::progress::Reporter;
use crate::{Dataset, Error, IndexChange, Result};

/// What was done to indexes ahead of the move, each with a sentence that says why.
pub(super) type Mended = Vec<(IndexChange, String)>;

#[derive(Default)]
pub(super) struct Cover {
    /// The fragments to move, as sets whose rows may mix. None is empty.
    pub(super) groups: Vec<RoaringBitmap>,
    /// The indexes that lose the rows whatever is done.
    pub(super) uncovered: Vec<String>,
    pub(super) notes: Vec<String>,
    /// New segments to commit first, and whether they take in old ones.
    refreshes: Vec<(Refresh, bool)>,
}

impl Cover {
    pub(super) async fn of(
        base: &Dataset,
        sources: &RoaringBitmap,
        options: &BuildOptions,
    ) -> Result<Self> {
        if sources.is_empty() {
            return Ok(Self::default());
        }
        let catalog = base.catalog().await?;
        check_movable(base, &catalog, sources)?;
        let mut cover = Self { groups: vec![sources.clone()], ..Self::default() };
        let (mut own, mut foreign) = (Vec::new(), Vec::new());
        for index in catalog.indexes.iter().filter(|index| !index.coverage.is_disjoint(sources)) {
            let (name, first) = (&index.name, &index.segments[0].entry);
            if base.has_stable_row_ids() && first.domain() != Some(IdDomain::RowId) {
                cover.uncovered.push(name.clone());
                cover.notes.push(format!(
                    "the index {name:?} does not cover the moved rows until it is optimised: it \
                     stores addresses, and a table with stable row ids can record no moves"
                ));
                continue;
            }
            cover.notes.extend(caveat(index).map(|caveat| format!("the index {name:?} {caveat}")));
            match Recipe::of_index(index).await {
                Err(Error::Unsupported { .. }) => {
                    cover.split_for(base, &catalog, index).await?;
                    foreign.push(index);
                }
                recipe => own.push((index, recipe?)),
            }
        }
        foreign.into_iter().for_each(|index| cover.note_sharing(base, index, None));
        for (index, recipe) in own {
            let touched = cover.groups.iter().filter(|group| !group.is_disjoint(&index.coverage));
            let is_whole = |group: &RoaringBitmap| {
                index.segments.iter().any(|segment| group.is_subset(&segment.coverage))
            };
            let mixed: RoaringBitmap = match base.has_stable_row_ids() {
                true => touched.filter(|group| !is_whole(group)).union(),
                false => touched.filter(|g| !is_whole(g) || is_shared(index, g)).union(),
            };
            let (upstream, mut merged) = (stale::upstream(&catalog.ledger, &mixed), Vec::new());
            for (place, segment) in index.segments.iter().enumerate() {
                if !segment.coverage.is_disjoint(&mixed)
                    && (base.has_stable_row_ids()
                        || stale::holds(base, segment, &recipe, &upstream, options).await?)
                {
                    merged.push(place);
                }
            }
            let merges = !merged.is_empty();
            let refresh = (merges || !mixed.is_subset(&index.coverage))
                .then(|| Refresh::new(index, recipe, merged, &mixed));
            cover.note_sharing(base, index, refresh.as_ref());
            cover.refreshes.extend(refresh.map(|refresh| (refresh, merges)));
        }
        Ok(cover)
    }

    /// pylance takes segments that share a fragment for the work of an old writer. Its statistics
    /// then commit an empty version to mend that, and start again, until the stack overflows.
    fn note_sharing(&mut self, base: &Dataset, index: &Index, refresh: Option<&Refresh>) {
        let gone = Vec::from_iter(refresh.into_iter().flat_map(Refresh::removed).map(|e| e.id()));
        let shares = |group: &RoaringBitmap| {
            let kept = index.segments.iter().filter(|each| !gone.contains(&each.entry.id()));
            kept.filter(|each| !each.coverage.is_disjoint(group)).count()
                + usize::from(refresh.is_some())
                > 1
        };
        if !base.has_stable_row_ids() && self.groups.iter().any(shares) {
            self.notes.push(format!(
                "segments of the index {:?} share the new fragments; queries are right, but \
                 pylance's index_stats() crashes on that until they are remapped or merged",
                index.name
            ));
        }
    }

    /// Keeps apart the fragments that `index` cannot follow together.
    async fn split_for(&mut self, base: &Dataset, catalog: &Catalog, index: &Index) -> Result<()> {
        let covered = self.groups.iter().union() & &index.coverage;
        let (upstream, before) = (stale::upstream(&catalog.ledger, &covered), self.groups.len());
        self.split(&covered);
        for segment in index.segments.iter().filter(|each| !each.coverage.is_disjoint(&covered)) {
            if base.has_stable_row_ids() || stale::may_hold(base, segment, &upstream).await? {
                self.split(&segment.coverage);
            }
        }
        if self.groups.len() > before {
            self.notes.push(format!(
                "the rows are clustered in {} separate groups, whose key ranges overlap, so that \
                 the index {:?} loses none; pennon cannot build it, so bring it to one segment \
                 that covers the table, and then run a full pass",
                self.groups.len(),
                index.name
            ));
        }
        Ok(())
    }

    fn split(&mut self, by: &RoaringBitmap) {
        let parts = self.groups.iter().flat_map(|group| [group & by, group - by]);
        self.groups = parts.filter(|part| !part.is_empty()).collect();
        self.groups.sort_by_key(RoaringBitmap::min);
    }

    /// Whether the rows may move without any change to an index.
    pub(super) fn is_ready(&self) -> bool {
        self.refreshes.is_empty()
    }

    /// What [`mend`](Self::mend) would do.
    pub(super) fn forecast(&self, base: &Dataset) -> Mended {
        let all = self.refreshes.iter();
        all.map(|(each, merges)| told(base, each.forecast(base), *merges, "would first be"))
            .collect()
    }

    /// Builds and commits the new segments, as one version.
    pub(super) async fn mend(
        &self,
        base: &Dataset,
        options: &BuildOptions,
        reporter: &Reporter,
        message: Option<String>,
    ) -> Result<(Dataset, Mended)> {
        let rows = self.refreshes.iter().map(|(each, _)| each.rows(base)).sum();
        let stage = reporter.start("indexing", rows);
        let work = |change: Change| async move {
            let workshop = Workshop::new(&change, options)?;
            let (mut added, mut removed, mut mended) = (Vec::new(), Vec::new(), Vec::new());
            for (refresh, merges) in &self.refreshes {
                let (segment, index) = refresh.run(&workshop, &stage).await?;
                added.push(segment.entry);
                removed.extend(refresh.removed());
                mended.push(told(base, index, *merges, "was first"));
            }
            let commit = change.commit(Operation::replace_segments(removed, added));
            Ok((commit.message(message).await?, mended))
        };
        Change::once(base, work).await
    }
}

fn told(base: &Dataset, change: IndexChange, merges: bool, was: &str) -> (IndexChange, String) {
    let (rows, old) =
        (counted(change.rows_indexed, "row"), counted(change.segments_removed, "segment"));
    let what = match (change.rows_indexed > 0, merges) {
        (true, true) => format!("backfilled with {rows} and merged with its {old}"),
        (true, false) => format!("backfilled with {rows}"),
        (false, _) if change.segments_removed == 1 => "rewritten in one of its segments".into(),
        (false, _) => format!("merged from {old} into one"),
    };
    let why = match merges && !base.has_stable_row_ids() {
        true => "so that outdated entries cannot come back as matches",
        false => "so that it goes on covering its rows",
    };
    let note = format!("the index {:?} {was} {what}, {why}", change.name);
    (change, note)
}

/// Whether several segments have rows in `group`.
fn is_shared(index: &Index, group: &RoaringBitmap) -> bool {
    index.segments.iter().filter(|segment| !segment.coverage.is_disjoint(group)).count() > 1
}

/// Refuses, before any work, a move that an index would not survive.
fn check_movable(base: &Dataset, catalog: &Catalog, sources: &RoaringBitmap) -> Result<()> {
    let refuse = |why: String| {
        Err(Error::unsupported(format_args!("{}: cannot recluster: {why}", base.store())))
    };
    if !catalog.ledger.is_complete() {
        return refuse("its history of rewrites has steps that pennon does not know".into());
    }
    for index in &catalog.indexes {
        for segment in &index.segments {
            let fault = if matches!(segment.entry.bitmap(), Ok(None)) {
                "does not record which fragments it covers"
            } else if segment.entry.is_translated()
                || base.has_stable_row_ids()
                || segment.coverage.is_disjoint(sources)
            {
                continue;
            } else {
                "is of a type that pylance cannot follow through a row map"
            };
            let name = &index.name;
            return refuse(format!(
                "the index {name:?} {fault}; drop it, recluster, maintain, and build it again"
            ));
        }
    }
    Ok(())
}

/// What an index that keeps its rows loses all the same.
fn caveat(index: &Index) -> Option<&'static str> {
    let url = index.segments[0].entry.type_url().unwrap_or_default();
    if index.kind == Some(IndexKind::ZoneMap) {
        Some("stays right, but its zones describe the old layout until it is optimised")
    } else if url.ends_with("NGramIndexDetails") && index.segments[0].domain == IdDomain::Address {
        Some("stays in use, but pylance must build it again before it can add rows to it")
    } else {
        None
    }
}
