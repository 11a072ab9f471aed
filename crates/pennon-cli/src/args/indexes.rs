//! The arguments of `index`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};
use pennon::IndexKind;

use super::values::{assignment, id_range};
use super::{Change, Table};

#[derive(Debug, Subcommand)]
pub(crate) enum Index {
    /// Index a column, in all fragments or in some
    #[command(after_help = "Example:
  pennon index create flights.lance tailnum --type btree
  pennon index create flights.lance dest --type bitmap --fragments 0,1,5-9")]
    Create(CreateIndex),
    /// Print the indexes, and how much of the table each covers
    #[command(after_help = "Example:\n  pennon index list flights.lance --segments")]
    List(ListIndexes),
    /// Index the fragments that the indexes lack, and merge their small segments
    #[command(after_help = "Example:\n  pennon index refresh flights.lance --dry-run")]
    Refresh(RefreshIndexes),
    /// Remove an index; its files stay until a cleanup
    #[command(after_help = "Example:\n  pennon index drop flights.lance tailnum_idx")]
    Drop(DropIndex),
}

#[derive(Debug, Args)]
pub(crate) struct CreateIndex {
    #[command(flatten)]
    pub change: Change,
    /// The column; point.x is a member of a struct
    pub column: String,
    /// btree, bitmap, label-list, zonemap or inverted
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: IndexKind,
    /// The index's name [default: COLUMN_idx]
    #[arg(long)]
    pub name: Option<String>,
    /// Add only these fragments, such as 0,1,5-9; those that the index covers are skipped
    #[arg(long, value_name = "IDS", value_delimiter = ',', value_parser = id_range)]
    pub fragments: Vec<RangeInclusive<u32>>,
    /// At most this many fragments in a segment [default: one segment]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub group_size: Option<u32>,
    /// Fail if the index exists, in place of building it again; has no effect with --fragments
    #[arg(long)]
    pub no_replace: bool,
    /// Store row addresses though the table has stable row ids, so that pylance can add segments
    #[arg(long)]
    pub addresses: bool,
    /// The rows in a page of a btree or a zone of a zonemap [default: 4096, 8192]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub zone_rows: Option<u64>,
    /// A setting of an inverted index, such as with_position=true or stem=false; may be repeated
    #[arg(long, value_name = "SETTING=VALUE", value_parser = assignment)]
    pub text: Vec<(String, String)>,
    #[command(flatten)]
    pub budget: Budget,
}

#[derive(Debug, Args)]
pub(crate) struct Budget {
    /// Spill to disk above this many MiB of memory [default: 512]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    pub memory: Option<u32>,
    /// Where to spill [default: the system's temporary folder]
    #[arg(long, value_name = "FOLDER")]
    pub spill_folder: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct ListIndexes {
    #[command(flatten)]
    pub table: Table,
    /// A line for each segment
    #[arg(long)]
    pub segments: bool,
    /// Print one JSON array
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct RefreshIndexes {
    #[command(flatten)]
    pub change: Change,
    /// Only these indexes [default: all that pennon can build]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Make one segment of the new rows and the latest N segments, whatever their sizes
    #[arg(long, value_name = "N")]
    pub merge: Option<usize>,
    /// Build each index again from the table
    #[arg(long, conflicts_with = "merge")]
    pub rebuild: bool,
    #[command(flatten)]
    pub budget: Budget,
}

#[derive(Debug, Args)]
pub(crate) struct DropIndex {
    #[command(flatten)]
    pub change: Change,
    /// The index's name
    pub name: String,
}
