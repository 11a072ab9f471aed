//! Plans, tasks and results as bytes, for their way between processes. They are never stored.

use pennon_table::{Fragment, RewriteGroup};
use prost::Message;

use super::plan::rows;
use super::{CompactionPlan, CompactionTask, RewriteResult};
use crate::{Error, Result};

const PLAN: &str = "pennon compaction plan 1";
const RESULT: &str = "pennon compaction result 1";

/// A task travels as a plan with no other.
#[derive(Message)]
struct Envelope {
    #[prost(uint64, tag = "1")]
    read_version: u64,
    #[prost(message, repeated, tag = "2")]
    groups: Vec<Group>,
    /// It comes last, so a message that is cut short has none.
    #[prost(string, tag = "15")]
    mark: String,
}

#[derive(Message)]
struct Group {
    #[prost(bytes = "vec", repeated, tag = "1")]
    old: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "2")]
    new: Vec<Vec<u8>>,
    #[prost(bool, tag = "3")]
    defer_remap: bool,
    #[prost(uint64, tag = "4")]
    outputs: u64,
    #[prost(uint64, tag = "5")]
    max_bytes: u64,
    #[prost(string, tag = "6")]
    file_version: String,
    #[prost(bool, tag = "7")]
    copies_pages: bool,
}

impl CompactionPlan {
    /// The plan, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        let group = |task: &CompactionTask| Group {
            old: encode(&task.fragments),
            new: Vec::new(),
            defer_remap: task.defer_remap,
            outputs: task.outputs,
            max_bytes: task.max_bytes,
            file_version: task.file_version.to_string(),
            copies_pages: task.copies_pages,
        };
        let groups = self.tasks.iter().map(group).collect();
        Envelope { read_version: self.read_version, groups, mark: PLAN.into() }.encode_to_vec()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        plan(bytes).ok_or_else(|| unreadable("plan"))
    }
}

impl CompactionTask {
    /// The task, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        CompactionPlan { read_version: self.read_version, tasks: vec![self.clone()] }.to_bytes()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let tasks = plan(bytes).and_then(|plan| <[Self; 1]>::try_from(plan.tasks).ok());
        tasks.map(|[task]| task).ok_or_else(|| unreadable("task"))
    }
}

impl RewriteResult {
    /// The result, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (old, new) = (encode(&self.group.old_fragments), encode(&self.group.new_fragments));
        let groups = vec![Group { old, new, defer_remap: self.defer_remap, ..Group::default() }];
        Envelope { read_version: self.read_version, groups, mark: RESULT.into() }.encode_to_vec()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let result = || {
            let Envelope { read_version, groups, .. } = open(bytes, RESULT)?;
            let [Group { old, new, defer_remap, .. }] = groups.try_into().ok()?;
            let group = RewriteGroup::new(decode(old)?, decode(new)?);
            Some(Self { read_version, group, defer_remap })
        };
        result().ok_or_else(|| unreadable("result"))
    }
}

fn open(bytes: &[u8], mark: &str) -> Option<Envelope> {
    Envelope::decode(bytes).ok().filter(|envelope| envelope.mark == mark)
}

fn plan(bytes: &[u8]) -> Option<CompactionPlan> {
    let Envelope { read_version, groups, .. } = open(bytes, PLAN)?;
    let task = |group: Group| {
        let Group { defer_remap, outputs, max_bytes, copies_pages, .. } = group;
        let (file_version, fragments) = (group.file_version.parse().ok()?, decode(group.old)?);
        let rows = rows(&fragments);
        let is_sound = !fragments.is_empty() && (rows.min(1)..=rows).contains(&outputs);
        is_sound.then_some(CompactionTask {
            read_version,
            fragments,
            outputs,
            max_bytes,
            file_version,
            copies_pages,
            defer_remap,
        })
    };
    let tasks = groups.into_iter().map(task).collect::<Option<_>>()?;
    Some(CompactionPlan { read_version, tasks })
}

fn encode(fragments: &[Fragment]) -> Vec<Vec<u8>> {
    fragments.iter().map(|fragment| fragment.to_bytes().into()).collect()
}

fn decode(fragments: Vec<Vec<u8>>) -> Option<Vec<Fragment>> {
    fragments.into_iter().map(|bytes| Fragment::from_bytes(bytes).ok()).collect()
}

fn unreadable(what: &str) -> Error {
    Error::invalid(format_args!("these bytes are no compaction {what} from this version of pennon"))
}
