//! `config` and `metadata`: maps of text that are printed and edited alike.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pennon::engine::Field;
use pennon::{Dataset, UpdateMetadata};
use serde_json::json;

use crate::args;
use crate::error::{Error, Result, fail};
use crate::query;
use crate::report::print_json;
use crate::terminal::{counted, escape};

enum Map<'a> {
    Config,
    Table,
    Schema,
    Column(&'a str),
}

pub(crate) async fn config(args: args::Config) -> Result {
    run(Map::Config, &args).await
}

pub(crate) async fn metadata(args: args::Metadata) -> Result {
    let whole = if args.schema { Map::Schema } else { Map::Table };
    run(args.column.as_deref().map_or(whole, Map::Column), &args.entries).await
}

async fn run(map: Map<'_>, args: &args::Config) -> Result {
    if args.set.is_empty() && args.unset.is_empty() {
        let entries = map.read(&query::open_at(&args.change.commit.table, &args.version).await?)?;
        if args.change.commit.json {
            return print_json(&json!(entries));
        }
        for (key, value) in entries {
            writeln!(io::stdout(), "{}={}", escape(&key), escape(&value))?;
        }
        return Ok(());
    }
    if let Some((key, _)) = args.set.iter().find(|(key, _)| args.unset.contains(key)) {
        return Err(Error::Usage(format!("{key:?} is both set and unset")));
    }

    let attempt = args.change.start().await?;
    let (table, before) = (&attempt.table, map.read(&attempt.table)?);
    let removed = args.unset.iter().filter(|key| before.contains_key(*key)).count() as u64;
    let edits = args.set.iter().map(|(key, value)| (key, Some(value)));
    let edits = edits.chain(args.unset.iter().map(|key| (key, None)));
    let update = match map {
        Map::Config => table.update_config(edits),
        Map::Table => table.update_metadata(edits),
        Map::Schema => table.update_schema_metadata(edits),
        Map::Column(path) => table.update_field_metadata([(path, edits)]),
    };
    let after = match attempt.dry_run {
        true => table.clone(),
        false => attempt.signed(update, UpdateMetadata::commit_message).await?,
    };
    let (set, verb) = (args.set.len() as u64, attempt.verb("remove", "removed"));
    let sentence = format!("set {}, {verb} {}", counted(set, "key"), counted(removed, "key"));
    attempt.finish(&after, json!({"keys_set": set, "keys_removed": removed}), sentence)
}

impl Map<'_> {
    fn read(&self, table: &Dataset) -> Result<BTreeMap<String, String>> {
        let stored = match self {
            Self::Config => return Ok(table.config().clone()),
            Self::Table => return Ok(table.metadata().clone()),
            Self::Schema => &table.stored_schema().metadata,
            Self::Column(path) => match find(&table.stored_schema().fields, path) {
                Some(field) => &field.metadata,
                None => fail!(hint: "`pennon info` lists them"; "the table has no column {path:?}"),
            },
        };
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(stored.iter().map(|(key, value)| (key.clone(), text(value))).collect())
    }
}

/// The field with this name, or else at this dotted path.
fn find<'a>(fields: &'a [Field], path: &str) -> Option<&'a Field> {
    let inside = |field: &'a Field| {
        find(&field.children, path.strip_prefix(&field.name)?.strip_prefix('.')?)
    };
    fields.iter().find(|field| field.name == path).or_else(|| fields.iter().find_map(inside))
}
