//! `scan`, `take` and `count`.

use std::io::{self, BufWriter, IsTerminal, Write};

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use futures::{Stream, TryStreamExt};
use pennon::{Dataset, ScanStream};

use crate::advice;
use crate::args::{self, PrintFormat};
use crate::error::Result;
use crate::output::{Delimited, Json, Sink, Table};

pub(crate) async fn scan(args: args::Scan) -> Result {
    let rows = select(&open(&args.table).await?, args.rows).await?;
    drain(printer(&rows.schema(), &args.print)?, rows).await.map(drop)
}

pub(crate) async fn take(args: args::Take) -> Result {
    let table = open(&args.table).await?;
    let mut take = if args.row_ids { table.take_by_id(args.rows) } else { table.take(args.rows) };
    if let Some(columns) = columns(&table, &args.columns.lists) {
        take = take.columns(columns);
    }
    let batches = take.batches().await?;
    let Some(first) = batches.first() else { return Ok(()) };
    let mut sink = printer(first.schema_ref(), &args.print)?;
    batches.iter().try_for_each(|batch| sink.write(batch))?;
    sink.finish()
}

pub(crate) async fn count(args: args::Count) -> Result {
    let table = open(&args.table).await?;
    let rows = match args.filter.condition {
        Some(condition) => table.scan().filter(condition).count().await?,
        None => table.count_rows(),
    };
    Ok(writeln!(io::stdout(), "{rows}")?)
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

pub(crate) async fn select(table: &Dataset, rows: args::Rows) -> Result<ScanStream> {
    let mut scan = table.scan().offset(rows.offset);
    if let Some(columns) = columns(table, &rows.columns.lists) {
        scan = scan.columns(columns);
    }
    if let Some(condition) = rows.filter.condition {
        scan = scan.filter(condition);
    }
    if let Some(limit) = rows.limit {
        scan = scan.limit(limit);
    }
    Ok(scan.stream().await?)
}

/// Writes all of `rows`, and returns how many they were.
pub(crate) async fn drain(
    mut sink: Box<dyn Sink + '_>,
    mut rows: impl Stream<Item = pennon::Result<RecordBatch>> + Unpin,
) -> Result<u64> {
    let mut count = 0;
    while let Some(batch) = rows.try_next().await? {
        sink.write(&batch)?;
        count += batch.num_rows() as u64;
    }
    sink.finish().map(|()| count)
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

pub(crate) fn printer(schema: &Schema, print: &args::Print) -> Result<Box<dyn Sink>> {
    let on_terminal = io::stdout().is_terminal();
    let out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let usual = if on_terminal { PrintFormat::Table } else { PrintFormat::Csv };
    Ok(match print.format.unwrap_or(usual) {
        PrintFormat::Table => Box::new(Table::new(out, schema)),
        PrintFormat::Csv => Box::new(Delimited::new(out, schema, b',', print.raw, on_terminal)?),
        PrintFormat::Jsonl => Box::new(Json::lines(out)),
    })
}
