//! Plans and tasks as bytes, for their way between processes. They are never stored.

use std::sync::Arc;

use pennon_format::{FieldId, FragmentId};
use pennon_index::scalar::ScalarParams;
use pennon_index::text::TextSettings;
use pennon_index::{IndexKind, Params};
use prost::Message;

use super::recipe::Recipe;
use super::{IndexPlan, IndexTask};
use crate::{Error, Result};

/// It comes last, so a message that is cut short has none.
const MARK: &str = "pennon index plan 1";

/// A task travels as a plan with no other.
#[derive(Message)]
struct Plan {
    #[prost(uint64, tag = "1")]
    read_version: u64,
    #[prost(message, repeated, tag = "2")]
    tasks: Vec<Task>,
    #[prost(bool, tag = "3")]
    replaces: bool,
    #[prost(string, repeated, tag = "4")]
    warnings: Vec<String>,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(int32, tag = "6")]
    field: i32,
    #[prost(string, tag = "7")]
    kind: String,
    #[prost(uint32, optional, tag = "8")]
    zone_rows: Option<u32>,
    #[prost(string, tag = "9")]
    text: String,
    #[prost(bytes = "vec", tag = "10")]
    details: Vec<u8>,
    #[prost(int32, tag = "11")]
    index_version: i32,
    #[prost(string, tag = "15")]
    mark: String,
}

#[derive(Message)]
struct Task {
    #[prost(uint32, repeated, tag = "1")]
    fragments: Vec<u32>,
    #[prost(uint64, tag = "2")]
    rows: u64,
}

impl IndexPlan {
    /// The plan, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Recipe { name, field, params, details, index_version } = Recipe::clone(&self.recipe);
        let task = |task: &IndexTask| Task {
            fragments: task.fragments.iter().map(|id| id.0).collect(),
            rows: task.rows,
        };
        let plan = Plan {
            read_version: self.read_version,
            tasks: self.tasks.iter().map(task).collect(),
            replaces: self.replaces,
            warnings: self.warnings.clone(),
            name,
            field: field.0,
            kind: params.kind().to_string(),
            zone_rows: if let Params::Scalar(params) = &params { params.zone_rows() } else { None },
            text: if let Params::Text(text) = &params { text.to_json() } else { String::new() },
            details,
            index_version,
            mark: MARK.into(),
        };
        plan.encode_to_vec()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(bytes).ok_or_else(|| unreadable("plan"))
    }
}

impl IndexTask {
    /// The task, for another process with the same version of pennon.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (read_version, recipe) = (self.read_version, self.recipe.clone());
        let (tasks, warnings) = (vec![self.clone()], Vec::new());
        IndexPlan { read_version, recipe, replaces: false, tasks, warnings }.to_bytes()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let tasks = decode(bytes).and_then(|plan| <[Self; 1]>::try_from(plan.tasks).ok());
        tasks.map(|[task]| task).ok_or_else(|| unreadable("task"))
    }
}

fn decode(bytes: &[u8]) -> Option<IndexPlan> {
    let plan = Plan::decode(bytes).ok().filter(|plan| plan.mark == MARK)?;
    let Plan { read_version, replaces, warnings, name, details, index_version, .. } = plan;
    let kind: IndexKind = plan.kind.parse().ok()?;
    kind.domain(index_version)?;
    let params = match (kind, plan.zone_rows) {
        (IndexKind::Inverted, _) => Params::Text(TextSettings::from_json(&plan.text).ok()?),
        (_, Some(rows)) => Params::Scalar(ScalarParams::new(kind).with_zone_rows(rows).ok()?),
        (_, None) => Params::new(kind),
    };
    let recipe =
        Arc::new(Recipe { name, field: FieldId(plan.field), params, details, index_version });
    let task = |Task { fragments, rows }| {
        let fragments = fragments.into_iter().map(FragmentId).collect();
        IndexTask { read_version, recipe: recipe.clone(), fragments, rows }
    };
    let tasks = plan.tasks.into_iter().map(task).collect();
    Some(IndexPlan { read_version, recipe, replaces, tasks, warnings })
}

fn unreadable(what: &str) -> Error {
    Error::invalid(format_args!("these bytes are no index {what} from this version of pennon"))
}
