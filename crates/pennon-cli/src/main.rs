//! The `pennon` program. It translates between files, terminals and the `pennon` crate.

mod advice;
mod args;
mod cast;
mod column;
mod config;
mod error;
mod export;
mod format;
mod help;
mod import;
mod index;
mod interrupt;
mod layout;
mod modify;
mod output;
mod print;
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

use crate::args::Command;
use crate::error::{Result, catching};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let (command, matches) = help::parse();
    // A panic is reported once, as any other failure is, where it is caught.
    if std::env::var_os("PENNON_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let outcome = catching("this is a bug in pennon", || {
        storage::configure(&matches)?;
        interrupt::run(run(command)).inspect_err(|_| import::new_folders::remove_empty())
    });
    let status = outcome.map_or_else(|error| advice::tell(error, &matches), |()| 0);
    interrupt::status().unwrap_or(status).into()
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
        Command::Completions { shell } => help::completions(shell),
        Command::Understand(verb) => understand::run(verb).await,
    }
}
