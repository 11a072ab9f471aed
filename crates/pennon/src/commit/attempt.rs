//! The commit loop: catch up, check for conflicts, rebase, build the manifest, publish it.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use futures::future::{BoxFuture, join};
use pennon_io::Store;
use pennon_table::layout::{self, Naming};
use pennon_table::{Manifest, ManifestBuildConfig, Operation, Transaction, build_manifest};

use super::indexes::external_history;
use super::publish::publish;
use super::rebase::Rebase;
use super::retry::pause;
use super::{Litter, Retries};
use crate::history::{History, Version, already_exists, read_if_present};
use crate::lineage::{load_spilled_row_lineage, spill};
use crate::versions::Pin;
use crate::{Dataset, Error, Result, Session};

/// The transaction property that holds the commit message.
pub(crate) const COMMIT_MESSAGE: &str = "__lance_commit_message";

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
        let affected = OnceLock::new();
        let mut rebase =
            Rebase::new(&self.transaction, self.read.as_ref(), &affected, self.guard.is_some())
                .await?;
        let (mut base, mut tries) = (self.read.clone(), self.retries.start());
        loop {
            tries.begin();
            base = self.catch_up(base, &mut rebase).await?;
            let own = Arc::new(Litter::new(self.store().clone()));
            let attempted = self.attempt(base.as_ref(), &rebase, &own).await;
            own.sweep().await;
            if let Some(next) = attempted? {
                let hint = layout::encode_hint(next.manifest.version());
                if let Err(error) = self.store().put(layout::HINT_PATH, hint.into()).await {
                    tracing::warn!(%error, "the commit stands, but its hint was not written");
                }
                return Ok(Dataset::new(self.store(), &self.session, next));
            }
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
        let (base, history) = match (base, History::list(store).await?) {
            (None, None) => return Ok(None),
            (None, Some(_)) => return Err(already_exists(store)),
            (Some(_), None) => return Err(replaced()),
            (Some(base), Some(history)) => (base, history),
        };
        let (known, version) = (base.version(), &base.0.version);
        let stored = read_if_present(store, &history.naming.manifest_path(known)).await?;
        // Cleanup may have removed the base, but only if there is a later version.
        if stored.map_or(history.latest() <= known, |stored: Bytes| stored != version.bytes) {
            return Err(replaced());
        }
        let mut latest = (version.naming != history.naming)
            .then(|| Version { naming: history.naming, ..version.clone() });
        for &number in history.versions.iter().filter(|&&number| number > known) {
            let version = Version::load(store, history.naming, number).await?;
            let theirs = match &version {
                Some(version) => version.transaction(store).await?,
                None => None,
            };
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

    /// Whether `number` has been taken, though cleanup may have freed it again. From the moment
    /// that the transaction file is there, cleanup frees no such number.
    async fn is_overtaken(&self, number: u64) -> Result<bool> {
        let store = self.store();
        // In an object store pylance may keep no hint, and a listing is one request too.
        if store.is_local() {
            let hint = read_if_present(store, layout::HINT_PATH).await.ok().flatten();
            if hint.and_then(|hint| layout::decode_hint(&hint)) <= Some(number) {
                return Ok(false);
            }
        }
        Ok(History::recent(store).await?.is_some_and(|history| history.latest() > number))
    }

    /// The version after `base`, or `None` if another writer made it first. Files that only fit
    /// this base go to `own`, and whatever is there afterwards is of no use.
    async fn attempt(
        &self,
        base: Option<&Dataset>,
        rebase: &Rebase<'_>,
        own: &Arc<Litter>,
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

        let record = async {
            own.put(transaction.path(), transaction.encode()).await?;
            own.sync().await
        };
        // Both run to their ends, so that no file appears after a sweep.
        let (recorded, synced) = join(record, self.litter.sync()).await;
        recorded.and(synced)?;
        if self.is_overtaken(next.manifest.version()).await? {
            return Ok(None);
        }

        // From here on the files stay, unless it is certain that no manifest names them.
        let (files, own_files) = (self.litter.release(), own.release());
        let published = publish(store, &next).await;
        match published {
            Ok(true) | Err(Error::CommitUnknown { .. }) => {
                own.add(files.into_iter().filter(|file| superseded.contains(file)));
            }
            _ => {
                self.litter.add(files);
                own.add(own_files);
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
