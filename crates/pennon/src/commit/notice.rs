//! Tells cleanup that a commit is in progress, so that it frees no number which the commit may try.
//!
//! Cleanup lists the versions, then the transaction files, and spares every version from the one
//! that a young file in no manifest has read. A commit posts such a file and *then* lists the
//! versions. So either cleanup sees the notice, or all that it removes lies below a version that
//! the commit sees. The two requests must never overlap.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pennon_io::Store;
use pennon_table::{Operation, Transaction};

use super::Litter;
use crate::{Dataset, Result};

/// Cleanup honours a notice for ten minutes, by another machine's clock.
const RENEW_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Notice {
    pub(super) litter: Arc<Litter>,
    path: String,
    content: Vec<u8>,
    posted: Option<SystemTime>,
}

impl Notice {
    /// As a rule this is the transaction's own file, which saves a commit that meets no other a
    /// put. One that has yet to be fitted even to `read` gets an empty file of another name,
    /// since a put that has timed out may land after the next one.
    pub(super) fn new(store: &Store, transaction: &Transaction, read: Option<&Dataset>) -> Self {
        let is_final = match transaction.operation {
            Operation::Rewrite { .. } | Operation::CreateIndex(_) => false,
            Operation::Update(_) => !read.is_some_and(Dataset::has_stable_row_ids),
            _ => true,
        };
        let (path, content) = match is_final {
            true => (transaction.path(), transaction.encode()),
            false => (transaction.path().replace(".txn", "-pending.txn"), Vec::new()),
        };
        Self { litter: Arc::new(Litter::new(store.clone())), path, content, posted: None }
    }

    /// Makes sure that the file is there, durable and young.
    pub(super) async fn post(&mut self) -> Result<()> {
        if self.posted.is_none_or(|posted| is_older(posted, RENEW_AFTER)) {
            let now = SystemTime::now();
            self.litter.put(self.path.clone(), self.content.clone()).await?;
            self.litter.sync().await?;
            self.posted = Some(now);
        }
        Ok(())
    }

    /// Whether a manifest that names `path` names this file.
    pub(super) fn is_at(&self, path: &str) -> bool {
        self.path == path
    }

    /// Makes sure that the file holds `content`, which it does unless [`new`](Self::new) erred.
    pub(super) async fn amend(&mut self, content: Vec<u8>) -> Result<()> {
        if self.content == content {
            return Ok(());
        }
        (self.content, self.posted) = (content, None);
        self.post().await
    }
}

/// By the wall clock, since the other one stands still while a machine sleeps.
pub(super) fn is_older(time: SystemTime, age: Duration) -> bool {
    !time.elapsed().is_ok_and(|elapsed| elapsed <= age)
}
