//! Puts into words what was found out about the files, so that a wrong guess does not go unseen.

use encoding_rs::UTF_8;

use super::file::{File, Layout};
use super::plan::Plan;
use super::survey::{Survey, Tally};
use super::types::{Facts, Members, Reading};
use crate::format::Compression;
use crate::terminal::counted;

/// The most names or lines in one list.
const MOST: usize = 40;

/// Lines for standard error.
pub(super) fn describe(survey: &Survey, plan: &Plan) -> Vec<String> {
    // Files of which the same is said share a line.
    let mut said: Vec<(String, &str, u64)> = Vec::new();
    let mut warnings = Vec::new();
    for (place, file) in survey.files.iter().enumerate() {
        let (name, tally) = (&file.source.name, survey.tallies[place]);
        let mut parts = layout(file, tally);
        parts.extend(spellings(&survey.found[place], plan, place));
        let text = parts.join("; ");
        match said.iter_mut().find(|(known, ..)| *known == text) {
            Some((.., others)) => *others += 1,
            None if parts.is_empty() => {}
            None => said.push((text, name, 0)),
        }
        warnings.extend(tally.totals.map(|line| {
            format!("warning: line {line} of {name} looks like totals, and is read as a row")
        }));
    }
    let mut lines = Vec::from_iter(said.into_iter().map(|(text, name, others)| match others {
        0 => format!("{name}: {text}"),
        _ => format!("{name} and {}: {text}", counted(others, "other file")),
    }));
    let fields = plan.inferred.iter().filter_map(|name| plan.schema.field_with_name(name).ok());
    let types: Vec<_> =
        fields.map(|field| format!("{} {}", field.name(), field.data_type())).collect();
    lines.extend((!types.is_empty()).then(|| format!("types: {}", listed(types))));
    lines.extend(plan.notes.iter().map(|note| format!("note: {note}")));
    lines.extend(warnings);
    lines
}

/// A note on the table's columns that no file has.
pub(super) fn lacking(survey: &Survey, plan: &Plan) -> Option<String> {
    let names = survey.table.as_ref()?.fields().iter().map(|field| field.name());
    let lacking: Vec<_> =
        names.filter(|name| plan.schema.column_with_name(name).is_none()).cloned().collect();
    (!lacking.is_empty())
        .then(|| format!("note: in no file, so null in the new rows: {}", listed(lacking)))
}

fn listed(mut items: Vec<String>) -> String {
    if items.len() > MOST {
        let more = format!("and {} more", items.len() - MOST);
        items.splice(MOST.., [more]);
    }
    items.join(", ")
}

fn layout(file: &File, tally: Tally) -> Vec<String> {
    let mut kind = vec![match &file.layout {
        Layout::Columnar(_) => return Vec::new(),
        Layout::Json => "JSON".into(),
        Layout::Delimited(dialect) => match dialect.syntax.delimiter {
            b',' => "commas between cells".into(),
            b';' => "semicolons between cells".into(),
            b'\t' => "tabs between cells".into(),
            other => format!("{:?} between cells", char::from(other)),
        },
    }];
    kind.extend(file.encoding.filter(|&encoding| encoding != UTF_8).map(|e| e.name().to_owned()));
    kind.extend(file.source.compression.map(|compression| match compression {
        Compression::Gzip => "gzip".into(),
        Compression::Zstd => "zstd".into(),
    }));
    let title = file.dialect().filter(|dialect| dialect.has_title);
    let left_out = [
        title.map(|dialect| format!("{} above the names", counted(dialect.skipped, "line"))),
        (tally.tidied.empty_rows > 0).then(|| counted(tally.tidied.empty_rows, "empty row")),
        tally.tidied.padding.then(|| "spaces around cells".into()),
    ];
    let left_out = Vec::from_iter(left_out.into_iter().flatten());
    let mut parts = vec![kind.join(", ")];
    parts.extend((!left_out.is_empty()).then(|| format!("left out {}", left_out.join(", "))));
    parts
}

fn spellings(columns: &Members, plan: &Plan, file: usize) -> Vec<String> {
    let mut kinds = [
        ("decimal commas", Vec::new()),
        ("marks between thousands", Vec::new()),
        ("day first", Vec::new()),
        ("month first", Vec::new()),
    ];
    for ((name, shape), spelling) in columns.iter().zip(&plan.spellings[file]) {
        let Some(reading) = Reading::BOTH.into_iter().find(|r| r.spelling() == *spelling) else {
            continue;
        };
        let (facts, is_first) = (shape.guess.facts(reading), reading == Reading::PointOrDayFirst);
        let is_spelled = facts.has(Facts::PROOF | Facts::UNSURE);
        let is_date = facts.has(Facts::DATE | Facts::LOCAL | Facts::INSTANT) && is_spelled;
        let holds = [
            !is_first && is_spelled && facts.has(Facts::FLOAT),
            facts.has(Facts::GROUPED),
            is_date && is_first,
            is_date && !is_first,
        ];
        let kinds = kinds.iter_mut().zip(holds).filter(|(_, holds)| *holds);
        kinds.for_each(|((_, names), _)| names.push(name.to_owned()));
    }
    let kinds = kinds.into_iter().filter(|(_, names)| !names.is_empty());
    kinds.map(|(kind, names)| format!("{kind} in {}", listed(names))).collect()
}
