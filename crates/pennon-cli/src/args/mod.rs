//! The command line. The comments here are its help.

mod import;
mod indexes;
mod recluster;
mod rows;
mod understand;
mod values;
mod versions;

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};

pub(crate) use self::import::*;
pub(crate) use self::indexes::*;
pub(crate) use self::recluster::*;
pub(crate) use self::rows::*;
pub(crate) use self::understand::*;
pub(crate) use self::versions::*;
use crate::format::{Compression, FileFormat};

/// Imports, exports, queries and changes Lance tables.
#[derive(Debug, Parser)]
#[command(name = "pennon", bin_name = "pennon", version)]
#[command(after_help = "Example:
  pennon import flights.lance flights.csv
  pennon scan flights.lance --where \"dest = 'SFO'\" --limit 5")]
pub(crate) enum Command {
    /// Write Parquet, Arrow, CSV, TSV or JSON files into a table, as one commit
    #[command(after_help = "Example:
  pennon import flights.lance flights.csv
  pennon import flights.lance may.parquet june.parquet --mode append
  pennon import sales.lance exports/ --decimal comma --date-order dmy --dry-run")]
    Import(Import),
    /// Write a table's rows to a Parquet, Arrow, CSV, TSV or JSON file
    #[command(after_help = "Example:
  pennon export flights.lance late.parquet --where \"dep_delay > 60\"
  pennon export flights.lance flights.csv.gz
  pennon export flights.lance - --format jsonl --columns carrier,dest")]
    Export(Export),
    /// Print rows
    #[command(after_help = "Example:
  pennon scan flights.lance --where \"dest = 'SFO'\" --columns carrier,dep_delay --limit 5")]
    Scan(Scan),
    /// Print the rows at these positions, counted from 0, or with these ids
    #[command(after_help = "Example:
  pennon take flights.lance 7 90210 --columns carrier,dest")]
    Take(Take),
    /// Print the number of rows
    #[command(after_help = "Example:
  pennon count flights.lance --where \"dep_delay IS NULL\"")]
    Count(Count),
    /// Print the rows that match some words best, with their scores
    #[command(after_help = "Example:
  pennon search airports.lance \"regional municipal\" --columns faa,name --limit 5")]
    Search(crate::search::Search),
    /// Delete rows
    #[command(after_help = "Example:
  pennon delete flights.lance --where \"dep_time IS NULL\" --dry-run")]
    Delete(Delete),
    /// Give columns new values
    #[command(after_help = "Example:
  pennon update flights.lance --set \"arr_delay = arr_delay + 5\" --where \"dest = 'SFO'\"")]
    Update(Update),
    /// Update the rows whose keys are in a file, and insert the file's other rows
    #[command(after_help = "Example:
  pennon upsert planes.lance new.csv --on tailnum
  pennon upsert planes.lance all.parquet --on tailnum --delete-missing --dry-run")]
    Upsert(Upsert),
    /// Add, alter, rename or drop columns
    #[command(
        subcommand,
        after_help = "Example:
  pennon column rename flights.lance dest destination"
    )]
    Column(Column),
    /// Create, list, refresh or drop indexes
    #[command(
        subcommand,
        after_help = "Example:
  pennon index create flights.lance tailnum --type btree"
    )]
    Index(Index),
    /// Print the rows that were inserted, updated and deleted between two versions
    #[command(after_help = "Example:
  pennon changes flights.lance --from 3 --to 7 --columns flight,arr_delay")]
    Changes(Changes),
    /// List, create, move or delete names for versions
    #[command(
        subcommand,
        after_help = "Example:
  pennon tag create flights.lance audited"
    )]
    Tag(Tag),
    /// Commit an earlier version again, as the newest
    #[command(after_help = "Example:
  pennon restore flights.lance --version 3")]
    Restore(Restore),
    /// Print or edit a table's settings
    #[command(after_help = "Example:
  pennon config flights.lance --set lance.row_lineage.spill=true")]
    Config(Config),
    /// Print or edit the metadata of a table, its schema or a column
    #[command(after_help = "Example:
  pennon metadata flights.lance --column distance --set unit=mile")]
    Metadata(Metadata),
    /// Regroup the rows by a key, so that filters on it skip fragments; no index is rebuilt
    #[command(after_help = "Example:
  pennon recluster flights.lance --by dest --target-rows 20000")]
    Recluster(Recluster),
    /// Merge small fragments, and rewrite those with many deleted rows
    #[command(after_help = "Example:
  pennon compact flights.lance --dry-run")]
    Compact(Compact),
    /// Backfill indexes, compact, remap indexes and trim the rewrite history, as needed
    #[command(after_help = "Example:
  pennon maintain flights.lance --dry-run")]
    Maintain(crate::upkeep::Maintain),
    /// Remove old versions without a tag, and the files that only they need
    #[command(after_help = "Example:
  pennon cleanup flights.lance --older-than 7d --keep 10 --dry-run")]
    Cleanup(Cleanup),
    /// Print the script with which a shell completes pennon's commands
    #[command(after_help = "Example:
  pennon completions bash > ~/.local/share/bash-completion/completions/pennon
  pennon completions fish > ~/.config/fish/completions/pennon.fish")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(flatten)]
    Understand(crate::understand::Verb),
}

#[derive(Debug, Args)]
pub(crate) struct Export {
    #[command(flatten)]
    pub table: Table,
    /// The file to write; - is standard output
    pub file: PathBuf,
    #[command(flatten)]
    pub rows: Rows,
    /// The file's format [default: by extension, or csv for -]
    #[arg(long, value_enum)]
    pub format: Option<FileFormat>,
    /// How to compress CSV, TSV or JSON [default: by extension, such as .csv.gz or .jsonl.zst]
    #[arg(long, value_enum)]
    pub compression: Option<Compression>,
    /// Replace the file if it exists
    #[arg(long)]
    pub force: bool,
    /// In CSV and TSV, do not put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    pub raw: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Scan {
    #[command(flatten)]
    pub table: Table,
    #[command(flatten)]
    pub rows: Rows,
    /// Every row, also on a terminal [default there: a screenful]
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,
    #[command(flatten)]
    pub print: Print,
}

#[derive(Debug, Args)]
pub(crate) struct Take {
    #[command(flatten)]
    pub table: Table,
    /// Positions, in any order
    #[arg(required = true, value_name = "ROW", value_delimiter = ',')]
    pub rows: Vec<u64>,
    /// The numbers are values of _rowid, not positions
    #[arg(long)]
    pub row_ids: bool,
    #[command(flatten)]
    pub columns: Columns,
    #[command(flatten)]
    pub print: Print,
}

#[derive(Debug, Args)]
pub(crate) struct Count {
    #[command(flatten)]
    pub table: Table,
    #[command(flatten)]
    pub filter: Filter,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Table {
    /// The table's path or URL
    #[arg(value_name = "TABLE")]
    pub location: String,
    #[command(flatten)]
    pub version: Version,
}

#[derive(Debug, Args)]
pub(crate) struct Filter {
    /// Only the rows for which this SQL condition is true
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    pub condition: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Columns {
    /// Only these columns, with commas between them; point.x is a member of a struct
    #[arg(long = "columns", value_name = "NAMES")]
    pub lists: Vec<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Rows {
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    pub columns: Columns,
    /// At most this many rows
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,
    /// Leave out this many rows first
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub offset: u64,
}

#[derive(Debug, Args)]
pub(crate) struct Print {
    /// How to print [default: table on a terminal, csv elsewhere]
    #[arg(long, value_enum)]
    pub format: Option<PrintFormat>,
    /// Print a table with every column and whole values, however wide
    #[arg(long)]
    pub wide: bool,
    /// In CSV, do not put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    pub raw: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum PrintFormat {
    Table,
    Csv,
    Jsonl,
}
