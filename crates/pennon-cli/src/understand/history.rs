//! `history`: the graph of recorded rewrites, as text or for Graphviz.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use console::Style;
use pennon::{FragmentDigest, RecordedRewrite, RewriteHistory};
use serde_json::{Value, json};

use super::lanes::{self, Margins};
use super::sheet::Sheet;
use super::words::{few, fragments};
use crate::error::Result;
use crate::report::print_json;
use crate::terminal::{counted, escape, say, size};
use crate::{args, query};

pub(crate) async fn run(args: args::History) -> Result {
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
    text(&history.rewrites)
}

/// For each rewrite, those that made its sources, newest first.
fn parents(rewrites: &[RecordedRewrite]) -> Vec<Vec<usize>> {
    let (mut makers, mut parents) = (HashMap::new(), Vec::new());
    for (place, rewrite) in rewrites.iter().enumerate() {
        let own = rewrite.sources.iter().filter_map(|source| makers.get(&source.id).copied());
        parents.push(BTreeSet::from_iter(own).into_iter().rev().collect());
        makers.extend(rewrite.destinations.iter().map(|made| (made.id, place)));
    }
    parents
}

/// Newest first, with an edge from each rewrite down to those that made its sources.
fn text(rewrites: &[RecordedRewrite]) -> Result {
    let (sheet, parents, plain) = (&mut Sheet::default(), parents(rewrites), Style::new());
    let mut drawn = lanes::draw(&parents).map(Vec::into_iter);
    for (place, rewrite) in rewrites.iter().enumerate().rev() {
        let undrawn = Margins { node: "● ".into(), beside: "  ".into(), turn: None };
        let Margins { node, beside, turn } =
            drawn.as_mut().and_then(Iterator::next).unwrap_or(undrawn);
        let [from, to] = [&rewrite.sources, &rewrite.destinations]
            .map(|digests| fragments(digests.iter().map(|digest| digest.id)));
        let title = format!("#{} {}: {from} → {to}", place + 1, rewrite.kind.name());
        sheet.hanging(&node, &beside, &title, &Style::new().yellow());

        let mut moved = format!("moved {}", counted(rows(rewrite), "row"));
        let deleted: u64 = rewrite.sources.iter().map(|old| u64::from(old.deleted_rows)).sum();
        if deleted > 0 {
            moved += &format!(" and left out {}", counted(deleted, "deleted row"));
        }
        moved.extend(rewrite.version.map(|version| format!(" in version {version}")));
        moved.extend(
            rewrite
                .row_map
                .as_ref()
                .map(|(_, bytes)| format!(", with a row map of {}", size(*bytes))),
        );
        let earlier = parents[place].iter().map(|parent| format!("#{}", parent + 1));
        let lines = [
            Some(moved),
            (earlier.len() > 0).then(|| format!("after {}", few(earlier))),
            Some(format!("still in the table: {}", fragments(rewrite.live.iter().copied()))),
            Some(match &rewrite.indexes[..] {
                [] => "no index follows it".into(),
                names => format!("followed by {}", few(names)),
            }),
        ];
        let margin = format!("{beside}   ");
        lines.iter().flatten().for_each(|line| sheet.hanging(&margin, &margin, line, &plain));
        if place > 0 {
            sheet.line(turn.unwrap_or(beside));
        }
    }
    sheet.print()
}

fn rows(rewrite: &RecordedRewrite) -> u64 {
    rewrite.destinations.iter().map(|made| u64::from(made.physical_rows)).sum()
}

fn record(rewrite: &RecordedRewrite) -> Value {
    let digest = |each: &FragmentDigest| {
        let (id, rows, deleted) = (each.id.0, each.physical_rows, each.deleted_rows);
        json!({"id": id, "physical_rows": rows, "deleted_rows": deleted})
    };
    json!({
        "kind": rewrite.kind.name(),
        "version": rewrite.version,
        "sources": Vec::from_iter(rewrite.sources.iter().map(digest)),
        "destinations": Vec::from_iter(rewrite.destinations.iter().map(digest)),
        "live": Value::from_iter(rewrite.live.iter().map(|id| id.0)),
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
