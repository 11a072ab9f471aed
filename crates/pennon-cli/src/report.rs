//! What a verb has to tell: in words for a person, or as JSON for a program.

use std::io::{self, Write};

use pennon::Dataset;
use serde_json::{Value, json};

use crate::args::{Change, Commit};
use crate::error::Result;
use crate::layout::Grid;
use crate::output::json_char;
use crate::progress::{self, Meter};
use crate::terminal::say;
use crate::{interrupt, query};

pub(crate) fn print_json(value: &Value) -> Result {
    let mut text = String::new();
    value.to_string().chars().for_each(|c| json_char(c, &mut text));
    Ok(progress::aside(|| writeln!(io::stdout(), "{text}"))?)
}

/// Prints `facts`, or says `sentence`.
pub(crate) fn tell(json: bool, facts: Value, sentence: String) -> Result {
    if json {
        return print_json(&facts);
    }
    say(sentence);
    Ok(())
}

/// Prints objects as a JSON array, or these of their keys as a table.
pub(crate) fn list(json: bool, keys: &[&str], rows: Vec<Value>) -> Result {
    if json {
        return print_json(&rows.into());
    }
    fn text(value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
            other => other.to_string(),
        }
    }
    let numbers = (0..keys.len()).filter(|&at| rows.iter().all(|row| row[keys[at]].is_number()));
    let mut grid = Grid::new(keys.iter().copied()).right(numbers.clone()).keep(numbers);
    for row in &rows {
        grid.row(keys.iter().map(|key| text(&row[key])));
    }
    Ok(grid.write(&mut io::stdout().lock())?)
}

/// A change of a table, from the version that it starts with.
pub(crate) struct Attempt<'a> {
    pub table: Dataset,
    pub dry_run: bool,
    /// Shows that the work goes on, until the attempt is dropped.
    pub meter: Meter,
    args: &'a Commit,
}

impl Commit {
    pub async fn start(&self) -> Result<Attempt<'_>> {
        let meter = Meter::default();
        let table = query::latest(&self.table).await?;
        interrupt::watch(&self.table, Some(table.version()));
        Ok(Attempt { table, dry_run: false, meter, args: self })
    }
}

impl Change {
    pub async fn start(&self) -> Result<Attempt<'_>> {
        Ok(Attempt { dry_run: self.dry_run, ..self.commit.start().await? })
    }

    /// Starts from `table`, where the latest version cannot be read.
    pub fn start_from(&self, table: Dataset) -> Attempt<'_> {
        Attempt { table, dry_run: self.dry_run, meter: Meter::default(), args: &self.commit }
    }
}

impl Attempt<'_> {
    /// `builder` with the commit message, if there is one.
    pub fn signed<B>(&self, builder: B, sign: fn(B, String) -> B) -> B {
        self.args.message.clone().into_iter().fold(builder, sign)
    }

    /// `done` after a change, and `plain` in a dry run.
    pub fn verb(&self, plain: &'static str, done: &'static str) -> &'static str {
        if self.dry_run { plain } else { done }
    }

    /// Reports the outcome. `sentence` starts with a [`verb`](Self::verb).
    pub fn finish(&self, after: &Dataset, mut facts: Value, sentence: String) -> Result {
        let (name, version) = (&self.args.table, after.version());
        (facts["version"], facts["dry_run"]) = (json!(version), json!(self.dry_run));
        let sentence = match (self.dry_run, version == self.table.version()) {
            (true, _) => format!("{name}: would {sentence}"),
            (false, true) => format!("{name}: {sentence}; still version {version}"),
            (false, false) => format!("{name}: {sentence}; version {version}"),
        };
        tell(self.args.json, facts, sentence)
    }
}
