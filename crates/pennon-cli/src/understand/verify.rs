//! `verify`: what is damaged, which rows that costs, and the way out.

use console::Style;
use pennon::{Damage, DamagedRows, Dataset, FileKind, Verification};
use serde_json::{Value, json};

use super::sheet::Sheet;
use super::words::{command, few, runs};
use crate::error::{Error, Result, fail};
use crate::progress::Meter;
use crate::report::print_json;
use crate::terminal::{counted, grouped, size};
use crate::{args, query, storage};

/// The most runs of rows that are listed for a file, and the most files without damage in a list.
const LISTED: usize = 5;

/// A way out in words, and the command that takes it.
type Remedy = (String, Option<String>);

pub(crate) async fn run(args: args::Verify) -> Result {
    let version = match &args.version {
        args::Version { version, tag: None, as_of: None } => *version,
        named => Some(query::open_at(&args.table, named).await?.version()),
    };
    let meter = Meter::default();
    let verify = Dataset::verify_at(storage::at(&args.table)?).all_versions(args.all_versions);
    let verify = version.into_iter().fold(verify, pennon::Verify::version);
    let found = verify.progress(meter.reporter()).await?;
    drop(meter);
    let remedies = remedies(&found, &args.table, version.is_none());
    let printed = match args.json {
        true => print_json(&record(&found, &remedies)),
        false => text(&found, &remedies),
    };
    // Damage decides the exit status, even if nobody reads the report.
    if !found.is_intact() && matches!(printed, Ok(()) | Err(Error::ClosedPipe)) {
        let count = found.damaged.len() as u64;
        fail!("{}: {} {} damaged or missing", args.table, counted(count, "file"), are(count));
    }
    printed
}

fn are(count: u64) -> &'static str {
    if count == 1 { "is" } else { "are" }
}

/// `has_latest` says that the latest version was checked.
fn remedies(found: &Verification, table: &str, has_latest: bool) -> Vec<Remedy> {
    use FileKind::*;
    let Some(&newest) = found.versions.last() else { return Vec::new() };
    let holds_rows = |damage: &Damage| matches!(damage.kind, Manifest | Data | Deletions);
    let is_old = |damage: &&Damage| damage.versions.last().is_some_and(|&last| last < newest);
    let (old, current): (Vec<_>, Vec<_>) = found.damaged.iter().partition(is_old);
    let remedy =
        |text: &str, words: &[&str]| (text.to_owned(), (!words.is_empty()).then(|| command(words)));
    let backup = "Put the files back from a backup";
    if current.iter().copied().any(holds_rows) {
        return vec![match found.newest_intact_version {
            None => remedy(&format!("No version is intact. {backup}."), &[]),
            Some(intact) if !has_latest => {
                remedy(&format!("The newest intact version before it is {intact}. {backup}."), &[])
            }
            Some(intact) => remedy(
                &format!(
                    "The newest intact version is {intact}. {backup}, or go back to it and lose \
                     the changes made since."
                ),
                &["restore", table, "--version", &intact.to_string()],
            ),
        }];
    }
    let mut remedies = Vec::new();
    for damage in current {
        let tag = damage.path.rsplit('/').next().and_then(|name| name.strip_suffix(".json"));
        let next = match (damage.kind, &damage.index, tag) {
            (Tag, _, Some(name)) => remedy(
                &format!("No row is lost. Delete the tag {name}, and create it again."),
                &["tag", "delete", table, name],
            ),
            (Hint | Transaction, ..) => {
                remedy(&format!("No row is lost, and no query needs the {}.", damage.kind), &[])
            }
            _ if !has_latest => remedy("No row is lost, but an index of this version is.", &[]),
            (Index, Some(name), _) => remedy(
                &format!("No row is lost. Build the index {name} again from the table."),
                &["index", "refresh", table, name, "--rebuild"],
            ),
            _ => remedy("No row is lost. Drop the indexes, and create them again.", &[]),
        };
        if !remedies.contains(&next) {
            remedies.push(next);
        }
    }
    if !old.is_empty() {
        let text = format!(
            "Version {newest} needs none of what older ones have lost. A cleanup removes those that have no tag."
        );
        remedies.push(remedy(&text, &["cleanup", table, "--keep", "1", "--dry-run"]));
    }
    remedies
}

fn record(found: &Verification, remedies: &[Remedy]) -> Value {
    let rows = |rows: &DamagedRows| {
        let (start, end) = (rows.offsets.start, rows.offsets.end);
        json!({"fragment": rows.fragment.0, "start": start, "end": end, "columns": rows.columns})
    };
    let damage = |damage: &Damage| {
        json!({
            "path": damage.path,
            "kind": damage.kind.to_string(),
            "missing": damage.missing,
            "cause": damage.cause,
            "versions": damage.versions,
            "index": damage.index,
            "rows": Value::from_iter(damage.rows.iter().map(rows)),
        })
    };
    let hints = remedies.iter().map(|(text, command)| json!({"text": text, "command": command}));
    json!({
        "intact": found.is_intact(),
        "versions": found.versions,
        "newest_intact_version": found.newest_intact_version,
        "files": found.files,
        "bytes": found.bytes,
        "damaged": Value::from_iter(found.damaged.iter().map(damage)),
        "without_checksums": found.without_checksums,
        "unchecked": found.unchecked,
        "hints": Value::from_iter(hints),
    })
}

fn versions(numbers: &[u64]) -> String {
    format!("version{} {}", if numbers.len() == 1 { "" } else { "s" }, runs(numbers))
}

fn text(found: &Verification, remedies: &[Remedy]) -> Result {
    let sheet = &mut Sheet::default();
    for damage in &found.damaged {
        describe(sheet, damage);
        sheet.gap();
    }
    for (files, what) in [
        (&found.without_checksums, "without checksums, in which a changed value may go unnoticed"),
        (&found.unchecked, "that pennon cannot check"),
    ] {
        if !files.is_empty() {
            sheet.text(0, &format!("{} {what}:", counted(files.len() as u64, "file")));
            files.iter().take(LISTED).for_each(|file| sheet.item(file));
            if files.len() > LISTED {
                sheet.item(&more(files.len()));
            }
            sheet.gap();
        }
    }
    let (verdict, style) = match found.damaged.len() as u64 {
        0 => ("no damage found".into(), Style::new().green()),
        count => {
            (format!("{} {} damaged or missing", grouped(count), are(count)), Style::new().red())
        }
    };
    let (files, bytes) = (counted(found.files, "file"), size(found.bytes));
    let text = format!("Checked {files} ({bytes}) of {}: {verdict}.", versions(&found.versions));
    sheet.hanging("", "", &text, &style.bold());
    remedies.iter().for_each(|(text, command)| sheet.hint(text, command.clone()));
    sheet.print()
}

fn more(all: usize) -> String {
    format!("and {} more, which --json lists", grouped((all - LISTED) as u64))
}

fn describe(sheet: &mut Sheet, damage: &Damage) {
    let state = if damage.missing { "missing" } else { "damaged" };
    sheet.path(state, &Style::new().red().bold(), &damage.path);
    let of = damage.index.as_ref().map_or(String::new(), |index| format!(" {index}"));
    let needed = match &damage.versions[..] {
        [] => String::new(),
        numbers => format!(", of {}", versions(numbers)),
    };
    sheet.fact("  kind", &format!("{}{of}{needed}", damage.kind));
    if !damage.missing {
        sheet.fact("  cause", &damage.cause);
    }
    for (at, rows) in damage.rows.iter().take(LISTED).enumerate() {
        let columns =
            if rows.columns.is_empty() { "every column".into() } else { few(&rows.columns) };
        let (first, last) = (rows.offsets.start, rows.offsets.end.saturating_sub(1));
        let (first, last, id) = (grouped(first), grouped(last), rows.fragment.0);
        let text = format!("{first} to {last} of fragment {id}, in {columns}");
        sheet.fact(if at == 0 { "  rows" } else { "" }, &text);
    }
    if damage.rows.len() > LISTED {
        sheet.fact("", &more(damage.rows.len()));
    }
}
