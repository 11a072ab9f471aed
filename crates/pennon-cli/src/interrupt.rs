//! Runs a command so that Ctrl-C, or `SIGTERM`, stops it cleanly.
//!
//! The first signal drops the command's future, which has the library remove what it wrote. When
//! its threads are done we look at the table, and say what we find. A second Ctrl-C ends the
//! process from within the handler, whatever its threads are waiting for.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::task::Poll;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::{Error, Result, catching};
use crate::terminal::say;

/// How long an object store gets to take back unfinished uploads.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a thread for blocking work outlives its last job.
const IDLE: Duration = Duration::from_millis(200);

/// The exit status for the signal that has come, or 0. The handler itself sets it, so the end of
/// a pipe whose writer died of the same Ctrl-C is not taken for the end of the data.
static STATUS: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
/// Whether the next signal ends the process.
static AT_ONCE: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// The runtime's live threads.
static THREADS: AtomicUsize = AtomicUsize::new(0);
static STAKE: Mutex<Option<Stake>> = Mutex::new(None);

/// What an interruption has to account for.
enum Stake {
    Table { location: String, before: Option<u64> },
    Known(String),
}

fn replace_stake(stake: Option<Stake>) -> Option<Stake> {
    std::mem::replace(&mut STAKE.lock().unwrap_or_else(PoisonError::into_inner), stake)
}

/// Notes that the command may commit to this table, whose latest version is `before`.
pub(crate) fn watch(location: &str, before: Option<u64>) {
    replace_stake(Some(Stake::Table { location: location.into(), before }));
}

/// Notes what an interruption leaves from now on, for a command that commits nothing.
pub(crate) fn leaves(outcome: String) {
    replace_stake(Some(Stake::Known(outcome)));
}

/// Lets the first signal end the process: the command has nothing to tidy, and may block.
pub(crate) fn at_once() {
    AT_ONCE.store(true, SeqCst);
}

/// The exit status, if a signal has come.
pub(crate) fn status() -> Option<u8> {
    u8::try_from(STATUS.load(SeqCst)).ok().filter(|&status| status > 0)
}

/// Fails if a signal has come. For loops that may never wait.
pub(crate) fn check() -> Result {
    status().map_or(Ok(()), |_| Err(Error::Interrupted))
}

/// Runs `work` on a thread that an interruption does not wait for, so it must own nothing that
/// needs tidying.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let runtime = tokio::runtime::Handle::current();
    std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
        let _inside = runtime.enter();
        drop(sender.send(catching("this is a bug in pennon", work)));
    })?;
    receiver.await?
}

pub(crate) fn run(command: impl Future<Output = Result>) -> Result {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, 128 + signal, AT_ONCE.clone())?;
        flag::register_usize(signal, STATUS.clone(), 128 + signal as usize)?;
    }
    // A handler does its actions in order. `timeout` sends two `SIGTERM`s, so they do not count.
    flag::register(SIGINT, AT_ONCE.clone())?;
    let runtime = (tokio::runtime::Builder::new_multi_thread().enable_all())
        .thread_keep_alive(IDLE)
        .on_thread_start(|| _ = THREADS.fetch_add(1, SeqCst))
        .on_thread_stop(|| _ = THREADS.fetch_sub(1, SeqCst))
        .build()?;
    runtime.block_on(async {
        let outcome = until_signal(command).await;
        if outcome.is_ok() || status().is_none() {
            pennon::settle(PATIENCE).await;
            return outcome;
        }
        // Blocking work runs to its end, where it removes its files or finishes its commit.
        loop {
            tokio::time::sleep(IDLE / 10).await;
            if THREADS.load(SeqCst) <= runtime.metrics().num_workers() {
                break;
            }
        }
        pennon::settle(PATIENCE).await;
        say(format_args!("interrupted: {}", aftermath().await));
        Err(Error::Interrupted)
    })
}

/// The command's outcome, unless a signal comes first. It is not polled after one.
async fn until_signal(command: impl Future<Output = Result>) -> Result {
    let (mut command, mut signal) = (pin!(command), pin!(signal()));
    std::future::poll_fn(|context| {
        if let Poll::Ready(listened) = signal.as_mut().poll(context) {
            listened?;
            return Poll::Ready(Err(Error::Interrupted));
        }
        check()?;
        command.as_mut().poll(context)
    })
    .await
}

#[cfg(unix)]
async fn signal() -> std::io::Result<()> {
    use tokio::signal::unix;
    let mut terminate = unix::signal(unix::SignalKind::terminate())?;
    tokio::select! {
        listened = tokio::signal::ctrl_c() => listened,
        _ = terminate.recv() => Ok(()),
    }
}

/// Here a second listener would take the signal from the first.
#[cfg(not(unix))]
async fn signal() -> std::io::Result<()> {
    while status().is_none() {
        tokio::time::sleep(IDLE / 4).await;
    }
    Ok(())
}

/// What the interrupted command has left.
async fn aftermath() -> String {
    let (location, before) = match replace_stake(None) {
        None => return "nothing was changed".into(),
        Some(Stake::Known(outcome)) => return outcome,
        Some(Stake::Table { location, before }) => (location, before),
    };
    let now = match crate::storage::open(&location).await {
        Ok(table) => Some(table.version()),
        Err(pennon::Error::NotFound { .. }) => None,
        Err(error) => return format!("it is unknown whether a commit landed: {error}"),
    };
    let is_local = crate::storage::at(&location).is_ok_and(|store| store.is_local());
    let unless = if is_local { "" } else { ", unless a commit was already on its way" };
    match now {
        None => format!("{location} was not created{unless}"),
        Some(now) if Some(now) == before => {
            format!("{location} is unchanged at version {now}{unless}")
        }
        Some(now) => {
            format!("a commit landed first, and {location} is at version {now}; see `pennon log`")
        }
    }
}
