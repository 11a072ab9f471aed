//! Tells the caller of a write about each fragment, on the task that awaits the write.

use std::fmt;
use std::sync::Arc;

use pennon_table::Fragment;

use crate::{Error, Result};

/// What [`Write::on_fragment`](crate::Write::on_fragment) is told, in turn.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum FragmentEvent<'a> {
    /// A fragment's file is about to be started.
    Starting,
    /// That file is whole. The fragment has no id yet, and goes again if the write fails.
    Written(&'a Fragment),
}

pub(super) type Refusal = Box<dyn std::error::Error + Send + Sync>;
type Callback = dyn Fn(FragmentEvent<'_>) -> Result<(), Refusal> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Watcher(pub(super) Arc<Callback>);

impl Watcher {
    pub(super) fn tell(&self, event: FragmentEvent<'_>) -> Result<()> {
        (self.0)(event).map_err(|source| Error::Input { source })
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}
