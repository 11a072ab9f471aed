//! Tells a failure, with the place in the command line and what to try where we can find out.

use std::fs;
use std::path::{Path, PathBuf};

use clap::ArgMatches;
use clap::error::{ContextKind, ErrorKind};

use crate::error::Error;
use crate::format::FileFormat;
use crate::terminal::{escape, say};
use crate::{args, layout, storage};

/// The arguments whose values are SQL.
const SQL: [&str; 4] = ["condition", "value", "update_if", "delete_missing_if"];

/// Prints the failure of the command in `matches`, and returns the exit status.
pub(crate) fn tell(mut error: Error, matches: &ArgMatches) -> u8 {
    if matches!(error, Error::ClosedPipe | Error::Interrupted) {
        return error.status();
    }
    let verb = matches.subcommand_name().unwrap_or_default();
    let given = std::iter::successors(Some(matches), |outer| Some(outer.subcommand()?.1));
    let given = given.last().unwrap_or(matches);
    let text = |id: &str| given.try_get_one::<String>(id).ok().flatten().map(String::as_str);
    let mut expressions: Vec<_> = SQL.into_iter().filter_map(text).collect();
    if let ("update", Ok(Some(pairs))) = (verb, given.try_get_many::<(String, String)>("set")) {
        expressions.extend(pairs.map(|(_, value)| value.as_str()));
    }

    let table = text("table").or(text("location")).unwrap_or_default();
    if FileFormat::of(table.as_ref()).is_some() && !Path::new(table).is_dir() {
        if Path::new(table).is_file() {
            error = Error::Failed(format!("{table} is a file, not a table"));
        }
        error = error.hint(match verb {
            "import" | "export" | "upsert" => {
                format!("the table comes first: pennon {verb} TABLE {table}")
            }
            _ => format!("to make a table of a file: pennon import TABLE {table}"),
        });
    } else if let Some(word) = expressions.iter().find_map(|sql| bare_text(sql, error.message())) {
        error = error.hint(format!("text needs single quotes, as in '{word}'"));
    }

    say(format_args!("error: {}", error.message()));
    expressions.iter().find_map(|sql| pointer(sql, error.message())).iter().flatten().for_each(say);
    if let Error::Hinted(_, hint) = &error {
        say(format_args!("hint: {hint}"));
    }
    error.status()
}

/// What to try after wrong usage, for the slips that clap has no tip for.
pub(crate) fn for_usage(error: &clap::Error) -> Option<&'static str> {
    let word = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let stray = word(ContextKind::InvalidArg);
    match error.kind() {
        ErrorKind::InvalidSubcommand if is_table(word(ContextKind::InvalidSubcommand).as_ref()) => {
            Some("the table comes after the whole command, as in `pennon index list TABLE`")
        }
        ErrorKind::UnknownArgument
            if !stray.starts_with('-') && stray.contains(['=', '<', '>']) =>
        {
            Some("a condition goes after --where, all of it in one pair of double quotes")
        }
        _ => None,
    }
}

/// The unknown column of `message`, if it stands in `sql` where a value would.
fn bare_text<'a>(sql: &'a str, message: &str) -> Option<&'a str> {
    let name = message.split_once("no column named \"")?.1.split_once('"')?.0;
    let start = sql.rfind(name)?;
    let before = sql[..start].trim_end_matches([' ', '"', '(']).to_ascii_lowercase();
    let is_alone = sql.trim_matches([' ', '"']) == name;
    let is_value = before.ends_with('=') || before.ends_with(" in") || before.ends_with(" like");
    (is_alone || is_value).then(|| &sql[start..start + name.len()])
}

/// The line of `sql` that `message` finds fault with, and a caret under the place.
fn pointer(sql: &str, message: &str) -> Option<[String; 2]> {
    /// The characters that are shown on each side.
    const AROUND: usize = 36;
    let fault = pennon_sql::parse(sql).err()?.to_string();
    if !message.contains(&fault) {
        return None;
    }
    let number = |label| {
        let digits = fault.rsplit_once(label)?.1.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse::<usize>().ok()?.checked_sub(1)
    };
    let (line, column) = match number("Line: ").zip(number("Column: ")) {
        Some((line, column)) => (sql.lines().nth(line)?, column),
        None if fault.contains("found: EOF") => {
            sql.lines().last().map(|line| (line, line.chars().count()))?
        }
        None => return None,
    };
    let skipped = column.saturating_sub(AROUND);
    let before: String = line.chars().take(column).skip(skipped).collect();
    let before = format!("  {}{}", if skipped > 0 { "…" } else { "" }, escape(&before));
    let after: String = line.chars().skip(column).collect();
    let caret = format!("{}^", " ".repeat(layout::width(&before)));
    Some([before + &*layout::cut(&escape(&after), AROUND), caret])
}

/// The failure to find a table, or that version of it, with what there is instead.
pub(crate) async fn missing(error: pennon::Error, location: &str, at: &args::Version) -> Error {
    let hint = match storage::open(location).await {
        Ok(_) if at.tag.is_some() => format!("`pennon tag list {location}` shows the tags"),
        Ok(_) => format!("`pennon log {location}` shows the versions"),
        Err(_) => {
            let mut words = std::env::args_os().skip(1).map(PathBuf::from);
            let later = words.find(|word| word != Path::new(location) && is_table(word));
            match (later, nearest_table(location.as_ref())) {
                (Some(table), _) => {
                    format!("the table comes first: {} {location}", table.display())
                }
                (_, Some(table)) => format!("there is a table at {}", table.display()),
                _ => "a table is a folder with _versions in it; `pennon import` makes one".into(),
            }
        }
    };
    Error::from(error).hint(hint)
}

fn is_table(path: &Path) -> bool {
    path.join("_versions").is_dir()
}

/// A local table that `path` may have been meant for: around it, beside it or in it.
fn nearest_table(path: &Path) -> Option<PathBuf> {
    let tables_in = |folder: &Path| {
        let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        let paths = entries.take(10_000).map(|entry| folder.join(entry.file_name()));
        paths.filter(|other| other != path && is_table(other)).collect::<Vec<_>>()
    };
    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let likeness = |other: &PathBuf| strsim::jaro_winkler(&stem(path), &stem(other));
    let beside = || {
        let alike = tables_in(path.parent()?).into_iter().filter(|other| likeness(other) > 0.8);
        alike.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    };
    let mut around = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    let around = around.find(|folder| is_table(folder)).map(Path::to_owned);
    around.or_else(beside).or_else(|| tables_in(path).into_iter().min())
}
