//! Tells whether the newest manifest is missing.
//!
//! A hint is written after its manifest, and a cleanup raises it before it removes one. So a hint
//! above a listing that was made after it was read means one of two things: that manifest is lost,
//! or the hint is damaged or left from an earlier table. The transaction files tell which, since a
//! lost version has left one behind.

use pennon_io::Store;
use pennon_table::layout::{self, HINT_PATH, Naming, TRANSACTIONS_DIR};

use crate::history::{History, Version, read_if_present};
use crate::{Error, Result};

/// The versions of a table, held against its hint.
pub(crate) struct Survey {
    /// It may have no version.
    pub(crate) history: History,
    /// The newest version, if its manifest is missing.
    pub(crate) lost: Option<u64>,
    /// The version in the hint, if the table never had it.
    pub(crate) stray: Option<u64>,
}

/// The version that the hint names. It is only advice, so a failure to read it is none.
pub(crate) async fn read_hint(store: &Store) -> Option<u64> {
    layout::decode_hint(&read_if_present(store, HINT_PATH).await.ok()??)
}

impl Survey {
    pub(crate) async fn take(store: &Store) -> Result<Self> {
        Self::after(store, read_hint(store).await).await
    }

    /// `hint` has been read already.
    pub(crate) async fn after(store: &Store, mut hint: Option<u64>) -> Result<Self> {
        loop {
            let none = || History { naming: Naming::default(), versions: Vec::new() };
            let history = History::list(store).await?.unwrap_or_else(none);
            let mut survey = Self { history, lost: None, stray: None };
            let Some(hinted) = hint.filter(|&hinted| Some(hinted) > survey.newest()) else {
                return Ok(survey);
            };
            // A listing may lag behind.
            if read_if_present(store, &survey.history.naming.manifest_path(hinted)).await?.is_some()
            {
                survey.history.versions.push(hinted);
                return Ok(survey);
            }
            let went_on = survey.went_on(store).await?;
            hint = read_hint(store).await;
            if hint == Some(hinted) {
                *if went_on { &mut survey.lost } else { &mut survey.stray } = hint;
                return Ok(survey);
            }
        }
    }

    /// The newest version that was committed, even if it is lost.
    pub(crate) fn newest(&self) -> Option<u64> {
        self.lost.or(self.history.versions.last().copied())
    }

    /// The history, unless its newest version is lost. `None` if there is no table.
    pub(crate) fn into_history(self, store: &Store) -> Result<Option<History>> {
        let Some(lost) = self.lost else {
            return Ok(self.newest().map(|_| self.history));
        };
        let missing = format!("it is missing, though {HINT_PATH} names version {lost}");
        let path = store.locate(&self.history.naming.manifest_path(lost));
        Err(match self.history.versions.is_empty() {
            true => Error::corrupt(path, format_args!("{missing}, and no other version is left")),
            false => Error::corrupt(path, missing).with_way_back(),
        })
    }

    /// False if the transaction files show that nothing was committed after the last listed version.
    async fn went_on(&self, store: &Store) -> Result<bool> {
        let History { naming, versions } = &self.history;
        let mut names = store.list(TRANSACTIONS_DIR).await?;
        names.retain(|name| name.ends_with(".txn"));
        let read_version = |name: &String| name.split_once('-')?.0.parse::<u64>().ok();
        let Some(&last) = versions.last().filter(|_| names.len() <= versions.len()) else {
            return Ok(!names.is_empty());
        };
        if names.iter().filter_map(read_version).any(|read| read >= last) {
            return Ok(true);
        }
        // They show nothing in a table that does not keep them.
        let own = match Version::load(store, *naming, last).await {
            Err(Error::Corrupt { .. }) | Ok(None) => return Ok(false),
            version => version?.and_then(|it| it.manifest.transaction_path().ok()?),
        };
        Ok(own.is_none_or(|own| !names.iter().any(|it| own == format!("{TRANSACTIONS_DIR}/{it}"))))
    }
}
