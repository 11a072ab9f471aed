//! `delete`, `update` and `upsert`.

use pennon::{Delete, MergeInsert, MergeMode, Update};
use serde_json::json;

use crate::args::{self, Rewrite};
use crate::error::{Error, Result};
use crate::terminal::counted;
use crate::{import, query};

pub(crate) async fn delete(args: args::Delete) -> Result {
    let attempt = args.change.start().await?;
    attempt.meter.stage("deleting");
    // Without a condition, the command line has `--all`.
    let delete = attempt.table.delete(args.filter.condition.as_deref().unwrap_or("true"));
    let done = attempt.signed(delete, Delete::commit_message).dry_run(attempt.dry_run).await?;
    let (verb, rows) = (attempt.verb("delete", "deleted"), done.rows_deleted);
    let sentence = format!("{verb} {}", counted(rows, "row"));
    attempt.finish(&done.dataset, json!({"rows_deleted": rows}), sentence)
}

pub(crate) async fn update(args: args::Update) -> Result {
    let attempt = args.change.start().await?;
    attempt.meter.stage("updating");
    let (schema, mut update) = (attempt.table.schema()?, attempt.table.update());
    for (column, value) in &args.set {
        let is_exact = schema.column_with_name(column).is_some();
        update = update.set(if is_exact { column } else { column.trim() }, value);
    }
    if let Some(condition) = &args.filter.condition {
        update = update.filter(condition);
    }
    let done = attempt.signed(update, Update::commit_message).dry_run(attempt.dry_run).await?;
    let (verb, rows) = (attempt.verb("update", "updated"), done.rows_updated);
    let sentence = format!("{verb} {}", counted(rows, "row"));
    attempt.finish(&done.dataset, json!({"rows_updated": rows}), sentence)
}

pub(crate) async fn upsert(args: args::Upsert) -> Result {
    let attempt = args.change.start().await?;
    let (table, files) = (&attempt.table, std::slice::from_ref(&args.file));
    let on = query::columns(table, &args.on);
    if on.is_none() && table.stored_schema().primary_key().is_empty() {
        return Err(Error::Usage("the table has no primary key; name a key with --on".into()));
    }
    let input = import::Input::open(files, args.format, &args.text, Some(table.schema()?)).await?;
    let merge = async |rows: import::Rows| {
        let mut merge = table.merge_insert(rows).write_mode(match args.write_mode {
            Rewrite::Auto => MergeMode::Auto,
            Rewrite::Rows => MergeMode::RewriteRows,
            Rewrite::Columns => MergeMode::RewriteColumns,
        });
        if let Some(on) = on.clone() {
            merge = merge.on(on);
        }
        if !args.update_only {
            merge = merge.when_not_matched_insert_all();
        }
        merge = match &args.update_if {
            Some(condition) => merge.when_matched_update_if(condition),
            None if args.insert_only => merge,
            None => merge.when_matched_update_all(),
        };
        merge = match &args.delete_missing_if {
            Some(condition) => merge.when_not_matched_by_source_delete_if(condition),
            None if args.delete_missing => merge.when_not_matched_by_source_delete(),
            None => merge,
        };
        Ok(attempt.signed(merge, MergeInsert::commit_message).dry_run(attempt.dry_run).await?)
    };
    let done = input.feed(merge).await?;
    input.report()?;

    let parts = [
        (attempt.verb("update", "updated"), done.updated),
        (attempt.verb("insert", "inserted"), done.inserted),
        (attempt.verb("delete", "deleted"), done.deleted),
    ];
    let sentence = parts.map(|(verb, rows)| format!("{verb} {}", counted(rows, "row"))).join(", ");
    let facts = json!({
        "rows_updated": done.updated,
        "rows_inserted": done.inserted,
        "rows_deleted": done.deleted,
    });
    attempt.finish(&done.dataset, facts, sentence)
}
