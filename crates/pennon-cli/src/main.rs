//! The `pennon` program. It translates between files, terminals and the `pennon` crate.

mod args;
mod cast;
mod error;
mod export;
mod format;
mod import;
mod info;
mod output;
mod query;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Command;
use crate::error::{Error, Result, catching};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = Command::parse();
    // A panic is reported once, as any other failure is, where it is caught.
    if std::env::var_os("PENNON_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let outcome = catching("this is a bug in pennon", || {
        tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(run(command))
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
        Command::Info(args) => info::run(args).await,
    }
}
