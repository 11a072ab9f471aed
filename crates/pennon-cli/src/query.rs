//! `scan`, `take` and `count`.

use std::io::{self, Write};

use pennon::{Dataset, ScanStream};
use serde_json::json;

use crate::error::Result;
use crate::print::{self, Amount};
use crate::progress::{self, Meter};
use crate::report::print_json;
use crate::{advice, args};

pub(crate) async fn scan(mut args: args::Scan) -> Result {
    let table = open(&args.table).await?;
    let cap = print::screenful().filter(|_| !args.all && args.rows.limit.is_none());
    let amount = Amount { total: total(&table, &args.rows), cap };
    // One more row shows whether the cap has left any out.
    args.rows.limit = args.rows.limit.or(cap.map(|rows| rows + 1));
    let rows = select(&table, &args.rows).await?;
    print::rows(&rows.schema(), rows, &args.print, amount).await
}

pub(crate) async fn take(args: args::Take) -> Result {
    let table = open(&args.table).await?;
    let mut take = if args.row_ids { table.take_by_id(args.rows) } else { table.take(args.rows) };
    if let Some(columns) = columns(&table, &args.columns.lists) {
        take = take.columns(columns);
    }
    let batches = take.batches().await?;
    let Some(schema) = batches.first().map(|first| first.schema()) else { return Ok(()) };
    let rows = futures::stream::iter(batches.into_iter().map(Ok));
    print::rows(&schema, rows, &args.print, Amount::default()).await
}

pub(crate) async fn count(args: args::Count) -> Result {
    let table = open(&args.table).await?;
    let _meter = Meter::spinner("counting");
    let rows = match args.filter.condition {
        Some(condition) => table.scan().filter(condition).count().await?,
        None => table.count_rows(),
    };
    if args.json {
        return print_json(&json!({"rows": rows, "version": table.version()}));
    }
    Ok(progress::aside(|| writeln!(io::stdout(), "{rows}"))?)
}

pub(crate) async fn open(table: &args::Table) -> Result<Dataset> {
    open_at(&table.location, &table.version).await
}

pub(crate) async fn latest(location: &str) -> Result<Dataset> {
    open_at(location, &args::Version::default()).await
}

pub(crate) async fn open_at(location: &str, at: &args::Version) -> Result<Dataset> {
    let open = Dataset::open(crate::storage::at(location)?);
    let open = match (at.version, &at.tag, at.as_of) {
        (Some(version), ..) => open.version(version),
        (_, Some(tag), _) => open.tag(tag),
        (.., Some(time)) => open.as_of(time),
        _ => open,
    };
    match open.await {
        Err(error @ pennon::Error::NotFound { .. }) => {
            Err(advice::missing(error, location, at).await)
        }
        other => Ok(other?),
    }
}

pub(crate) async fn select(table: &Dataset, rows: &args::Rows) -> Result<ScanStream> {
    let _meter = Meter::spinner("reading");
    Ok(scan_of(table, rows).stream().await?)
}

pub(crate) fn scan_of(table: &Dataset, rows: &args::Rows) -> pennon::Scan {
    let mut scan = table.scan().offset(rows.offset);
    if let Some(columns) = columns(table, &rows.columns.lists) {
        scan = scan.columns(columns);
    }
    if let Some(condition) = &rows.filter.condition {
        scan = scan.filter(condition);
    }
    if let Some(limit) = rows.limit {
        scan = scan.limit(limit);
    }
    scan
}

/// How many rows [`select`] gives, if that is known without reading them.
pub(crate) fn total(table: &Dataset, rows: &args::Rows) -> Option<u64> {
    let rest = table.count_rows().saturating_sub(rows.offset);
    rows.filter.condition.is_none().then(|| rest.min(rows.limit.unwrap_or(u64::MAX)))
}

/// Splits each list at its commas, unless the whole of it is a column's name.
pub(crate) fn columns<'a>(table: &Dataset, lists: &'a [String]) -> Option<Vec<&'a str>> {
    let schema = table.schema().ok();
    let split = |list: &'a String| match &schema {
        Some(schema) if schema.column_with_name(list).is_some() => vec![list.as_str()],
        _ => list.split(',').map(str::trim).collect(),
    };
    (!lists.is_empty()).then(|| lists.iter().flat_map(split).collect())
}
