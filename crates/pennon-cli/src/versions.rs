//! `changes`, `tag` and `restore`.

use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use pennon::{Dataset, Restore};
use serde_json::json;

use crate::args::{self, Tag};
use crate::error::{Result, fail};
use crate::print::{self, Amount};
use crate::progress::Meter;
use crate::report::{list, tell};
use crate::terminal::counted;
use crate::{interrupt, query};

/// With all the digits that `--as-of` needs to find the version again.
fn exact(time: SystemTime) -> String {
    DateTime::<Utc>::from(time).to_rfc3339_opts(SecondsFormat::Micros, true)
}

pub(crate) async fn changes(args: args::Changes) -> Result {
    let table = query::latest(&args.table).await?;
    if !table.has_stable_row_ids() {
        fail!("{}: changes needs a table that was imported with --stable-row-ids", args.table);
    }
    let to = number(&table, args.to.as_deref()).await?.unwrap_or(table.version());
    let from = number(&table, args.from.as_deref()).await?.unwrap_or(to.saturating_sub(1));
    let mut delta = table.delta(from, to);
    if let Some(columns) = query::columns(&table, &args.columns.lists) {
        delta = delta.columns(columns);
    }
    let meter = Meter::spinner("comparing");
    let rows = delta.changes().await?;
    drop(meter);
    let amount = Amount { total: None, cap: print::screenful().filter(|_| !args.all) };
    print::rows(&rows.schema(), rows, &args.print, amount).await
}

/// The version that a number or a tag stands for.
async fn number(table: &Dataset, given: Option<&str>) -> Result<Option<u64>> {
    let Some(given) = given else { return Ok(None) };
    Ok(Some(match given.parse() {
        Ok(number) => number,
        Err(_) => table.checkout_tag(given).await?.version(),
    }))
}

pub(crate) async fn tag(command: Tag) -> Result {
    match &command {
        Tag::List(args) => {
            let tags = query::latest(&args.table).await?.tags().list().await?;
            let rows = tags.iter().map(|tag| {
                json!({
                    "tag": tag.name,
                    "version": tag.version,
                    "branch": tag.branch,
                    "updated": tag.updated_at.map(exact),
                })
            });
            let has_branches = tags.iter().any(|tag| tag.branch.is_some());
            let keys = ["tag", "version", "updated", "branch"];
            list(args.json, &keys[..3 + usize::from(has_branches)], rows.collect())
        }
        Tag::Create(args) => {
            let args::NamedTag { table, name, json } = &args.named;
            let tagged = query::open_at(table, &args.version).await?;
            let version = tagged.version();
            interrupt::leaves(unsure(table));
            tagged.tags().create(name, version).await?;
            let sentence = format!("{table}: the tag {name} names version {version}");
            tell(*json, json!({"tag": name, "version": version}), sentence)
        }
        Tag::Move(args::MoveTag { place, dry_run }) => {
            let args::NamedTag { table, name, json } = &place.named;
            let tagged = query::open_at(table, &place.version).await?;
            let (tags, version) = (tagged.tags(), tagged.version());
            let before = tags.get(name).await?.version;
            if !dry_run {
                interrupt::leaves(unsure(table));
                tags.update(name, version).await?;
            }
            let verb = if *dry_run { "would move" } else { "moved" };
            let facts =
                json!({"tag": name, "version": version, "before": before, "dry_run": dry_run});
            let moved = format!("the tag {name} from version {before} to version {version}");
            tell(*json, facts, format!("{table}: {verb} {moved}"))
        }
        Tag::Delete(args) => {
            let args::NamedTag { table, name, json } = &args.named;
            let tags = query::latest(table).await?.tags();
            // A tag that cannot be read can still be removed.
            let version = match (tags.get(name).await, args.dry_run) {
                (Err(error), true) => return Err(error.into()),
                (tag, _) => tag.ok().map(|tag| tag.version),
            };
            if !args.dry_run {
                interrupt::leaves(unsure(table));
                tags.delete(name).await?;
            }
            let verb = if args.dry_run { "would delete" } else { "deleted" };
            let of = version.map_or(String::new(), |version| format!(" of version {version}"));
            let facts = json!({"tag": name, "version": version, "dry_run": args.dry_run});
            tell(*json, facts, format!("{table}: {verb} the tag {name}{of}"))
        }
    }
}

fn unsure(table: &str) -> String {
    format!("the tag may have changed; see `pennon tag list {table}`")
}

pub(crate) async fn restore(args: args::Restore) -> Result {
    let old = query::open_at(&args.change.commit.table, &args.version).await?;
    // A restore is the way past a damaged manifest.
    let (attempt, replaced) = match args.change.start().await {
        Ok(attempt) => {
            let rows = counted(attempt.table.count_rows(), "row");
            (attempt, rows)
        }
        Err(_) => {
            if !args.change.dry_run {
                interrupt::leaves("the restore may have been committed; see `pennon log`".into());
            }
            (args.change.start_from(old.clone()), "a version that cannot be read".into())
        }
    };
    let after = match attempt.dry_run {
        true => attempt.table.clone(),
        false => attempt.signed(old.restore(), Restore::commit_message).await?,
    };
    let sentence = format!(
        "{} version {}, with {} in place of {replaced}",
        attempt.verb("restore", "restored"),
        old.version(),
        counted(old.count_rows(), "row"),
    );
    attempt.finish(&after, json!({"restored": old.version(), "rows": old.count_rows()}), sentence)
}
