//! Reads and writes tables in the Lance format. Arrow goes in and Arrow comes out.
//!
//! A [`Dataset`] is one version of a table. Each operation is a builder: set its options, then
//! await it. Large reads spread over the workers of the tokio runtime that they are called on.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, Int64Array, RecordBatch};
//! use pennon::Dataset;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("numbers.lance");
//! let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..1000));
//! let table = Dataset::write(&path, RecordBatch::try_from_iter([("n", numbers)])?).await?;
//!
//! assert_eq!(table.take([7, 900]).columns(["n"]).await?.num_rows(), 2);
//! assert_eq!(table.scan().filter("n >= 990").count().await?, 10);
//! # Ok(())
//! # }
//! ```

mod cleanup;
mod columns;
mod commit;
mod compact;
mod config;
mod dataset;
mod describe;
pub mod engine;
mod error;
pub mod file;
mod file_kind;
mod fragment;
mod history;
mod index;
mod lineage;
mod loading;
mod location;
mod merge;
mod modify;
mod names;
mod progress;
mod read;
mod recluster;
mod scan;
mod search;
mod session;
mod setters;
mod take;
mod tasks;
mod upkeep;
mod verify;
mod versions;
mod write;

pub use cleanup::{Cleanup, CleanupPlan, CleanupStats, RemovedFile, TrackedFile};
pub use columns::{AddColumns, AlterColumns, Alteration, ColumnsChanged, DropColumns, NewColumns};
pub use compact::{
    CommitCompaction, Compact, CompactResult, CompactionMode, CompactionPlan, CompactionTask,
    ExecuteCompaction, RewriteResult,
};
pub use config::UpdateMetadata;
pub use dataset::{Dataset, Open};
pub use describe::{ColumnSize, Footprint, LogEntry, NamesChanged, VersionChanges, VersionInfo};
pub use error::{Error, Result};
pub use file_kind::FileKind;
pub use fragment::{DataFileInfo, Fragment};
pub use index::{
    BuildSegment, CommitIndex, CreateIndex, DropIndex, IndexChange, IndexInfo, IndexPlan,
    IndexSegment, IndexSpec, IndexStatistics, IndexTask, IndexesChanged, MergeSegments,
    OptimizeGroup, OptimizeIndexes, OptimizePlan, SegmentInfo,
};
pub use lineage::{Delta, DeltaStream};
pub use location::Location;
pub use merge::{MergeInsert, MergeMode, Merged};
pub use modify::{Delete, DeleteResult, Update, UpdateResult};
pub use pennon_expr as expr;
pub use pennon_format::{FileVersion, FragmentId, RowAddress};
pub use pennon_index::text::{BooleanQuery, MatchQuery, PhraseQuery, TextQuery, TextSettings};
pub use pennon_index::{IdDomain, IndexKind};
pub use pennon_io::{IoStats, StorageOptions, Store, object_store, settle};
pub use pennon_table::FragmentDigest;
pub use progress::Progress;
pub use read::Expression;
pub use recluster::{
    CommitRecluster, ExecuteRecluster, Recluster, ReclusterOutput, ReclusterPlan, ReclusterResult,
    ReclusterTask,
};
pub use scan::{
    Advice, Analysis, ColumnCost, Explanation, Scan, ScanPartition, ScanStats, ScanStep,
    ScanStream, SortKey, StepCost,
};
pub use session::Session;
pub use take::Take;
pub use upkeep::{
    ExecuteRemap, Maintain, Maintained, RecordedRewrite, RemapIndexes, RemapPlan, RemapTask,
    RewriteHistory, RewriteKind, TrimHistory, UpkeepKind, UpkeepStep,
};
pub use verify::{Damage, DamagedRows, Verification, Verify};
pub use versions::{Restore, Tag, Tags};
pub use write::{FragmentEvent, Source, Write, WriteMode};
