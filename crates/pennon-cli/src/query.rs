//! `scan`, `take` and `count`.

use std::io::{self, BufWriter, IsTerminal, Write};

use arrow_schema::Schema;
use futures::TryStreamExt;
use pennon::{Dataset, ScanStream};

use crate::args::{self, PrintFormat};
use crate::error::Result;
use crate::output::{Delimited, JsonLines, Sink, Table};

pub(crate) async fn scan(args: args::Scan) -> Result {
    let rows = select(&open(&args.table).await?, args.rows).await?;
    drain(printer(&rows.schema(), &args.print)?, rows).await.map(drop)
}

pub(crate) async fn take(args: args::Take) -> Result {
    let table = open(&args.table).await?;
    let mut take = table.take(args.rows);
    if let Some(columns) = columns(&table, &args.columns) {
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
    let open = Dataset::open(&table.location);
    Ok(if let Some(version) = table.version { open.version(version) } else { open }.await?)
}

pub(crate) async fn select(table: &Dataset, rows: args::Rows) -> Result<ScanStream> {
    let mut scan = table.scan().offset(rows.offset);
    if let Some(columns) = columns(table, &rows.columns) {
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
pub(crate) async fn drain(mut sink: Box<dyn Sink + '_>, mut rows: ScanStream) -> Result<u64> {
    let mut count = 0;
    while let Some(batch) = rows.try_next().await? {
        sink.write(&batch)?;
        count += batch.num_rows() as u64;
    }
    sink.finish().map(|()| count)
}

/// Splits each list at its commas, unless the whole of it is a column's name.
fn columns<'a>(table: &Dataset, columns: &'a args::Columns) -> Option<Vec<&'a str>> {
    let schema = table.schema().ok();
    let split = |list: &'a String| match &schema {
        Some(schema) if schema.column_with_name(list).is_some() => vec![list.as_str()],
        _ => list.split(',').map(str::trim).collect(),
    };
    (!columns.lists.is_empty()).then(|| columns.lists.iter().flat_map(split).collect())
}

fn printer(schema: &Schema, print: &args::Print) -> Result<Box<dyn Sink>> {
    let on_terminal = io::stdout().is_terminal();
    let out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let usual = if on_terminal { PrintFormat::Table } else { PrintFormat::Csv };
    Ok(match print.format.unwrap_or(usual) {
        PrintFormat::Table => Box::new(Table::new(out, schema)),
        PrintFormat::Csv => Box::new(Delimited::new(out, schema, b',', print.raw, on_terminal)?),
        PrintFormat::Jsonl => Box::new(JsonLines(out)),
    })
}
