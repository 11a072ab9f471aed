//! Plans, tasks and outputs as bytes, for their way between processes. They are never stored.

use std::sync::Arc;

use pennon_format::FragmentId;
use pennon_table::{Fragment, RowMap};
use prost::Message;

use super::plan::{Counts, Group, MOST_RANGES};
use super::{ReclusterOutput, ReclusterPlan, ReclusterTask};
use crate::{Error, IndexChange, Result};

/// Bounds are keys in Arrow's row format, which may change from release to release.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The mark comes last, so a message that is cut short has none.
#[derive(Message)]
struct Envelope {
    #[prost(bytes = "vec", tag = "1")]
    content: Vec<u8>,
    #[prost(string, tag = "15")]
    mark: String,
}

#[derive(Message)]
struct Plan {
    #[prost(uint64, tag = "1")]
    read_version: u64,
    #[prost(message, repeated, tag = "2")]
    groups: Vec<Tasks>,
    #[prost(message, required, tag = "3")]
    counts: Counts,
    #[prost(message, repeated, tag = "4")]
    prepared: Vec<Prepared>,
    #[prost(string, repeated, tag = "5")]
    uncovered: Vec<String>,
    #[prost(string, repeated, tag = "6")]
    notes: Vec<String>,
}

/// Neighbouring tasks of one group.
#[derive(Message)]
struct Tasks {
    #[prost(message, required, tag = "1")]
    group: Group,
    /// The first range of each, and the end of the last.
    #[prost(uint32, repeated, tag = "2")]
    cuts: Vec<u32>,
}

#[derive(Message)]
struct Prepared {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint64, tag = "2")]
    segments_added: u64,
    #[prost(uint64, tag = "3")]
    segments_removed: u64,
    #[prost(uint32, repeated, tag = "4")]
    fragments: Vec<u32>,
    #[prost(uint64, tag = "5")]
    rows: u64,
}

#[derive(Message)]
struct Output {
    #[prost(string, tag = "1")]
    group: String,
    #[prost(uint32, tag = "2")]
    first_range: u32,
    #[prost(message, repeated, tag = "3")]
    ranges: Vec<Written>,
    #[prost(string, optional, tag = "4")]
    map: Option<String>,
    #[prost(uint64, tag = "5")]
    map_size: u64,
}

#[derive(Message)]
struct Written {
    #[prost(bytes = "vec", repeated, tag = "1")]
    fragments: Vec<Vec<u8>>,
}

impl ReclusterPlan {
    /// The plan, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { read_version, tasks, counts, prepared, uncovered, notes } = self.clone();
        let groups =
            tasks.chunk_by(|a, b| Arc::ptr_eq(&a.group, &b.group)).map(Tasks::of).collect();
        let prepared = prepared.into_iter().map(|change| Prepared {
            name: change.name,
            segments_added: change.segments_added,
            segments_removed: change.segments_removed,
            fragments: change.fragments_indexed.iter().map(|id| id.0).collect(),
            rows: change.rows_indexed,
        });
        let prepared = prepared.collect();
        seal("plan", &Plan { read_version, groups, counts, prepared, uncovered, notes })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        open("plan", bytes, |Plan { read_version, groups, counts, prepared, uncovered, notes }| {
            let tasks = groups.into_iter().map(Tasks::read).collect::<Option<Vec<_>>>()?.concat();
            let prepared = prepared.into_iter().map(|each| IndexChange {
                name: each.name,
                segments_added: each.segments_added,
                segments_removed: each.segments_removed,
                fragments_indexed: each.fragments.into_iter().map(FragmentId).collect(),
                rows_indexed: each.rows,
            });
            Some(Self {
                read_version,
                tasks,
                counts,
                prepared: prepared.collect(),
                uncovered,
                notes,
            })
        })
    }
}

impl ReclusterTask {
    /// The task, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        seal("task", &Tasks::of(std::slice::from_ref(self)))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        open("task", bytes, |tasks: Tasks| tasks.read()?.pop())
    }
}

impl ReclusterOutput {
    /// The output, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        let written = |fragments: &Vec<Fragment>| Written {
            fragments: fragments.iter().map(|fragment| fragment.to_bytes().into()).collect(),
        };
        let output = Output {
            group: self.group.clone(),
            first_range: self.first_range.into(),
            ranges: self.fragments.iter().map(written).collect(),
            map: self.map.as_ref().map(|map| map.id.clone()),
            map_size: self.map.as_ref().map_or(0, |map| map.size),
        };
        seal("output", &output)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        open("output", bytes, |Output { group, first_range, ranges, map, map_size }| {
            let read = |written: Written| -> Option<Vec<_>> {
                let all = written.fragments.into_iter().map(|each| Fragment::from_bytes(each).ok());
                all.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
            };
            let fragments = ranges.into_iter().map(read).collect::<Option<_>>()?;
            let map =
                map.map(|id| id.parse()).transpose().ok()?.map(|id| RowMap::new(id, map_size));
            Some(Self { group, first_range: first_range.try_into().ok()?, fragments, map })
        })
    }
}

impl Tasks {
    fn of(tasks: &[ReclusterTask]) -> Self {
        let ends = tasks.iter().map(|task| task.ranges.end);
        let cuts = [tasks[0].ranges.start].into_iter().chain(ends).map(u32::from).collect();
        Self { group: Group::clone(&tasks[0].group), cuts }
    }

    fn read(self) -> Option<Vec<ReclusterTask>> {
        let (ranges, group) = (self.group.bounds.len() as u64 + 1, Arc::new(self.group));
        let task = |cut: &[u32]| {
            let fits = cut[0] < cut[1] && u64::from(cut[1]) <= ranges && ranges <= MOST_RANGES;
            fits.then(|| ReclusterTask {
                group: group.clone(),
                ranges: cut[0] as u16..cut[1] as u16,
            })
        };
        self.cuts.windows(2).map(task).collect()
    }
}

fn mark(what: &str) -> String {
    format!("pennon {RELEASE} recluster {what}")
}

fn seal(what: &str, message: &impl Message) -> Vec<u8> {
    Envelope { content: message.encode_to_vec(), mark: mark(what) }.encode_to_vec()
}

fn open<M: Message + Default, T>(
    what: &str,
    bytes: &[u8],
    read: impl FnOnce(M) -> Option<T>,
) -> Result<T> {
    let envelope = Envelope::decode(bytes).ok().filter(|envelope| envelope.mark == mark(what));
    envelope.and_then(|envelope| read(M::decode(&envelope.content[..]).ok()?)).ok_or_else(|| {
        Error::invalid(format_args!(
            "these bytes are no recluster {what} from this version of pennon"
        ))
    })
}
