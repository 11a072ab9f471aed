//! `info`: what a table is and where its bytes go.

use std::cmp::Reverse;

use console::Style;
use pennon::{Dataset, Footprint, IndexInfo, Maintained};
use serde_json::{Value, json};

use super::sheet::Column::{Bar, Number, Spare, Text};
use super::sheet::Sheet;
use super::words::{bar, command, date, gauge, percent};
use crate::error::Result;
use crate::index::list::{index_bytes, type_name};
use crate::progress::Meter;
use crate::report::print_json;
use crate::terminal::{counted, grouped, size};
use crate::{args, query};

/// The fragments whose files are opened: fewer in a wide table, but within these bounds.
const SAMPLED_COLUMNS: usize = 32_000;
const SAMPLED_FRAGMENTS: (usize, usize) = (32, 256);
/// The folder of a table with more versions and files than this is not listed.
const LISTED_FILES: u64 = 20_000;
/// A table with more columns than the first number shows its largest, as many as the second.
const COLUMNS: (usize, usize) = (30, 15);
/// The most settings, and the most steps of upkeep.
const LINES: usize = 8;

struct Report {
    args: args::Info,
    table: Dataset,
    /// The live rows of each fragment, ascending.
    fragments: Vec<u64>,
    deleted: u64,
    footprint: Footprint,
    folder: Option<Folder>,
    indexes: Vec<IndexInfo>,
    /// What `maintain` would do, or why it would refuse. Only the latest version has it.
    upkeep: Option<Result<Maintained, String>>,
}

/// What lies under the table's location, whichever version needs it.
struct Folder {
    files: u64,
    bytes: u64,
    /// The bytes of the data and index files that this version does not need.
    others: u64,
}

pub(crate) async fn run(args: args::Info) -> Result {
    let table = query::open(&args.table).await?;
    let meter = Meter::spinner("measuring");
    let (least, most) = SAMPLED_FRAGMENTS;
    let sampled = (SAMPLED_COLUMNS / table.schema()?.fields().len().max(1)).clamp(least, most);
    let footprint = table.footprint(if args.exact { usize::MAX } else { sampled }).await?;
    let indexes = table.indexes().await?;
    let folder = match args.exact || table.version().saturating_add(footprint.files) <= LISTED_FILES
    {
        true => Some(Folder::of(&table, &footprint, &indexes).await?),
        false => None,
    };
    let args::Version { version, tag, as_of } = &args.table.version;
    let is_latest = version.is_none() && tag.is_none() && as_of.is_none();
    let upkeep = match is_latest || table.latest_version().await? == table.version() {
        true => Some(table.maintain().dry_run(true).await.map_err(|error| error.to_string())),
        false => None,
    };
    drop(meter);
    let mut fragments = Vec::from_iter(table.fragments().map(|each| each.count_rows()));
    fragments.sort_unstable();
    let deleted = table.fragments().map(|fragment| fragment.deleted_rows()).sum();
    let report = Report { args, table, fragments, deleted, footprint, folder, indexes, upkeep };
    if report.args.json { print_json(&report.json()?) } else { report.text() }
}

impl Folder {
    async fn of(table: &Dataset, footprint: &Footprint, indexes: &[IndexInfo]) -> Result<Self> {
        let files = table.store().walk("").await?;
        let segments = indexes.iter().flat_map(|index| &index.segments);
        let segments = std::collections::HashSet::<_>::from_iter(segments.map(|each| &*each.uuid));
        let (mut data, mut old_indexes) = (0, 0);
        for file in &files {
            match Vec::from_iter(file.path.splitn(3, '/'))[..] {
                ["data", ..] => data += file.size,
                // The reuse history has a folder there too, with no Lance file in it.
                ["_indices", segment, name] if !segments.contains(segment) => {
                    old_indexes += if name.ends_with(".binpb") { 0 } else { file.size };
                }
                _ => {}
            }
        }
        Ok(Self {
            files: files.len() as u64,
            bytes: files.iter().map(|file| file.size).sum(),
            others: data.saturating_sub(footprint.file_bytes) + old_indexes,
        })
    }
}

impl Report {
    fn bytes(&self) -> u64 {
        self.footprint.columns.iter().map(|column| column.bytes).fold(0, u64::saturating_add)
    }

    fn is_estimate(&self) -> bool {
        self.footprint.fragments_read < self.fragments.len() as u64
    }

    /// The size of some pages.
    fn measured(&self, bytes: u64) -> String {
        format!("{}{}", if self.is_estimate() { "~" } else { "" }, size(bytes))
    }

    fn writer(&self) -> Option<String> {
        self.table.writer().map(|(library, version)| format!("{library} {version}"))
    }

    /// The rows of the smallest, the median and the largest fragment.
    fn spread(&self) -> Option<[u64; 3]> {
        let all = &self.fragments;
        Some([*all.first()?, all[all.len() / 2], *all.last()?])
    }

    fn json(&self) -> Result<Value> {
        let (table, footprint, schema) = (&self.table, &self.footprint, self.table.schema()?);
        let columns = schema.fields().iter().zip(&footprint.columns).map(|(field, size)| {
            json!({
                "name": field.name(),
                "type": field.data_type().to_string(),
                "nullable": field.is_nullable(),
                "bytes": size.bytes,
            })
        });
        let indexes = self.indexes.iter().map(|index| {
            json!({
                "name": index.name,
                "type": type_name(index),
                "columns": index.columns,
                "fragments": index.fragments.len(),
                "segments": index.segments.len(),
                "rows": index.indexed_rows,
                "unindexed_rows": index.unindexed_rows,
                "bytes": index_bytes(index),
                "unused": index.unusable,
            })
        });
        let upkeep = self.upkeep.as_ref().map(|upkeep| match upkeep {
            Ok(plan) => {
                json!({"steps": crate::upkeep::steps(plan), "warnings": plan.warnings})
            }
            Err(why) => json!({"refused": why}),
        });
        let folder = self.folder.as_ref().map(|folder| {
            json!({"files": folder.files, "bytes": folder.bytes, "bytes_of_others": folder.others})
        });
        Ok(json!({
            "location": table.store().to_string(),
            "version": table.version(),
            "committed": date(table.timestamp(), "%FT%TZ"),
            "writer": self.writer(),
            "rows": table.count_rows(),
            "deleted_rows": self.deleted,
            "fragments": self.fragments.len(),
            "fragment_rows": self.spread().map(|[min, median, max]| {
                json!({"min": min, "median": median, "max": max})
            }),
            "bytes": self.bytes(),
            "bytes_estimated": self.is_estimate(),
            "unused_bytes": footprint.unused_bytes,
            "files": footprint.files,
            "file_bytes": footprint.file_bytes,
            "overlays": footprint.overlays,
            "manifest_bytes": footprint.manifest_bytes,
            "folder": folder,
            "file_version": table.file_version().to_string(),
            "stable_row_ids": table.has_stable_row_ids(),
            "lineage": {
                "inline_fragments": footprint.inline_lineage_fragments,
                "inline_bytes": footprint.inline_lineage_bytes,
                "spilled_fragments": footprint.spilled_lineage_fragments,
                "spilled_bytes": footprint.spilled_lineage_bytes,
            },
            "config": table.config(),
            "columns": Vec::from_iter(columns),
            "indexes": Vec::from_iter(indexes),
            "maintain": upkeep,
        }))
    }

    fn text(&self) -> Result {
        let sheet = &mut Sheet::default();
        self.facts(sheet);
        self.columns(sheet)?;
        self.fragment_sizes(sheet)?;
        self.coverage(sheet)?;
        self.upkeep(sheet);
        sheet.print()
    }

    fn facts(&self, sheet: &mut Sheet) {
        let (table, footprint) = (&self.table, &self.footprint);
        sheet.path("table", &Style::new().dim(), &table.store().to_string());
        let by = self.writer().map_or(String::new(), |writer| format!(" by {writer}"));
        let when = date(table.timestamp(), "%F %T UTC");
        sheet.fact("version", &format!("{}, committed {when}{by}", table.version()));
        let fragments = counted(self.fragments.len() as u64, "fragment");
        let each =
            match self.spread().filter(|_| self.fragments.len() > 1).map(|it| it.map(grouped)) {
                None => String::new(),
                Some([min, _, max]) if min == max => format!(" of {min}"),
                Some([min, _, max]) if self.fragments.len() == 2 => format!(" of {min} and {max}"),
                Some([min, median, max]) => format!(" of {min} to {max} (median {median})"),
            };
        sheet
            .fact("holds", &format!("{} in {fragments}{each}", counted(table.count_rows(), "row")));
        if self.deleted > 0 {
            let share = percent(self.deleted, self.deleted + table.count_rows());
            let rows = counted(self.deleted, "row");
            sheet.fact("deleted", &format!("{rows}, {share} of those on disk"));
        }
        let (bytes, files) = (size(footprint.file_bytes), counted(footprint.files, "file"));
        let mut data = format!("{bytes} in {files}, format {}", table.file_version());
        if footprint.overlays > 0 {
            data += &format!(", with {}", counted(footprint.overlays, "overlay"));
        }
        if footprint.unused_bytes > 0 {
            data += &format!(
                "; {} in dropped or replaced columns",
                self.measured(footprint.unused_bytes)
            );
        }
        sheet.fact("data", &data);
        if let Some(Folder { files, bytes, others }) = self.folder {
            let mut text = format!("{} in {}", size(bytes), counted(files, "file"));
            if others > 0 {
                text += &format!("; {} is not of this version", size(others));
            }
            sheet.fact("folder", &text);
        }
        sheet.fact("manifest", &size(footprint.manifest_bytes));
        sheet.fact("lineage", &self.lineage());
        let settings = table.config().iter().map(|(key, value)| format!("{key} = {value}"));
        for (at, setting) in self.some(settings.collect()).iter().enumerate() {
            sheet.fact(if at == 0 { "config" } else { "" }, setting);
        }
    }

    fn lineage(&self) -> String {
        if !self.table.has_stable_row_ids() {
            return "none; a row's id is its address".into();
        }
        let all = &self.footprint;
        let places = [
            ("inline", all.inline_lineage_fragments, size(all.inline_lineage_bytes)),
            ("spilled", all.spilled_lineage_fragments, self.measured(all.spilled_lineage_bytes)),
        ];
        let used = places.iter().filter(|(_, fragments, _)| *fragments > 0);
        used.fold("stable row ids".into(), |text, (place, fragments, bytes)| {
            format!("{text}; {place} for {} ({bytes})", counted(*fragments, "fragment"))
        })
    }

    fn some(&self, mut lines: Vec<String>) -> Vec<String> {
        if !self.args.all && lines.len() > LINES {
            let more = lines.split_off(LINES - 1).len();
            lines.push(format!("and {} more, which --all lists", grouped(more as u64)));
        }
        lines
    }

    fn columns(&self, sheet: &mut Sheet) -> Result {
        let schema = self.table.schema()?;
        let named = schema.fields().iter().zip(&self.footprint.columns).map(|(field, size)| {
            let nulls = if field.is_nullable() { "" } else { " not null" };
            (field.name().clone(), format!("{}{nulls}", field.data_type()), size.bytes)
        });
        let mut columns = Vec::from_iter(named);
        let is_short = !self.args.all && columns.len() > COLUMNS.0;
        if is_short {
            columns.sort_by_key(|(.., bytes)| Reverse(*bytes));
            let rest = columns.split_off(COLUMNS.1);
            let bytes = rest.iter().map(|(.., bytes)| *bytes).fold(0, u64::saturating_add);
            columns.push((format!("{} more", grouped(rest.len() as u64)), String::new(), bytes));
        }
        let most = columns.iter().map(|(.., bytes)| *bytes).max().unwrap_or(0);
        let (total, rows) = (self.bytes(), self.table.count_rows() + self.deleted);
        let row = |(name, data_type, bytes): (String, String, u64)| {
            let each = match bytes as f64 / rows as f64 {
                _ if rows == 0 => String::new(),
                each @ ..100.0 => format!("{each:.2} B"),
                each => size(each as u64),
            };
            let share = if total > 0 { percent(bytes, total) } else { String::new() };
            [name, data_type, self.measured(bytes), share, bar(bytes, most), each]
        };
        let (share, bar, each) = (Number("share"), Bar(""), Number("per row"));
        let titles = [
            Text("column"),
            Text("type"),
            Number("size"),
            Spare(&share),
            Spare(&bar),
            Spare(&each),
        ];
        sheet.gap();
        sheet.table(titles, &Vec::from_iter(columns.into_iter().map(row)))?;
        if is_short {
            sheet.text(0, "These are the largest columns; --all lists every one.");
        }
        if self.is_estimate() {
            let read = counted(self.footprint.fragments_read, "fragment");
            sheet.text(0, &format!("Sizes with ~ are estimated from {read}; --exact reads all."));
        }
        Ok(())
    }

    /// Fragments by the digits of their row counts, if the first line has not said it all.
    fn fragment_sizes(&self, sheet: &mut Sheet) -> Result {
        let digits = |rows: &u64| rows.max(&1).ilog10();
        let classes = Vec::from_iter(self.fragments.chunk_by(|a, b| digits(a) == digits(b)));
        if classes.len() < 2 || self.fragments.len() <= 3 {
            return Ok(());
        }
        let most = classes.iter().map(|class| class.len() as u64).max().unwrap_or(0);
        let row = |class: &&[u64]| {
            let (least, largest, count) = (class[0], class[class.len() - 1], class.len() as u64);
            let range = match least == largest {
                true => grouped(least),
                false => format!("{} to {}", grouped(least), grouped(largest)),
            };
            let share = percent(class.iter().sum(), self.table.count_rows());
            [range, grouped(count), bar(count, most), share]
        };
        sheet.gap();
        let titles =
            [Number("rows each"), Number("fragments"), Bar(""), Spare(&Number("of all rows"))];
        sheet.table(titles, &Vec::from_iter(classes.iter().map(row)))
    }

    fn coverage(&self, sheet: &mut Sheet) -> Result {
        if self.indexes.is_empty() {
            return Ok(());
        }
        let row = |index: &IndexInfo| {
            let (covered, rows) = (index.indexed_rows, index.indexed_rows + index.unindexed_rows);
            let share = if rows == 0 { "100%".into() } else { percent(covered, rows) };
            let [some, all] =
                [index.fragments.len(), self.fragments.len()].map(|n| grouped(n as u64));
            [
                index.name.clone(),
                format!("{} on {}", type_name(index), index.columns.join(", ")),
                gauge(covered, rows),
                share,
                index_bytes(index).map(size).unwrap_or_default(),
                format!("{some} of {all}"),
            ]
        };
        let (bytes, fragments) = (Number("size"), Number("fragments"));
        let titles = [
            Text("index"),
            Text("type"),
            Bar("coverage"),
            Number("rows"),
            Spare(&bytes),
            Spare(&fragments),
        ];
        sheet.gap();
        sheet.table(titles, &Vec::from_iter(self.indexes.iter().map(row)))?;
        for index in &self.indexes {
            if let Some(why) = &index.unusable {
                sheet.text(0, &format!("pennon does not use {}: {why}.", index.name));
            }
        }
        Ok(())
    }

    fn upkeep(&self, sheet: &mut Sheet) {
        let Some(upkeep) = &self.upkeep else { return };
        sheet.gap();
        match upkeep {
            Err(why) => sheet.text(0, &format!("maintain would refuse: {why}")),
            Ok(plan) => {
                match plan.steps.len() {
                    0 => sheet.text(0, "maintain has nothing to do."),
                    _ => sheet.heading("maintain would:"),
                }
                let steps = plan.steps.iter().map(|step| step.description.clone());
                let warnings = plan.warnings.iter().map(|warning| format!("Warn: {warning}."));
                self.some(steps.chain(warnings).collect()).iter().for_each(|line| sheet.item(line));
            }
        }
        if let Some(folder) = self.folder.as_ref().filter(|it| it.others > it.bytes / 4) {
            let share = percent(folder.others, folder.bytes);
            let text =
                format!("{share} of the folder is for older versions, which a cleanup removes.");
            let words = ["cleanup", &self.args.table.location, "--keep", "1", "--dry-run"];
            sheet.hint(&text, Some(command(&words)));
        }
    }
}
