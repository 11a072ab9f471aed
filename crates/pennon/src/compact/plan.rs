//! Picks the runs of neighbouring fragments that are worth rewriting.

use pennon_format::{FileVersion, FragmentId};
use pennon_table::{FragReuseLedger, Fragment, Manifest};

use super::copy::obstacle;
use super::cover::Borders;
use super::options::{CompactionMode, Options, Settings};
use crate::recluster::Cluster;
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
    pub(super) copies_pages: bool,
    pub(super) defer_remap: bool,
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

    /// All that the manifest says of them.
    pub fn records(&self) -> &[Fragment] {
        &self.fragments
    }

    /// Their live rows.
    pub fn rows(&self) -> u64 {
        rows(&self.fragments)
    }

    /// The size of their files, as far as the manifest records it.
    pub fn bytes(&self) -> u64 {
        self.fragments.iter().map(bytes).fold(0, u64::saturating_add)
    }

    /// Whether it copies pages as they are, and does not encode the rows again.
    pub fn copies_pages(&self) -> bool {
        self.copies_pages
    }

    /// The fragments that go into each output, if it copies pages. None is cut.
    pub(super) fn copied_runs(&self) -> impl Iterator<Item = &[Fragment]> {
        let (mut rest, full) = (&self.fragments[..], self.rows() / self.outputs.max(1));
        std::iter::from_fn(move || {
            let (mut rows, mut size) = (0, 0u64);
            let has_room = |fragment: &&Fragment| {
                let is_open = rows < full && size < self.max_bytes.max(1);
                rows += u64::from(fragment.physical_rows());
                size = size.saturating_add(bytes(fragment));
                is_open && rows <= u32::MAX.into()
            };
            let length = rest.iter().take_while(has_room).count().max(1);
            rest.split_off(..length)
        })
    }

    /// The fragments that it is expected to write.
    pub(crate) fn expected(&self) -> u64 {
        if self.copies_pages { self.copied_runs().count() as u64 } else { self.outputs }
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
    pub(super) fn of(
        dataset: &Dataset,
        ledger: &FragReuseLedger,
        options: &Options,
    ) -> Result<Self> {
        let (manifest, settings) = (dataset.manifest(), options.settle(dataset)?);
        let blame = |error: pennon_format::Error| Error::from(error.within(dataset.store()));
        let borders = Borders::of(manifest, ledger, &settings).map_err(blame)?;
        let need = |fragment: &Fragment| match options.excluded.contains(&fragment.id()) {
            true => Need::None,
            false => need(fragment, Cluster::of(manifest, fragment), &settings),
        };
        let together = |a: &Fragment, b: &Fragment| {
            let clustered = |fragment| Cluster::of(manifest, fragment).is_some();
            need(a) != Need::None
                && need(b) != Need::None
                && clustered(a) == clustered(b)
                && !borders.separate(a, b)
        };
        let runs = manifest.fragments().chunk_by(together);
        let groups = runs.flat_map(|run| match Cluster::of(manifest, &run[0]) {
            Some(_) => Vec::from_iter(split_clustered(manifest, run, settings.target_rows)),
            None => Vec::from_iter(split(run, settings.target_rows)),
        });
        let worthwhile =
            groups.filter(|group| group.len() > 1 || need(&group[0]) == Need::Cleaning);

        let (read_version, mut tasks, mut spent) = (dataset.version(), Vec::new(), [0u64; 3]);
        for group in worthwhile {
            let mut task = CompactionTask {
                read_version,
                fragments: group.to_vec(),
                outputs: (rows(group) / settings.target_rows).max(rows(group).min(1)),
                max_bytes: settings.max_bytes,
                file_version: settings.file_version,
                copies_pages: false,
                defer_remap: settings.defer_remap,
            };
            let cost = [group.len() as u64, task.rows(), task.bytes()];
            spent = std::array::from_fn(|at| spent[at].saturating_add(cost[at]));
            let is_over = spent.iter().zip(settings.budget).any(|(&spent, budget)| spent > budget);
            if is_over && !(settings.soft_budget && tasks.is_empty()) {
                break;
            }
            task.copies_pages = copies_pages(manifest, group, &settings)?;
            tasks.push(task);
        }
        if !tasks.is_empty() {
            manifest.check_rows_movable().map_err(blame)?;
        }
        Ok(Self { read_version, tasks })
    }
}

fn copies_pages(manifest: &Manifest, group: &[Fragment], settings: &Settings) -> Result<bool> {
    if settings.mode == CompactionMode::Reencode {
        return Ok(false);
    }
    match obstacle(manifest.schema(), group, settings.file_version) {
        Some(why) if settings.mode == CompactionMode::ForceBinaryCopy => {
            Err(Error::invalid(format_args!("a binary copy is not possible: {why}")))
        }
        obstacle => Ok(obstacle.is_none()),
    }
}

fn need(fragment: &Fragment, cluster: Option<Cluster>, settings: &Settings) -> Need {
    let rows = fragment.physical_rows();
    let deleted = f64::from(rows - fragment.live_rows()) / f64::from(rows);
    let target = cluster.map_or(u64::MAX, |cluster| cluster.target_rows).min(settings.target_rows);
    if deleted > settings.tolerated_deletions || fragment.overlays().len() > settings.max_overlays {
        Need::Cleaning
    } else if u64::from(rows) < target && bytes(fragment) < settings.min_bytes {
        Need::Company
    } else {
        Need::None
    }
}

/// Cuts a run of clustered fragments into groups of neighbouring key ranges, each with no more rows
/// than the clustering aimed at, nor than `target`.
fn split_clustered<'a>(
    manifest: &Manifest,
    mut run: &'a [Fragment],
    target: u64,
) -> impl Iterator<Item = &'a [Fragment]> {
    std::iter::from_fn(move || {
        let (first, rest) = run.split_first()?;
        let start = (Cluster::of(manifest, first)?, u64::from(first.live_rows()));
        let joined = rest.iter().scan(start, |(cluster, rows), next| {
            *cluster = cluster.join(&Cluster::of(manifest, next)?)?;
            *rows += u64::from(next.live_rows());
            (*rows <= cluster.target_rows.min(target)).then_some(())
        });
        run.split_off(..1 + joined.count())
    })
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

pub(super) fn rows(fragments: &[Fragment]) -> u64 {
    fragments.iter().map(|fragment| u64::from(fragment.live_rows())).sum()
}

fn bytes(fragment: &Fragment) -> u64 {
    fragment.all_files().filter_map(|file| file.size()).fold(0, u64::saturating_add)
}
