//! Full-text queries, as callers state them.

use pennon_format::{Error as Fault, Result};

/// Queries are walked by recursion, so their depth is bounded.
const DEEPEST: usize = 64;

/// A full-text query. Made by `into()` from a [`MatchQuery`], a [`PhraseQuery`], a
/// [`BooleanQuery`] or a string, which is [parsed](Self::parse).
#[derive(Clone, Debug, PartialEq)]
pub struct TextQuery(pub(super) Form);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    Match(MatchQuery),
    Phrase(PhraseQuery),
    Boolean(BooleanQuery),
    /// The positive query and the negative one.
    Demote(Box<[TextQuery; 2]>, f32),
    Best(Vec<TextQuery>),
}

/// Finds the rows that hold any of some words. A row's score is the sum of their BM25 scores.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct MatchQuery {
    pub(super) text: String,
    pub(super) column: Option<String>,
    pub(super) boost: f32,
    pub(super) all_words: bool,
    pub(super) fuzziness: Fuzziness,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Fuzziness {
    pub(super) edits: u32,
    pub(super) prefix: u32,
    pub(super) expansions: usize,
}

/// Finds the rows that hold some words in order. They score as in a [`MatchQuery`].
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct PhraseQuery {
    pub(super) text: String,
    pub(super) column: Option<String>,
    pub(super) slop: u32,
}

/// Joins queries. A row's score is the sum of those that it matches.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct BooleanQuery {
    pub(super) must: Vec<TextQuery>,
    pub(super) should: Vec<TextQuery>,
    pub(super) must_not: Vec<TextQuery>,
}

impl MatchQuery {
    /// Looks for the words of `text` in every indexed column. The best column gives the score.
    pub fn new(text: impl Into<String>) -> Self {
        let fuzziness = Fuzziness { edits: 0, prefix: 0, expansions: 50 };
        Self { text: text.into(), column: None, boost: 1.0, all_words: false, fuzziness }
    }

    /// Looks only in this column, which needs no index.
    pub fn column(self, path: impl Into<String>) -> Self {
        Self { column: Some(path.into()), ..self }
    }

    /// Multiplies the scores.
    pub fn boost(self, boost: f32) -> Self {
        Self { boost, ..self }
    }

    /// Whether a row has to hold every word.
    pub fn all_words(self, all_words: bool) -> Self {
        Self { all_words, ..self }
    }

    /// Lets a word stand for all within this many insertions, deletions and substitutions.
    pub fn fuzziness(mut self, edits: u32) -> Self {
        self.fuzziness.edits = edits;
        self
    }

    /// With [`fuzziness`](Self::fuzziness), this many characters at a word's start must be right.
    pub fn prefix_length(mut self, characters: u32) -> Self {
        self.fuzziness.prefix = characters;
        self
    }

    /// With [`fuzziness`](Self::fuzziness), the most words that the query stands for: 50 by default.
    pub fn max_expansions(mut self, words: usize) -> Self {
        self.fuzziness.expansions = words;
        self
    }
}

impl PhraseQuery {
    /// Looks for `text` in every column whose index has positions. The best gives the score.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), column: None, slop: 0 }
    }

    /// Looks only in this column, which needs an index with positions, or no index.
    pub fn column(self, path: impl Into<String>) -> Self {
        Self { column: Some(path.into()), ..self }
    }

    /// Lets up to this many other words stand in each gap between the phrase's.
    pub fn slop(self, slop: u32) -> Self {
        Self { slop, ..self }
    }
}

impl BooleanQuery {
    /// A query with no clause yet. It needs a [`must`](Self::must) or a [`should`](Self::should).
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a query that rows have to match.
    pub fn must(mut self, query: impl Into<TextQuery>) -> Self {
        self.must.push(query.into());
        self
    }

    /// Adds a query that adds to the score. Without a `must`, rows have to match one of these.
    pub fn should(mut self, query: impl Into<TextQuery>) -> Self {
        self.should.push(query.into());
        self
    }

    /// Adds a query that rows must not match.
    pub fn must_not(mut self, query: impl Into<TextQuery>) -> Self {
        self.must_not.push(query.into());
        self
    }
}

impl TextQuery {
    /// What a user typed: a phrase if all of it is in double quotes, and else words to match.
    /// The best of `columns` gives the score, and none means every indexed column.
    pub fn parse(text: &str, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        let quoted = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let within = |column: Option<String>| match quoted {
            Some(phrase) => PhraseQuery { column, ..PhraseQuery::new(phrase) }.into(),
            None => MatchQuery { column, ..MatchQuery::new(text) }.into(),
        };
        let each: Vec<Self> = columns.into_iter().map(|path| within(Some(path.into()))).collect();
        if each.is_empty() { within(None) } else { Self::best_of(each) }
    }

    /// The rows that match any of `queries`, each with the highest of its scores.
    pub fn best_of(queries: impl IntoIterator<Item: Into<Self>>) -> Self {
        match <[Self; 1]>::try_from(queries.into_iter().map(Into::into).collect::<Vec<_>>()) {
            Ok([only]) => only,
            Err(queries) => Self(Form::Best(queries)),
        }
    }

    /// The same rows. Those that match `negative` too lose `factor` times its score.
    #[must_use]
    pub fn demote(self, negative: impl Into<Self>, factor: f32) -> Self {
        Self(Form::Demote(Box::new([self, negative.into()]), factor))
    }

    /// Fails if no table could answer this.
    pub fn check(&self) -> Result<()> {
        self.check_below(DEEPEST)
    }

    fn check_below(&self, levels: usize) -> Result<()> {
        let is_factor = |factor: f32| factor.is_finite() && factor >= 0.0;
        let fault = match &self.0 {
            _ if levels == 0 => format!("a query may be nested only {DEEPEST} deep"),
            Form::Match(MatchQuery { boost, .. }) | Form::Demote(_, boost)
                if !is_factor(*boost) =>
            {
                format!("a boost must be finite and non-negative, not {boost}")
            }
            Form::Boolean(query) if query.must.is_empty() && query.should.is_empty() => {
                "a boolean query needs at least one should/must query".into()
            }
            Form::Best(queries) if queries.is_empty() => "the query names no column".into(),
            _ => return self.clauses().try_for_each(|clause| clause.check_below(levels - 1)),
        };
        Err(Fault::invalid(fault))
    }

    pub(super) fn clauses(&self) -> impl Iterator<Item = &Self> {
        let lists: [&[Self]; 3] = match &self.0 {
            Form::Match(_) | Form::Phrase(_) => [&[]; 3],
            Form::Boolean(query) => [&query.must, &query.should, &query.must_not],
            Form::Demote(both, _) => [&**both, &[], &[]],
            Form::Best(queries) => [queries, &[], &[]],
        };
        lists.into_iter().flatten()
    }
}

impl From<MatchQuery> for TextQuery {
    fn from(query: MatchQuery) -> Self {
        Self(Form::Match(query))
    }
}

impl From<PhraseQuery> for TextQuery {
    fn from(query: PhraseQuery) -> Self {
        Self(Form::Phrase(query))
    }
}

impl From<BooleanQuery> for TextQuery {
    fn from(query: BooleanQuery) -> Self {
        Self(Form::Boolean(query))
    }
}

impl From<&str> for TextQuery {
    fn from(text: &str) -> Self {
        Self::parse(text, [""; 0])
    }
}

impl From<String> for TextQuery {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}
