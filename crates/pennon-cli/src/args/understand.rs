//! The flags of the verbs that describe a table.

use clap::Args;

use super::{Filter, Table};

#[derive(Debug, Args)]
pub(crate) struct Explain {
    #[command(flatten)]
    pub table: Table,
    #[command(flatten)]
    pub filter: Filter,
    /// Also run the scan, and say how many rows it finds and how many bytes it reads
    #[arg(long)]
    pub analyze: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Info {
    #[command(flatten)]
    pub table: Table,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}
