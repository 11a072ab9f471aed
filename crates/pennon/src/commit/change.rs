//! One try at changing a table.

use std::sync::Arc;

use pennon_format::{Field, Schema};
use pennon_table::{DataFile, Fragment, Operation, Transaction};

use super::retry::pause;
use super::{Commit, Litter, Retries};
use crate::history::History;
use crate::names;
use crate::write::{FileSettings, Limits, Shape, fragments};
use crate::{Dataset, Error, Result, Source};

/// A version to work from, and the files written so far. Clones share the files, which are
/// removed unless a commit names them, so tasks may write side by side.
#[derive(Clone)]
pub(crate) struct Change {
    base: Dataset,
    pub(crate) litter: Arc<Litter>,
    /// How new data files are written. It starts with the table's file version.
    pub(crate) files: FileSettings,
}

impl Change {
    /// Refuses a table that a commit would refuse. Prefer [`once`](Self::once) and
    /// [`redo`](Self::redo), which wait until the files of a failed change are gone.
    pub(crate) fn new(base: &Dataset) -> Result<Self> {
        base.manifest().check_writable().map_err(|error| error.within(base.store()))?;
        let mut files = FileSettings::default();
        files.options.version = base.file_version();
        Ok(Self { base: base.clone(), litter: Arc::new(Litter::new(base.store().clone())), files })
    }

    /// Runs `work` on `base`, and then removes the files that it did not commit. If a cleanup
    /// has taken `base` and its files away, that is a retryable conflict.
    pub(crate) async fn once<T, F: Future<Output = Result<T>>>(
        base: &Dataset,
        work: impl FnOnce(Self) -> F,
    ) -> Result<T> {
        let change = Self::new(base)?;
        let litter = change.litter.clone();
        let done = work(change).await;
        litter.sweep().await;
        match done {
            Err(Error::NotFound { .. }) if is_cleaned_up(base).await => {
                let reason = format!("version {} was cleaned up while in use", base.version());
                Err(Error::conflict(base.store(), reason, true))
            }
            done => done,
        }
    }

    /// As [`once`](Self::once), but after a retryable conflict runs `work` again on the latest
    /// version.
    pub(crate) async fn redo<T, F: Future<Output = Result<T>>>(
        base: &Dataset,
        retries: Retries,
        mut work: impl FnMut(Self) -> F,
    ) -> Result<T> {
        let (mut base, mut tries) = (base.clone(), retries.start());
        loop {
            match Self::once(&base, &mut work).await {
                Err(lost @ Error::Conflict { retryable: true, .. }) => {
                    pause(tries.lost().ok_or(lost)?).await;
                    tries.begin();
                    base = base.checkout_latest().await?;
                }
                done => return done,
            }
        }
    }

    /// The version that the work reads.
    pub(crate) fn base(&self) -> &Dataset {
        &self.base
    }

    /// Writes new fragments, without ids or lineage. Columns are matched to the table's by name,
    /// and nullable ones may be left out. The rows keep their order.
    pub(crate) async fn write_fragments(&self, rows: Source) -> Result<Vec<Fragment>> {
        self.write_fragments_of(self.base.manifest().schema(), rows).await
    }

    /// As [`write_fragments`](Self::write_fragments), for any fields under their own ids, such as
    /// the table's followed by lineage columns.
    pub(crate) async fn write_fragments_of(
        &self,
        schema: &Schema,
        rows: Source,
    ) -> Result<Vec<Fragment>> {
        let shape = Shape::matching(rows.schema(), schema, self.files.options.version)?;
        fragments::write(&self.litter, rows, &Arc::new(shape), &self.files).await
    }

    /// Writes one file that holds `fields` under their own ids, which may be new or reserved ones.
    /// `rows` has a column of the same name for each, and `expected` rows.
    pub(crate) async fn write_file(
        &self,
        fields: &[Field],
        rows: Source,
        expected: u32,
    ) -> Result<DataFile> {
        let given = names::places(rows.schema().fields());
        if let Some(field) = fields.iter().find(|field| !given.contains_key(&*field.name)) {
            return Err(Error::invalid(format_args!("the data lacks column {:?}", field.name)));
        }
        let schema = Schema { fields: fields.to_vec(), metadata: Default::default() };
        let mut whole = self.clone();
        whole.files.limits = Limits::NONE;
        match &whole.write_fragments_of(&schema, rows).await?[..] {
            [only] if only.physical_rows() == expected => Ok(only.files()[0].clone()),
            written => {
                let found: u64 = written.iter().map(|each| u64::from(each.physical_rows())).sum();
                Err(Error::invalid(format_args!("the data has {found} rows, not {expected}")))
            }
        }
    }

    /// Commits when awaited, on top of whatever others have committed since the base, and gives
    /// the new version. The files written so far then belong to the table.
    ///
    /// The rows that a `Delete` or an `Update` affects are told by its post-images, so it is
    /// merged row by row with others that touch the same fragments.
    pub(crate) fn commit(&self, operation: Operation) -> Commit {
        let transaction = Transaction::new(self.base.version(), operation);
        Commit::new(self.litter.clone(), self.base.session(), Some(self.base.clone()), transaction)
    }
}

/// Whether the table has gone on, and is known to have lost this version.
async fn is_cleaned_up(base: &Dataset) -> bool {
    let (history, version) = (History::require(base.store()).await, base.version());
    history.is_ok_and(|all| all.latest() > version && all.versions.binary_search(&version).is_err())
}
