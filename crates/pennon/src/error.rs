//! The errors of a table, sorted by what the caller does next.

use std::fmt::Display;

use arrow_schema::ArrowError;
use snafu::Snafu;

/// What went wrong. Each message names the file or the column at fault.
#[derive(Debug, Snafu)]
#[snafu(module(context))]
#[non_exhaustive]
pub enum Error {
    /// The table, the version or a file is not there.
    #[snafu(display("{message}"))]
    NotFound {
        /// What was looked for.
        message: String,
    },
    /// The table to create is there already.
    #[snafu(display("{message}"))]
    AlreadyExists {
        /// Where.
        message: String,
    },
    /// The arguments or the data are wrong.
    #[snafu(display("{message}"))]
    InvalidInput {
        /// What is wrong.
        message: String,
    },
    /// A take asked for a row past the last one.
    #[snafu(display("row {row} is out of range: there are {rows} rows"))]
    OutOfRange {
        /// The position asked for.
        row: u64,
        /// How many rows there are.
        rows: u64,
    },
    /// The rows do not fit one Arrow batch. Ask for fewer, or for several batches.
    #[snafu(display("{message}"))]
    Overflow {
        /// What overflowed.
        message: String,
    },
    /// The table or the request needs something that pennon does not implement.
    #[snafu(display("{message}"))]
    Unsupported {
        /// What.
        message: String,
    },
    /// Stored bytes are damaged.
    #[snafu(display("{message}"))]
    Corrupt {
        /// Which file, and how.
        message: String,
    },
    /// Another commit got in the way. Nothing was committed.
    #[snafu(display("{message}"))]
    Conflict {
        /// What collided.
        message: String,
        /// Whether doing the work again on the latest version gives what the caller meant.
        retryable: bool,
    },
    /// The store failed during a commit, which may have taken effect. Its files were kept. Look at
    /// the table before writing the same rows again.
    #[snafu(display("it is unknown whether version {version} was committed: {source}"))]
    CommitUnknown {
        /// The version that the commit would have made.
        version: u64,
        /// The store's failure.
        source: Box<Error>,
    },
    /// The store failed.
    #[snafu(display("{path}: {source}"))]
    Io {
        /// The file.
        path: String,
        /// What the store said.
        source: std::io::Error,
    },
    /// The caller's own source of batches failed. Nothing was committed.
    #[snafu(display("reading the input: {source}"))]
    Input {
        /// The error, as the source gave it.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::InvalidInput { message: message.to_string() }
    }

    #[cold]
    pub(crate) fn unsupported(message: impl Display) -> Self {
        Self::Unsupported { message: message.to_string() }
    }

    #[cold]
    pub(crate) fn corrupt(place: impl Display, message: impl Display) -> Self {
        Self::Corrupt { message: format!("{place}: {message}") }
    }

    #[cold]
    pub(crate) fn conflict(table: impl Display, reason: impl Display, retryable: bool) -> Self {
        Self::Conflict { message: format!("{table}: {reason}"), retryable }
    }

    /// Says how to go on, if this is damage to the newest manifest.
    #[cold]
    pub(crate) fn with_way_back(mut self) -> Self {
        if let Self::Corrupt { message } = &mut self {
            *message += "; `verify` finds the newest intact version, which can be opened by its \
                         number and restored";
        }
        self
    }

    /// The failure of an Arrow kernel that moves values. Its input is sound, so only size is left.
    #[cold]
    pub(crate) fn too_large(error: ArrowError) -> Self {
        Self::Overflow { message: format!("the rows do not fit one Arrow batch: {error}") }
    }
}

impl From<pennon_format::Error> for Error {
    fn from(error: pennon_format::Error) -> Self {
        match error {
            pennon_format::Error::Corrupt { message } => Self::Corrupt { message },
            pennon_format::Error::Unsupported { message } => Self::Unsupported { message },
            pennon_format::Error::Overflow { message } => Self::Overflow { message },
            other => Self::invalid(other),
        }
    }
}

impl From<pennon_io::Error> for Error {
    fn from(error: pennon_io::Error) -> Self {
        match error {
            pennon_io::Error::Format { path, source } => source.within(path).into(),
            pennon_io::Error::Io { path, source } => Self::Io { path, source },
            pennon_io::Error::NotFound { .. } => Self::NotFound { message: error.to_string() },
            pennon_io::Error::AlreadyExists { .. } => {
                Self::AlreadyExists { message: error.to_string() }
            }
            other => Self::invalid(other),
        }
    }
}

impl From<pennon_index::Error> for Error {
    fn from(error: pennon_index::Error) -> Self {
        match error {
            pennon_index::Error::Format { source } => source.into(),
            pennon_index::Error::Store { source } => source.into(),
            pennon_index::Error::Caller { source } => match source.downcast() {
                Ok(own) => *own,
                Err(source) => Self::Input { source },
            },
            other => Self::invalid(other),
        }
    }
}

impl From<Error> for pennon_index::Error {
    fn from(error: Error) -> Self {
        Self::Caller { source: Box::new(error) }
    }
}
