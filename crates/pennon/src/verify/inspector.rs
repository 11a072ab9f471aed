//! What all checks share: how files are named, how errors are sorted, and the count of files.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use futures::future::Either;
use futures::{Stream, StreamExt, stream};
use pennon_io::Store;
use pennon_table::layout::Location;
use tokio::sync::Semaphore;

use super::{Damage, FileKind, Verification};
use crate::progress::Reporter;
use crate::tasks::{Spawned, lock, workers};
use crate::versions::CONCURRENT_FILES;
use crate::{Dataset, Error, Result};

/// A file to check.
#[derive(Clone)]
pub(super) struct Subject {
    pub(super) store: Store,
    pub(super) path: String,
    /// What the report calls it.
    pub(super) shown: String,
    kind: FileKind,
}

impl Subject {
    /// A file under the table's root.
    pub(super) fn new(store: &Store, path: impl Into<String>, kind: FileKind) -> Self {
        let path = path.into();
        Self { store: store.clone(), shown: path.clone(), path, kind }
    }

    pub(super) fn manifest_of(table: &Dataset) -> Self {
        let path = table.0.version.naming.manifest_path(table.version());
        Self::new(table.store(), path, FileKind::Manifest)
    }

    /// A file in this folder.
    pub(super) fn child(&self, name: &str) -> Self {
        let (path, shown) = (format!("{}/{name}", self.path), format!("{}/{name}", self.shown));
        Self { path, shown, ..self.clone() }
    }

    pub(super) fn damage(&self, cause: impl Display) -> Damage {
        let (versions, index, rows) = Default::default();
        let (path, kind, cause) = (self.shown.clone(), self.kind, cause.to_string());
        Damage { path, kind, missing: false, cause, versions, index, rows }
    }

    pub(super) fn missing(&self, cause: impl Display) -> Damage {
        Damage { missing: true, ..self.damage(cause) }
    }

    /// The message of an error, without this file's name in front.
    pub(super) fn cause(&self, error: &Error) -> String {
        let (message, name) = (error.to_string(), self.store.locate(&self.path) + ": ");
        message.strip_prefix(&name).unwrap_or(&message).into()
    }

    /// Its size, which must be the `listed` one. No read would notice otherwise in an object store.
    pub(super) async fn size(&self, listed: Option<u64>) -> Result<u64> {
        match (self.store.size(&self.path).await?, listed) {
            (size, Some(listed)) if size != listed => Err(Error::corrupt(
                self.store.locate(&self.path),
                format_args!("it has {size} bytes, but should have {listed}"),
            )),
            (size, _) => Ok(size),
        }
    }
}

pub(super) struct Inspector {
    pub(super) reporter: Reporter,
    /// How many files, or columns of one file, are under way at once.
    width: usize,
    /// A permit for each column that may have values in memory.
    pub(super) sweeps: Semaphore,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// The size of each file, and whether it has checksums.
    files: BTreeMap<String, (u64, bool)>,
    unchecked: BTreeMap<String, String>,
}

impl Inspector {
    pub(super) fn new(store: &Store, reporter: Reporter) -> Arc<Self> {
        // One more than the cores, so that they have work while a disk is read.
        let width = (workers() + 1).max(if store.is_local() { 0 } else { CONCURRENT_FILES });
        Arc::new(Self { reporter, width, sweeps: Semaphore::new(width), tally: Mutex::default() })
    }

    /// The file at `location`, unless its base is out of reach.
    pub(super) fn subject(
        &self,
        table: &Dataset,
        Location { base, path }: Location<'_>,
        kind: FileKind,
    ) -> Option<Subject> {
        let shown = base.map_or_else(|| path.clone(), |base| format!("{base}/{path}"));
        match table.store_at(base) {
            Ok(store) => Some(Subject { store, path, shown, kind }),
            Err(_) => {
                self.skip(&shown, "its base path is out of pennon's reach");
                None
            }
        }
    }

    pub(super) fn count(&self, file: &Subject, size: u64, has_checksums: bool) {
        lock(&self.tally).files.insert(file.shown.clone(), (size, has_checksums));
    }

    pub(super) fn skip(&self, shown: &str, why: impl Display) {
        lock(&self.tally).unchecked.entry(shown.into()).or_insert_with(|| why.to_string());
    }

    /// The damage that an error in reading `file` shows. A failure of the store stays an error,
    /// and what pennon does not implement is noted as unchecked.
    pub(super) fn judge(&self, file: &Subject, error: Error) -> Result<Option<Damage>> {
        match error {
            Error::NotFound { .. } => Ok(Some(file.missing("it is missing"))),
            Error::Unsupported { .. } => {
                self.skip(&file.shown, file.cause(&error));
                Ok(None)
            }
            _ if is_damage(&error) => Ok(Some(file.damage(file.cause(&error)))),
            failure => Err(failure),
        }
    }

    /// The results of `work` for `0..count`, in order.
    pub(super) fn in_parallel<T, F, W>(
        &self,
        count: usize,
        work: W,
    ) -> impl Stream<Item = Result<T>> + Send + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
        W: Fn(usize) -> F + Send,
    {
        let start = move |at| match workers() {
            0 => Either::Left(work(at)),
            _ => Either::Right(Spawned::new(work(at))),
        };
        stream::iter(0..count).map(start).buffered(2 * self.width)
    }

    /// A report of the files so far.
    pub(super) fn report(&self) -> Verification {
        let Tally { files, unchecked } = std::mem::take(&mut *lock(&self.tally));
        Verification {
            files: files.len() as u64,
            bytes: files.values().fold(0, |bytes, (size, _)| size.saturating_add(bytes)),
            without_checksums: files.into_iter().filter(|it| !it.1.1).map(|it| it.0).collect(),
            unchecked: unchecked.iter().map(|(path, why)| format!("{path}: {why}")).collect(),
            ..Verification::default()
        }
    }
}

/// Whether the content of a file is at fault. Every request that is made of it here is a valid one.
pub(super) fn is_damage(error: &Error) -> bool {
    matches!(error, Error::Corrupt { .. } | Error::InvalidInput { .. } | Error::Overflow { .. })
}
