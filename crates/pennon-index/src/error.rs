//! The errors of an index.

use std::fmt::Display;

use snafu::Snafu;

/// What went wrong.
#[derive(Debug, Snafu)]
#[non_exhaustive]
pub enum Error {
    /// Stored bytes or the caller's input are at fault.
    #[snafu(transparent)]
    Format {
        /// The fault.
        source: pennon_format::Error,
    },
    /// A file could not be read or written.
    #[snafu(transparent)]
    Store {
        /// The fault, and the file.
        source: pennon_io::Error,
    },
    /// The caller's own code failed, such as an [`IdMap`](crate::IdMap).
    #[snafu(display("{source}"))]
    Caller {
        /// The error, as it was given.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The same error, with `place` in front of its message unless it names a file already.
    #[cold]
    pub(crate) fn within(self, place: impl Display) -> Self {
        match self {
            Self::Format { source } => source.within(place).into(),
            named => named,
        }
    }

    #[cold]
    pub(crate) fn io(path: impl Display, source: std::io::Error) -> Self {
        pennon_io::Error::Io { path: path.to_string(), source }.into()
    }
}
