//! What long work may use, and how its progress gets to the caller's thread, where Python may run.

use std::path::PathBuf;
use std::pin::pin;
use std::task::Poll;

use pennon::Progress;
use pyo3::prelude::*;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::error::OrRaise;
use crate::fields::fields;
use crate::fork::while_working;
use crate::runtime::wait;

fields! {
    getattr,
    /// What the work may use, and whom it tells how far it is.
    pub(crate) struct Resources {
        memory_bytes: Option<usize>,
        spill_folder: Option<PathBuf>,
        progress: Option<Py<PyAny>>,
    }
}

impl Resources {
    pub(crate) fn into_parts(self) -> (Option<usize>, Option<PathBuf>, Option<Py<PyAny>>) {
        (self.memory_bytes, self.spill_folder, self.progress)
    }
}

/// Runs any of the builders that take [`Resources`].
macro_rules! run_with {
    ($py:ident, $builder:expr, $resources:ident) => {{
        let (mut builder, (memory, spill, progress)) = ($builder, $resources.into_parts());
        if let Some(bytes) = memory {
            builder = builder.memory_bytes(bytes);
        }
        if let Some(folder) = spill {
            builder = builder.spill_folder(folder);
        }
        match progress {
            None => $crate::runtime::run($py, builder),
            Some(callback) => {
                let (relay, report) = $crate::work::Relay::to(callback);
                relay.run($py, builder.progress(report))
            }
        }
    }};
}
pub(crate) use run_with;

pub(crate) struct Relay {
    callback: Py<PyAny>,
    reports: UnboundedReceiver<Progress>,
}

impl Relay {
    /// Also gives the function for the work to report to.
    pub(crate) fn to(callback: Py<PyAny>) -> (Self, impl Fn(Progress) + Send + Sync + 'static) {
        let (sender, reports) = mpsc::unbounded_channel();
        (Self { callback, reports }, move |progress| _ = sender.send(progress))
    }

    /// Waits for `call`. An exception in the callback stops it, unless it has already ended.
    pub(crate) fn run<T: Send>(
        mut self,
        py: Python<'_>,
        call: impl IntoFuture<Output = pennon::Result<T>, IntoFuture: Send>,
    ) -> PyResult<T> {
        let outcome = {
            let mut call = pin!(call.into_future());
            let relayed = std::future::poll_fn(|context| {
                while let Poll::Ready(Some(progress)) = self.reports.poll_recv(context) {
                    while_working(false, || Python::attach(|py| self.tell(py, progress)))?;
                }
                call.as_mut().poll(context).map(OrRaise::or_raise)
            });
            wait(py, relayed)??
        };
        // To raise now would hide that a version was committed.
        while let Ok(progress) = self.reports.try_recv() {
            if let Err(error) = self.tell(py, progress) {
                error.write_unraisable(py, Some(self.callback.bind(py)));
                break;
            }
        }
        Ok(outcome)
    }

    fn tell(&self, py: Python<'_>, progress: Progress) -> PyResult<()> {
        self.callback.call1(py, (progress.stage, progress.done, progress.total)).map(drop)
    }
}
