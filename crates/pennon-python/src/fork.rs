//! Makes `os.fork` safe.
//!
//! A lock that another thread holds during a fork stays locked in the child for ever. So a fork
//! first lets the threads that are working reach a pause, and keeps others from starting.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::error::load_classes;
use crate::ffi::Handles;
use crate::table::Session;

const NAP: Duration = Duration::from_micros(200);
/// Work that takes longer is decoding or waiting for a disk, which it does without locks.
const PATIENCE: Duration = Duration::from_secs(2);

static WORKING: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);
thread_local!(static IS_WORKING: Cell<bool> = const { Cell::new(false) });

/// Says whether this thread may hold pennon's locks from now on, and gives what it said before.
/// To start working it must not have the GIL.
pub(crate) fn set_working(working: bool) -> bool {
    let before = IS_WORKING.replace(working);
    if before && !working {
        WORKING.fetch_sub(1, SeqCst);
    } else if working && !before {
        WORKING.fetch_add(1, SeqCst);
        while FORKING.load(SeqCst) > 0 {
            WORKING.fetch_sub(1, SeqCst);
            sleep(NAP);
            WORKING.fetch_add(1, SeqCst);
        }
    }
    before
}

/// Runs `work` under [`set_working`], and undoes that afterwards.
pub(crate) fn while_working<T>(working: bool, work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            set_working(self.0);
        }
    }
    let _restore = Restore(set_working(working));
    work()
}

#[pyfunction]
fn before(py: Python<'_>) {
    FORKING.fetch_add(1, SeqCst);
    let start = Instant::now();
    // A thread that needs the GIL to release a lock of pyo3's gets it now.
    py.detach(|| sleep(NAP));
    while WORKING.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        py.detach(|| sleep(NAP));
    }
}

#[pyfunction]
fn after_in_parent() {
    // A fork that was under way when the module was imported ends without having begun.
    let _ = FORKING.fetch_update(SeqCst, SeqCst, |forks| forks.checked_sub(1));
}

#[pyfunction]
fn after_in_child() {
    FORKING.store(0, SeqCst);
    WORKING.store(0, SeqCst);
}

/// Whatever pyo3 looks up on first use, it looks up under a lock and with the GIL released. A fork
/// by another thread would inherit that lock, so the first use is at import.
fn use_everything_once(py: Python<'_>) -> PyResult<()> {
    Handles::get(py)?;
    load_classes(py);
    PyList::empty(py).try_iter()?.size_hint();
    NAP.into_pyobject(py)?.extract::<Duration>()?;
    PyList::empty(py).extract::<Vec<String>>()?;
    py.get_type::<Session>().call1((0,))?;
    let wrong_argument = py.get_type::<Session>().call1(("",));
    let wrong_type = py.None().extract::<String>(py);
    drop([wrong_argument.err(), wrong_type.err()].map(|error| error.map(|e| e.to_string())));
    Ok(())
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use_everything_once(module.py())?;
    let Some(register) = module.py().import("os")?.getattr_opt("register_at_fork")? else {
        return Ok(());
    };
    let hooks = PyDict::new(module.py());
    hooks.set_item("before", wrap_pyfunction!(before, module)?)?;
    hooks.set_item("after_in_parent", wrap_pyfunction!(after_in_parent, module)?)?;
    hooks.set_item("after_in_child", wrap_pyfunction!(after_in_child, module)?)?;
    register.call((), Some(&hooks)).map(drop)
}

/// Work in progress, which only the process that began it can finish or clean up.
pub(crate) struct Unforkable<T: Send> {
    /// Never locked. It makes the holder `Sync`, as a Python class must be.
    value: Mutex<Option<T>>,
    process: u32,
}

impl<T: Send> Unforkable<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Mutex::new(Some(value)), process: std::process::id() }
    }

    fn slot(&mut self) -> &mut Option<T> {
        self.value.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&mut self) -> PyResult<&mut T> {
        if self.process != std::process::id() {
            return Err(PyRuntimeError::new_err(
                "a read or write that began before a fork cannot go on in the child; start it there",
            ));
        }
        self.slot().as_mut().ok_or_else(closed)
    }

    pub(crate) fn take(&mut self) -> PyResult<T> {
        self.get()?;
        self.slot().take().ok_or_else(closed)
    }

    pub(crate) fn clear(&mut self) {
        match self.slot().take() {
            // Its threads may need the GIL to give back the buffers that they hold.
            Some(value) if self.process == std::process::id() => {
                Python::try_attach(|py| py.detach(|| drop(value)));
            }
            value => std::mem::forget(value),
        }
    }
}

impl<T: Send> Drop for Unforkable<T> {
    fn drop(&mut self) {
        self.clear();
    }
}

fn closed() -> PyErr {
    PyValueError::new_err("it is closed")
}
