//! `export`. The file gets its name only when it is whole and on disk.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use arrow_schema::Schema;
use tempfile::NamedTempFile;

use crate::error::{Error, Result, Within, fail};
use crate::format::FileFormat;
use crate::output::{Columnar, Delimited, Json, Sink};
use crate::terminal::{counted, say};
use crate::{args, query};

pub(crate) async fn run(args: args::Export) -> Result {
    let name = args.file.display();
    if args.file == Path::new("-") {
        return Err(Error::Usage("export writes files; to print rows, use scan".into()));
    }
    let format = args.format.or(FileFormat::of(&args.file)).ok_or_else(|| {
        Error::Usage(format!(
            "{name}: end the name in .parquet, .arrow, .arrows, .csv, .tsv or .jsonl, or give --format"
        ))
    })?;
    let path = destination(&args.file, args.force).within(&name)?;
    let rows = query::select(&query::open(&args.table).await?, args.rows).await?;

    let draft = draft(&path).within(&name)?;
    let sink = sink(draft.as_file(), &rows.schema(), format, args.raw).within(&name)?;
    let count = query::drain(sink, rows).await.within(format_args!("{name} was not written"))?;
    draft.as_file().sync_all().within(&name)?;
    let named = if args.force { draft.persist(&path) } else { draft.persist_noclobber(&path) };
    named.map_err(|failure| failure.error).within(&name)?;
    say(format_args!("wrote {} to {name}", counted(count, "row")));
    Ok(())
}

/// The absolute path to write, through any link.
fn destination(given: &Path, force: bool) -> Result<PathBuf> {
    match given.metadata() {
        Ok(found) if !found.is_file() => fail!("this exists and is not a regular file"),
        Ok(_) if !force => fail!("the file exists; to replace it, say --force"),
        Ok(_) => Ok(given.canonicalize()?),
        Err(_) => Ok(std::path::absolute(given)?),
    }
}

/// A file beside `path` that is removed unless it is renamed, with the permissions that `path`
/// has or would get.
fn draft(path: &Path) -> Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let draft =
        tempfile::Builder::new().prefix(".pennon-").make_in(folder, |p| File::create_new(p))?;
    if let Ok(existing) = path.metadata() {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    Ok(draft)
}

fn sink<'a>(
    file: &'a File,
    schema: &Schema,
    format: FileFormat,
    raw: bool,
) -> Result<Box<dyn Sink + 'a>> {
    let out = BufWriter::with_capacity(1 << 16, file);
    Ok(match format {
        FileFormat::Parquet => Box::new(Columnar::parquet(out, schema)?),
        FileFormat::Arrow => Box::new(Columnar::arrow_file(out, schema)?),
        FileFormat::ArrowStream => Box::new(Columnar::arrow_stream(out, schema)?),
        FileFormat::Csv => Box::new(Delimited::new(out, schema, b',', raw, false)?),
        FileFormat::Tsv => Box::new(Delimited::new(out, schema, b'\t', raw, false)?),
        FileFormat::Jsonl => Box::new(Json::lines(out)),
        FileFormat::Json => Box::new(Json::array(out)),
    })
}
