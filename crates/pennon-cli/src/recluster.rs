//! `recluster`.

use pennon::Recluster;
use serde_json::json;

use crate::error::Result;
use crate::terminal::{counted, say};
use crate::{args, query};

pub(crate) async fn run(args: args::Recluster) -> Result {
    let attempt = args.change.start().await?;
    let by = query::columns(&attempt.table, &args.by).unwrap_or_default();
    let recluster = attempt.table.recluster(by).full(args.full).dry_run(attempt.dry_run);
    let recluster =
        args.target_rows.into_iter().fold(recluster, Recluster::target_rows_per_fragment);
    let recluster = args.passes.into_iter().map(usize::from).fold(recluster, Recluster::tasks);
    let recluster = args.budget.apply(recluster, Recluster::memory_bytes, Recluster::spill_folder);
    let done = attempt
        .signed(recluster.progress(attempt.meter.reporter()), Recluster::commit_message)
        .await?;

    let verb = attempt.verb("regroup", "regrouped");
    let mut sentence = match done.fragments_removed {
        0 => format!("{verb} nothing"),
        old => format!(
            "{verb} {} from {} into {}",
            counted(done.rows_rewritten, "row"),
            counted(old, "fragment"),
            done.fragments_added
        ),
    };
    if done.fragments_kept > 0 {
        sentence += &format!(", leaving {}", counted(done.fragments_kept, "clustered fragment"));
    }
    if !args.change.commit.json {
        done.notes.iter().for_each(|note| say(format_args!("note: {note}")));
    }
    let facts = json!({
        "fragments_removed": done.fragments_removed,
        "fragments_added": done.fragments_added,
        "fragments_kept": done.fragments_kept,
        "rows_rewritten": done.rows_rewritten,
        "indexes_prepared": Vec::from_iter(done.indexes_prepared.iter().map(|index| &index.name)),
        "indexes_uncovered": done.indexes_uncovered,
        "notes": done.notes,
    });
    attempt.finish(&done.dataset, facts, sentence)
}
