//! Copies the live rows of runs of fragments into new files, with their lineage.
//!
//! Unless its pages are copied, an output is one scan that feeds one writer. Both use all cores and
//! bounded memory, so large outputs go one at a time, and only small ones, which mostly wait for the
//! store, side by side.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::Schema;
use pennon_io::unblock;
use pennon_table::{Fragment, LineageColumn, Placement, RewriteGroup, Sequence, SpillPolicy};

use super::copy::join_fragments;
use super::{CompactionTask, plan};
use crate::commit::Change;
use crate::lineage::{Gathered, encode_part, with_offsets, write_carrier};
use crate::progress::{Reporter, Stage};
use crate::read::{lineage_field, quote};
use crate::recluster::Cluster;
use crate::tasks::{Spawned, workers};
use crate::write::Limits;
use crate::{Dataset, Error, Result, Scan, Source};

/// The stored bytes, and the number, of the outputs that may be under way together.
const BYTES_AT_ONCE: u64 = 8 << 20;
const OUTPUTS_AT_ONCE: u64 = 16;

/// One group for each task. When this returns, even with an error, nothing is still being written.
pub(super) async fn all(
    change: &Change,
    tasks: &[CompactionTask],
    reporter: &Reporter,
) -> Result<Vec<RewriteGroup>> {
    let mut outputs = Vec::new();
    for (place, task) in tasks.iter().enumerate() {
        let mut change = change.clone();
        change.files.options.version = task.file_version;
        change.files.limits = Limits { bytes: task.max_bytes, keys: true, ..Limits::NONE };
        let (mut start, rows) = (first_row(change.base(), task)?, task.rows());
        if task.copies_pages {
            for run in task.copied_runs() {
                let rows = start..start + plan::rows(run);
                start = rows.end;
                outputs.push((place, Output { change: change.clone(), rows, copied: run.into() }));
            }
            continue;
        }
        let cut = |n: u64| start + n * (rows / task.outputs) + n.min(rows % task.outputs);
        let output = |rows| Output { change: change.clone(), rows, copied: Vec::new() };
        outputs.extend((0..task.outputs).map(|n| (place, output(cut(n)..cut(n + 1)))));
    }
    let stage = &reporter.start("compacting", tasks.iter().map(CompactionTask::rows).sum());
    let largest = tasks.iter().map(|task| task.bytes() / task.outputs.max(1)).max();
    let at_once =
        BYTES_AT_ONCE.checked_div(largest.unwrap_or(0)).unwrap_or(1).clamp(1, OUTPUTS_AT_ONCE);

    let failed = &AtomicBool::new(false);
    let write = |(place, output): (usize, Output)| async move {
        let written = match (failed.load(Relaxed), workers()) {
            (true, _) => Ok(Vec::new()),
            (false, 0) => output.write(stage.clone()).await,
            (false, _) => Spawned::new(output.write(stage.clone())).await,
        };
        failed.fetch_or(written.is_err(), Relaxed);
        (place, written)
    };
    let writes: Vec<_> = outputs.into_iter().map(write).collect();
    let written: Vec<(usize, _)> = stream::iter(writes).buffered(at_once as usize).collect().await;

    let group = |task: &CompactionTask| RewriteGroup::new(task.fragments.clone(), Vec::new());
    let mut groups: Vec<_> = tasks.iter().map(group).collect();
    for (place, fragments) in written {
        groups[place].new_fragments.extend(fragments?);
    }
    for RewriteGroup { old_fragments, new_fragments, .. } in &mut groups {
        let each = old_fragments.iter().map(|old| Cluster::of(change.base().manifest(), old));
        if let Some(cluster) = each.reduce(|all, next| all?.join(&next?)).flatten() {
            new_fragments.iter_mut().for_each(|new| *new = cluster.mark(new));
        }
    }
    Ok(groups)
}

/// Where the task's rows start among the table's live rows.
fn first_row(base: &Dataset, task: &CompactionTask) -> Result<u64> {
    let all = base.manifest().fragments();
    let first = all.partition_point(|each| Some(each.id()) < task.fragments().next());
    if !all[first..].starts_with(&task.fragments) {
        return Err(Error::invalid(format_args!(
            "{}: the task is for another table",
            base.store()
        )));
    }
    Ok(base.0.starts[first])
}

/// Some of the table's live rows, which become one fragment, or more if they do not fit one file.
struct Output {
    change: Change,
    rows: Range<u64>,
    /// The fragments that hold them, if their pages are copied.
    copied: Vec<Fragment>,
}

impl Output {
    async fn write(self, stage: Stage) -> Result<Vec<Fragment>> {
        let Self { change, rows, copied } = self;
        let base = change.base();
        let (mut scan, mut schema) =
            (Scan::new(base.clone(), rows), Schema::clone(base.manifest().schema()));
        // Whether a sequence goes into the file depends on its size, so it is read ahead of the
        // rows. Beside copied pages it goes into a file of its own.
        let (mut inline, mut spilled, mut apart) = (Vec::new(), Vec::new(), Vec::new());
        if base.has_stable_row_ids() {
            let policy = SpillPolicy::of(base.config())?;
            for (column, values) in LineageColumn::ALL.into_iter().zip(lineage(scan.clone()).await?)
            {
                let spills =
                    policy != SpillPolicy::Never && policy.spills(values.encoded_len(column));
                if spills && copied.is_empty() {
                    spilled.push(column);
                } else {
                    apart.extend(spills.then_some(column));
                    inline.push((column, values));
                }
            }
        }
        if !spilled.is_empty() {
            schema.fields.extend(spilled.iter().copied().map(lineage_field));
            scan = scan.nested_columns(schema.fields.iter().map(|field| quote(&field.name)));
        }
        let written = if copied.is_empty() {
            let rows = Source::from(scan.unhurried().stream().await?);
            let rows = rows.watched(move |batch| stage.advance(batch.num_rows() as u64));
            change.write_fragments_of(&schema, rows).await?
        } else {
            vec![join_fragments(&change, &copied, &stage).await?]
        };
        let written = with_lineage(written, &inline, &spilled);
        if apart.is_empty() {
            return Ok(written);
        }
        let carry = move |fragment: Fragment| {
            let version = change.files.options.version;
            write_carrier(change.base(), &change.litter, version, &fragment, &apart)
        };
        unblock(move || written.into_iter().map(carry).collect()).await
    }
}

fn with_lineage(
    written: Vec<Fragment>,
    inline: &[(LineageColumn, Sequence)],
    spilled: &[LineageColumn],
) -> Vec<Fragment> {
    let give = |(mut fragment, offsets): (Fragment, Range<u32>)| {
        for (column, values) in inline {
            let stored = encode_part(values, *column, offsets.clone());
            fragment = fragment.with_lineage(*column, Placement::Inline(stored));
        }
        spilled.iter().fold(fragment, |each, &column| each.with_lineage(column, Placement::Spilled))
    };
    with_offsets(written).map(give).collect()
}

/// The three sequences of the rows that `scan` gives.
async fn lineage(scan: Scan) -> Result<[Sequence; 3]> {
    let mut batches = scan.columns(LineageColumn::ALL.map(LineageColumn::name)).stream().await?;
    let mut gathered = Gathered::default();
    while let Some(batch) = batches.try_next().await? {
        gathered.push(batch.columns());
    }
    Ok(gathered.finish())
}
