//! The error of every layer that works on bytes and knows no paths.

use std::fmt::Display;

use snafu::Snafu;

/// What went wrong, sorted by what the caller can do about it.
///
/// The code that finds a fault says what it is. Each layer above adds where, with
/// [`Error::within`].
#[derive(Clone, Debug, PartialEq, Eq, Snafu)]
#[non_exhaustive]
pub enum Error {
    /// Stored bytes break the format or fail their checksum.
    #[snafu(display("{message}"))]
    Corrupt {
        /// Where and what.
        message: String,
    },
    /// Stored bytes, or a request, use a feature that pennon does not implement.
    #[snafu(display("{message}"))]
    Unsupported {
        /// Where and what.
        message: String,
    },
    /// The caller's data or arguments are wrong.
    #[snafu(display("{message}"))]
    InvalidInput {
        /// Where and what.
        message: String,
    },
    /// The rows do not fit one Arrow array: 32-bit offsets or dictionary keys would overflow.
    /// Fewer rows at a time will work.
    #[snafu(display("{message}"))]
    Overflow {
        /// Where and what.
        message: String,
    },
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An [`Error::Corrupt`].
    #[cold]
    pub fn corrupt(message: impl Display) -> Self {
        Self::Corrupt { message: message.to_string() }
    }

    /// An [`Error::Unsupported`].
    #[cold]
    pub fn unsupported(message: impl Display) -> Self {
        Self::Unsupported { message: message.to_string() }
    }

    /// An [`Error::InvalidInput`].
    #[cold]
    pub fn invalid(message: impl Display) -> Self {
        Self::InvalidInput { message: message.to_string() }
    }

    /// An [`Error::Overflow`].
    #[cold]
    pub fn overflow(message: impl Display) -> Self {
        Self::Overflow { message: message.to_string() }
    }

    /// The same error, with `place` in front of its message.
    #[cold]
    #[must_use]
    pub fn within(mut self, place: impl Display) -> Self {
        let (Self::Corrupt { message }
        | Self::Unsupported { message }
        | Self::InvalidInput { message }
        | Self::Overflow { message }) = &mut self;
        *message = format!("{place}: {message}");
        self
    }
}

/// Returns [`Error::Corrupt`] with the formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure_intact {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::corrupt(format_args!($($message)+)).into());
        }
    };
}
