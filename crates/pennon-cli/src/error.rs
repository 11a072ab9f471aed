//! How a command fails: a message for a person, and an exit status.

use std::fmt::Display;
use std::io;

/// Why a command stopped.
#[derive(Clone, Debug)]
pub(crate) enum Error {
    /// The work failed. Exit status 1.
    Failed(String),
    /// The command line is wrong. Exit status 2.
    Usage(String),
    /// Whoever read the output has stopped reading, which is no failure.
    ClosedPipe,
}

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Returns [`Error::Failed`] with the formatted message.
macro_rules! fail {
    ($($message:tt)+) => {
        return Err($crate::error::Error::Failed(format!($($message)+)))
    };
}
pub(crate) use fail;

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let any: &dyn std::error::Error = &error;
        match any.downcast_ref::<io::Error>() {
            Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl Error {
    pub fn message(&self) -> &str {
        match self {
            Self::Failed(message) | Self::Usage(message) => message,
            Self::ClosedPipe => "the output was closed",
        }
    }
}

/// Puts where a failure happened in front of its message.
pub(crate) trait Within<T> {
    fn within(self, place: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> Within<T> for Result<T, E> {
    fn within(self, place: impl Display) -> Result<T> {
        self.map_err(|error| match error.into() {
            Error::Failed(message) => Error::Failed(format!("{place}: {message}")),
            other => other,
        })
    }
}

/// Runs `work`, and turns a panic into a failure whose message starts with `meaning`.
pub(crate) fn catching<T>(meaning: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no details");
        fail!("{meaning}: {text}")
    })
}
