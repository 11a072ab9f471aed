//! Rust errors as Python exceptions.

use std::fmt::Display;

use arrow_schema::ArrowError;
use pennon::Error;
use pyo3::exceptions::PyOSError;
use pyo3::panic::PanicException;
use pyo3::{PyErr, PyResult, Python, import_exception};

import_exception!(pennon.commit, CommitConflictError);
import_exception!(pennon._errors, AlreadyExistsError);
import_exception!(pennon._errors, InvalidInputError);
import_exception!(pennon._errors, NotFoundError);
import_exception!(pennon._errors, OutOfRangeError);
import_exception!(pennon._errors, UnsupportedError);

pub(crate) fn load_classes(py: Python<'_>) {
    py.get_type::<AlreadyExistsError>();
    py.get_type::<CommitConflictError>();
    py.get_type::<InvalidInputError>();
    py.get_type::<NotFoundError>();
    py.get_type::<OutOfRangeError>();
    py.get_type::<UnsupportedError>();
    py.get_type::<PanicException>();
}

pub(crate) fn invalid(message: impl Display) -> PyErr {
    InvalidInputError::new_err(message.to_string())
}

fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::NotFound { .. } => NotFoundError::new_err(message),
        Error::AlreadyExists { .. } => AlreadyExistsError::new_err(message),
        Error::InvalidInput { .. } | Error::Overflow { .. } => InvalidInputError::new_err(message),
        Error::OutOfRange { .. } => OutOfRangeError::new_err(message),
        Error::Unsupported { .. } => UnsupportedError::new_err(message),
        Error::Conflict { retryable, .. } => CommitConflictError::new_err((message, retryable)),
        Error::Io { source, .. } => match source.raw_os_error() {
            Some(number) => PyOSError::new_err((number, message)),
            None => PyOSError::new_err(message),
        },
        Error::Input { source } => match source.downcast::<PyErr>() {
            Ok(original) => *original,
            Err(_) => InvalidInputError::new_err(message),
        },
        _ => PyOSError::new_err(message),
    }
}

pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for pennon::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

impl<T> OrRaise<T> for pennon_format::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(error.into()))
    }
}

impl<T> OrRaise<T> for Result<T, ArrowError> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| InvalidInputError::new_err(error.to_string()))
    }
}
