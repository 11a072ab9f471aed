//! Checks a request and cuts its fragments into tasks.

use std::sync::Arc;

use pennon_format::FragmentId;
use roaring::RoaringBitmap;

use super::build::rows_of;
use super::recipe::{Recipe, Role};
use super::{Catalog, Index, IndexSpec};
use crate::columns::find;
use crate::{Dataset, Error, Result};

/// A message spells out this many ids, and gives more as ranges.
const LISTED: u64 = 50;

/// The arguments that decide a plan.
#[derive(Debug)]
pub(super) struct Request {
    pub(super) spec: IndexSpec,
    pub(super) fragments: Option<Vec<FragmentId>>,
    pub(super) group_size: usize,
    pub(super) replace: bool,
    pub(super) allow_empty: bool,
    pub(super) deferred: bool,
    pub(super) keep_other_kinds: bool,
}

/// The work of an index build. Made by [`CreateIndex::plan`](super::CreateIndex::plan).
#[derive(Clone, Debug)]
pub struct IndexPlan {
    pub(super) read_version: u64,
    pub(super) recipe: Arc<Recipe>,
    /// Whether its segments take the place of all that have their name.
    pub(super) replaces: bool,
    pub(super) tasks: Vec<IndexTask>,
    pub(super) warnings: Vec<String>,
}

/// The build of one segment. It is plain data, tied to no open table.
#[derive(Clone, Debug)]
pub struct IndexTask {
    pub(super) read_version: u64,
    pub(super) recipe: Arc<Recipe>,
    pub(super) fragments: Vec<FragmentId>,
    pub(super) rows: u64,
}

impl IndexPlan {
    pub(super) async fn of(dataset: &Dataset, request: &Request) -> Result<Self> {
        let (spec, catalog) = (&request.spec, dataset.catalog().await?);
        let name = name(dataset, &catalog, request)?;
        let (existing, mut warnings) = (catalog.index(&name), Vec::new());
        if request.group_size == 0 {
            return Err(Error::invalid("the fragment group size must be at least 1"));
        } else if dataset.fragments().len() == 0 && !request.allow_empty && !request.deferred {
            let table = dataset.store();
            return Err(Error::invalid(format_args!(
                "{table}: the table has no fragments to index"
            )));
        }
        let (role, wanted) = match request.fragments.as_deref() {
            None if existing.is_some() && !request.replace => return Err(taken(&name)),
            None if request.deferred => (Role::Successor, RoaringBitmap::new()),
            Some(_) if request.deferred => {
                return Err(Error::invalid("a deferred index cannot be given fragments"));
            }
            None => (Role::Successor, dataset.manifest().fragment_ids()),
            Some([]) => return Err(Error::invalid("the list of fragments to index is empty")),
            Some(ids) => {
                let covered = existing.map(|index| index.coverage.clone()).unwrap_or_default();
                (Role::Addition, checked(dataset, ids, &mut warnings)? - covered)
            }
        };
        let recipe = Arc::new(Recipe::settle(dataset, spec, name, role).await?);
        let wanted = Vec::from_iter(wanted.iter().map(FragmentId));
        let task = |group: &[FragmentId]| IndexTask::new(dataset, recipe.clone(), group.into());
        let mut tasks = Vec::from_iter(wanted.chunks(request.group_size).map(task));
        if role == Role::Successor && tasks.is_empty() {
            tasks.push(task(&[]));
        }
        let replaces = role == Role::Successor && existing.is_some();
        Ok(Self { read_version: dataset.version(), recipe, replaces, tasks, warnings })
    }

    /// The name of the index.
    pub fn name(&self) -> &str {
        &self.recipe.name
    }

    /// The version that it is for.
    pub fn read_version(&self) -> u64 {
        self.read_version
    }

    /// Its tasks, which share no fragment, in the table's order. There are none if the index
    /// covers all that was asked for.
    pub fn tasks(&self) -> &[IndexTask] {
        &self.tasks
    }

    /// What the caller should know, such as that a fragment was named twice. Each is logged too.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(super) fn scheduled(&self) -> RoaringBitmap {
        self.tasks.iter().flat_map(|task| &task.fragments).map(|id| id.0).collect()
    }
}

impl IndexTask {
    pub(super) fn new(dataset: &Dataset, recipe: Arc<Recipe>, fragments: Vec<FragmentId>) -> Self {
        let rows = rows_of(dataset, &fragments);
        Self { read_version: dataset.version(), recipe, fragments, rows }
    }

    /// The name of the index.
    pub fn name(&self) -> &str {
        &self.recipe.name
    }

    /// The version that it reads.
    pub fn read_version(&self) -> u64 {
        self.read_version
    }

    /// The fragments that it indexes, ascending.
    pub fn fragments(&self) -> &[FragmentId] {
        &self.fragments
    }

    /// Their rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }
}

fn name(dataset: &Dataset, catalog: &Catalog, request: &Request) -> Result<String> {
    let (spec, first) = (&request.spec, request.spec.name_or_default());
    if spec.name.is_some() || !request.keep_other_kinds {
        return Ok(first);
    }
    let field = find(dataset, &spec.column)?.1.id;
    let is_other = |index: &Index| (index.kind, index.field) != (Some(spec.kind), Some(field));
    let (mut name, mut number) = (first.clone(), 1);
    while catalog.index(&name).is_some_and(is_other) {
        number += 1;
        name = format!("{first}_{number}");
    }
    Ok(name)
}

pub(super) fn taken(name: &str) -> Error {
    Error::invalid(format_args!(
        "an index named {name:?} already exists; replace it, or choose another name"
    ))
}

/// The caller's `ids`, all of which the table must have.
pub(super) fn checked(
    dataset: &Dataset,
    ids: &[FragmentId],
    warnings: &mut Vec<String>,
) -> Result<RoaringBitmap> {
    let (mut wanted, available) = (RoaringBitmap::new(), dataset.manifest().fragment_ids());
    let repeated: RoaringBitmap =
        ids.iter().map(|id| id.0).filter(|&id| !wanted.insert(id)).collect();
    if !wanted.is_subset(&available) {
        return Err(Error::invalid(format_args!(
            "{}: no fragment has the ids {}; those available are {}",
            dataset.store(),
            listed(&(wanted - &available)),
            listed(&available)
        )));
    }
    if !repeated.is_empty() {
        let warning = format!("the duplicate fragment ids {} are built once", listed(&repeated));
        tracing::warn!("{warning}");
        warnings.push(warning);
    }
    Ok(wanted)
}

/// Such as `[1, 2, 7]`, or for many `[0-99, 120]`.
pub(super) fn listed(ids: &RoaringBitmap) -> String {
    let all = Vec::from_iter(ids);
    let runs = all.chunk_by(|a, b| ids.len() > LISTED && a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("[{}]", Vec::from_iter(runs).join(", "))
}
