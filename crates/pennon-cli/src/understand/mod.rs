//! The verbs that describe a table, and change nothing.

mod explain;
mod history;
mod info;
mod inspect;
mod lanes;
mod log;
mod sheet;
mod verify;
mod words;

use clap::Subcommand;

use crate::args::{Explain, History, Info, Inspect, Log, Verify};
use crate::error::Result;

#[derive(Debug, Subcommand)]
pub(crate) enum Verb {
    /// Describe a table: its rows, where its bytes go, its indexes, and the upkeep it needs
    #[command(after_help = "Example:
  pennon info flights.lance")]
    Info(Info),
    /// Print the versions and what each changed, newest first
    #[command(after_help = "Example:
  pennon log flights.lance --oneline --limit 10")]
    Log(Log),
    /// Describe a data or index file: its pages, encodings and compression
    #[command(after_help = "Example:
  pennon inspect flights.lance --fragment 0
  pennon inspect flights.lance --fragment 0 --columns tailnum --pages")]
    Inspect(Inspect),
    /// Run a query, and show where its rows, bytes and time went
    #[command(after_help = "Example:
  pennon explain flights.lance --where \"dest = 'SFO' AND dep_delay > 60\" --columns carrier")]
    Explain(Explain),
    /// Draw the rewrites that indexes still follow
    #[command(after_help = "Example:
  pennon history flights.lance
  pennon history flights.lance --dot")]
    History(History),
    /// Check every file of a table for damage; the exit status is 1 if there is any
    #[command(after_help = "Example:
  pennon verify flights.lance --all-versions")]
    Verify(Verify),
}

pub(crate) async fn run(verb: Verb) -> Result {
    match verb {
        Verb::Info(args) => info::run(args).await,
        Verb::Log(args) => log::run(args).await,
        Verb::Inspect(args) => inspect::run(args).await,
        Verb::Explain(args) => explain::run(args).await,
        Verb::History(args) => history::run(args).await,
        Verb::Verify(args) => verify::run(args).await,
    }
}
