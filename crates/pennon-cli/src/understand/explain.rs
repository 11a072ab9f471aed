//! `explain`: how a query finds its rows, what each step cost, and what would help.

use pennon::{Advice, Analysis, Explanation, FragmentId, IndexKind, ScanStep, StepCost};
use serde_json::{Value, json};

use super::sheet::Column::{Bar, Number, Spare, Text};
use super::sheet::Sheet;
use super::words::{bar, command, duration, percent};
use crate::error::Result;
use crate::progress::Meter;
use crate::report::print_json;
use crate::terminal::{counted, grouped, size};
use crate::{args, query};

/// The most columns that are listed under a step.
const COLUMNS: usize = 6;
/// Fewer bytes of output than this call for no hint.
const TRIFLING_BYTES: u64 = 1 << 20;

/// Advice in words.
struct Hint {
    kind: &'static str,
    text: String,
    command: Option<String>,
}

pub(crate) async fn run(args: args::Explain) -> Result {
    let table = query::open(&args.table).await?;
    let names_columns = !args.rows.columns.lists.is_empty();
    let scan = query::scan_of(&table, &args.rows);
    scan.schema()?;
    let meter = Meter::spinner("running the query");
    // First, since what planning reads is cached and would not be counted.
    let analysis = if args.plan { None } else { Some(scan.clone().analyze().await?) };
    let plan = scan.explain().await?;
    drop(meter);
    let hints = analysis.as_ref().map(|it| hints(it, &args.table.location, names_columns));
    let run = analysis.as_ref().zip(hints.as_deref());
    if args.json {
        return print_json(&record(&plan, run));
    }
    let sheet = &mut Sheet::default();
    plan.steps.iter().for_each(|step| sheet.hanging("", "  ", step, &console::Style::new()));
    if let Some((analysis, hints)) = run {
        costs(sheet, analysis)?;
        for hint in hints {
            sheet.hint(&hint.text, hint.command.clone());
        }
    }
    sheet.print()
}

fn bytes(analysis: &Analysis, of_indexes: bool) -> u64 {
    let steps = analysis.steps.iter().filter(|it| (it.step == ScanStep::Indexes) == of_indexes);
    steps.map(|step| step.bytes).sum()
}

fn record(plan: &Explanation, run: Option<(&Analysis, &[Hint])>) -> Value {
    let ids = |ids: &[FragmentId]| Value::from_iter(ids.iter().map(|id| id.0));
    let mut facts = json!({
        "steps": plan.steps,
        "indices": plan.indices,
        "fragments_served": ids(&plan.fragments_served),
        "fragments_scanned": ids(&plan.fragments_scanned),
    });
    let Some((analysis, hints)) = run else { return facts };
    let cost = |cost: &StepCost| {
        let columns = cost.columns.iter().map(|column| {
            json!({"name": column.name, "bytes": column.bytes, "seconds": column.time.as_secs_f64()})
        });
        json!({
            "step": cost.step.to_string(),
            "rows_in": cost.rows_in,
            "rows_out": cost.rows_out,
            "bytes": cost.bytes,
            "reads": cost.reads,
            "seconds": cost.time.as_secs_f64(),
            "columns": Value::from_iter(columns),
        })
    };
    let hint = |hint: &Hint| json!({"kind": hint.kind, "text": hint.text, "command": hint.command});
    facts["rows"] = analysis.rows.into();
    facts["seconds"] = analysis.elapsed.as_secs_f64().into();
    facts["data_bytes_read"] = bytes(analysis, false).into();
    facts["index_bytes_read"] = bytes(analysis, true).into();
    facts["costs"] = analysis.steps.iter().map(cost).collect();
    facts["hints"] = hints.iter().map(hint).collect();
    facts
}

fn costs(sheet: &mut Sheet, analysis: &Analysis) -> Result {
    let most = analysis.steps.iter().map(|step| step.bytes).max().unwrap_or(0);
    let mut rows = Vec::new();
    for cost in &analysis.steps {
        let [rows_in, rows_out, reads] = [cost.rows_in, cost.rows_out, cost.reads].map(grouped);
        let (read, time, bar) = (size(cost.bytes), duration(cost.time), bar(cost.bytes, most));
        rows.push([cost.step.to_string(), rows_in, rows_out, read, time, bar, reads]);
        let named = if cost.columns.len() > COLUMNS { COLUMNS - 1 } else { cost.columns.len() };
        let (named, rest) = cost.columns.split_at(named);
        let more = (format!("{} more", grouped(rest.len() as u64)), rest);
        let groups = named.chunks(1).map(|one| (one[0].name.clone(), one)).chain([more]);
        for (name, columns) in groups.filter(|(_, columns)| !columns.is_empty()) {
            let read = size(columns.iter().map(|column| column.bytes).sum());
            let (time, none) = (duration(columns.iter().map(|it| it.time).sum()), String::new);
            rows.push([format!("  {name}"), none(), none(), read, time, none(), none()]);
        }
    }
    let titles = [
        Text("step"),
        Number("rows in"),
        Number("rows out"),
        Number("read"),
        Number("time"),
        Spare(&Bar("")),
        Spare(&Number("reads")),
    ];
    sheet.gap();
    sheet.table(titles, &rows)?;
    sheet.gap();
    let (rows, time) = (counted(analysis.rows, "row"), duration(analysis.elapsed));
    let indexes = match bytes(analysis, true) {
        0 => String::new(),
        bytes => format!(" and {} of indexes", size(bytes)),
    };
    let data = size(bytes(analysis, false));
    sheet.heading(&format!("Found {rows} in {time}, reading {data} of data{indexes}."));
    Ok(())
}

fn hints(analysis: &Analysis, table: &str, names_columns: bool) -> Vec<Hint> {
    let hint =
        |kind, text: String, words: &[&str]| Hint { kind, text, command: Some(command(words)) };
    let worded = |advice: &Advice| {
        Some(match advice {
            Advice::CreateIndex { column, kind } => {
                let kind = if *kind == IndexKind::LabelList { "label-list" } else { "btree" };
                let text = format!(
                    "Few values of {column} match. An index would find them without a scan."
                );
                hint("index", text, &["index", "create", table, column, "--type", kind])
            }
            Advice::RefreshIndex { name } => {
                let text =
                    format!("The index {name} lacks some fragments, which had to be scanned.");
                hint("refresh", text, &["index", "refresh", table, name])
            }
            Advice::Recluster { column, target_rows } => {
                let text = format!(
                    "The rows that match are scattered. Grouped by {column}, most of the others \
                     would be skipped."
                );
                let rows = target_rows.to_string();
                hint(
                    "recluster",
                    text,
                    &["recluster", table, "--by", column, "--target-rows", &rows],
                )
            }
            Advice::Compact => {
                let text = "The rows lie in many small fragments, each with a file to open.";
                hint("compact", text.into(), &["compact", table])
            }
            _ => return None,
        })
    };
    let mut hints = Vec::from_iter(analysis.advice.iter().filter_map(worded));
    let all = bytes(analysis, false) + bytes(analysis, true);
    if let Some(output) = analysis.steps.last().filter(|_| !names_columns)
        && output.columns.len() > 1
        && output.bytes >= TRIFLING_BYTES.max(all / 2)
    {
        let (share, columns) = (percent(output.bytes, all), grouped(output.columns.len() as u64));
        let text = format!(
            "{share} of the bytes went to {columns} columns of output. Name those that you need \
             with --columns."
        );
        hints.push(Hint { kind: "columns", text, command: None });
    }
    hints
}
