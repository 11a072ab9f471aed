//! Makes an old version the latest again.

use std::sync::Arc;

use futures::future::BoxFuture;
use pennon_table::Operation;

use super::Pin;
use super::rescue::rescue;
use crate::commit::{Change, Retries};
use crate::history::Version;
use crate::{Dataset, Error, Result, setters};

/// Commits when awaited, and gives the new version. Made by [`Dataset::restore`].
#[derive(Debug)]
#[must_use = "nothing is restored until this is awaited"]
pub struct Restore {
    target: Dataset,
    message: Option<String>,
}

impl Dataset {
    /// Commits this version's rows, schema, indexes and config again, as the table's newest
    /// version. No data is copied, and the versions in between stay. It works even if the newest
    /// manifest is damaged or missing.
    pub fn restore(&self) -> Restore {
        Restore { target: self.clone(), message: None }
    }
}

impl Restore {
    setters::commit_message!(message);

    async fn commit(&self, stored: Version) -> Result<Dataset> {
        let target = &self.target;
        if stored.bytes != target.0.version.bytes {
            let reason = "the table was replaced since this version was opened";
            return Err(Error::conflict(target.store(), reason, false));
        }
        let restored = Arc::new(stored.manifest);
        let commit = |change: Change| {
            let mut commit = change.commit(Operation::restore(target.version()));
            commit.config.restored = Some(restored.clone());
            commit.message(self.message.clone()).into_future()
        };
        let latest = match target.checkout_latest().await {
            Err(Error::Corrupt { .. }) => {
                match Box::pin(rescue(target, &restored, self.message.clone())).await? {
                    Some(rescued) => return Ok(rescued),
                    None => target.checkout_latest().await?,
                }
            }
            latest => latest?,
        };
        Change::redo(&latest, Retries::default(), commit).await
    }
}

impl IntoFuture for Restore {
    type Output = Result<Dataset>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            Pin::hold(self.target.store(), self.target.version(), |stored| self.commit(stored))
                .await
        })
    }
}
