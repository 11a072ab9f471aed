//! Decides which of a search's candidates may be in its result.

use std::ops::Range;
use std::sync::Arc;

use pennon_format::RowAddress;
use pennon_index::text::Scored;

use super::output::RowFilter;
use crate::commit::RowSet;
use crate::index::SCATTERED_ROWS;
use crate::scan::Costs;
use crate::{Result, Scan};

/// Lets pass the rows in a scan's scope that are not deleted and that match its filter.
///
/// Most filters let enough of the best few candidates pass, so only those rows are read at first.
/// Once that has cost as much as a scan would, the filter runs over the whole scope.
pub(super) struct Mask<'a> {
    scan: &'a Scan,
    /// The indexes of the fragments in scope.
    fragments: Range<usize>,
    filter: Option<&'a RowFilter>,
    /// How many more rows may be taken for the filter.
    allowance: u64,
    matching: Option<RowSet>,
    costs: &'a Arc<Costs>,
}

impl<'a> Mask<'a> {
    pub(super) fn new(
        scan: &'a Scan,
        filter: Option<&'a RowFilter>,
        costs: &'a Arc<Costs>,
    ) -> Self {
        let Scan { dataset, scope, .. } = scan;
        let fragments = match scope.is_empty() {
            true => 0..0,
            false => dataset.fragment_at(scope.start)..dataset.fragment_at(scope.end - 1) + 1,
        };
        let allowance = (scope.end - scope.start) / SCATTERED_ROWS;
        Self { scan, fragments, filter, allowance, matching: None, costs }
    }

    /// Whether it is likely to stop any row.
    pub(super) fn hides_rows(&self) -> bool {
        let Scan { dataset, scope, .. } = self.scan;
        self.filter.is_some() || scope.end - scope.start < dataset.with_deleted_rows().count_rows()
    }

    /// Takes rows by address, and gives those that pass by position among the physical rows.
    pub(super) async fn apply(&mut self, mut rows: Vec<Scored>) -> Result<Vec<Scored>> {
        let dataset = &self.scan.dataset;
        if self.filter.is_some() && self.matching.is_none() {
            match self.allowance.checked_sub(rows.len() as u64) {
                Some(left) => self.allowance = left,
                None => self.matching = Some(Box::pin(self.scan.matching_rows(self.costs)).await?),
            }
        }
        if let Some(matching) = &self.matching {
            rows.retain(|&(address, _)| {
                let address = RowAddress(address);
                matching.0.get(&address.fragment()).is_some_and(|it| it.contains(address.offset()))
            });
        }
        let addresses: Vec<_> = rows.iter().map(|row| row.0).collect();
        let (places, physical) =
            (dataset.find_addresses(&addresses).await?, dataset.with_deleted_rows());
        let placed = places.into_iter().zip(rows).filter_map(|(place, (_, score))| {
            let place = place.filter(|place| self.fragments.contains(&place.fragment))?;
            Some((place.among(&physical), score))
        });
        let rows: Vec<_> = placed.collect();
        match self.filter {
            Some(filter) if self.matching.is_none() => filter.keep(&rows, self.costs).await,
            _ => Ok(rows),
        }
    }
}
