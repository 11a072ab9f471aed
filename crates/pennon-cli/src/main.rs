//! The `pennon` program. It translates between files, terminals and the `pennon` crate.

mod args;
mod cast;
mod column;
mod config;
mod error;
mod export;
mod format;
mod import;
mod index;
mod modify;
mod output;
mod progress;
mod query;
mod recluster;
mod report;
mod search;
mod storage;
mod terminal;
mod tidy;
mod understand;
mod upkeep;
mod versions;

use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};

use crate::args::Command;
use crate::error::{Error, Result, catching};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let matches = Command::command().arg(storage::flag()).get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // A panic is reported once, as any other failure is, where it is caught.
    if std::env::var_os("PENNON_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let outcome = catching("this is a bug in pennon", || {
        storage::configure(&matches)?;
        tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(async {
            let outcome = run(command).await;
            pennon::settle(Duration::from_secs(10)).await;
            outcome
        })
    });
    match outcome {
        Ok(()) | Err(Error::ClosedPipe) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::say(format_args!("error: {}", error.message()));
            ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
        }
    }
}

async fn run(command: Command) -> Result {
    match command {
        Command::Import(args) => import::run(args).await,
        Command::Export(args) => export::run(args).await,
        Command::Scan(args) => query::scan(args).await,
        Command::Take(args) => query::take(args).await,
        Command::Count(args) => query::count(args).await,
        Command::Search(args) => search::run(args).await,
        Command::Delete(args) => modify::delete(args).await,
        Command::Update(args) => modify::update(args).await,
        Command::Upsert(args) => modify::upsert(args).await,
        Command::Column(args) => column::run(args).await,
        Command::Index(args) => index::run(args).await,
        Command::Changes(args) => versions::changes(args).await,
        Command::Tag(args) => versions::tag(args).await,
        Command::Restore(args) => versions::restore(args).await,
        Command::Config(args) => config::config(args).await,
        Command::Metadata(args) => config::metadata(args).await,
        Command::Recluster(args) => recluster::run(args).await,
        Command::Compact(args) => tidy::compact(args).await,
        Command::Maintain(args) => upkeep::maintain(args).await,
        Command::Cleanup(args) => tidy::cleanup(args).await,
        Command::Understand(verb) => understand::run(verb).await,
    }
}
