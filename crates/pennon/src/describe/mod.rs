//! Reports on a table: its versions, and where its bytes go.

mod footprint;
pub(crate) mod inspect;
mod log;

use std::collections::BTreeMap;
use std::time::SystemTime;

use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::FieldId;
use pennon_io::Store;
use pennon_table::FileColumns;

pub use self::footprint::Footprint;
pub use self::log::{LogEntry, NamesChanged, VersionChanges};
use crate::commit::COMMIT_MESSAGE;
use crate::history::{History, Version};
use crate::{Dataset, Result};

/// Files that a report reads at once.
const CONCURRENT_FILES: usize = 16;

/// One version in a table's history.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VersionInfo {
    /// Its number.
    pub version: u64,
    /// When it was committed.
    pub timestamp: SystemTime,
    /// Its rows.
    pub rows: u64,
    /// What made it, such as `Append`, if that was recorded.
    pub operation: Option<&'static str>,
    /// Its commit message.
    pub message: Option<String>,
}

impl VersionInfo {
    async fn of(version: &Version, store: &Store) -> Result<Self> {
        let transaction = version.transaction(store).await?;
        Ok(Self {
            version: version.manifest.version(),
            timestamp: version.manifest.timestamp(),
            rows: version.manifest.live_rows(),
            operation: transaction.as_ref().map(|made| made.operation_name()),
            message: transaction.and_then(|made| made.properties().get(COMMIT_MESSAGE).cloned()),
        })
    }
}

/// The room that a top-level column takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnSize {
    /// The column.
    pub name: String,
    /// The bytes in its pages, those of deleted rows included.
    pub bytes: u64,
}

impl Dataset {
    /// Every version that the table has now, oldest first.
    pub async fn versions(&self) -> Result<Vec<VersionInfo>> {
        let History { naming, versions } = History::require(self.store()).await?;
        let describe = |number| async move {
            // A version may be cleaned up after the listing.
            let Some(version) = Version::load(self.store(), naming, number).await? else {
                return Ok(None);
            };
            VersionInfo::of(&version, self.store()).await.map(Some)
        };
        let described = stream::iter(versions).map(describe).buffered(CONCURRENT_FILES);
        described.try_filter_map(|info| std::future::ready(Ok(info))).try_collect().await
    }

    /// The size of each column, in the schema's order. This opens every data file.
    pub async fn column_sizes(&self) -> Result<Vec<ColumnSize>> {
        Ok(self.footprint(usize::MAX).await?.columns)
    }

    /// The bytes in the pages of each field, without those of its members. This opens every data
    /// file.
    pub async fn field_sizes(&self) -> Result<BTreeMap<FieldId, u64>> {
        let fragments = self.manifest().fragments();
        let files: Vec<(usize, usize)> = (fragments.iter().enumerate())
            .flat_map(|(index, fragment)| {
                (0..fragment.files().len()).map(move |file| (index, file))
            })
            .collect();
        let open = |(index, file): (usize, usize)| async move {
            Result::<_>::Ok((index, file, self.open_file(index, file, None).await?))
        };
        let mut opened = std::pin::pin!(stream::iter(files).map(open).buffered(CONCURRENT_FILES));

        let mut sizes: BTreeMap<FieldId, u64> =
            self.manifest().schema().walk().map(|field| (field.id, 0)).collect();
        while let Some((index, file, open)) = opened.try_next().await? {
            let columns = fragments[index].files()[file].columns();
            for &field in columns.fields() {
                let Some((size, column)) = sizes.get_mut(&field).zip(columns.column_of(field))
                else {
                    continue;
                };
                let pages =
                    open.reader.page_sizes(column).map_err(|e| e.within(open.file.path()))?;
                *size = pages.into_iter().fold(*size, u64::saturating_add);
            }
            self.session().keep_file(&open);
        }
        Ok(sizes)
    }
}

/// The id, which may be a reserved one, that a file's entry lists for each of its columns.
fn fields_by_column(columns: &FileColumns) -> BTreeMap<u32, FieldId> {
    let pairs = columns.column_indices().iter().zip(columns.fields());
    pairs.filter_map(|(&column, &field)| Some((u32::try_from(column).ok()?, field))).collect()
}
