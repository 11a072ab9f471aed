//! `index create`, `index refresh` and `index drop`.

pub(crate) mod list;

use std::path::PathBuf;

use pennon::{
    CreateIndex, DropIndex, FragmentId, IndexChange, IndexSpec, IndexesChanged, OptimizeIndexes,
    TextSettings,
};
use serde_json::{Map, Value, json};

use crate::args::{self, Budget, Index};
use crate::error::{Error, Result};
use crate::report::Attempt;
use crate::terminal::{counted, say};

pub(crate) async fn run(command: Index) -> Result {
    match command {
        Index::Create(args) => create(args).await,
        Index::List(args) => list::run(args).await,
        Index::Refresh(args) => refresh(args).await,
        Index::Drop(args) => remove(args).await,
    }
}

async fn create(args: args::CreateIndex) -> Result {
    let spec = spec(&args)?;
    let attempt = args.change.start().await?;
    let create = attempt.table.create_index(spec).replace(!args.no_replace);
    let mut create = create.dry_run(attempt.dry_run).progress(attempt.meter.reporter());
    if !args.fragments.is_empty() {
        // A range that is wider than the table is refused for its first ids already.
        let enough = attempt.table.fragments().len() + 1;
        let ids = args.fragments.iter().flat_map(|range| range.clone().take(enough));
        create = create.fragments(ids.map(FragmentId));
    }
    if let Some(fragments) = args.group_size {
        create = create.fragment_group_size(fragments as usize);
    }
    let create = args.budget.apply(create, CreateIndex::memory_bytes, CreateIndex::spill_folder);
    let done = attempt.signed(create, CreateIndex::commit_message).await?;
    finish(&attempt, &done, indexed(&attempt, &done))
}

fn spec(args: &args::CreateIndex) -> Result<IndexSpec> {
    let mut spec = args.name.iter().fold(IndexSpec::new(args.kind, &args.column), IndexSpec::name);
    if let Some(rows) = args.zone_rows {
        spec = spec.zone_rows(rows);
    }
    if args.addresses {
        spec = spec.addresses(true);
    }
    if !args.text.is_empty() {
        let value = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
        let settings: Map<_, _> = args.text.iter().map(|(k, v)| (k.clone(), value(v))).collect();
        let settings = TextSettings::from_json(&Value::from(settings).to_string());
        spec = spec.text(settings.map_err(|error| Error::Usage(error.to_string()))?);
    }
    Ok(spec)
}

async fn refresh(args: args::RefreshIndexes) -> Result {
    let attempt = args.change.start().await?;
    let refresh = attempt.table.optimize_indexes().rebuild(args.rebuild);
    let mut refresh = refresh.dry_run(attempt.dry_run).progress(attempt.meter.reporter());
    if !args.names.is_empty() {
        refresh = refresh.names(&args.names);
    }
    if let Some(segments) = args.merge {
        refresh = refresh.merge_last(segments);
    }
    let refresh =
        args.budget.apply(refresh, OptimizeIndexes::memory_bytes, OptimizeIndexes::spill_folder);
    let done = attempt.signed(refresh, OptimizeIndexes::commit_message).await?;
    finish(&attempt, &done, indexed(&attempt, &done))
}

async fn remove(args: args::DropIndex) -> Result {
    let attempt = args.change.start().await?;
    let remove = attempt.table.drop_index(&args.name).dry_run(attempt.dry_run);
    let done = attempt.signed(remove, DropIndex::commit_message).await?;
    finish(&attempt, &done, format!("{} the index {}", attempt.verb("drop", "dropped"), args.name))
}

impl Budget {
    pub fn apply<B>(&self, builder: B, memory: fn(B, usize) -> B, spill: fn(B, PathBuf) -> B) -> B {
        let bytes = self.memory.map(|mebibytes| (mebibytes as usize).saturating_mul(1 << 20));
        self.spill_folder.clone().into_iter().fold(bytes.into_iter().fold(builder, memory), spill)
    }
}

/// What a build or a refresh did.
fn indexed(attempt: &Attempt<'_>, done: &IndexesChanged) -> String {
    if done.indexes.is_empty() {
        return format!("{} nothing", attempt.verb("index", "indexed"));
    }
    let describe = |change: &IndexChange| {
        let mut clause =
            format!("{} of {}", counted(change.segments_added, "segment"), change.name);
        if change.segments_removed > 0 {
            clause += &format!(" in place of {}", change.segments_removed);
        }
        if let fragments @ 1.. = change.fragments_indexed.len() as u64 {
            let rows = counted(change.rows_indexed, "row");
            clause += &format!(", indexing {rows} in {}", counted(fragments, "fragment"));
        }
        clause
    };
    let clauses: Vec<_> = done.indexes.iter().map(describe).collect();
    format!("{} {}", attempt.verb("write", "wrote"), clauses.join("; "))
}

fn finish(attempt: &Attempt<'_>, done: &IndexesChanged, sentence: String) -> Result {
    done.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    let indexes = done.indexes.iter().map(|change| {
        json!({
            "name": change.name,
            "segments_added": change.segments_added,
            "segments_removed": change.segments_removed,
            "fragments_indexed": list::numbers(&change.fragments_indexed),
            "rows_indexed": change.rows_indexed,
        })
    });
    attempt.finish(&done.dataset, json!({"indexes": indexes.collect::<Vec<_>>()}), sentence)
}
