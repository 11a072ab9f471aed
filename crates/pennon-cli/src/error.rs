//! How a command fails: a message for a person, what to try, and an exit status.

use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::io;

/// Why a command stopped.
#[derive(Clone, Debug)]
pub(crate) enum Error {
    /// The work failed. Exit status 1.
    Failed(String),
    /// The command line is wrong. Exit status 2.
    Usage(String),
    /// One of those two, and what to try.
    Hinted(Box<Error>, String),
    /// Whoever read the output has stopped reading, which is no failure.
    ClosedPipe,
    /// Ctrl-C.
    Interrupted,
}

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Returns [`Error::Failed`] with the formatted message, and perhaps a hint.
macro_rules! fail {
    (hint: $hint:expr; $($message:tt)+) => {
        return Err($crate::error::Error::Failed(format!($($message)+)).hint($hint))
    };
    ($($message:tt)+) => {
        return Err($crate::error::Error::Failed(format!($($message)+)))
    };
}
pub(crate) use fail;

impl<E: StdError + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let causes = || std::iter::successors(Some(&error as &dyn StdError), |&each| cause(each));
        if let Some(Carried(ours)) = causes().find_map(|each| each.downcast_ref()) {
            return ours.clone();
        }
        let failed = Self::Failed(error.to_string());
        // A store's broken connection is not our reader's closed pipe.
        if let Some(error) = causes().find_map(|each| each.downcast_ref()) {
            return remedy(error).into_iter().fold(failed, Self::hint);
        }
        let mut kinds = causes().filter_map(|each| each.downcast_ref()).map(io::Error::kind);
        if kinds.any(|kind| kind == io::ErrorKind::BrokenPipe) { Self::ClosedPipe } else { failed }
    }
}

/// The error inside another. The `source` of an I/O error would skip it.
fn cause<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a (dyn StdError + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    }
}

/// What to try after any failure of this kind.
fn remedy(error: &pennon::Error) -> Option<&'static str> {
    use pennon::Error::*;
    Some(match error {
        Conflict { retryable: true, .. } => "nothing was committed; run the command again",
        Conflict { .. } => "nothing was committed; `pennon log` shows what another writer did",
        CommitUnknown { .. } => "look at `pennon log` before you run the command again",
        Corrupt { .. } => "`pennon verify` lists all damage; an earlier --version may be whole",
        OutOfRange { .. } => "rows are counted from 0",
        _ => return None,
    })
}

impl Error {
    /// Adds what to try, in place of an earlier hint.
    pub fn hint(self, hint: impl Display) -> Self {
        match self {
            Self::ClosedPipe | Self::Interrupted => self,
            Self::Hinted(error, _) => Self::Hinted(error, hint.to_string()),
            _ => Self::Hinted(Box::new(self), hint.to_string()),
        }
    }

    /// What went wrong, without the hint.
    pub fn message(&self) -> &str {
        match self {
            Self::Failed(message) | Self::Usage(message) => message,
            Self::Hinted(error, _) => error.message(),
            Self::ClosedPipe => "the output was closed",
            Self::Interrupted => "interrupted",
        }
    }

    pub fn status(&self) -> u8 {
        match self {
            Self::ClosedPipe => 0,
            Self::Failed(_) => 1,
            Self::Usage(_) => 2,
            Self::Interrupted => 130,
            Self::Hinted(error, _) => error.status(),
        }
    }

    /// This, to pass through another library's errors. `from` finds it there again.
    pub fn boxed(self) -> Box<dyn StdError + Send + Sync> {
        Box::new(Carried(self))
    }

    fn at(self, place: impl Display) -> Self {
        match self {
            Self::Failed(message) => Self::Failed(format!("{place}: {message}")),
            Self::Hinted(error, hint) => error.at(place).hint(hint),
            other => other,
        }
    }
}

#[derive(Debug)]
struct Carried(Error);

impl Display for Carried {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0.message())
    }
}

impl StdError for Carried {}

/// Adds to the failure of a result.
pub(crate) trait Within<T> {
    /// Puts where it happened in front of its message.
    fn within(self, place: impl Display) -> Result<T>;
    /// Says what to try.
    fn hint(self, hint: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> Within<T> for Result<T, E> {
    fn within(self, place: impl Display) -> Result<T> {
        self.map_err(|error| error.into().at(place))
    }

    fn hint(self, hint: impl Display) -> Result<T> {
        self.map_err(|error| error.into().hint(hint))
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

#[cfg(test)]
mod tests {
    use arrow_schema::ArrowError;

    use super::*;

    #[test]
    fn a_hint_and_a_status_survive_other_libraries() {
        let ours = Error::Usage("wrong".into()).hint("try this");
        let source = ArrowError::from(io::Error::other(ours.boxed())).into();
        let found = Error::from(pennon::Error::Input { source });
        assert_eq!((found.message(), found.status()), ("wrong", 2));
        assert!(matches!(found, Error::Hinted(_, hint) if hint == "try this"));
    }

    #[test]
    fn only_our_own_closed_pipe_is_no_failure() {
        let broken = || io::Error::from(io::ErrorKind::BrokenPipe);
        assert_eq!(Error::from(ArrowError::from(broken())).status(), 0);
        let of_a_store = pennon::Error::Io { path: "s3://b/t".into(), source: broken() };
        assert_eq!(Error::from(of_a_store).status(), 1);
    }

    #[test]
    fn a_conflict_says_whether_to_try_again() {
        let error = Error::from(pennon::Error::Conflict { message: "t".into(), retryable: true });
        assert!(matches!(error, Error::Hinted(_, hint) if hint.ends_with("command again")));
    }
}
