//! Full-text queries, and the scan that searches.

use pennon::{BooleanQuery, MatchQuery, PhraseQuery, TextQuery, TextSettings};
use pennon_index::text::Tokenizer;
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::scan::Scan;

/// A query that has been checked, so that none is ever nested too deep.
#[pyclass(frozen, module = "pennon._native")]
pub(crate) struct Query(TextQuery);

impl Query {
    fn checked(query: impl Into<TextQuery>) -> PyResult<Self> {
        let query = query.into();
        query.check().map_err(pennon::Error::from).or_raise()?;
        Ok(Self(query))
    }
}

fn each<'a>(queries: &'a [PyRef<'_, Query>]) -> impl Iterator<Item = TextQuery> + 'a {
    queries.iter().map(|query| query.0.clone())
}

#[pymethods]
impl Query {
    #[staticmethod]
    fn parse(text: &str, columns: Vec<String>) -> Self {
        Self(TextQuery::parse(text, columns))
    }

    #[staticmethod]
    fn words(
        text: String,
        column: String,
        boost: f32,
        all_words: bool,
        fuzziness: (u32, u32, usize),
    ) -> PyResult<Self> {
        let (edits, prefix, expansions) = fuzziness;
        let query = MatchQuery::new(text).column(column).boost(boost).all_words(all_words);
        Self::checked(query.fuzziness(edits).prefix_length(prefix).max_expansions(expansions))
    }

    #[staticmethod]
    fn phrase(text: String, column: String, slop: u32) -> PyResult<Self> {
        Self::checked(PhraseQuery::new(text).column(column).slop(slop))
    }

    #[staticmethod]
    fn boolean(
        must: Vec<PyRef<'_, Self>>,
        should: Vec<PyRef<'_, Self>>,
        must_not: Vec<PyRef<'_, Self>>,
    ) -> PyResult<Self> {
        let query = each(&must).fold(BooleanQuery::new(), BooleanQuery::must);
        let query = each(&should).fold(query, BooleanQuery::should);
        Self::checked(each(&must_not).fold(query, BooleanQuery::must_not))
    }

    #[staticmethod]
    fn best_of(queries: Vec<PyRef<'_, Self>>) -> PyResult<Self> {
        Self::checked(TextQuery::best_of(each(&queries)))
    }

    fn demote(&self, negative: &Self, factor: f32) -> PyResult<Self> {
        Self::checked(self.0.clone().demote(negative.0.clone(), factor))
    }

    /// `scan` as a search for this.
    fn search(&self, scan: &Scan, post_filter: bool, indexed_only: bool, with_score: bool) -> Scan {
        let search = scan.scan.clone().search(self.0.clone()).post_filter(post_filter);
        let search = search.indexed_only(indexed_only).with_score(with_score);
        Scan { scan: search, exporters: scan.exporters.clone() }
    }
}

/// Each token's text and position. `settings` is JSON.
#[pyfunction]
pub(crate) fn tokenize(text: &str, settings: &str) -> PyResult<Vec<(String, u32)>> {
    let tokenizer = Tokenizer::new(&TextSettings::from_json(settings).or_raise()?).or_raise()?;
    Ok(tokenizer.tokens(text).into_iter().map(|token| (token.text, token.position)).collect())
}
