//! A table's indexes. An index is all the segments of one name, and a segment answers for some
//! fragments. Queries scan the fragments that no segment covers, so partial coverage is normal.
//!
//! There is one way to build: a [`plan`] cuts the fragments into tasks, [`build`] makes a
//! [`segment`] of each, anywhere, and [`commit`] commits together what the [`guard`] lets
//! through. Upkeep, a rewrite's too, is a [`refresh`] of some segments and fragments.

pub(crate) mod build;
mod catalog;
mod column;
mod commit;
mod create;
mod drop;
mod guard;
mod info;
mod locate;
mod locate_ids;
mod locate_live;
#[cfg(test)]
mod locate_tests;
mod merge;
mod optimize;
mod optimize_plan;
mod outcome;
mod plan;
mod prewarm;
mod query;
mod query_notes;
pub(crate) mod recipe;
pub(crate) mod refresh;
mod segment;
mod spec;
mod wire;

pub(crate) use self::build::Workshop;
pub(crate) use self::catalog::{Catalog, Index, Segment};
pub(crate) use self::column::path_of;
pub use self::commit::CommitIndex;
pub use self::create::CreateIndex;
pub use self::drop::DropIndex;
pub(crate) use self::guard::with_files;
pub use self::info::{IndexInfo, IndexStatistics, SegmentInfo};
pub use self::merge::MergeSegments;
pub use self::optimize::OptimizeIndexes;
pub use self::optimize_plan::{OptimizeGroup, OptimizePlan};
pub use self::outcome::{IndexChange, IndexesChanged};
pub use self::plan::{IndexPlan, IndexTask};
pub(crate) use self::query::{SCATTERED_ROWS, Selection};
pub(crate) use self::query_notes::{Notes, counted, listed};
pub(crate) use self::recipe::Recipe;
pub(crate) use self::refresh::Refresh;
pub use self::segment::{BuildSegment, IndexSegment};
pub use self::spec::IndexSpec;
