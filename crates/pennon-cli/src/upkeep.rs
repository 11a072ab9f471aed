//! `maintain`.

use std::io::{self, Write};

use clap::{Args, ValueEnum, value_parser};
use pennon::{Maintained, RemapIndexes, TrimHistory};
use serde_json::json;

use crate::args::{Budget, Change};
use crate::error::{Error, Result};
use crate::progress;
use crate::report::Attempt;
use crate::terminal::{counted, escape, say};

#[derive(Debug, Args)]
pub(crate) struct Maintain {
    #[command(flatten)]
    change: Change,
    /// Merge fragments with fewer rows than this [default: the table's setting, or 1048576]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    target_rows: Option<u64>,
    /// Only this part of the work
    #[arg(long, value_enum, value_name = "PART")]
    only: Option<Part>,
    #[command(flatten)]
    budget: Budget,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// Write again the segments whose rows have moved
    Remap,
    /// Forget the rewrites that no index needs
    Trim,
}

pub(crate) async fn maintain(args: Maintain) -> Result {
    if args.only.is_some() && args.target_rows.is_some() {
        return Err(Error::Usage(
            "--target-rows is for compaction, which --only leaves out".into(),
        ));
    }
    let attempt = args.change.start().await?;
    let done = run(&args, &attempt).await?;
    done.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    if !args.change.commit.json {
        for step in &done.steps {
            progress::aside(|| writeln!(io::stdout(), "{}", escape(&step.description)))?;
        }
    }
    let sentence = match done.steps.len() as u64 {
        0 => format!("{} nothing", attempt.verb("do", "did")),
        count => format!("{} {}", attempt.verb("take", "took"), counted(count, "step")),
    };
    let facts = json!({"steps": steps(&done), "warnings": done.warnings});
    attempt.finish(&done.dataset, facts, sentence)
}

pub(crate) fn steps(done: &Maintained) -> serde_json::Value {
    let steps = done.steps.iter().map(|step| {
        json!({
            "kind": step.kind.to_string(),
            "index": step.index,
            "rows": step.rows,
            "description": step.description,
        })
    });
    steps.collect()
}

async fn run(args: &Maintain, attempt: &Attempt<'_>) -> pennon::Result<Maintained> {
    use pennon::Maintain;
    let (table, budget, meter) = (&attempt.table, &args.budget, &attempt.meter);
    match args.only {
        None => {
            let all = table.maintain().dry_run(attempt.dry_run).progress(meter.reporter());
            let all = args.target_rows.into_iter().fold(all, Maintain::target_rows_per_fragment);
            let all = budget.apply(all, Maintain::memory_bytes, Maintain::spill_folder);
            attempt.signed(all, Maintain::commit_message).await
        }
        Some(Part::Remap) => {
            let remap = table.remap_indexes().dry_run(attempt.dry_run).progress(meter.reporter());
            let remap = budget.apply(remap, RemapIndexes::memory_bytes, RemapIndexes::spill_folder);
            attempt.signed(remap, RemapIndexes::commit_message).await
        }
        Some(Part::Trim) => {
            let trim = table.trim_history().dry_run(attempt.dry_run);
            attempt.signed(trim, TrimHistory::commit_message).await
        }
    }
}
