//! Puts into words what indexes did for a filter.

use pennon_expr::{ColumnPath, Predicate};
use pennon_format::FragmentId;
use pennon_index::IndexKind;
use pennon_index::plan::{Outcome, Plan};

use super::catalog::{Catalog, Index};
use crate::{Dataset, Explanation};

/// The most runs of fragments that a sentence lists.
const LISTED_RUNS: usize = 12;

/// The explanation so far, if anyone has asked for one.
#[derive(Default)]
pub(crate) struct Notes(pub(crate) Option<Explanation>);

/// Why an index does not serve a fragment.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refusal {
    Uncovered,
    TooMany,
    NoNulls,
    Unreadable,
}

impl Notes {
    pub(crate) fn say(&mut self, step: &str) {
        self.0.iter_mut().for_each(|told| told.steps.push(step.into()));
    }

    /// Notes the filter's columns that have no index, and the indexes that will not be used.
    pub(super) fn unused(
        &mut self,
        dataset: &Dataset,
        catalog: &Catalog,
        predicate: &Predicate,
        plan: Option<&Plan>,
    ) {
        let Some(Explanation { steps, .. }) = &mut self.0 else { return };
        let probes = plan.map(|plan| plan.query.probes()).unwrap_or_default();
        for column in predicate.columns() {
            let field = dataset.key_field(column.names());
            let on_column = |index: &&Index| field.is_some() && index.field == field;
            let indexes: Vec<_> = catalog.indexes.iter().filter(on_column).collect();
            if indexes.is_empty() {
                steps.push(format!("Column {column} has no index."));
            }
            let is_probed = probes.iter().any(|probe| probe.column == column);
            for index in indexes {
                match (&index.unusable, index.kind) {
                    (Some(why), _) => {
                        steps.push(format!("Index {:?} is not used: {why}.", index.name))
                    }
                    (_, Some(kind)) if !is_probed => steps.push(format!(
                        "{} is not used: it cannot serve the filter in this form.",
                        title(index, kind, &column)
                    )),
                    _ => {}
                }
            }
        }
    }

    /// Notes that no index on a column is of a kind for some lookup.
    pub(super) fn unsuited(&mut self, column: &ColumnPath) {
        let Some(Explanation { steps, .. }) = &mut self.0 else { return };
        steps.push(format!("No index on {column} is of a type that serves such a condition."));
    }

    /// Notes what one lookup in one index gave in each fragment.
    pub(super) fn asked<'a>(
        &mut self,
        index: &Index,
        kind: IndexKind,
        column: &ColumnPath,
        fragments: impl Iterator<Item = (FragmentId, Option<Refusal>, &'a Outcome)> + Clone,
    ) {
        use Refusal::*;
        let Some(Explanation { steps, indices, .. }) = &mut self.0 else { return };
        let title = title(index, kind, column);
        for refusal in [None, Some(TooMany), Some(NoNulls), Some(Unreadable), Some(Uncovered)] {
            let alike = fragments.clone().filter(|each| each.1 == refusal);
            let Some(which) = listed(alike.clone().map(|each| each.0)) else { continue };
            steps.push(match refusal {
                None => {
                    if !indices.contains(&index.name) {
                        indices.push(index.name.clone());
                    }
                    let hits =
                        alike.clone().filter_map(|each| each.2.rows()).map(|rows| rows.len());
                    let exact = alike.clone().all(|each| each.2.is_exact());
                    let hits = counted(hits.sum(), if exact { "hit" } else { "candidate" });
                    format!("{title} serves {which} with {hits}.")
                }
                Some(TooMany) => {
                    format!("{title} has so many hits for {which} that reading is quicker.")
                }
                Some(NoNulls) => format!("{title} does not know the nulls of {which}."),
                Some(Unreadable) => format!("{title} has files for {which} of an unknown format."),
                Some(Uncovered) => format!("{title} does not cover {which}."),
            });
        }
    }
}

fn title(index: &Index, kind: IndexKind, column: &ColumnPath) -> String {
    format!("Index {:?} ({kind} on {column})", index.name)
}

/// `1 row`, `12 rows`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `fragment 3` or `fragments 0-2, 7`, for ascending ids, unless there are none.
pub(crate) fn listed(ids: impl Iterator<Item = FragmentId>) -> Option<String> {
    let ids: Vec<_> = ids.map(|id| id.0).collect();
    let mut runs = ids.chunk_by(|a, b| a + 1 == *b);
    let text = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let shown = runs.by_ref().take(LISTED_RUNS).map(text).collect::<Vec<_>>().join(", ");
    match (ids.len(), runs.map(<[_]>::len).sum::<usize>()) {
        (0, _) => None,
        (1, _) => Some(format!("fragment {shown}")),
        (_, 0) => Some(format!("fragments {shown}")),
        (_, more) => Some(format!("fragments {shown} and {more} more")),
    }
}
