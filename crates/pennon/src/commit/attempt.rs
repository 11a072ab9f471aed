//! The commit loop: give notice, catch up, check for conflicts, rebase, build the manifest, publish.
//!
//! A commit that meets no other waits for the store three times: for its new files together with
//! its transaction file, for the listing together with its base, and for the manifest.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use futures::future::{BoxFuture, join, join3};
use futures::stream::{self, StreamExt, TryStreamExt};
use pennon_io::Store;
use pennon_table::layout::{self, Naming};
use pennon_table::{Manifest, ManifestBuildConfig, Operation, Transaction, build_manifest};

use super::indexes::external_history;
use super::litter::AT_ONCE;
use super::notice::{Notice, is_older};
use super::publish::publish;
use super::rebase::Rebase;
use super::retry::pause;
use super::{Litter, Retries};
use crate::history::{History, Version, already_exists, read_if_present};
use crate::lineage::{load_spilled_row_lineage, spill};
use crate::versions::{Pin, read_hint};
use crate::{Dataset, Error, Result, Session};

/// The transaction property that holds the commit message.
pub(crate) const COMMIT_MESSAGE: &str = "__lance_commit_message";

/// An attempt that has taken longer since its listing lists again before it publishes. Its notice
/// may have lapsed, and pylance's cleanup heeds none.
const LISTING_LIFE: Duration = Duration::from_secs(5);

type Guard = Box<dyn Fn(Dataset) -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// Commits a transaction when awaited, and gives the new version.
#[must_use = "nothing is committed until this is awaited"]
pub(crate) struct Commit {
    /// The transaction's new files.
    litter: Arc<Litter>,
    session: Session,
    /// The version that the transaction read, unless it creates the table.
    read: Option<Dataset>,
    transaction: Transaction,
    guard: Option<Guard>,
    pub(crate) config: ManifestBuildConfig,
    /// For a new table.
    pub(crate) naming: Naming,
    pub(crate) retries: Retries,
}

impl Commit {
    pub(crate) fn new(
        litter: Arc<Litter>,
        session: &Session,
        read: Option<Dataset>,
        transaction: Transaction,
    ) -> Self {
        let (session, config) = (session.clone(), ManifestBuildConfig::new(SystemTime::now()));
        let (guard, naming, retries) = Default::default();
        Self { litter, session, read, transaction, guard, config, naming, retries }
    }

    pub(crate) fn message(self, message: Option<String>) -> Self {
        self.properties(message.map(|message| (COMMIT_MESSAGE.into(), message)))
    }

    pub(crate) fn properties(
        mut self,
        entries: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        self.transaction.properties.extend(entries);
        self
    }

    /// Calls `guard` whenever an attempt finds that others have committed and the conflict rules
    /// allow it. It gets the latest version, and takes the place of the rule on inserted keys.
    /// Its error ends the commit: see [`Error::conflict`].
    pub(crate) fn guard<F: Future<Output = Result<()>> + Send + 'static>(
        mut self,
        guard: impl Fn(Dataset) -> F + Send + Sync + 'static,
    ) -> Self {
        self.guard = Some(Box::new(move |latest| Box::pin(guard(latest))));
        self
    }

    /// Checks a change to indexes against the version that it read, as its commit would. It gives
    /// the manifest that would follow, and writes nothing.
    pub(crate) async fn rehearse(mut self) -> Result<Manifest> {
        let read = self.read.as_ref().ok_or_else(|| Error::invalid("there is no table yet"))?;
        self.config.external_history = external_history(read, &self.transaction.operation).await?;
        let affected = OnceLock::new();
        let rebase = Rebase::new(&self.transaction, Some(read), &affected, false).await?;
        let (transaction, _) = rebase.onto(read, &self.litter, &self.config).await?;
        let built = build_manifest(Some(read.manifest()), &transaction, &self.config);
        Ok(built.map_err(|error| error.within(self.store()))?)
    }

    fn store(&self) -> &Store {
        &self.litter.store
    }

    async fn run(mut self) -> Result<Dataset> {
        match self.transaction.operation {
            Operation::Restore { version, .. } if self.config.restored.is_none() => {
                let store = self.store().clone();
                let restore = |restored: Version| {
                    self.config.restored = Some(Arc::new(restored.manifest));
                    self.attempt_until_done()
                };
                Pin::hold(&store, version, restore).await
            }
            _ => self.attempt_until_done().await,
        }
    }

    async fn attempt_until_done(self) -> Result<Dataset> {
        let mut notice = Notice::new(self.store(), &self.transaction, self.read.as_ref());
        let done = self.attempts(&mut notice).await;
        match done {
            Ok(_) => notice.litter.sweep_soon().await,
            Err(_) => notice.litter.sweep().await,
        }
        done
    }

    async fn attempts(&self, notice: &mut Notice) -> Result<Dataset> {
        let affected = OnceLock::new();
        let mut rebase =
            Rebase::new(&self.transaction, self.read.as_ref(), &affected, self.guard.is_some())
                .await?;
        let (mut base, mut tries) = (self.read.clone(), self.retries.start());
        loop {
            let prepare = async {
                if tries.losses == 0 {
                    // Both run to their ends, so that no file appears after a sweep.
                    let (posted, synced) = join(notice.post(), self.litter.sync()).await;
                    synced.and(posted)?;
                }
                notice.post().await?;
                tries.begin();
                Result::<_>::Ok((SystemTime::now(), self.catch_up(base, &mut rebase).await?))
            };
            let (prepared, checked) = join(prepare, self.store().check_put_if_absent()).await;
            let listed;
            (listed, base) = prepared?;
            checked?;
            let own = Arc::new(Litter::new(self.store().clone()));
            let attempted = self.attempt(base.as_ref(), &rebase, &own, notice, listed).await;
            if let Ok(Some(next)) = attempted {
                own.sweep_soon().await;
                let hint = layout::encode_hint(next.manifest.version());
                if let Err(error) = self.store().put_hint(layout::HINT_PATH, hint.into()).await {
                    tracing::warn!(%error, "the commit stands, but its hint was not written");
                }
                return Ok(Dataset::new(self.store(), &self.session, next));
            }
            own.sweep().await;
            attempted?;
            let Some(wait) = tries.lost() else {
                let reason = format!("other writers got in first {} times", tries.losses);
                return Err(Error::conflict(self.store(), reason, true));
            };
            pause(wait).await;
        }
    }

    /// The latest version, once the transaction has proved compatible with all since `base`.
    async fn catch_up(
        &self,
        base: Option<Dataset>,
        rebase: &mut Rebase<'_>,
    ) -> Result<Option<Dataset>> {
        let store = self.store();
        let replaced =
            || Error::conflict(store, "the table was removed or replaced during the write", false);
        let Some(base) = base else {
            return History::recent(store).await?.map_or(Ok(None), |_| Err(already_exists(store)));
        };
        let (known, version) = (base.version(), &base.0.version);
        let path = version.naming.manifest_path(known);
        let (history, stored, hint) =
            join3(History::recent(store), read_if_present(store, &path), read_hint(store)).await;
        let (mut history, mut stored) = (history?.ok_or_else(replaced)?, stored?);
        // This fails if the newest manifest is lost, so that its number is not used again.
        if hint > Some(history.latest()) {
            history = History::require(store).await?;
        }
        // The base may have been renamed, or cleaned up since the listing, or be on a later page.
        if stored.is_none() || history.versions[0] > known {
            stored = read_if_present(store, &history.naming.manifest_path(known)).await?;
            history = History::list(store).await?.ok_or_else(replaced)?;
        }
        // Cleanup may have removed the base, but only if there is a later version.
        if stored.map_or(history.latest() <= known, |stored| stored != version.bytes) {
            return Err(replaced());
        }
        let mut latest = (version.naming != history.naming)
            .then(|| Version { naming: history.naming, ..version.clone() });
        let History { naming, mut versions, .. } = history;
        versions.retain(|&number| number > known);
        let load = |number| async move {
            let version = Version::load(store, naming, number).await?;
            let theirs = match &version {
                Some(version) => version.transaction(store).await?,
                None => None,
            };
            Result::<_>::Ok((number, version, theirs))
        };
        let mut missed = stream::iter(versions).map(load).buffered(AT_ONCE);
        while let Some((number, version, theirs)) = missed.try_next().await? {
            rebase.examine(number, theirs.as_ref()).await?;
            if let Some(after) = &version {
                let before = latest.as_ref().unwrap_or(&base.0.version);
                self.check_field_ids(before, after)?;
                rebase.compare(theirs.as_ref().map(|t| (&before.manifest, &after.manifest, t)))?;
            }
            latest = version.or(latest);
        }
        let Some(latest) = latest else { return Ok(Some(base)) };
        let latest = Dataset::new(store, &self.session, latest);
        if let Some(guard) = &self.guard {
            guard(latest.clone()).await?;
        }
        Ok(Some(latest))
    }

    /// An id is free again once no file has it, so ours may have gone to another column.
    fn check_field_ids(&self, before: &Version, after: &Version) -> Result<()> {
        use Operation::{Append, DataOverlay, DataReplacement, Rewrite, Update};
        let (
            Some(read),
            Append { .. }
            | Update(_)
            | Rewrite { .. }
            | DataReplacement { .. }
            | DataOverlay { .. },
        ) = (&self.read, &self.transaction.operation)
        else {
            return Ok(());
        };
        let ids = |manifest: &Manifest| manifest.schema().walk().map(|field| field.id).collect();
        let (ours, known): (BTreeSet<_>, BTreeSet<_>) =
            (ids(read.manifest()), ids(&before.manifest));
        let mut fields = after.manifest.schema().walk();
        match fields.find(|field| ours.contains(&field.id) && !known.contains(&field.id)) {
            Some(field) => {
                let reason =
                    format!("column {:?} has taken the place of a dropped one", field.name);
                Err(Error::conflict(self.store(), reason, true))
            }
            None => Ok(()),
        }
    }

    /// Whether `number` has been taken, though cleanup may have freed it again.
    async fn is_overtaken(&self, number: u64, notice: &mut Notice) -> Result<bool> {
        notice.post().await?;
        Ok(History::recent(self.store()).await?.is_some_and(|history| history.latest() > number))
    }

    /// The version after `base`, or `None` if another writer made it first. Files that only fit
    /// this base go to `own`, and whatever is there afterwards is of no use.
    async fn attempt(
        &self,
        base: Option<&Dataset>,
        rebase: &Rebase<'_>,
        own: &Arc<Litter>,
        notice: &mut Notice,
        listed: SystemTime,
    ) -> Result<Option<Version>> {
        let store = self.store();
        let mut config = self.config.clone();
        config.timestamp = SystemTime::now();
        let (mut transaction, superseded) = match base {
            Some(base) => {
                config.external_history =
                    external_history(base, &self.transaction.operation).await?;
                rebase.onto(base, own, &config).await?
            }
            None => (self.transaction.clone(), Default::default()),
        };
        if let Some(base) = base {
            config.spilled_row_lineage =
                load_spilled_row_lineage(base, &transaction.operation).await?;
        }
        let mut manifest = build_manifest(base.map(Dataset::manifest), &transaction, &config)
            .map_err(|error| error.within(store))?;
        if let Some(base) = base {
            manifest = spill(base, own, manifest, &mut transaction).await?;
        }
        if let Some((path, content)) = manifest.take_new_file() {
            own.put(path, content.into()).await?;
        }
        let naming = base.map_or(self.naming, |base| base.0.version.naming);
        let next = Version { bytes: manifest.encode().into(), manifest, naming };

        let (path, record) = (transaction.path(), transaction.encode());
        let names_notice = notice.is_at(&path);
        match names_notice {
            true => notice.amend(record).await?,
            false => own.put(path, record).await?,
        }
        own.sync().await?;
        // Otherwise the listing, which came after the notice, shows that the number is new.
        if is_older(listed, LISTING_LIFE)
            && self.is_overtaken(next.manifest.version(), notice).await?
        {
            return Ok(None);
        }

        // From here on the files stay, unless it is certain that no manifest names them.
        let (files, own_files) = (self.litter.release(), own.release());
        let notice_files = if names_notice { notice.litter.release() } else { Vec::new() };
        let published = publish(store, &next).await;
        match published {
            Ok(true) | Err(Error::CommitUnknown { .. }) => {
                own.add(files.into_iter().filter(|file| superseded.contains(file)));
            }
            _ => {
                self.litter.add(files);
                own.add(own_files);
                notice.litter.add(notice_files);
            }
        }
        Ok(published?.then_some(next))
    }
}

impl IntoFuture for Commit {
    type Output = Result<Dataset>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let committed = self.run().await?;
            crate::cleanup::after_commit(&committed).await;
            Ok(committed)
        })
    }
}
