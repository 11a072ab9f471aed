//! The arguments of `recluster`.

use clap::{Args, value_parser};

use super::{Budget, Change};

#[derive(Debug, Args)]
pub(crate) struct Recluster {
    /// The key's columns, with commas between them; the first counts most
    #[arg(long, value_name = "NAMES", required = true)]
    pub by: Vec<String>,
    /// The rows that a new fragment should have [default: 1048576]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub target_rows: Option<u64>,
    /// Also rewrite the fragments that are clustered by this key already
    #[arg(long)]
    pub full: bool,
    /// Work in this many passes, each of which spills only its share [default: one for 16 GiB]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    pub passes: Option<u16>,
    #[command(flatten)]
    pub budget: Budget,
    #[command(flatten)]
    pub change: Change,
}
