//! `import`: reads files into one commit.

mod block;
mod columnar;
mod detected;
mod file;
mod folders;
mod input;
mod int96;
pub(crate) mod new_folders;
mod parallel;
mod parquet_footer;
mod plan;
#[cfg(test)]
mod round_trip;
mod source;
mod survey;
mod text;
mod types;

use pennon::{Dataset, Write, WriteMode};
use serde_json::json;

pub(crate) use self::input::{Input, Rows};
use crate::args::{self, Mode};
use crate::error::{Result, fail};
use crate::terminal::counted;
use crate::{interrupt, report, storage};

/// What a column gathers for a page, as in any write.
const COLUMN_CACHE_BYTES: u64 = 8 << 20;
/// The most that all gather together, so that a wide file takes no more memory than a narrow one.
const CACHE_BYTES: u64 = 128 << 20;

pub(crate) async fn run(args: args::Import) -> Result {
    let (commit, dry_run) = (&args.change.commit, args.change.dry_run);
    let name = &commit.table;
    let existing = match storage::open(name).await {
        Ok(table) => Some(table),
        Err(pennon::Error::NotFound { .. }) => None,
        Err(error) => return Err(error.into()),
    };
    if let Some(table) = &existing {
        if args.mode == Mode::Create {
            fail!(hint: "say --mode append or --mode overwrite"; "the table {name} exists");
        }
        if args.stable_row_ids && !table.has_stable_row_ids() {
            fail!("the table {name} exists without stable row ids; only a new table can get them");
        }
    }
    let appended = existing.as_ref().filter(|_| args.mode == Mode::Append);
    let stored = appended.map(Dataset::schema).transpose()?;
    let input = Input::open(&args.files, args.format, &args.text, stored).await?;

    let version = if dry_run {
        input.feed(async |rows| rehearse(&args, existing.as_ref(), rows).await).await?;
        existing.as_ref().map(Dataset::version)
    } else {
        interrupt::watch(name, existing.as_ref().map(Dataset::version));
        if existing.is_none() {
            new_folders::note(&storage::at(name)?);
        }
        let written = async |rows| Ok(write(&args, existing.as_ref(), rows)?.await?);
        Some(input.feed(written).await?.version())
    };
    let (rows, columns) = input.report()?;
    input.report_lacking()?;

    let (plain, done) = match (&existing, args.mode) {
        (None, _) => ("create", "created"),
        (_, Mode::Append) => ("append to", "appended to"),
        _ => ("overwrite", "overwrote"),
    };
    let size = format!("{} of {}", counted(rows, "row"), counted(columns as u64, "column"));
    let sentence = match version {
        Some(version) if !dry_run => format!("{done} {name}: {size}, version {version}"),
        _ => format!("would {plain} {name}: {size}"),
    };
    let facts = json!({"rows": rows, "columns": columns, "version": version, "dry_run": dry_run});
    report::tell(commit.json, facts, sentence)
}

fn write(args: &args::Import, existing: Option<&Dataset>, rows: Rows) -> Result<Write> {
    let (commit, columns) = (&args.change.commit, rows.schema.flattened_fields().len() as u64);
    let write = match (existing, args.mode) {
        (Some(table), Mode::Append) => table.append(rows),
        (Some(table), _) => table.overwrite(rows),
        (None, _) => Dataset::write(storage::at(&commit.table)?, rows)
            .mode(WriteMode::Create)
            .stable_row_ids(args.stable_row_ids),
    };
    let write = write.data_cache_bytes((columns * COLUMN_CACHE_BYTES).min(CACHE_BYTES));
    let write = args.file_version.into_iter().fold(write, Write::file_version);
    Ok(commit.message.iter().fold(write, Write::commit_message))
}

/// Converts every row and has the table check the columns, but writes nothing.
async fn rehearse(args: &args::Import, existing: Option<&Dataset>, rows: Rows) -> Result {
    let Rows { schema, mut batches } = rows;
    let stored = existing.filter(|_| args.mode == Mode::Append).map(Dataset::schema).transpose()?;
    interrupt::blocking(move || {
        batches.try_for_each(|batch| {
            let batch = batch?;
            let mut required = stored.iter().flat_map(|schema| schema.fields());
            let lacking = required.find(|field| {
                let column = batch.column_by_name(field.name());
                !field.is_nullable() && column.is_some_and(|column| column.null_count() > 0)
            });
            if let Some(field) = lacking {
                fail!("column {:?} has a null, which the table does not allow", field.name());
            }
            Ok(())
        })
    })
    .await?;
    write(args, existing, Rows { schema, batches: Box::new(std::iter::empty()) })?.stage().await?;
    Ok(())
}
