//! `inspect`: a file's columns and pages, and what their encodings gain.

use console::Style;
use pennon::file::{self, ColumnInspection, Inspection, PageEncoding, PageSummary};
use pennon::{Dataset, FragmentId};
use serde_json::{Value, json};

use super::sheet::Column::{Number, Spare, Text};
use super::sheet::Sheet;
use super::words::{few, fragments, percent};
use crate::error::{Error, Result, fail};
use crate::progress::Meter;
use crate::report::print_json;
use crate::terminal::{counted, grouped, quoted, size};
use crate::{args, query, storage};

/// The characters of a metadata value that are shown to a person.
const VALUE: usize = 200;

pub(crate) async fn run(args: args::Inspect) -> Result {
    let meter = Meter::spinner("inspecting");
    let files = find(&args).await?;
    drop(meter);
    let names = Vec::from_iter(files.iter().flat_map(|file| &file.columns).map(|it| &*it.name));
    let is_known = |wanted: &str| names.iter().any(|name| is_within(name, wanted));
    let wanted = Vec::from_iter(args.columns.iter().flat_map(|list| match is_known(list) {
        true => vec![list.as_str()],
        false => list.split(',').map(str::trim).collect(),
    }));
    if let Some(unknown) = wanted.iter().find(|wanted| !is_known(wanted)) {
        fail!(hint: format!("its columns are {}", few(&names)); "{}: there is no column {}", args.location, quoted(unknown));
    }
    let is_wanted = |column: &&ColumnInspection| {
        wanted.is_empty() || wanted.iter().any(|wanted| is_within(&column.name, wanted))
    };
    let files =
        files.iter().map(|file| (file, Vec::from_iter(file.columns.iter().filter(is_wanted))));
    let files = files.filter(|(_, columns)| wanted.is_empty() || !columns.is_empty());
    if args.json {
        return print_json(
            &files.map(|(file, columns)| record(file, &columns, args.pages)).collect(),
        );
    }
    let sheet = &mut Sheet::default();
    for (at, (file, columns)) in files.enumerate() {
        if at > 0 {
            sheet.gap();
        }
        facts(sheet, file);
        summary(sheet, &columns)?;
        if args.pages {
            columns.iter().try_for_each(|column| pages(sheet, column))?;
        }
    }
    sheet.print()
}

fn is_within(name: &str, wanted: &str) -> bool {
    name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The file at the location, or else the files of a fragment of the table there.
async fn find(args: &args::Inspect) -> Result<Vec<Inspection>> {
    let args::Version { version, tag, as_of } = &args.version;
    let is_table = args.fragment.is_some() || version.is_some() || tag.is_some() || as_of.is_some();
    let table = match is_table {
        true => query::open_at(&args.location, &args.version).await?,
        false => match file::inspect(storage::at(&args.location)?).await {
            Ok(file) => return Ok(vec![file]),
            Err(error) => match Dataset::open(storage::at(&args.location)?).await {
                Ok(table) => table,
                Err(pennon::Error::NotFound { .. } | pennon::Error::Io { .. }) => {
                    return Err(Error::from(error).hint("name a .lance file, or a table"));
                }
                Err(error) => return Err(error.into()),
            },
        },
    };
    let all = || fragments(table.fragments().map(|fragment| fragment.id()));
    let fragment = match (args.fragment, table.fragments().len()) {
        (Some(id), _) => table.fragment(FragmentId(id)),
        (None, 0) => fail!("{}: the table is empty, and has no file to inspect", args.location),
        (None, 1) => table.fragments().next(),
        (None, _) => {
            let message = format!("{}: the table has {}", args.location, all());
            return Err(Error::Usage(message).hint("choose one with --fragment ID"));
        }
    };
    match (fragment, args.fragment.unwrap_or(0)) {
        (Some(fragment), _) => Ok(fragment.inspect().await?),
        (None, id) => {
            fail!("{}: there is no fragment {id}; the table has {}", args.location, all())
        }
    }
}

fn total<'a>(
    columns: impl IntoIterator<Item = &'a ColumnInspection>,
    of: fn(&PageEncoding) -> u64,
) -> u64 {
    let pages = columns.into_iter().flat_map(|column| &column.pages);
    pages.map(|page| of(&page.encoding)).fold(0, u64::saturating_add)
}

/// The layout is left unsaid where it is the usual one.
fn label(encoding: &PageEncoding) -> String {
    let layout = Some(encoding.layout).filter(|layout| !["mini-block", "array"].contains(layout));
    match Vec::from_iter(layout.into_iter().chain(encoding.codecs.iter().copied()))[..] {
        [] => "plain".into(),
        ref steps => steps.join("+"),
    }
}

/// Those of a column's pages, in the order in which they first occur.
fn encodings(column: &ColumnInspection) -> Vec<String> {
    let mut all = Vec::new();
    for label in column.pages.iter().map(|page| label(&page.encoding)) {
        if !all.contains(&label) {
            all.push(label);
        }
    }
    all
}

fn arrow_bytes(column: &ColumnInspection, page: &PageSummary) -> Option<u64> {
    match column.entry_bits {
        Some(bits) => Some(page.rows.saturating_mul(bits).div_ceil(8)),
        None => column.arrow_bytes.filter(|_| column.pages.len() == 1),
    }
}

fn ratio(arrow: Option<u64>, stored: u64, is_estimate: bool) -> String {
    let about = if is_estimate { "~" } else { "" };
    match arrow.filter(|_| stored > 0).map(|arrow| arrow as f64 / stored as f64) {
        None => "-".into(),
        Some(ratio @ ..99.95) => format!("{about}{ratio:.1}×"),
        Some(ratio) => format!("{about}{}×", grouped(ratio.round() as u64)),
    }
}

fn unless_zero(amount: u64, words: fn(u64) -> String) -> String {
    if amount == 0 { String::new() } else { words(amount) }
}

fn record(file: &Inspection, columns: &[&ColumnInspection], with_pages: bool) -> Value {
    let places = |all: &[std::ops::Range<u64>]| {
        Value::from_iter(
            all.iter().map(|it| json!({"offset": it.start, "bytes": it.end - it.start})),
        )
    };
    let column = |column: &&ColumnInspection| {
        let page = |page: &PageSummary| {
            json!({
                "rows": page.rows,
                "bytes": page.bytes(),
                "arrow_bytes": arrow_bytes(column, page),
                "layout": page.encoding.layout,
                "codecs": page.encoding.codecs,
                "encoding": page.encoding.to_string(),
                "chunks": page.encoding.chunks,
                "index_bytes": page.encoding.index_bytes,
                "dictionary_bytes": page.encoding.dictionary_bytes,
                "buffers": places(&page.buffers),
            })
        };
        let mut record = json!({
            "name": column.name,
            "type": column.data_type.as_ref().map(ToString::to_string),
            "unused": column.is_unused,
            "statistics": column.has_statistics,
            "encodings": encodings(column),
            "page_count": column.pages.len(),
            "bytes": column.bytes(),
            "arrow_bytes": column.arrow_bytes,
            "arrow_bytes_estimated": column.is_estimate,
            "chunks": total([*column], |page| page.chunks),
            "index_bytes": total([*column], |page| page.index_bytes),
            "dictionary_bytes": total([*column], |page| page.dictionary_bytes),
            "problem": column.problem,
        });
        if with_pages {
            record["pages"] = column.pages.iter().map(page).collect();
        }
        record
    };
    let metadata = file.metadata.iter().map(|(key, value)| (key, String::from_utf8_lossy(value)));
    json!({
        "location": file.location,
        "bytes": file.size,
        "file_version": file.version.to_string(),
        "rows": file.rows,
        "checksums": file.has_checksums,
        "global_buffers": places(&file.global_buffers),
        "metadata": Value::from_iter(metadata),
        "columns": Value::from_iter(columns.iter().map(column)),
    })
}

fn facts(sheet: &mut Sheet, file: &Inspection) {
    let columns = &file.columns;
    sheet.path("file", &Style::new().dim(), &file.location);
    let pages = columns.iter().map(|column| column.pages.len() as u64).sum();
    let [rows, count, pages] =
        [(file.rows, "row"), (columns.len() as u64, "column"), (pages, "page")]
            .map(|(count, noun)| counted(count, noun));
    sheet.fact("holds", &format!("{rows} in {count} and {pages}, format {}", file.version));

    let stored = columns.iter().map(ColumnInspection::bytes).fold(0, u64::saturating_add);
    let mut text =
        format!("{}, of which pages are {}", size(file.size), percent(stored, file.size));
    let further = file.global_buffers.iter().skip(1).map(|place| place.end - place.start);
    if let Some(bytes) = further.reduce(u64::saturating_add) {
        text += &format!(" and global buffers {}", percent(bytes, file.size));
    }
    sheet.fact("size", &text);
    let arrow =
        columns.iter().try_fold(0, |sum: u64, it| Some(sum.saturating_add(it.arrow_bytes?)));
    if let Some(bytes) = arrow.filter(|_| stored > 0) {
        let is_estimate = columns.iter().any(|column| column.is_estimate);
        let (about, ratio) =
            (if is_estimate { "~" } else { "" }, ratio(arrow, stored, is_estimate));
        sheet.fact("in Arrow", &format!("{about}{}, {ratio} its pages", size(bytes)));
    }
    if let chunks @ 1.. = total(columns, |page| page.chunks) {
        let bytes = size(total(columns, |page| if page.chunks > 0 { page.index_bytes } else { 0 }));
        sheet.fact("chunks", &format!("{}, indexed by {bytes}", grouped(chunks)));
    }
    sheet.fact("checksums", if file.has_checksums { "yes" } else { "no; damage may go unnoticed" });
    let statistics = match columns.iter().filter(|column| column.has_statistics).count() {
        0 => "none".into(),
        count if count == columns.len() => "for every column".into(),
        count => {
            format!("for {} of {}", grouped(count as u64), counted(columns.len() as u64, "column"))
        }
    };
    sheet.fact("statistics", &statistics);
    for (at, (key, value)) in file.metadata.iter().enumerate() {
        let value = match std::str::from_utf8(value) {
            Ok(text) if text.len() <= VALUE => text.into(),
            _ => format!("({})", size(value.len() as u64)),
        };
        sheet.fact(if at == 0 { "metadata" } else { "" }, &format!("{key} = {value}"));
    }
}

fn summary(sheet: &mut Sheet, columns: &[&ColumnInspection]) -> Result {
    let row = |column: &&ColumnInspection| {
        [
            format!("{}{}", column.name, if column.is_unused { " (unused)" } else { "" }),
            encodings(column).join(", "),
            size(column.bytes()),
            ratio(column.arrow_bytes, column.bytes(), column.is_estimate),
            grouped(column.pages.len() as u64),
            unless_zero(total([*column], |page| page.index_bytes), size),
            unless_zero(total([*column], |page| page.dictionary_bytes), size),
            column.data_type.as_ref().map(ToString::to_string).unwrap_or_default(),
        ]
    };
    let titles = [
        Text("column"),
        Text("encoding"),
        Number("size"),
        Number("ratio"),
        Spare(&Number("pages")),
        Spare(&Number("index")),
        Spare(&Number("dictionary")),
        Spare(&Text("type")),
    ];
    sheet.gap();
    sheet.table(titles, &Vec::from_iter(columns.iter().map(row)))?;
    for column in columns {
        if let Some(problem) = &column.problem {
            sheet.text(0, &format!("The values of {} were not read: {problem}", column.name));
        }
    }
    Ok(())
}

/// A line for each page, and then the encoding in full of each run of pages that are alike.
fn pages(sheet: &mut Sheet, column: &ColumnInspection) -> Result {
    let row = |(number, page): (usize, &PageSummary)| {
        [
            number.to_string(),
            grouped(page.rows),
            size(page.bytes()),
            ratio(arrow_bytes(column, page), page.bytes(), column.is_estimate),
            unless_zero(page.encoding.chunks, grouped),
            unless_zero(page.encoding.index_bytes, size),
            unless_zero(page.encoding.dictionary_bytes, size),
            page.buffers.iter().map(|place| place.start).min().map(grouped).unwrap_or_default(),
        ]
    };
    let titles = [
        Number("page"),
        Number("rows"),
        Number("size"),
        Number("ratio"),
        Spare(&Number("chunks")),
        Spare(&Number("index")),
        Spare(&Number("dictionary")),
        Spare(&Number("at byte")),
    ];
    sheet.gap();
    sheet.heading(&column.name);
    sheet.table(titles, &Vec::from_iter(column.pages.iter().enumerate().map(row)))?;
    let words = Vec::from_iter(column.pages.iter().map(|page| page.encoding.to_string()));
    let mut first = 0;
    for alike in words.chunk_by(|a, b| a == b) {
        let which = match alike.len() {
            1 => format!("page {first}"),
            count => format!("pages {first}-{}", first + count - 1),
        };
        sheet.fact(&format!("{which} "), &alike[0]);
        first += alike.len();
    }
    Ok(())
}
