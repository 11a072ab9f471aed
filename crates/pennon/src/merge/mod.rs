//! Merge-insert: joins a source to the table on a key, and updates, inserts and deletes by that.
//!
//! The source is read once, into a [`spool`], and its keys go into an [`index`]. Each try then
//! [`join`]s by reading the table's key columns, all or where an index of the table finds the
//! source's keys. That gives row numbers and addresses only. It then writes whole [`rows`] or whole
//! [`columns`]. Memory grows with the source's keys and with the matches, not with the table.

mod columns;
mod condition;
mod index;
mod join;
mod key;
mod plan;
mod rows;
mod run;
mod sieve;
mod spool;

use std::sync::Arc;

use futures::future::BoxFuture;
use pennon_format::FileVersion;
use pennon_table::Operation;

use self::plan::Plan;
use crate::commit::{Change, Retries};
use crate::{Dataset, Expression, Result, Source, setters};

/// How a merge stores the rows that it updates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MergeMode {
    /// Rewrites columns if the merge only updates, the source leaves out a column, and at least
    /// half the rows of the fragments concerned change. Otherwise rewrites rows.
    #[default]
    Auto,
    /// Deletes the rows and writes them anew, whole, at the end of the table.
    RewriteRows,
    /// Leaves the rows in place, and writes the source's columns anew for each fragment with an
    /// updated row. No other column is read. Such a merge cannot insert or delete.
    RewriteColumns,
}

/// What a merge did, or in a dry run would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Merged {
    /// The new version. After a dry run, or if no row changed, the version that was read.
    pub dataset: Dataset,
    /// The source's rows that were added.
    pub inserted: u64,
    /// The table's rows that took values from the source.
    pub updated: u64,
    /// The table's rows that were removed.
    pub deleted: u64,
}

/// Merges and commits when awaited. Made by [`Dataset::merge_insert`].
///
/// Rows match if all their key columns are equal. A key with a null matches nothing. A merge in
/// which two source rows would change one row of the table fails, and commits nothing.
#[derive(Debug)]
#[must_use = "nothing is merged until this is awaited"]
pub struct MergeInsert {
    dataset: Dataset,
    source: Source,
    settings: Settings,
}

#[derive(Debug)]
struct Settings {
    on: Option<Vec<String>>,
    matched: Matched,
    insert: bool,
    missing: Missing,
    mode: MergeMode,
    dry_run: bool,
    use_indices: bool,
    memory_bytes: u64,
    retries: Retries,
    file_version: Option<FileVersion>,
    message: Option<String>,
}

/// What becomes of a row of the table that a source row matches.
#[derive(Debug)]
enum Matched {
    Keep,
    Update(Option<Expression>),
    Delete,
    Fail,
}

/// What becomes of a row of the table that no source row matches.
#[derive(Debug)]
enum Missing {
    Keep,
    Delete(Option<Expression>),
}

impl Dataset {
    /// Updates, inserts and deletes rows in one commit, by how their keys match those of `source`.
    ///
    /// The source may have only some of the columns, or some members of a struct. An updated row
    /// keeps its other values, and an inserted one has nulls there.
    ///
    /// ```
    /// # use arrow_array::record_batch;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// let stock = record_batch!(("item", Utf8, ["nut", "bolt"]), ("left", Int32, [9, 4]))?;
    /// let table = pennon::Dataset::write(folder.path(), stock).await?;
    ///
    /// let counted = record_batch!(("item", Utf8, ["bolt", "pin"]), ("left", Int32, [3, 50]))?;
    /// let upsert = table.merge_insert(counted).on(["item"]);
    /// let merged = upsert.when_matched_update_all().when_not_matched_insert_all().await?;
    /// assert_eq!((merged.updated, merged.inserted, merged.dataset.count_rows()), (1, 1, 3));
    /// # Ok(())
    /// # }
    /// ```
    pub fn merge_insert(&self, source: impl Into<Source>) -> MergeInsert {
        let settings = Settings {
            on: None,
            matched: Matched::Keep,
            insert: false,
            missing: Missing::Keep,
            mode: MergeMode::Auto,
            dry_run: false,
            use_indices: true,
            memory_bytes: 128 << 20,
            retries: Retries::default(),
            file_version: None,
            message: None,
        };
        MergeInsert { dataset: self.clone(), source: source.into(), settings }
    }
}

impl MergeInsert {
    /// The key: columns, or dotted paths to members of structs. The default is the primary key.
    pub fn on(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.on = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    /// Gives each matched row the source's values. Of the `when_matched` calls, the last counts.
    pub fn when_matched_update_all(mut self) -> Self {
        self.settings.matched = Matched::Update(None);
        self
    }

    /// Updates the matched rows for which `condition` is true, and keeps the others. It names
    /// columns as in `source.seen > target.seen`.
    pub fn when_matched_update_if(mut self, condition: impl Into<Expression>) -> Self {
        self.settings.matched = Matched::Update(Some(condition.into()));
        self
    }

    /// Deletes each matched row.
    pub fn when_matched_delete(mut self) -> Self {
        self.settings.matched = Matched::Delete;
        self
    }

    /// Fails with [`Error::InvalidInput`](crate::Error::InvalidInput) if any row matches.
    pub fn when_matched_fail(mut self) -> Self {
        self.settings.matched = Matched::Fail;
        self
    }

    /// Inserts each source row that matches nothing, also if another has the same key.
    pub fn when_not_matched_insert_all(mut self) -> Self {
        self.settings.insert = true;
        self
    }

    /// Deletes the table's rows that no source row matches.
    pub fn when_not_matched_by_source_delete(mut self) -> Self {
        self.settings.missing = Missing::Delete(None);
        self
    }

    /// Deletes the table's rows that no source row matches and that pass `filter`.
    pub fn when_not_matched_by_source_delete_if(mut self, filter: impl Into<Expression>) -> Self {
        self.settings.missing = Missing::Delete(Some(filter.into()));
        self
    }

    /// How updated rows are stored.
    pub fn write_mode(mut self, mode: MergeMode) -> Self {
        self.settings.mode = mode;
        self
    }

    /// Whether keys may be looked up in an index, as they are by default. The result is the same.
    pub fn use_indices(mut self, use_indices: bool) -> Self {
        self.settings.use_indices = use_indices;
        self
    }

    /// Joins and counts, but changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.settings.dry_run = dry_run;
        self
    }

    /// A reader or a stream that gives more bytes than this is kept in a temporary file instead of
    /// in memory. The default is 128 MiB.
    pub fn memory_bytes(mut self, bytes: usize) -> Self {
        self.settings.memory_bytes = bytes as u64;
        self
    }

    setters::retrying!(settings.retries);

    /// The version of the new data files. The default is the table's.
    pub fn file_version(mut self, version: FileVersion) -> Self {
        self.settings.file_version = Some(version);
        self
    }

    setters::commit_message!(settings.message);

    /// Writes the files but commits nothing. With the counts it gives the operation for
    /// [`Dataset::commit`], whose read version is that of [`Merged::dataset`].
    ///
    /// That commit does not read the rows of others, so it notices that they have inserted one of
    /// the same keys only if the merge is on a primary key of integers, text or bytes.
    pub async fn stage(self) -> Result<(Merged, Operation)> {
        let plan = Arc::new(Plan::new(&self.dataset, self.source, self.settings).await?);
        let change = Change::new(&self.dataset)?;
        let staged = plan.write(change.clone()).await;
        let (merged, written) = change.litter.hand_over(staged).await?;
        Ok((merged, Operation::Update(written.map(|written| written.update).unwrap_or_default())))
    }
}

impl IntoFuture for MergeInsert {
    type Output = Result<Merged>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let plan = Arc::new(Plan::new(&self.dataset, self.source, self.settings).await?);
            Change::redo(&self.dataset, plan.settings.retries, |change| plan.clone().run(change))
                .await
        })
    }
}
