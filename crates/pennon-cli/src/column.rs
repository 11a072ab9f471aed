//! `column add`, `alter`, `rename` and `drop`.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use pennon::{AddColumns, AlterColumns, Alteration, ColumnsChanged, DropColumns, NewColumns};
use serde_json::json;

use crate::args::Column;
use crate::error::Result;
use crate::report::Attempt;
use crate::terminal::quoted;

pub(crate) async fn run(command: Column) -> Result {
    match command {
        Column::Add(args) => {
            let attempt = args.commit.start().await?;
            attempt.meter.stage("adding the column");
            let add = attempt.table.add_columns(match &args.value {
                Some(value) => NewColumns::computed([(&args.name, value)]),
                None => {
                    let field =
                        Field::new(&args.name, args.data_type.unwrap_or(DataType::Null), true);
                    NewColumns::nulls(Arc::new(Schema::new(vec![field])))
                }
            });
            let done = attempt.signed(add, AddColumns::commit_message).await?;
            finish(&attempt, done, format!("added {}", quoted(&args.name)))
        }
        Column::Alter(args) => {
            let (attempt, mut how) = (args.change.start().await?, Alteration::new(&args.column));
            if let Some(data_type) = args.data_type {
                how = how.cast(data_type);
            }
            if args.nullable || args.not_null {
                how = how.nullable(args.nullable);
            }
            let sentence = format!("{} {}", attempt.verb("alter", "altered"), quoted(&args.column));
            alter(&attempt, how, sentence).await
        }
        Column::Rename(args) => {
            let attempt = args.change.start().await?;
            let verb = attempt.verb("rename", "renamed");
            let sentence = format!("{verb} {} to {}", quoted(&args.column), quoted(&args.name));
            alter(&attempt, Alteration::new(&args.column).rename(&args.name), sentence).await
        }
        Column::Drop(args) => {
            let attempt = args.change.start().await?;
            let drop = attempt.table.drop_columns(&args.columns).dry_run(attempt.dry_run);
            let done = attempt.signed(drop, DropColumns::commit_message).await?;
            let names: Vec<_> = args.columns.iter().map(|name| quoted(name)).collect();
            let verb = attempt.verb("drop", "dropped");
            finish(&attempt, done, format!("{verb} {}", names.join(", ")))
        }
    }
}

async fn alter(attempt: &Attempt<'_>, how: Alteration, sentence: String) -> Result {
    attempt.meter.stage("altering the column");
    let alter = attempt.table.alter_columns([how]).dry_run(attempt.dry_run);
    finish(attempt, attempt.signed(alter, AlterColumns::commit_message).await?, sentence)
}

fn finish(attempt: &Attempt<'_>, done: ColumnsChanged, sentence: String) -> Result {
    let columns = done.schema.fields().iter().map(|field| {
        let (name, data_type) = (field.name(), field.data_type().to_string());
        json!({"name": name, "type": data_type, "nullable": field.is_nullable()})
    });
    let facts =
        json!({"columns": columns.collect::<Vec<_>>(), "files_written": done.files_written});
    attempt.finish(&done.dataset, facts, sentence)
}
