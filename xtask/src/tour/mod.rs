//! Walks one file through the `pennon` program, showing each command.

mod recluster;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::Result;
use crate::workspace::{self, Workspace, output};

const TABLE: &str = "tour.lance";
/// Rows are shown with this many columns, to fit a terminal.
const SHOWN_COLUMNS: usize = 6;

pub(crate) fn run(workspace: &Workspace, file: Option<&Path>) -> Result {
    let absolute =
        |file: &Path| file.canonicalize().map_err(|e| format!("{}: {e}", file.display()));
    let file = file.map(absolute).transpose()?;
    let (program, folder) = (build(workspace)?, workspace.target.join("tour"));
    walk(program.clone(), folder.clone(), file)?;
    println!("\nThe program is {}, an unoptimized build.", program.display());
    println!("For a fast one: cargo install --path crates/pennon-cli");
    println!("pylance opens the table too: lance.dataset({:?})", folder.join(TABLE));
    Ok(())
}

/// Takes `file`, or a sample, through `program`, in `folder`.
pub(crate) fn walk(program: PathBuf, folder: PathBuf, file: Option<PathBuf>) -> Result {
    let tour = Tour { program, folder };
    fs::create_dir_all(&tour.folder)?;
    for table in [TABLE, recluster::CLUSTERED].map(|name| tour.folder.join(name)) {
        if table.exists() {
            fs::remove_dir_all(table)?;
        }
    }
    if file.is_none() {
        fs::write(tour.folder.join("readings.csv"), sample())?;
    }
    let file = file.unwrap_or("readings.csv".into());
    let file = file.to_str().ok_or("the file's path is not UTF-8")?;
    println!("\nThe commands run in {}.", tour.folder.display());

    let import = ["import", TABLE, file, "--stable-row-ids"];
    tour.step(
        "Import the file into a new Lance table, whose rows keep their ids for life.",
        &import,
    )?;
    tour.step("See what it holds.", &["info", TABLE])?;
    let info = tour.json(&["info", TABLE, "--json"])?;
    let rows = info["rows"].as_u64().unwrap_or(0);
    let columns = info["columns"].as_array().map_or(&[][..], Vec::as_slice);
    let filter = if rows > 0 { tour.read(rows, columns)? } else { None };
    if let Some((column, condition)) = &filter {
        let kind = if condition.ends_with('\'') { "bitmap" } else { "btree" };
        let create = ["index", "create", TABLE, column, "--type", kind];
        tour.step("Index the filter's column.", &create)?;
        tour.step("See how the filter runs now.", &["explain", TABLE, "--where", condition])?;
    }
    let append = ["import", TABLE, file, "--mode", "append"];
    tour.step("Append the file again. That makes another version.", &append)?;
    tour.step("Count the rows now.", &["count", TABLE])?;
    tour.step("The first version is still there.", &["count", TABLE, "--version", "1"])?;
    if filter.is_some() {
        let list = ["index", "list", TABLE];
        tour.step("The index lacks the new rows, so a filter scans those.", &list)?;
        tour.step("Index them. Only they are read.", &["index", "refresh", TABLE])?;
    }
    let export = ["export", TABLE, "tour.parquet", "--version", "1", "--force"];
    tour.step("Export it.", &export)?;
    if rows > 0 {
        tour.change(columns)?;
        tour.recluster(file, rows, columns)?;
    }
    Ok(())
}

/// Builds the program and returns its path.
fn build(workspace: &Workspace) -> Result<PathBuf> {
    println!("Building the pennon program.");
    let build = "build --package pennon-cli --message-format json-render-diagnostics";
    let messages = output(&mut workspace.cargo(build))?;
    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut programs =
        messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    Ok(programs.next_back().ok_or("cargo built no program")?)
}

struct Tour {
    program: PathBuf,
    folder: PathBuf,
}

impl Tour {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(&self.folder).args(arguments);
        command
    }

    fn step(&self, comment: &str, arguments: &[&str]) -> Result {
        println!("\n# {comment}");
        workspace::run(&mut self.command(arguments))
    }

    fn json(&self, arguments: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&output(&mut self.command(arguments))?)?)
    }

    /// `condition` without the quotes around its column's name, if that means the same.
    fn plainest(&self, condition: &str) -> String {
        let count = |condition| {
            let output = self.command(&["count", TABLE, "--where", condition]).output();
            output.map(|output| output.stdout).ok()
        };
        let bare = condition.replacen('"', "", 2);
        if count(&bare) == count(condition) { bare.clone() } else { condition.into() }
    }

    /// The steps that need rows, with a filter that the middle one passes. Gives the filter's
    /// column and its condition.
    fn read(&self, rows: u64, columns: &[Value]) -> Result<Option<(String, String)>> {
        let (middle, last) = ((rows / 2).to_string(), (rows - 1).to_string());
        let row = self.json(&["take", TABLE, &middle, "--format", "jsonl"])?;
        let names = columns.iter().filter_map(|column| column["name"].as_str());
        let (filtered, condition) = (columns.iter())
            .filter_map(|column| equality(column, &row))
            .min_by_key(|(_, condition)| !condition.ends_with('\''))
            .unzip();

        let others = names.clone().filter(|name| Some(*name) != filtered);
        let kept: Vec<_> = others.take(SHOWN_COLUMNS - 1).chain(filtered).collect();
        let mut shown = vec!["--format", "table"];
        let list = kept.join(",");
        if columns.len() > SHOWN_COLUMNS && kept.iter().all(|name| is_plain(name)) {
            shown.extend(["--columns", &list]);
        }
        let scan = ["scan", TABLE, "--limit", "5"];
        self.step("Read the first rows.", &[&scan, &shown[..]].concat())?;
        let take = ["take", TABLE, &last, "0", &middle];
        self.step("Take rows by position. Only those are read.", &[&take, &shown[..]].concat())?;
        let Some((column, condition)) = filtered.zip(condition) else { return Ok(None) };
        let condition = self.plainest(&condition);
        let filter = ["--where", &condition];
        self.step("Filter with SQL.", &[&scan, &filter[..], &shown].concat())?;
        self.step("Count the matches.", &[["count", TABLE], filter].concat())?;
        // Backticks keep a name that starts with a hyphen from being read as a flag.
        let column = if column.starts_with('-') { format!("`{column}`") } else { column.into() };
        Ok(Some((column, condition)))
    }

    /// The steps that change rows. They go by row id and by columns of their own, so any table
    /// with two rows will do.
    fn change(&self, columns: &[Value]) -> Result {
        let unused = |name: &str| {
            let mut name = name.to_owned();
            let is_taken = |name: &str| {
                columns
                    .iter()
                    .filter_map(|c| c["name"].as_str())
                    .any(|c| c.eq_ignore_ascii_case(name))
            };
            while is_taken(&name) {
                name.push('_');
            }
            name
        };
        let (key, note) = (unused("line"), unused("note"));
        let add = ["column", "add", TABLE];
        self.step(
            "Add a computed column.",
            &[&add[..], &[&key, "--value", "_rowid + 1"]].concat(),
        )?;
        self.step(
            "Add one of nulls, which writes no data.",
            &[&add[..], &[&note, "--type", "string"]].concat(),
        )?;
        self.step("Name this version.", &["tag", "create", TABLE, "before"])?;

        let (set, first) = (format!("{note} = 'checked'"), format!("{key} = 1"));
        self.step("Update a row.", &["update", TABLE, "--set", &set, "--where", &first])?;
        fs::write(self.folder.join("tour-notes.csv"), format!("{key},{note}\n1,checked twice\n"))?;
        let upsert = ["upsert", TABLE, "tour-notes.csv", "--on", &key];
        self.step("Upsert from a file that has only some of the columns.", &upsert)?;
        self.step("Delete a row.", &["delete", TABLE, "--where", &format!("{key} = 2")])?;
        self.step("Merge the small fragments.", &["compact", TABLE])?;
        let list = format!("{key},{note}");
        let shown = ["--columns", &list, "--format", "table"];
        let take = ["take", TABLE, "0", "--row-ids"];
        self.step("The first row has moved, and has kept its id.", &[take, shown].concat())?;
        let changes = ["changes", TABLE, "--from", "before"];
        self.step("See what has changed since the tag.", &[changes, shown].concat())?;
        self.step("Undo it all.", &["restore", TABLE, "--tag", "before"])?;
        self.step("Every step is a version.", &["log", TABLE])?;
        let cleanup = ["cleanup", TABLE, "--keep", "1", "--dry-run"];
        self.step("See what removing the old ones would free.", &cleanup)
    }
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

/// The column's name, and SQL that says it equals its value in `row`, if that is short to say.
fn equality<'a>(column: &'a Value, row: &Value) -> Option<(&'a str, String)> {
    let (name, data_type) = (column["name"].as_str()?, column["type"].as_str()?);
    let literal = match &row[name] {
        Value::String(text) if data_type == "Utf8" && text.len() <= 40 => {
            format!("'{}'", text.replace('\'', "''"))
        }
        Value::Number(number) if data_type.contains("Int") => number.to_string(),
        _ => return None,
    };
    Some((name, format!("\"{}\" = {literal}", name.replace('"', "\"\""))))
}

/// Hourly readings of some weather stations, with gaps.
fn sample() -> String {
    let stations = ["Oslo", "Lima", "Pune", "Kyiv", "Apia", "Zürich", "Accra"];
    let mut csv = String::from("time,station,celsius,humidity,raining\n");
    for hour in 0..12 * 28 * 24 {
        let (month, day) = (hour / (28 * 24) + 1, hour / 24 % 28 + 1);
        for (place, station) in stations.iter().enumerate() {
            let noise = (hour * 7919 + place * 104_729) % 997;
            let celsius = (place * 35 + noise % 140) as f64 / 10.0;
            let humidity =
                if noise % 50 == 0 { "NA".into() } else { (30 + noise % 70).to_string() };
            let time = format!("2025-{month:02}-{day:02}T{:02}:00:00Z", hour % 24);
            let _ = writeln!(csv, "{time},{station},{celsius},{humidity},{}", noise % 70 > 58);
        }
    }
    csv
}
