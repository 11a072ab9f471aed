//! Checks a request and cuts its fragments into tasks.

use pennon_format::FragmentId;

use super::BuildSegment;
use crate::{Dataset, Result};

/// The work of an index build. Made by [`CreateIndex::plan`](super::CreateIndex::plan).
#[derive(Clone, Debug)]
pub struct IndexPlan {}

/// The build of one segment. It is plain data, tied to no open table.
#[derive(Clone, Debug)]
pub struct IndexTask {}

impl IndexPlan {
    /// The name of the index.
    pub fn name(&self) -> &str {
        ""
    }

    /// The version that it is for.
    pub fn read_version(&self) -> u64 {
        0
    }

    /// Its tasks, which share no fragment, in the table's order. There are none if the index
    /// covers all that was asked for.
    pub fn tasks(&self) -> &[IndexTask] {
        &[]
    }

    /// What the caller should know, such as that a fragment was named twice. Each is logged too.
    pub fn warnings(&self) -> &[String] {
        &[]
    }
}

impl IndexTask {
    /// The version that it reads.
    pub fn read_version(&self) -> u64 {
        0
    }

    /// The fragments that it indexes, ascending.
    pub fn fragments(&self) -> &[FragmentId] {
        &[]
    }

    /// Their rows.
    pub fn rows(&self) -> u64 {
        0
    }

    /// Writes the segment when awaited, and commits nothing. `table` may be at any version.
    pub fn build(&self, table: &Dataset) -> BuildSegment {
        table.build_index_segment(super::IndexSpec::btree(""))
    }

    /// The task, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(_: &[u8]) -> Result<Self> {
        super::pending()
    }
}
