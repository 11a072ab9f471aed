//! Tells the caller how far long work has come.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::tasks::lock;

/// How far one stage of long work has come.
///
/// Within a stage `done` never decreases. A stage starts again at 0 if a conflict has the work
/// done again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done, in a few words for a person, such as `indexing`.
    pub stage: &'static str,
    /// The rows that it has dealt with.
    pub done: u64,
    /// The rows that it has to deal with in all.
    pub total: u64,
}

/// The caller's callback, if there is one. It is called from any thread, one call at a time.
#[derive(Clone, Default)]
pub(crate) struct Reporter(Option<Arc<dyn Fn(Progress) + Send + Sync>>);

impl Reporter {
    pub(crate) fn new(report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(report)))
    }

    /// Passes on the report of some work that this work has started.
    pub(crate) fn relay(&self, progress: Progress) {
        self.0.iter().for_each(|report| report(progress));
    }

    /// Announces a stage of `total` rows.
    pub(crate) fn start(&self, stage: &'static str, total: u64) -> Stage {
        let state = Arc::new(Mutex::new(Progress { stage, done: 0, total }));
        let stage = Stage { reporter: self.clone(), state };
        stage.advance(0);
        stage
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reporter").finish_non_exhaustive()
    }
}

/// A stage under way. Clones share the count, so tasks may advance it side by side.
#[derive(Clone)]
pub(crate) struct Stage {
    reporter: Reporter,
    state: Arc<Mutex<Progress>>,
}

impl Stage {
    pub(crate) fn advance(&self, rows: u64) {
        let Some(report) = &self.reporter.0 else { return };
        let mut state = lock(&self.state);
        state.done = state.done.saturating_add(rows).min(state.total);
        report(*state);
    }
}
