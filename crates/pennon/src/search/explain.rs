//! Says how a search would find its rows.

use pennon_index::text::Search as ColumnSearch;

use super::Search;
use crate::scan::Costs;
use crate::{Explanation, Result};

impl Search<'_> {
    pub(crate) async fn explain(self) -> Result<Explanation> {
        let (split, columns) = self.plan(&Costs::default()).await?;
        let (options, fragments) = (&self.scan.search, self.scan.dataset.manifest().fragments());
        let mut explanation = Explanation::default();
        for ((_, query), column) in split.parts().iter().zip(&columns) {
            ColumnSearch::new(query, column.model.as_ref())?;
            let (path, covered, all) = (&column.path, column.covered.len(), fragments.len() as u64);
            let mut step = match &column.index {
                Some(name) => {
                    format!("Index {name:?} ranks column {path:?} in {covered} of {all} fragments.")
                }
                None => format!("Column {path:?} has no full-text index."),
            };
            if covered < all {
                let fate = if options.indexed_only { "left out" } else { "read and tokenised" };
                step += &format!(" The fragments that no index covers are {fate}.");
            }
            if !explanation.steps.contains(&step) {
                explanation.steps.push(step);
                explanation.indices.extend(column.index.clone());
            }
        }
        for id in fragments.iter().map(|fragment| fragment.id()) {
            if columns.iter().all(|column| column.covered.contains(id.0)) {
                explanation.fragments_served.push(id);
            } else if !options.indexed_only {
                explanation.fragments_scanned.push(id);
            }
        }
        if self.filter.is_some() && options.post_filter {
            explanation.steps.push("The filter is put to the rows that the limit leaves.".into());
        } else if self.filter.is_some() {
            let step = "The filter is put to the best rows. If too few pass, it runs on its own:";
            explanation.steps.push(step.into());
            explanation.steps.extend(self.scan.explain_filter().await?.steps);
        }
        Ok(explanation)
    }
}
