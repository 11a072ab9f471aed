//! Says how a scan would find its rows.

use std::fmt;

use futures::stream::{self, StreamExt, TryStreamExt};
use pennon_expr::Verdict;
use pennon_format::FragmentId;
use pennon_index::plan::Outcome;

use super::filter::Filter;
use super::{Costs, Scan};
use crate::Result;
use crate::index::{Notes, counted, listed};

/// The fragments whose statistics are read side by side.
const AT_ONCE: usize = 16;

/// How a scan finds its rows. Made by [`Scan::explain`]; it displays as its steps, one to a line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// Sentences for a person to read. Their wording may change.
    pub steps: Vec<String>,
    /// The names of the indexes that serve the scan.
    pub indices: Vec<String>,
    /// The fragments in which an index picks the rows, or finds that there are none.
    pub fragments_served: Vec<FragmentId>,
    /// The other fragments, in which only statistics spare any reading.
    pub fragments_scanned: Vec<FragmentId>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.steps.join("\n"))
    }
}

/// What a scan does in a fragment.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Skip,
    Take,
    CheckRest,
    CheckAll,
    Scan,
}

impl Scan {
    pub(crate) async fn explain_filter(&self) -> Result<Explanation> {
        let id = |index: usize| self.dataset.manifest().fragments()[index].id();
        let (Some(filter), true) = (self.plan()?.1, self.limit > 0 && !self.scope.is_empty())
        else {
            let (rows, mut told) = (self.window(), Explanation::default());
            told.fragments_scanned.extend(self.fragments_of(&rows).map(id));
            let count = counted(rows.end - rows.start, "row");
            told.steps.push(match listed(told.fragments_scanned.iter().copied()) {
                Some(which) => format!("Reads {count} of {which}, with no filter."),
                None => "Reads nothing: there are no rows to give.".into(),
            });
            return Ok(told);
        };

        let (costs, mut notes) = (Costs::default(), Notes(Some(Explanation::default())));
        let selection = self.pick(&filter, &costs, &mut notes).await?;
        let mut told = notes.0.unwrap_or_default();
        let has_rest = selection.as_ref().is_some_and(|selection| selection.residual.is_some());
        let way = |index| match selection.as_ref().map(|selection| selection.of(index)) {
            Some(Outcome::Exact(rows)) if rows.is_empty() => (Way::Skip, 0),
            Some(Outcome::Exact(rows)) if has_rest => (Way::CheckRest, rows.len()),
            Some(Outcome::Exact(rows)) => (Way::Take, rows.len()),
            Some(Outcome::AtMost(rows)) => (Way::CheckAll, rows.len()),
            _ => (Way::Scan, self.dataset.manifest().fragments()[index].physical_rows().into()),
        };
        let ways: Vec<_> = self.fragments_of(&self.scope).map(|at| (at, way(at))).collect();
        for way in [Way::Skip, Way::Take, Way::CheckRest, Way::CheckAll, Way::Scan] {
            let alike = ways.iter().filter(|(_, (own, _))| *own == way);
            let (places, counts): (Vec<_>, Vec<_>) = alike.map(|&(at, (_, n))| (at, n)).unzip();
            let Some(which) = listed(places.iter().copied().map(id)) else { continue };
            let mut rows = counted(counts.iter().sum(), "row");
            let fragments = self.dataset.manifest().fragments();
            if places.iter().any(|&at| fragments[at].deletion_file().is_some()) {
                rows += " less any that are deleted";
            }
            told.steps.push(match way {
                Way::Skip => format!("Skips {which}, where no row matches."),
                Way::Take => format!("Takes from {which}: {rows}."),
                Way::CheckRest => format!("Checks the rest of the filter in {which}: {rows}."),
                Way::CheckAll => format!("Checks the whole filter in {which}: {rows}."),
                Way::Scan => match self.ruled_out(&filter, &places, &costs).await? {
                    0 => format!("Scans {which}: {rows}."),
                    spared => format!("Scans {which}: {rows}. Statistics rule out {spared}."),
                },
            });
        }
        for (at, (way, _)) in ways {
            match way {
                Way::Scan => told.fragments_scanned.push(id(at)),
                _ => told.fragments_served.push(id(at)),
            }
        }
        Ok(told)
    }

    /// The rows of these fragments that statistics rule out.
    async fn ruled_out(&self, filter: &Filter, fragments: &[usize], costs: &Costs) -> Result<u64> {
        let each = fragments.iter().map(|&at| filter.verdicts(&self.dataset, at, &costs.io));
        let each: Vec<_> = each.collect();
        let verdicts: Vec<_> = stream::iter(each).buffered(AT_ONCE).try_concat().await?;
        let spared = verdicts.into_iter().filter(|(_, verdict)| *verdict == Verdict::NoRow);
        Ok(spared.map(|(run, _)| run.end - run.start).sum())
    }
}
