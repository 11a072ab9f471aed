//! The arguments of the verbs that change rows and columns.

use std::path::PathBuf;

use arrow_schema::DataType;
use clap::{ArgGroup, Args, Subcommand, ValueEnum};

use super::values::{assignment, data_type};
use super::{Filter, TextOptions};
use crate::format::FileFormat;

/// What every verb that commits takes.
#[derive(Debug, Args)]
pub(crate) struct Commit {
    /// The table's path or URL
    pub table: String,
    /// A message to record with the new version
    #[arg(long, short, value_name = "TEXT")]
    pub message: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// What every verb that deletes or rewrites takes.
#[derive(Debug, Args)]
pub(crate) struct Change {
    #[command(flatten)]
    pub commit: Commit,
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("which").required(true).args(["condition", "all"]))]
pub(crate) struct Delete {
    #[command(flatten)]
    pub filter: Filter,
    /// Every row
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub change: Change,
}

#[derive(Debug, Args)]
pub(crate) struct Update {
    /// A column and its new value in SQL, where text needs single quotes; may be repeated
    #[arg(long, required = true, value_name = "COLUMN=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    pub change: Change,
}

#[derive(Debug, Args)]
pub(crate) struct Upsert {
    #[command(flatten)]
    pub change: Change,
    /// The file to read; - is standard input
    pub file: PathBuf,
    /// The key's columns, with commas between them [default: the primary key]
    #[arg(long, value_name = "NAMES")]
    pub on: Vec<String>,
    /// Leave the rows that match as they are
    #[arg(long, conflicts_with_all = ["update_only", "update_if"])]
    pub insert_only: bool,
    /// Leave out the file's rows that match nothing
    #[arg(long)]
    pub update_only: bool,
    /// Update only where this is true, such as "source.seen > target.seen"
    #[arg(long, value_name = "CONDITION", allow_hyphen_values = true)]
    pub update_if: Option<String>,
    /// Delete the table's rows whose keys the file lacks
    #[arg(long)]
    pub delete_missing: bool,
    /// Delete only those of them for which this is true
    #[arg(long, value_name = "CONDITION", allow_hyphen_values = true)]
    pub delete_missing_if: Option<String>,
    /// What to write anew for an updated row; columns needs --update-only
    #[arg(long, value_enum, value_name = "MODE", default_value_t = Rewrite::Auto)]
    pub write_mode: Rewrite,
    /// The file's format [default: by extension and content]
    #[arg(long, value_enum)]
    pub format: Option<FileFormat>,
    #[command(flatten)]
    pub text: TextOptions,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Rewrite {
    Auto,
    Rows,
    Columns,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Column {
    /// Add a column that is computed from each row, or is null
    #[command(after_help = "Example:
  pennon column add flights.lance km --value \"distance * 1.609\"
  pennon column add flights.lance note --type string")]
    Add(AddColumn),
    /// Change a column's type, or whether it takes nulls
    #[command(after_help = "Example:
  pennon column alter flights.lance year --type int16 --not-null")]
    Alter(AlterColumn),
    /// Give a column another name
    #[command(after_help = "Example:
  pennon column rename flights.lance dest destination")]
    Rename(RenameColumn),
    /// Remove columns
    #[command(after_help = "Example:
  pennon column drop flights.lance hour minute")]
    Drop(DropColumns),
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("content").required(true).args(["value", "data_type"]))]
pub(crate) struct AddColumn {
    #[command(flatten)]
    pub commit: Commit,
    /// The new column's name
    pub name: String,
    /// Its value in SQL
    #[arg(long, value_name = "EXPRESSION", allow_hyphen_values = true)]
    pub value: Option<String>,
    /// The type of a column of nulls, such as string, int32 or "Decimal128(9, 2)"
    #[arg(long = "type", value_name = "TYPE", value_parser = data_type)]
    pub data_type: Option<DataType>,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true)
    .args(["data_type", "nullable", "not_null"]))]
pub(crate) struct AlterColumn {
    #[command(flatten)]
    pub change: Change,
    /// The column; point.x is a member of a struct
    pub column: String,
    /// Its new type, which must hold every value
    #[arg(long = "type", value_name = "TYPE", value_parser = data_type)]
    pub data_type: Option<DataType>,
    /// Let it take nulls
    #[arg(long, conflicts_with = "not_null")]
    pub nullable: bool,
    /// Let it take no nulls
    #[arg(long)]
    pub not_null: bool,
}

#[derive(Debug, Args)]
pub(crate) struct RenameColumn {
    #[command(flatten)]
    pub change: Change,
    /// The column; point.x is a member of a struct
    pub column: String,
    /// Its new name
    pub name: String,
}

#[derive(Debug, Args)]
pub(crate) struct DropColumns {
    #[command(flatten)]
    pub change: Change,
    /// The columns; point.x is a member of a struct
    #[arg(required = true, value_name = "COLUMN")]
    pub columns: Vec<String>,
}
