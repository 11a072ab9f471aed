//! `history`.

use std::io::{self, Write};

use clap::Args;
use pennon::{FragmentDigest, RecordedRewrite, RewriteHistory};
use serde_json::{Value, json};

use crate::args::Table;
use crate::error::Result;
use crate::index::list::fragments;
use crate::query;
use crate::report::{list, print_json};
use crate::terminal::{counted, escape, say};

#[derive(Debug, Args)]
pub(crate) struct History {
    #[command(flatten)]
    table: Table,
    /// Print the graph in Graphviz's DOT language
    #[arg(long, conflicts_with = "json")]
    dot: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: History) -> Result {
    let history = query::open(&args.table).await?.rewrite_history().await?;
    if args.json {
        let rewrites = Vec::from_iter(history.rewrites.iter().map(record));
        return print_json(&json!({"rewrites": rewrites, "has_unknown": history.has_unknown}));
    }
    if history.has_unknown {
        say("warning: records of kinds that pennon does not know are left out; upgrade pennon");
    }
    if args.dot {
        return Ok(dot(&history, &mut io::BufWriter::new(io::stdout().lock()))?);
    } else if history.rewrites.is_empty() {
        say(format_args!("{}: no rewrite is recorded", args.table.location));
        return Ok(());
    }
    let line = |rewrite: &RecordedRewrite| {
        let ids =
            |all: &[FragmentDigest]| fragments(&Vec::from_iter(all.iter().map(|f| f.id)), false);
        json!({
            "kind": rewrite.kind.name(),
            "from": ids(&rewrite.sources),
            "to": ids(&rewrite.destinations),
            "live": fragments(&rewrite.live, false),
            "rows": rows(rewrite),
            "indexes": rewrite.indexes,
        })
    };
    let lines = history.rewrites.iter().map(line).collect();
    list(false, &["kind", "from", "to", "live", "rows", "indexes"], lines)
}

fn rows(rewrite: &RecordedRewrite) -> u64 {
    rewrite.destinations.iter().map(|made| u64::from(made.physical_rows)).sum()
}

fn record(rewrite: &RecordedRewrite) -> Value {
    let digest = |each: &FragmentDigest| json!({"id": each.id.0, "physical_rows": each.physical_rows, "deleted_rows": each.deleted_rows});
    json!({
        "kind": rewrite.kind.name(),
        "version": rewrite.version,
        "sources": Vec::from_iter(rewrite.sources.iter().map(digest)),
        "destinations": Vec::from_iter(rewrite.destinations.iter().map(digest)),
        "live": fragments(&rewrite.live, true),
        "rows": rows(rewrite),
        "row_map": rewrite.row_map.as_ref().map(|(id, bytes)| json!({"id": id, "bytes": bytes})),
        "indexes": rewrite.indexes,
    })
}

/// Fragments are boxes, dashed once they have left the table, and rewrites are ellipses.
fn dot(history: &RewriteHistory, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "digraph rewrites {{\n  rankdir=LR;\n  node [shape=box, style=dashed];")?;
    for (place, rewrite) in history.rewrites.iter().enumerate() {
        let mut label = format!("{}\\n{}", rewrite.kind.name(), counted(rows(rewrite), "row"));
        for name in &rewrite.indexes {
            label += "\\n";
            label += &escape(name).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        }
        writeln!(out, "  r{place} [shape=ellipse, style=solid, label=\"{label}\"];")?;
        rewrite.sources.iter().try_for_each(|old| writeln!(out, "  {} -> r{place};", old.id.0))?;
        for new in &rewrite.destinations {
            writeln!(out, "  r{place} -> {};", new.id.0)?;
        }
        rewrite.live.iter().try_for_each(|id| writeln!(out, "  {} [style=solid];", id.0))?;
    }
    writeln!(out, "}}")?;
    out.flush()
}
