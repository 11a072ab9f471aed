//! The verbs that describe a table, and change nothing.

mod explain;
mod history;
mod info;

use clap::Subcommand;

use crate::args::{Explain, Info, Log};
use crate::error::Result;

#[derive(Debug, Subcommand)]
pub(crate) enum Verb {
    /// Describe a table: its rows, columns, sizes and indexes
    #[command(after_help = "Example:
  pennon info flights.lance --json")]
    Info(Info),
    /// Print the versions, newest first
    #[command(after_help = "Example:
  pennon log flights.lance --limit 10")]
    Log(Log),
    /// Say which indexes serve a condition, and what is skipped or scanned
    #[command(after_help = "Example:
  pennon explain flights.lance --where \"dest = 'SFO' AND dep_delay > 60\"")]
    Explain(Explain),
    /// Print the rewrites that indexes still follow, as a list or as a graph
    #[command(after_help = "Example:
  pennon history flights.lance
  pennon history flights.lance --dot")]
    History(history::History),
}

pub(crate) async fn run(verb: Verb) -> Result {
    match verb {
        Verb::Info(args) => info::run(args).await,
        Verb::Log(args) => crate::versions::log(args).await,
        Verb::Explain(args) => explain::run(args).await,
        Verb::History(args) => history::run(args).await,
    }
}
