//! The commit loop: catch up, check for conflicts, build the manifest, create it if it is absent.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use pennon_io::{Store, unblock};
use pennon_table::layout::{self, Naming};
use pennon_table::{ConflictCheck, ManifestBuildConfig, Transaction, build_manifest};

use super::{Litter, already_exists};
use crate::history::{History, Version, read_if_present};
use crate::{Error, Result};

/// A commit that keeps losing gives up once it has tried both this often and this long.
const ATTEMPTS: u32 = 20;
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Commit<'a> {
    pub(super) store: &'a Store,
    /// The transaction's new files, which are durable.
    pub(super) litter: &'a Litter,
    pub(super) transaction: Transaction,
    pub(super) config: ManifestBuildConfig,
    /// For a new table.
    pub(super) naming: Naming,
}

impl Commit<'_> {
    /// Commits on top of `base`, the version that the transaction read, and of all after it.
    pub(super) async fn run(mut self, base: Option<Version>) -> Result<Version> {
        let record = self.transaction.path();
        self.litter.add([record.clone()]);
        match self.store.put_if_absent(&record, self.transaction.encode().into()).await {
            // The name is ours alone, so a request that was sent twice has met itself.
            Err(pennon_io::Error::AlreadyExists { .. }) => {}
            put => put?,
        }
        let committed = self.attempt_until_done(base).await;
        if matches!(committed, Err(Error::AlreadyExists { .. })) {
            // The new files may yet go into another transaction, but this record will not.
            self.store.delete(&record).await?;
        }
        committed
    }

    async fn attempt_until_done(&mut self, mut base: Option<Version>) -> Result<Version> {
        let (mut check, started) = (ConflictCheck::new(&self.transaction), Instant::now());
        let mut attempts = 0;
        loop {
            let attempt_started = Instant::now();
            base = self.catch_up(base, &mut check).await?;
            self.config.timestamp = SystemTime::now();
            let latest = base.as_ref().map(|base| &base.manifest);
            let manifest = build_manifest(latest, &self.transaction, &self.config)
                .map_err(|error| error.within(self.store))?;
            let naming = base.as_ref().map_or(self.naming, |base| base.naming);
            let next = Version { bytes: manifest.encode().into(), manifest, naming };
            if self.publish(&next).await? {
                let hint = layout::encode_hint(next.manifest.version());
                if let Err(error) = self.store.put(layout::HINT_PATH, hint.into()).await {
                    tracing::warn!(%error, "the commit stands, but its hint was not written");
                }
                return Ok(next);
            }

            attempts += 1;
            if attempts >= ATTEMPTS && started.elapsed() >= PATIENCE {
                let reason = format!("other writers got in first {attempts} times");
                return Err(self.conflict(reason, true));
            }
            let wait = backoff(attempt_started.elapsed(), attempts);
            // A sleeping thread needs no timer, which the caller's runtime may lack.
            unblock(move || std::thread::sleep(wait)).await;
        }
    }

    /// The latest version, once the transaction has proved compatible with all since `base`.
    async fn catch_up(
        &self,
        base: Option<Version>,
        check: &mut ConflictCheck<'_>,
    ) -> Result<Option<Version>> {
        let replaced =
            || self.conflict("the table was removed or replaced during the write", false);
        let (mut base, history) = match (base, History::list(self.store).await?) {
            (None, None) => return Ok(None),
            (None, Some(_)) => return Err(already_exists(self.store)),
            (Some(_), None) => return Err(replaced()),
            (Some(base), Some(history)) => (base, history),
        };
        let known = base.manifest.version();
        let stored = read_if_present(self.store, &history.naming.manifest_path(known)).await?;
        // Cleanup may have removed the base, but only if there is a later version.
        if stored.map_or(history.latest() <= known, |stored: Bytes| stored != base.bytes) {
            return Err(replaced());
        }
        base.naming = history.naming;
        for &number in history.versions.iter().filter(|&&number| number > known) {
            let version = Version::load(self.store, history.naming, number).await?;
            let theirs = match &version {
                Some(version) => version.transaction(self.store).await?,
                None => None,
            };
            let examined = check.examine(number, theirs.as_ref());
            examined.map_err(|conflict| self.conflict(&conflict, conflict.retryable))?;
            base = version.unwrap_or(base);
        }
        Ok(Some(base))
    }

    /// Tries to create the manifest. False if another writer has taken its number.
    async fn publish(&self, next: &Version) -> Result<bool> {
        let version = next.manifest.version();
        let path = next.naming.manifest_path(version);
        // From here on the files stay, unless it is certain that no manifest names them.
        let files = self.litter.release();
        let Err(failure) = self.store.put_if_absent(&path, next.bytes.clone()).await else {
            return Ok(true);
        };
        let unknown = |source| Error::CommitUnknown { version, source: Box::new(source) };
        let taken = matches!(failure, pennon_io::Error::AlreadyExists { .. });
        match read_if_present(self.store, &path).await.map_err(unknown)? {
            // The manifest holds the transaction's UUID, so nobody else's is equal to it.
            Some(stored) if stored == next.bytes => {
                let synced = self.store.sync_folder(layout::VERSIONS_DIR).await;
                synced.map(|()| true).map_err(|error| unknown(error.into()))
            }
            // A request to an object store may still take effect after it has timed out.
            None if !taken && !self.store.is_local() && !was_refused(&failure) => {
                Err(unknown(failure.into()))
            }
            stored => {
                self.litter.add(files);
                if taken || stored.is_some() { Ok(false) } else { Err(failure.into()) }
            }
        }
    }

    fn conflict(&self, reason: impl std::fmt::Display, retryable: bool) -> Error {
        Error::Conflict { message: format!("{}: {reason}", self.store), retryable }
    }
}

/// Whether the store has said that it will not do the request.
fn was_refused(failure: &pennon_io::Error) -> bool {
    use std::io::ErrorKind::{PermissionDenied, Unsupported};
    match failure {
        pennon_io::Error::Io { source, .. } => {
            matches!(source.kind(), PermissionDenied | Unsupported)
        }
        _ => true,
    }
}

/// A random wait of up to 2, 4, … 64 times as long as the lost attempt took.
fn backoff(attempt: Duration, attempts: u32) -> Duration {
    // Fresh entropy, so that writers forked from one process do not wait in step.
    let random = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0;
    (attempt * (1 << attempts.min(6))).min(LONGEST_WAIT).mul_f64(random)
}
