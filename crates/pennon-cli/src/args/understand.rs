//! The flags of the verbs that describe a table.

use clap::Args;

use super::{Rows, Table, Version};

#[derive(Debug, Args)]
pub(crate) struct Info {
    #[command(flatten)]
    pub table: Table,
    /// List every column, setting and step of upkeep, however many there are
    #[arg(long)]
    pub all: bool,
    /// Open every data file and list the table's folder, however large the table is
    #[arg(long)]
    pub exact: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Log {
    #[command(flatten)]
    pub table: Table,
    /// At most this many versions
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<usize>,
    /// Print one line for each version
    #[arg(long, conflicts_with = "json")]
    pub oneline: bool,
    /// Print one JSON array
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Inspect {
    /// The path or URL of a data file or an index file, or of a table
    #[arg(value_name = "FILE|TABLE")]
    pub location: String,
    /// The files of the table's fragment with this id; not needed if it has only one
    #[arg(long, value_name = "ID")]
    pub fragment: Option<u32>,
    #[command(flatten)]
    pub version: Version,
    /// Only these columns and their members, with commas between them
    #[arg(long, value_name = "NAMES")]
    pub columns: Vec<String>,
    /// Also describe each page
    #[arg(long)]
    pub pages: bool,
    /// Print one JSON array, with an object for each file
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Explain {
    #[command(flatten)]
    pub table: Table,
    #[command(flatten)]
    pub rows: Rows,
    /// Only plan the query, which reads indexes and statistics but no column
    #[arg(long)]
    pub plan: bool,
    /// Run the query and measure it, as is the default
    #[arg(long, conflicts_with = "plan")]
    pub analyze: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct History {
    #[command(flatten)]
    pub table: Table,
    /// Print the graph in Graphviz's DOT language
    #[arg(long, conflicts_with = "json")]
    pub dot: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Verify {
    /// The table's path or URL
    pub table: String,
    #[command(flatten)]
    pub version: Version,
    /// Check every version, reading each file once
    #[arg(long, conflicts_with = "Version")]
    pub all_versions: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}
