//! `log`: the versions, newest first, each printed as soon as it has been read.

use console::Style;
use futures::TryStreamExt;
use pennon::{LogEntry, NamesChanged, VersionChanges};
use serde_json::{Value, json};

use super::sheet::Sheet;
use super::words::{date, few};
use crate::error::Result;
use crate::layout::cut;
use crate::report::print_json;
use crate::terminal::{self, counted, escape};
use crate::{args, query};

pub(crate) async fn run(args: args::Log) -> Result {
    let table = query::open(&args.table).await?;
    let tags = table.tags().list().await?;
    let mut entries = table.log(args.limit.unwrap_or(usize::MAX)).await?;
    let (sheet, mut records) = (&mut Sheet::default(), Vec::new());
    while let Some(entry) = entries.try_next().await? {
        let own =
            tags.iter().filter(|tag| tag.version == entry.info.version && tag.branch.is_none());
        let tags = Vec::from_iter(own.map(|tag| tag.name.as_str()));
        if args.json {
            records.push(record(&entry, &tags));
        } else if args.oneline {
            line(sheet, &entry, &tags, table.version().to_string().len());
        } else {
            if entry.info.version != table.version() {
                sheet.gap();
            }
            paragraph(sheet, &entry, &tags);
        }
        sheet.print()?;
    }
    if args.json { print_json(&records.into()) } else { Ok(()) }
}

fn writer(entry: &LogEntry) -> Option<String> {
    entry.writer.as_ref().map(|(library, version)| format!("{library} {version}"))
}

fn record(entry: &LogEntry, tags: &[&str]) -> Value {
    let names = |it: &NamesChanged| json!({"added": it.added, "removed": it.removed, "changed": it.changed});
    let changes = entry.changes.as_ref().map(|changes| {
        let renamed =
            changes.renamed_columns.iter().map(|(old, new)| json!({"from": old, "to": new}));
        json!({
            "since": changes.since,
            "rows_added": changes.rows_added,
            "rows_removed": changes.rows_removed,
            "fragments_added": changes.fragments_added,
            "fragments_removed": changes.fragments_removed,
            "fragments_changed": changes.fragments_changed,
            "columns": names(&changes.columns),
            "renamed_columns": Vec::from_iter(renamed),
            "indexes": names(&changes.indexes),
            "config": names(&changes.config),
            "metadata": names(&changes.metadata),
        })
    });
    json!({
        "version": entry.info.version,
        // With all the digits that `--as-of` needs to find the version again.
        "committed": date(entry.info.timestamp, "%FT%T%.6fZ"),
        "operation": entry.info.operation,
        "writer": writer(entry),
        "rows": entry.info.rows,
        "fragments": entry.fragments,
        "tags": tags,
        "message": entry.info.message,
        "changes": changes,
    })
}

fn decoration(tags: &[&str]) -> String {
    match tags {
        [] => String::new(),
        _ => format!(" (tag: {})", tags.join(", tag: ")),
    }
}

fn paragraph(sheet: &mut Sheet, entry: &LogEntry, tags: &[&str]) {
    let info = &entry.info;
    let title = format!("version {}{}", info.version, decoration(tags));
    sheet.hanging("", "", &title, &Style::new().yellow());
    sheet.fact("Date:", &date(info.timestamp, "%F %T UTC"));
    let by = writer(entry).map_or(String::new(), |writer| format!(", by {writer}"));
    sheet.fact("Operation:", &format!("{}{by}", info.operation.unwrap_or("not recorded")));
    if let Some(changes) = changes(entry) {
        sheet.fact("Changes:", &changes);
    }
    let (rows, fragments) = (counted(info.rows, "row"), counted(entry.fragments, "fragment"));
    sheet.fact("Holds:", &format!("{rows} in {fragments}"));
    if let Some(message) = &info.message {
        sheet.gap();
        message.lines().for_each(|line| sheet.text(4, line));
    }
}

fn line(sheet: &mut Sheet, entry: &LogEntry, tags: &[&str], digits: usize) {
    let info = &entry.info;
    let subject = info.message.as_ref().and_then(|message| message.lines().next());
    let changes = changes(entry).map(|changes| format!(": {changes}")).unwrap_or_default();
    let pieces = [
        (format!("{:>digits$}", info.version), Style::new().yellow()),
        (date(info.timestamp, " %F %R"), Style::new().dim()),
        (decoration(tags), Style::new().yellow().bold()),
        (subject.map(|subject| format!(" {subject} —")).unwrap_or_default(), Style::new().bold()),
        (format!(" {}{changes}", info.operation.unwrap_or("Commit")), Style::new()),
    ];
    let whole = String::from_iter(pieces.iter().map(|(text, _)| escape(text)));
    let fitting = cut(&whole, terminal::width().unwrap_or(usize::MAX));
    let (mut rest, mut styled) = (&*fitting, String::new());
    for (text, style) in &pieces {
        let (piece, after) = rest.split_at_checked(escape(text).len()).unwrap_or((rest, ""));
        styled += &style.apply_to(piece).to_string();
        rest = after;
    }
    sheet.line(styled + rest);
}

/// What a version changed in words, if that is known and is anything.
fn changes(entry: &LogEntry) -> Option<String> {
    let changes: &VersionChanges = entry.changes.as_ref()?;
    let mut parts = Vec::new();
    let mut amount = |verb: &str, count: u64, noun: &str| {
        parts.extend((count > 0).then(|| format!("{verb}{}", counted(count, noun))));
    };
    match (entry.info.operation, changes.rows_added == changes.rows_removed) {
        (Some("Rewrite"), true) => amount("moved ", changes.rows_added, "row"),
        _ => {
            amount("+", changes.rows_added, "row");
            amount("-", changes.rows_removed, "row");
        }
    }
    amount("+", changes.fragments_added, "fragment");
    amount("-", changes.fragments_removed, "fragment");
    amount("other files in ", changes.fragments_changed, "fragment");
    let renamed = changes.renamed_columns.iter().map(|(old, new)| format!("{old} to {new}"));
    parts.extend((renamed.len() > 0).then(|| format!("renamed {}", few(renamed))));
    for (names, one, several) in [
        (&changes.columns, "column", "columns"),
        (&changes.indexes, "index", "indexes"),
        (&changes.config, "setting", "settings"),
        (&changes.metadata, "metadata key", "metadata keys"),
    ] {
        for (verb, names) in
            [("+", &names.added), ("-", &names.removed), ("changed ", &names.changed)]
        {
            parts.extend(match &names[..] {
                [] => None,
                [name] => Some(format!("{verb}{one} {name}")),
                [_, _] | [_, _, _] => Some(format!("{verb}{several} ({})", names.join(", "))),
                _ => Some(format!("{verb}{} {several}", terminal::grouped(names.len() as u64))),
            });
        }
    }
    let since = match changes.since + 1 == entry.info.version {
        true => String::new(),
        false => format!(" since version {}", changes.since),
    };
    (!parts.is_empty()).then(|| parts.join(", ") + &since)
}
