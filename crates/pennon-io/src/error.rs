//! Errors that name their file.

use std::fmt::Display;
use std::io;

use snafu::Snafu;

/// What went wrong, and with which file.
#[derive(Debug, Snafu)]
#[non_exhaustive]
pub enum Error {
    /// The file is not there.
    #[snafu(display("{path}: no such file"))]
    NotFound {
        /// The file.
        path: String,
    },
    /// The file is there already, and was left as it is.
    #[snafu(display("{path}: the file exists already"))]
    AlreadyExists {
        /// The file.
        path: String,
    },
    /// The store failed. A write may or may not have taken effect.
    #[snafu(display("{path}: {source}"))]
    Io {
        /// The file.
        path: String,
        /// What the store said.
        source: io::Error,
    },
    /// The store works, but the file's content or its name is at fault.
    #[snafu(display("{path}: {source}"))]
    Format {
        /// The file.
        path: String,
        /// The fault.
        source: pennon_format::Error,
    },
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub(crate) fn io(path: impl Display, source: io::Error) -> Self {
        let path = path.to_string();
        match source.kind() {
            io::ErrorKind::NotFound => Self::NotFound { path },
            io::ErrorKind::AlreadyExists => Self::AlreadyExists { path },
            io::ErrorKind::UnexpectedEof => {
                Self::format(path, pennon_format::Error::corrupt("the file is cut short"))
            }
            _ => Self::Io { path, source },
        }
    }

    #[cold]
    pub(crate) fn format(path: impl Display, source: pennon_format::Error) -> Self {
        Self::Format { path: path.to_string(), source }
    }
}
