//! Decides which segments upkeep writes again. It writes nothing itself.

use std::collections::BTreeMap;

use pennon_format::FragmentId;
use pennon_table::{IndexEntry, Operation};
use roaring::RoaringBitmap;

use super::{UpkeepKind, UpkeepStep};
use crate::fragment::live_rows_in;
use crate::index::recipe::{Recipe, named};
use crate::index::refresh::{Merging, Refresh};
use crate::index::{Catalog, Index, Segment, counted, listed};
use crate::{Dataset, Error, IndexChange, IndexKind, Result};

/// The indexes of one version, with how to write more of each.
pub(super) struct Indexes<'a> {
    base: &'a Dataset,
    catalog: &'a Catalog,
    /// Each has its recipe, or else the reason why pennon cannot build it.
    all: Vec<(&'a Index, Result<Recipe, String>)>,
}

/// One new segment, and what it is for.
pub(super) struct Job {
    pub(super) name: String,
    pub(super) refresh: Refresh,
    purpose: Purpose,
}

enum Purpose {
    /// It adds these fragments, or with none only merges.
    Cover(RoaringBitmap),
    /// Zones cannot follow their rows, so they are made again.
    Remap { of_zones: bool },
}

impl<'a> Indexes<'a> {
    /// Settings are read from the files of the indexes in `written`, which is `catalog` unless that
    /// is of a version that a dry run has made up.
    pub(super) async fn of(
        base: &'a Dataset,
        catalog: &'a Catalog,
        written: &Catalog,
        names: Option<&[String]>,
    ) -> Result<Self> {
        if !catalog.ledger.is_complete() {
            return Err(Error::unsupported(format_args!(
                "{}: its fragment reuse history has records that pennon does not know, and upkeep \
                 could not keep them true; upgrade pennon",
                base.store()
            )));
        } else if names.is_some_and(<[_]>::is_empty) {
            return Err(Error::invalid("no index to remap was named"));
        }
        for name in names.into_iter().flatten() {
            named(base, catalog, name)?;
        }
        let mut all = Vec::new();
        for index in &catalog.indexes {
            if names.is_some_and(|names| !names.contains(&index.name)) {
                continue;
            }
            let recipe = match Recipe::of_index(written.index(&index.name).unwrap_or(index)).await {
                Err(Error::Unsupported { message }) if names.is_none() => {
                    Err(index.unusable.clone().unwrap_or(message))
                }
                recipe => Ok(recipe?),
            };
            all.push((index, recipe));
        }
        Ok(Self { base, catalog, all })
    }

    fn buildable(&self) -> impl Iterator<Item = (&'a Index, &Recipe)> {
        self.all.iter().filter_map(|(index, recipe)| Some((*index, recipe.as_ref().ok()?)))
    }

    /// Those that pennon only keeps, each with the reason.
    pub(super) fn foreign(&self) -> impl Iterator<Item = (&'a Index, &String)> {
        self.all.iter().filter_map(|(index, recipe)| Some((*index, recipe.as_ref().err()?)))
    }

    /// What has each index cover the whole table, in few segments.
    pub(super) fn backfills(&self, warnings: &mut Vec<String>) -> Vec<Job> {
        let missing = |index: &Index| self.base.manifest().fragment_ids() - &index.coverage;
        for (index, why) in self.foreign() {
            if let (Some(which), name) = (fragments(&missing(index)), &index.name) {
                warnings.push(format!("the index {name:?} still lacks {which}: {why}"));
            }
        }
        let job = |(index, recipe): (&Index, &Recipe)| {
            let refresh = Refresh::of(self.base, index, recipe.clone(), Merging::Small)?;
            Some(Job { name: index.name.clone(), refresh, purpose: Purpose::Cover(missing(index)) })
        };
        self.buildable().filter_map(job).collect()
    }

    /// What brings addresses up to date, counting those in `moving` as moved already.
    pub(super) fn remaps(
        &self,
        moving: &RoaringBitmap,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Job>> {
        let lags = |each: &Segment| each.derived.lags || !each.coverage.is_disjoint(moving);
        for (index, why) in self.foreign() {
            if index.segments.iter().any(|each| lags(each)) {
                let name = &index.name;
                warnings.push(format!("the index {name:?} goes on needing the history: {why}"));
            }
        }
        let superseded = self.catalog.ledger.superseded(self.base.manifest())?;
        let mut jobs = Vec::new();
        for (index, recipe) in self.buildable() {
            // One with no fragment comes last: any other takes it along, or a trim drops it.
            let mut due = Vec::from_iter(index.segments.iter().enumerate());
            due.retain(|(_, each)| {
                lags(each) && superseded.iter().all(|idle| idle.id() != each.entry.id())
            });
            due.sort_by_key(|(_, each)| each.coverage.is_empty());
            let mut taken = foldhash::HashSet::default();
            for (place, segment) in due {
                if !taken.contains(&segment.entry.id()) {
                    let job = Job::remap(index, recipe.clone(), place);
                    taken.extend(job.refresh.removed().map(|entry| entry.id()));
                    jobs.push(job);
                }
            }
        }
        Ok(jobs)
    }
}

impl Job {
    /// Remaps the segment at `place`, together with all whose rows a rewrite has mixed with its own.
    pub(super) fn remap(index: &Index, recipe: Recipe, place: usize) -> Self {
        let refresh = Refresh::new(index, recipe, [place], &RoaringBitmap::new());
        let of_zones = index.kind == Some(IndexKind::ZoneMap);
        Self { name: index.name.clone(), refresh, purpose: Purpose::Remap { of_zones } }
    }

    /// What it is called in reports of progress.
    pub(super) fn stage(&self) -> &'static str {
        match self.purpose {
            Purpose::Cover(_) => "indexing",
            Purpose::Remap { .. } => "remapping",
        }
    }

    /// The job in words, given what it took or is expected to take.
    pub(super) fn step(&self, base: &Dataset, change: &IndexChange) -> UpkeepStep {
        let (name, old) = (&self.name, counted(change.segments_removed, "segment"));
        let rows = match &self.purpose {
            Purpose::Cover(missing) if !missing.is_empty() => {
                live_rows_in(base.manifest(), missing)
            }
            _ => self.refresh.rows(base),
        };
        let size = counted(rows, "row");
        let reads = !change.fragments_indexed.is_empty()
            || matches!(self.purpose, Purpose::Remap { of_zones: true });
        let (kind, words) = match &self.purpose {
            Purpose::Cover(missing) if !missing.is_empty() => {
                let which = fragments(missing).unwrap_or_default();
                let merging = match change.segments_removed {
                    0 => ", as a new segment".into(),
                    _ => format!(", in place of {old}"),
                };
                (
                    UpkeepKind::Backfill,
                    format!("Add {which} ({size}) to the index {name:?}{merging}."),
                )
            }
            _ if reads => (
                UpkeepKind::Rebuild,
                format!(
                    "Build {old} of the index {name:?} ({size}) again from the table, since such \
                     files cannot be remapped."
                ),
            ),
            Purpose::Cover(_) => {
                (UpkeepKind::Merge, format!("Merge {old} of the index {name:?} ({size})."))
            }
            Purpose::Remap { .. } => (
                UpkeepKind::Remap,
                format!("Remap {old} of the index {name:?} ({size}), whose rows have moved."),
            ),
        };
        UpkeepStep::new(kind, Some(name), rows, words)
    }
}

/// The commit of `jobs`, which have written `added`.
pub(super) fn replacement<'a>(
    jobs: impl IntoIterator<Item = &'a Job>,
    added: Vec<IndexEntry>,
) -> Operation {
    // Each job of an index takes along the same segments with no fragment.
    let removed = jobs.into_iter().flat_map(|job| job.refresh.removed());
    let removed = BTreeMap::from_iter(removed.map(|entry| (entry.id(), entry)));
    Operation::replace_segments(removed.into_values().collect(), added)
}

pub(super) fn fragments(ids: &RoaringBitmap) -> Option<String> {
    listed(ids.iter().map(FragmentId))
}
