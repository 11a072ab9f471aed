//! How every change reaches a table: write new files, describe them in an operation, commit it.
//!
//! Until the commit, new files belong to a [`Litter`], which removes them if the work goes no
//! further.

mod attempt;
mod change;
mod deletions;
mod fold;
mod indexes;
mod litter;
mod notice;
mod publish;
mod rebase;
mod retry;
mod workers;

pub(crate) use self::attempt::{COMMIT_MESSAGE, Commit};
pub(crate) use self::change::Change;
pub(crate) use self::deletions::{Deleted, RowSet};
pub(crate) use self::litter::Litter;
pub(crate) use self::publish::publish;
pub(crate) use self::retry::{Retries, pause};
pub(crate) use self::workers::{at, check_written};
