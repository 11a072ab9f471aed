//! `index list`.

use pennon::{FragmentId, IdDomain, IndexInfo, SegmentInfo};
use serde_json::{Value, json};

use crate::error::Result;
use crate::report::list;
use crate::terminal::size;
use crate::{args, query};

pub(super) async fn run(args: args::ListIndexes) -> Result {
    let indexes = query::open(&args.table).await?.indexes().await?;
    let mut rows: Vec<Value> = match args.segments {
        true => (indexes.iter())
            .flat_map(|index| index.segments.iter().map(|each| segment(index, each, args.json)))
            .collect(),
        false => indexes.iter().map(|index| summary(index, args.json)).collect(),
    };
    if !args.json {
        rows.iter_mut().for_each(|row| row["size"] = json!(row["bytes"].as_u64().map(size)));
    }
    let mut keys = match args.segments {
        true => vec!["name", "segment", "ids", "fragments", "rows", "size"],
        false => vec!["name", "type", "columns", "segments", "fragments", "unindexed", "size"],
    };
    if rows.iter().any(|row| !row["unused"].is_null()) {
        keys.push("unused");
    }
    list(args.json, &keys, rows)
}

fn summary(index: &IndexInfo, json: bool) -> Value {
    json!({
        "name": index.name,
        "type": type_name(index),
        "columns": index.columns,
        "segments": index.segments.len(),
        "fragments": fragments(&index.fragments, json),
        "unindexed": fragments(&index.unindexed_fragments, json),
        "rows": index.indexed_rows,
        "unindexed_rows": index.unindexed_rows,
        "bytes": index_bytes(index),
        "unused": index.unusable,
    })
}

fn segment(index: &IndexInfo, segment: &SegmentInfo, json: bool) -> Value {
    let ids = segment.domain.map(|domain| match domain {
        IdDomain::RowId => "row ids",
        IdDomain::Address => "addresses",
    });
    json!({
        "name": index.name,
        "segment": segment.uuid,
        "ids": ids,
        "fragments": fragments(&segment.fragments, json),
        "rows": segment.rows,
        "bytes": segment.bytes,
    })
}

/// The size of all its segments, if that of each is known.
pub(crate) fn index_bytes(index: &IndexInfo) -> Option<u64> {
    index.segments.iter().try_fold(0, |sum: u64, segment| Some(sum.saturating_add(segment.bytes?)))
}

/// The type as `--type` takes it, or for one that pennon does not build, as it is recorded.
pub(crate) fn type_name(index: &IndexInfo) -> String {
    let recorded = index.type_url.as_deref().and_then(|url| url.rsplit(['.', '/']).next());
    let recorded = recorded.unwrap_or("unknown").trim_end_matches("IndexDetails");
    index.kind.map_or_else(|| recorded.to_uppercase(), |kind| kind.to_string())
}

pub(super) fn numbers(ids: &[FragmentId]) -> Vec<u32> {
    ids.iter().map(|id| id.0).collect()
}

/// An array for a program, and for a person what `--fragments` takes.
fn fragments(ids: &[FragmentId], json: bool) -> Value {
    if json {
        return numbers(ids).into();
    }
    let runs = ids.chunk_by(|a, b| a.0.checked_add(1) == Some(b.0)).map(|run| match run {
        [first, .., last] => format!("{}-{}", first.0, last.0),
        _ => run[0].0.to_string(),
    });
    runs.collect::<Vec<_>>().join(",").into()
}
