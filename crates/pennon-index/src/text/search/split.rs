//! Cuts a query into parts that each lie in one column, and joins what the parts have found.
//!
//! Columns number their documents apart, so rows are joined by the caller's ids.

use foldhash::{HashMap, HashMapExt};
use pennon_format::{Error as Fault, Result};

use crate::text::query::{BooleanQuery, Form, MatchQuery, PhraseQuery, TextQuery};

/// A row's id and its score.
pub type Scored = (u64, f32);

/// A query's parts, and how their rows are joined.
#[derive(Debug)]
pub struct Split {
    parts: Vec<(String, TextQuery)>,
    join: Join,
}

#[derive(Debug)]
enum Join {
    Part(usize),
    Boolean { must: Vec<Join>, should: Vec<Join>, must_not: Vec<Join> },
    Demote(Box<[Join; 2]>, f32),
    Best(Vec<Join>),
}

impl Split {
    /// `indexed` has each column with an index, and whether that has positions. They stand in
    /// wherever the query names no column.
    pub fn new(query: &TextQuery, indexed: &[(String, bool)]) -> Result<Self> {
        query.check()?;
        let mut parts = Vec::new();
        let join = cut(&with_columns(query, indexed)?, &mut parts);
        Ok(Self { parts, join })
    }

    /// Whether `query` leaves a column to be chosen among the indexed ones.
    pub fn needs_columns(query: &TextQuery) -> bool {
        matches!(leaf_column(query), Some(None)) || query.clauses().any(Self::needs_columns)
    }

    /// Each part's column and query.
    pub fn parts(&self) -> &[(String, TextQuery)] {
        &self.parts
    }

    /// Whether the best rows are among as many best rows of each part. If not, all are needed.
    pub fn keeps_the_best(&self) -> bool {
        self.join.keeps_the_best()
    }

    /// The query's rows, best first, given each part's in that order.
    pub fn join(&self, mut found: Vec<Vec<Scored>>) -> Vec<Scored> {
        let mut rows = self.join.run(&mut found);
        // Stable, so that ties stand in an order that no limit changes.
        rows.sort_by(|a, b| b.1.total_cmp(&a.1));
        rows
    }
}

fn leaf_column(query: &TextQuery) -> Option<Option<&str>> {
    match &query.0 {
        Form::Match(MatchQuery { column, .. }) | Form::Phrase(PhraseQuery { column, .. }) => {
            Some(column.as_deref())
        }
        _ => None,
    }
}

fn with_columns(query: &TextQuery, indexed: &[(String, bool)]) -> Result<TextQuery> {
    let one = |query| with_columns(query, indexed);
    let each = |queries| <[TextQuery]>::iter(queries).map(one).collect::<Result<Vec<_>>>();
    Ok(match &query.0 {
        Form::Boolean(BooleanQuery { must, should, must_not }) => {
            BooleanQuery { must: each(must)?, should: each(should)?, must_not: each(must_not)? }
                .into()
        }
        Form::Demote(both, factor) => one(&both[0])?.demote(one(&both[1])?, *factor),
        Form::Best(queries) => TextQuery::best_of(each(queries)?),
        _ if leaf_column(query) != Some(None) => query.clone(),
        _ if indexed.is_empty() => {
            return Err(Fault::invalid(
                "a search has to name its column unless an INVERTED index has been created",
            ));
        }
        Form::Match(words) => {
            TextQuery::best_of(indexed.iter().map(|(path, _)| words.clone().column(path)))
        }
        Form::Phrase(phrase) => {
            // If no index has positions, the search of the first says so.
            let any = indexed.iter().any(|(_, positions)| *positions);
            let fit = indexed.iter().filter(|(_, positions)| *positions == any);
            TextQuery::best_of(fit.map(|(path, _)| phrase.clone().column(path)))
        }
    })
}

/// The column of a query that one search can answer.
fn only_column(query: &TextQuery) -> Option<&str> {
    if let Form::Best(_) = query.0 {
        return None;
    }
    leaf_column(query).unwrap_or_else(|| {
        let mut columns = query.clauses().map(only_column);
        columns.next()?.filter(|first| columns.all(|column| column == Some(first)))
    })
}

fn cut(query: &TextQuery, parts: &mut Vec<(String, TextQuery)>) -> Join {
    let mut each = |queries: &[TextQuery]| queries.iter().map(|query| cut(query, parts)).collect();
    match (&query.0, only_column(query)) {
        (Form::Best(queries), _) => Join::Best(each(queries)),
        (Form::Boolean(BooleanQuery { must, should, must_not }), None) => {
            Join::Boolean { must: each(must), should: each(should), must_not: each(must_not) }
        }
        (Form::Demote(both, factor), None) => {
            Join::Demote(Box::new(both.each_ref().map(|query| cut(query, parts))), *factor)
        }
        (_, column) => {
            parts.push((column.unwrap_or_default().into(), query.clone()));
            Join::Part(parts.len() - 1)
        }
    }
}

impl Join {
    fn keeps_the_best(&self) -> bool {
        match self {
            Self::Part(_) => true,
            Self::Best(joins) => joins.iter().all(Self::keeps_the_best),
            Self::Boolean { .. } | Self::Demote(..) => false,
        }
    }

    fn run(&self, found: &mut [Vec<Scored>]) -> Vec<Scored> {
        match self {
            Self::Part(part) => std::mem::take(&mut found[*part]),
            Self::Best(joins) => {
                let mut rows: Vec<_> = joins.iter().flat_map(|join| join.run(found)).collect();
                rows.sort_by(|a, b| b.1.total_cmp(&a.1));
                fold(rows, |best, _| best)
            }
            Self::Demote(both, factor) => {
                let (mut rows, negative) = (both[0].run(found), both[1].by_id(found));
                for (id, score) in &mut rows {
                    *score -= negative.get(id).map_or(0.0, |negative| factor * negative);
                }
                rows
            }
            Self::Boolean { must, should, must_not } => {
                let (mut rows, required, optional) = match must.split_first() {
                    Some((first, rest)) => (first.run(found), rest, &should[..]),
                    None => {
                        let rows = should.iter().flat_map(|join| join.run(found)).collect();
                        (fold(rows, |a, b| a + b), &[][..], &[][..])
                    }
                };
                for other in required.iter().map(|join| join.by_id(found)) {
                    rows.retain_mut(|(id, score)| other.get(id).map(|s| *score += s).is_some());
                }
                for other in optional.iter().map(|join| join.by_id(found)) {
                    rows.iter_mut().for_each(|(id, score)| *score += other.get(id).unwrap_or(&0.0));
                }
                for other in must_not.iter().map(|join| join.by_id(found)) {
                    rows.retain(|(id, _)| !other.contains_key(id));
                }
                rows
            }
        }
    }

    fn by_id(&self, found: &mut [Vec<Scored>]) -> HashMap<u64, f32> {
        self.run(found).into_iter().collect()
    }
}

/// Each id once, where it first stands.
fn fold(rows: Vec<Scored>, join: impl Fn(f32, f32) -> f32) -> Vec<Scored> {
    let (mut places, mut folded) = (HashMap::with_capacity(rows.len()), Vec::<Scored>::new());
    for (id, score) in rows {
        let place = *places.entry(id).or_insert(folded.len());
        match folded.get_mut(place) {
            Some((_, known)) => *known = join(*known, score),
            None => folded.push((id, score)),
        }
    }
    folded
}
