//! Picks the runs of neighbouring fragments that are worth rewriting.

use pennon_format::{FileVersion, FragmentId};
use pennon_table::{Fragment, Manifest, RoaringBitmap};

use super::options::{Options, Settings};
use crate::{Dataset, Error, Result};

/// The work of a compaction. Made by [`Compact::plan`](super::Compact::plan).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompactionPlan {
    /// The version that it is for.
    pub read_version: u64,
    /// Its tasks, which share no fragment, in the table's order.
    pub tasks: Vec<CompactionTask>,
}

/// The rewrite of one run of neighbouring fragments. It is plain data, tied to no open table.
#[derive(Clone, Debug)]
pub struct CompactionTask {
    pub(super) read_version: u64,
    pub(super) fragments: Vec<Fragment>,
    /// How many fragments of equal length the rows go to, bytes permitting.
    pub(super) outputs: u64,
    pub(super) max_bytes: u64,
    pub(super) file_version: FileVersion,
}

impl CompactionTask {
    /// The version that it reads.
    pub fn read_version(&self) -> u64 {
        self.read_version
    }

    /// The fragments that it rewrites.
    pub fn fragments(&self) -> impl ExactSizeIterator<Item = FragmentId> {
        self.fragments.iter().map(Fragment::id)
    }

    /// Their live rows.
    pub fn rows(&self) -> u64 {
        rows(&self.fragments)
    }

    /// The size of their files, as far as the manifest records it.
    pub fn bytes(&self) -> u64 {
        self.fragments.iter().map(bytes).fold(0, u64::saturating_add)
    }
}

/// Why a fragment would be rewritten.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    None,
    /// It is small, which is worth mending only together with a neighbour.
    Company,
    /// It has too many deleted rows or overlays.
    Cleaning,
}

impl CompactionPlan {
    pub(super) fn of(dataset: &Dataset, options: &Options) -> Result<Self> {
        let (manifest, settings) = (dataset.manifest(), options.settle(dataset)?);
        let blame = |error: pennon_format::Error| Error::from(error.within(dataset.store()));
        let coverage = coverage(manifest).map_err(blame)?;
        let need = |fragment: &Fragment| match options.excluded.contains(&fragment.id()) {
            true => Need::None,
            false => need(fragment, &settings),
        };
        let together = |a: &Fragment, b: &Fragment| {
            let alike = |ids: &RoaringBitmap| ids.contains(a.id().0) == ids.contains(b.id().0);
            need(a) != Need::None && need(b) != Need::None && coverage.iter().all(alike)
        };
        let runs = manifest.fragments().chunk_by(together);
        let groups = runs.flat_map(|run| split(run, settings.target_rows));
        let worthwhile =
            groups.filter(|group| group.len() > 1 || need(&group[0]) == Need::Cleaning);

        let (read_version, mut tasks, mut spent) = (dataset.version(), Vec::new(), [0u64; 3]);
        for group in worthwhile {
            let task = CompactionTask {
                read_version,
                fragments: group.to_vec(),
                outputs: (rows(group) / settings.target_rows).max(rows(group).min(1)),
                max_bytes: settings.max_bytes,
                file_version: settings.file_version,
            };
            let cost = [group.len() as u64, task.rows(), task.bytes()];
            spent = std::array::from_fn(|at| spent[at].saturating_add(cost[at]));
            if spent.iter().zip(settings.budget).any(|(&spent, budget)| spent > budget) {
                break;
            }
            tasks.push(task);
        }
        if !tasks.is_empty() {
            manifest.check_rows_movable().map_err(blame)?;
        }
        Ok(Self { read_version, tasks })
    }
}

fn need(fragment: &Fragment, settings: &Settings) -> Need {
    let rows = fragment.physical_rows();
    let deleted = f64::from(rows - fragment.live_rows()) / f64::from(rows);
    if deleted > settings.tolerated_deletions || fragment.overlays().len() > settings.max_overlays {
        Need::Cleaning
    } else if u64::from(rows) < settings.target_rows && bytes(fragment) < settings.min_bytes {
        Need::Company
    } else {
        Need::None
    }
}

/// Cuts a run into groups of at least `target` live rows. What is left over joins the last.
fn split(mut run: &[Fragment], target: u64) -> impl Iterator<Item = &[Fragment]> {
    let mut left = rows(run);
    std::iter::from_fn(move || {
        let mut taken = 0;
        let enough = run.iter().position(|fragment| {
            taken += u64::from(fragment.live_rows());
            taken >= target
        });
        left -= taken;
        let length = enough.filter(|_| left >= target).map_or(run.len(), |last| last + 1);
        run.split_off(..length).filter(|group| !group.is_empty())
    })
}

/// The fragments of each index segment. A group is covered whole or not at all.
fn coverage(manifest: &Manifest) -> pennon_format::Result<Vec<RoaringBitmap>> {
    let indices = manifest.indices()?;
    let segments = indices.iter().filter(|index| !index.is_system());
    segments
        .map(|index| Ok(index.fragments()?.into_iter().flatten().map(|id| id.0).collect()))
        .collect()
}

fn rows(fragments: &[Fragment]) -> u64 {
    fragments.iter().map(|fragment| u64::from(fragment.live_rows())).sum()
}

fn bytes(fragment: &Fragment) -> u64 {
    fragment.all_files().filter_map(|file| file.size()).fold(0, u64::saturating_add)
}
