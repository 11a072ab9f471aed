//! Says what would make a scan cheaper, from what one run of it has measured.

use std::sync::atomic::Ordering::Relaxed;

use pennon_expr::{ColumnPath, Predicate};
use pennon_index::IndexKind;
use pennon_index::plan::Plan;

use super::profile::{Profile, ZONE_ROWS};
use super::{Scan, ScanStep};
use crate::Result;
use crate::index::path_of;
use crate::tasks::lock;

/// Work on fewer rows than this is not worth any advice.
const TRIFLING_ROWS: u64 = 4 * ZONE_ROWS as u64;
/// An index pays if it leaves one row in this many, and a recluster if one in that many.
const INDEX_GAIN: u64 = 100;
const RECLUSTER_GAIN: u64 = 4;
/// A recluster should make about this many fragments, unless that makes them larger than usual.
const RANGES: u64 = 32;
const USUAL_ROWS: u64 = 1 << 20;
/// From this many fragments on, it matters that they average less than a zone.
const MANY_FRAGMENTS: u64 = 64;

/// A change to a table that would make a scan cheaper. Columns are given as dotted paths.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// The filter read many rows of a column to keep few, which an index would find.
    CreateIndex {
        /// The column.
        column: String,
        /// A kind that serves the condition.
        kind: IndexKind,
    },
    /// The same, where the column has an index that lacks some fragments.
    RefreshIndex {
        /// The index.
        name: String,
    },
    /// The rows that match lie scattered among many others, so few zones can be skipped.
    Recluster {
        /// The key that would bring them together.
        column: String,
        /// The rows for each new fragment. A recluster does not sort the rows within one.
        target_rows: u64,
    },
    /// The rows lie in many small fragments.
    Compact,
}

impl Scan {
    pub(super) async fn advice(&self, profile: &Profile) -> Result<Vec<Advice>> {
        let mut advice = Vec::new();
        if let Some(filter) = self.plan()?.1 {
            advice = self.advice_on(&filter.predicate, profile).await?;
        }
        let fragments = self.dataset.manifest().fragments().len() as u64;
        let reads: u64 = profile.steps.iter().map(|step| step.io.get().reads).sum();
        if reads.min(fragments) >= MANY_FRAGMENTS
            && self.dataset.count_rows() / fragments < ZONE_ROWS.into()
        {
            advice.push(Advice::Compact);
        }
        Ok(advice)
    }

    async fn advice_on(&self, filter: &Predicate, profile: &Profile) -> Result<Vec<Advice>> {
        let evaluated = profile.steps[ScanStep::Filter as usize].rows_in.load(Relaxed);
        // One row in how many the conditions on each column keep.
        let mut gains: Vec<(u64, ColumnPath)> = Vec::new();
        let mut touched = evaluated;
        if evaluated >= TRIFLING_ROWS {
            let tried = lock(&profile.tried);
            gains
                .extend(tried.iter().map(|(path, (all, kept))| (all / kept.max(&1), path.clone())));
        } else if let [only] = &filter.columns()[..] {
            let [zones, rows] = profile.picked.each_ref().map(|count| count.load(Relaxed));
            touched = (zones * u64::from(ZONE_ROWS)).min(self.dataset.count_rows());
            // Rows that are alone in their zones are as cheap to take wherever they lie.
            if touched >= TRIFLING_ROWS && rows >= 2 * zones {
                gains.push((touched / rows, only.clone()));
            }
        }
        gains.sort();

        let (catalog, mut advice) = (self.dataset.catalog().await?, Vec::new());
        let servable = gains.iter().rev().find_map(|(gain, path)| {
            let plan = Plan::new(filter, &|column| column == path)?;
            let field = self.dataset.key_field(path.names())?;
            let column = path_of(&self.dataset.manifest().schema().fields, field)?;
            Some((*gain, field, column, plan.query.probes().first()?.kinds()))
        });
        let Some((gain, field, column, kinds)) = servable else { return Ok(advice) };
        let is_ordered = kinds.contains(&IndexKind::BTree);
        if gain >= INDEX_GAIN && evaluated >= TRIFLING_ROWS && self.use_indices {
            let mut fragments = self.dataset.manifest().fragments().iter();
            let exact = |kind: &IndexKind| kinds.contains(kind) && *kind != IndexKind::ZoneMap;
            match catalog.on(field).find(|(_, kind)| exact(kind)) {
                None => {
                    let kind = if is_ordered { IndexKind::BTree } else { IndexKind::LabelList };
                    advice.push(Advice::CreateIndex { column: column.clone(), kind });
                }
                Some((index, _)) if fragments.any(|each| !index.coverage.contains(each.id().0)) => {
                    advice.push(Advice::RefreshIndex { name: index.name.clone() });
                }
                Some(_) => {}
            }
        }
        let share = (self.dataset.count_rows() / RANGES).clamp(ZONE_ROWS.into(), USUAL_ROWS);
        let target_rows = share.next_power_of_two();
        if gain.min(touched / target_rows) >= RECLUSTER_GAIN && is_ordered {
            advice.push(Advice::Recluster { column, target_rows });
        }
        Ok(advice)
    }
}
