//! `export`. The file gets its name only when it is whole and on disk.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use pennon::ScanStream;
use tempfile::NamedTempFile;

use crate::error::{Error, Result, Within, fail};
use crate::format::{Compression, FileFormat};
use crate::output::{Columnar, Delimited, Json, Packer, Sink, Stdout, drain};
use crate::progress::{Counter, Meter};
use crate::terminal::{counted, say, size};
use crate::{args, interrupt, query};

pub(crate) async fn run(args: args::Export) -> Result {
    let table = query::open(&args.table).await?;
    let form = Form::of(&args)?;
    let meter = Meter::rows("exporting", query::total(&table, &args.rows));
    let counter = meter.counter();
    if args.file == Path::new("-") {
        let rows = query::select(&table, &args.rows).await?;
        return form.write(rows, Stdout::new(meter), &counter).await.map(drop);
    }

    let name = args.file.display();
    let path = destination(&args.file, args.force).within(&name)?;
    let undone = format!("{name} was not written");
    interrupt::leaves(undone.clone());
    let rows = query::select(&table, &args.rows).await?;
    let draft = draft(&path).within(&name)?;
    let count = form.write(rows, draft.as_file(), &counter).await.within(&undone)?;
    draft.as_file().sync_all().within(&undone)?;
    let bytes = draft.as_file().metadata().within(&undone)?.len();
    interrupt::check()?;
    let named = if args.force { draft.persist(&path) } else { draft.persist_noclobber(&path) };
    named.map_err(|failure| failure.error).within(&undone)?;
    // Makes the name last too, on the systems that can.
    let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
    say(format_args!("wrote {} to {name}, {}", counted(count, "row"), size(bytes)));
    Ok(())
}

/// How the rows are written.
struct Form {
    format: FileFormat,
    compression: Option<Compression>,
    raw: bool,
    on_terminal: bool,
}

impl Form {
    fn of(args: &args::Export) -> Result<Self> {
        let (name, is_stdout) = (args.file.display(), args.file == Path::new("-"));
        let wrong = |what: String, hint: &str| Err(Error::Usage(what).hint(hint));
        let usual = is_stdout.then_some(FileFormat::Csv);
        let Some(format) = args.format.or(FileFormat::of(&args.file)).or(usual) else {
            return wrong(
                format!("the name {name} does not say which format to write"),
                "end it in .parquet, .arrow, .arrows, .csv, .tsv, .jsonl or .json, or give --format",
            );
        };
        let compression = args.compression.or(Compression::of(&args.file));
        let on_terminal = is_stdout && io::stdout().is_terminal();
        if compression.is_some() && !format.is_text() {
            wrong(
                "gzip and zstd are for CSV, TSV and JSON".into(),
                "for a small binary file write plain .parquet, which is compressed inside",
            )
        } else if on_terminal && (compression.is_some() || !format.is_text()) {
            wrong("a terminal cannot show binary output".into(), "name a file, or use > or |")
        } else if name.to_string().contains("://") {
            wrong("export writes local files".into(), "export to -, and pipe that to an uploader")
        } else {
            Ok(Self { format, compression, raw: args.raw, on_terminal })
        }
    }

    /// Returns the number of rows.
    async fn write(&self, rows: ScanStream, out: impl Write + Send, done: &Counter) -> Result<u64> {
        let (schema, mut packer) = (&rows.schema(), Packer::new(out, self.compression)?);
        let out = BufWriter::with_capacity(1 << 16, &mut packer);
        let delimited = |out, by| Delimited::new(out, schema, by, self.raw, self.on_terminal);
        let sink: Box<dyn Sink> = match self.format {
            FileFormat::Parquet => Box::new(Columnar::parquet(out, schema)?),
            FileFormat::Arrow => Box::new(Columnar::arrow_file(out, schema)?),
            FileFormat::ArrowStream => Box::new(Columnar::arrow_stream(out, schema)?),
            FileFormat::Csv => Box::new(delimited(out, b',')?),
            FileFormat::Tsv => Box::new(delimited(out, b'\t')?),
            FileFormat::Jsonl => Box::new(Json::lines(out)),
            FileFormat::Json => Box::new(Json::array(out)),
        };
        let count = drain(sink, rows, done).await?;
        packer.finish()?;
        Ok(count)
    }
}

/// The absolute path to write, through any link.
fn destination(given: &Path, force: bool) -> Result<PathBuf> {
    match given.metadata() {
        Ok(found) if found.is_dir() => fail!(hint: "name a file in it"; "this is a folder"),
        Ok(found) if !found.is_file() => {
            fail!(hint: "export to -, and redirect that"; "this is not a regular file")
        }
        Ok(_) if !force => fail!(hint: "to replace it, say --force"; "the file exists"),
        Ok(_) => Ok(given.canonicalize()?),
        Err(_) => Ok(std::path::absolute(given)?),
    }
}

/// A file beside `path` that is removed unless it is renamed, with the permissions that `path`
/// has or would get.
fn draft(path: &Path) -> Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    if !folder.is_dir() {
        fail!(hint: "make the folder first"; "there is no folder {}", folder.display());
    }
    let draft =
        tempfile::Builder::new().prefix(".pennon-").make_in(folder, |p| File::create_new(p))?;
    if let Ok(existing) = path.metadata() {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    Ok(draft)
}
