//! The flags of `import`, and those that say how files are read.

use std::path::PathBuf;

use arrow_schema::DataType;
use clap::{Args, ValueEnum};
use encoding_rs::Encoding;
use pennon::FileVersion;

use super::Change;
use super::values::{column_type, delimiter, encoding};
use crate::format::FileFormat;

#[derive(Debug, Args)]
pub(crate) struct Import {
    #[command(flatten)]
    pub change: Change,
    /// The files or folders to read; - is standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// What to do with the table
    #[arg(long, value_enum, default_value_t = Mode::Create)]
    pub mode: Mode,
    /// Give a new table row ids that never change
    #[arg(long)]
    pub stable_row_ids: bool,
    /// The Lance file version: 2.0, 2.1 or 2.2 [default: the table's, or 2.2]
    #[arg(long, value_name = "VERSION")]
    pub file_version: Option<FileVersion>,
    /// The files' format [default: by extension and content]
    #[arg(long, value_enum)]
    pub format: Option<FileFormat>,
    #[command(flatten)]
    pub text: TextOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Mode {
    Create,
    Append,
    Overwrite,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Reading the files")]
pub(crate) struct TextOptions {
    /// A column's type, such as string, int32, float64, date, timestamp or "Decimal128(9, 2)"
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = column_type)]
    pub types: Vec<(String, DataType)>,
    /// The character between cells, or "tab" [default: comma, semicolon, tab or |, as found]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// Leave out this many lines above the column names [default: a title, as found]
    #[arg(long, value_name = "N")]
    pub skip_lines: Option<u64>,
    /// The first row has the column names, however it looks
    #[arg(long, conflicts_with = "no_header")]
    pub header: bool,
    /// The first row has values; the columns become column_1, column_2, ...
    #[arg(long)]
    pub no_header: bool,
    /// Such as utf-8, utf-16le, windows-1251 or shift_jis [default: UTF or Windows-1252, as found]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// What marks decimals; the other may stand between thousands [default: as found]
    #[arg(long, value_enum, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,
    /// Whether the day or the month comes first in 01/02/2024 [default: as found]
    #[arg(long, value_enum, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// Read a year of two digits as one of the hundred that start with this [default: as text]
    #[arg(long, value_name = "YEAR", value_parser = clap::value_parser!(u16).range(1000..=9900))]
    pub years_from: Option<u16>,
    /// A cell that is null in any column, also one of text; may be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    pub nulls: Vec<String>,
    /// Keep the spaces around text that is not in quotes
    #[arg(long)]
    pub keep_spaces: bool,
    /// Quotes are text like any other
    #[arg(long)]
    pub no_quotes: bool,
}
