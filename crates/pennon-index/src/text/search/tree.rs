//! A query of one column in terms of tokens, and its [`Node`] in a partition.

use std::collections::BTreeMap;

use pennon_format::{Error, Result};

use super::bm25::Norm;
use super::fuzzy::Near;
use super::node::Node;
use super::segment::Part;
use super::term::{Term, Word};
use crate::text::query::{Form, MatchQuery};
use crate::text::{TextQuery, Tokenizer};

/// Tokens are named by their places in [`Tokens`].
#[derive(Clone, Debug)]
pub(super) enum Tree {
    /// A token, and what its score is multiplied by.
    Token(usize, f32),
    /// All that a fuzzy word stands for.
    Near(usize, f32),
    Sum {
        required: Vec<Tree>,
        optional: Vec<Tree>,
        excluded: Vec<Tree>,
    },
    /// All the tokens in any order, each with its position, and the slop.
    Phrase(Box<Tree>, Vec<(usize, u32)>, u32),
    Demote(Box<[Tree; 2]>, f32),
}

/// What a query looks up.
#[derive(Clone, Debug, Default)]
pub(super) struct Tokens {
    pub(super) places: BTreeMap<String, usize>,
    /// For each token, whether its positions are needed.
    pub(super) in_phrase: Vec<bool>,
    pub(super) fuzzy: Vec<Fuzzy>,
}

#[derive(Clone, Debug)]
pub(super) struct Fuzzy {
    pub(super) near: Near,
    /// On the first word of a match: the most tokens that its words may stand for together.
    pub(super) budget: Option<usize>,
    /// The tokens that it stands for, once the dictionaries are known.
    pub(super) tokens: Vec<usize>,
}

/// What makes scores the same in every partition.
pub(super) struct Weights {
    pub(super) norm: Norm,
    /// For each token.
    pub(super) weights: Vec<f32>,
}

impl Tokens {
    pub(super) fn add(&mut self, token: String) -> usize {
        let place = *self.places.entry(token).or_insert(self.in_phrase.len());
        self.in_phrase.resize(self.places.len(), false);
        place
    }
}

impl Tree {
    pub(super) fn new(
        query: &TextQuery,
        tokenizer: &Tokenizer,
        tokens: &mut Tokens,
    ) -> Result<Self> {
        let mut each = |queries: &[TextQuery]| {
            queries.iter().map(|query| Self::new(query, tokenizer, tokens)).collect::<Result<_>>()
        };
        Ok(match &query.0 {
            Form::Match(MatchQuery { text, boost, all_words, fuzziness, .. }) => {
                let words = tokenizer.tokens(text).into_iter().map(|token| token.text);
                let clauses = if fuzziness.edits == 0 {
                    Self::counted(words.map(|word| tokens.add(word)).collect(), *boost)
                } else {
                    let mut budget = Some(fuzziness.expansions);
                    let fuzzy = |word: String| {
                        let near = Near::new(&word, *fuzziness);
                        tokens.fuzzy.push(Fuzzy {
                            near,
                            budget: budget.take(),
                            tokens: Vec::new(),
                        });
                        Self::Near(tokens.fuzzy.len() - 1, *boost)
                    };
                    words.map(fuzzy).collect()
                };
                Self::words(clauses, *all_words)
            }
            Form::Phrase(phrase) => {
                let words = tokenizer.tokens(&phrase.text).into_iter();
                let words: Vec<_> = words.map(|it| (tokens.add(it.text), it.position)).collect();
                let all =
                    Self::words(Self::counted(words.iter().map(|it| it.0).collect(), 1.0), true);
                if words.len() < 2 {
                    return Ok(all);
                }
                words.iter().for_each(|(token, _)| tokens.in_phrase[*token] = true);
                Self::Phrase(Box::new(all), words, phrase.slop)
            }
            Form::Boolean(query) => Self::Sum {
                required: each(&query.must)?,
                optional: each(&query.should)?,
                excluded: each(&query.must_not)?,
            },
            Form::Demote(both, factor) => {
                let [positive, negative] =
                    both.each_ref().map(|it| Self::new(it, tokenizer, tokens));
                Self::Demote(Box::new([positive?, negative?]), *factor)
            }
            Form::Best(_) => return Err(Error::invalid("split the query before it is searched")),
        })
    }

    /// Each token once, with its score multiplied by how often it is there.
    fn counted(mut tokens: Vec<usize>, boost: f32) -> Vec<Self> {
        tokens.sort_unstable();
        let runs = tokens.chunk_by(|a, b| a == b);
        runs.map(|run| Self::Token(run[0], boost * run.len() as f32)).collect()
    }

    fn words(clauses: Vec<Self>, all: bool) -> Self {
        let (required, optional) = if all { (clauses, Vec::new()) } else { (Vec::new(), clauses) };
        Self::Sum { required, optional, excluded: Vec::new() }
    }

    /// The same with tokens in place of fuzzy words, and with plain alternatives in one list, where
    /// they are pruned best.
    pub(super) fn expanded(&self, fuzzy: &[Fuzzy]) -> Self {
        let each = |trees: &[Self]| trees.iter().map(|it| it.expanded(fuzzy)).collect::<Vec<_>>();
        match self {
            Self::Token(..) | Self::Phrase(..) => self.clone(),
            Self::Near(word, boost) => {
                let tokens = fuzzy[*word].tokens.iter().map(|token| Self::Token(*token, *boost));
                Self::words(tokens.collect(), false)
            }
            Self::Sum { required, optional, excluded } => {
                let flat =
                    |tree: Self| tree.alternatives().map(<[_]>::to_vec).unwrap_or(vec![tree]);
                let optional = each(optional).into_iter().flat_map(flat).collect();
                Self::Sum { required: each(required), optional, excluded: each(excluded) }
            }
            Self::Demote(both, factor) => {
                Self::Demote(Box::new(both.each_ref().map(|it| it.expanded(fuzzy))), *factor)
            }
        }
    }

    /// The clauses of a query that needs any of them and nothing else.
    pub(super) fn alternatives(&self) -> Option<&[Self]> {
        match self {
            Self::Sum { required, optional, excluded } => {
                (required.is_empty() && excluded.is_empty()).then_some(optional)
            }
            _ => None,
        }
    }

    /// `None` if the partition lacks the tokens for any match.
    pub(super) fn node<'a>(&self, part: &'a Part, weights: &Weights) -> Result<Option<Node<'a>>> {
        let each = |trees: &[Self]| {
            let nodes = trees.iter().filter_map(|tree| tree.node(part, weights).transpose());
            nodes.collect::<Result<Vec<_>>>()
        };
        Ok(match self {
            Self::Token(token, factor) => {
                let Some(list) = &part.lists[*token] else { return Ok(None) };
                let weight = (weights.weights[*token] * factor).min(f32::MAX);
                Some(Node::Term(Term::new(list, weight, weights.norm, &part.docs.lengths)?))
            }
            Self::Near(..) => None,
            Self::Sum { required: all, optional, excluded } => {
                let mut required = each(all)?;
                if required.len() < all.len() {
                    return Ok(None);
                }
                let (mut optional, excluded) = (each(optional)?, each(excluded)?);
                match (required.len() + optional.len(), excluded.len()) {
                    (0, _) | (1, 0) => required.pop().or(optional.pop()),
                    _ => Some(Node::sum(required, optional, excluded)),
                }
            }
            Self::Phrase(all, words, slop) => {
                let word = |&(token, offset): &(usize, u32)| {
                    Some(Word::new(
                        part.lists[token].as_ref()?,
                        part.places[token].as_ref()?,
                        offset,
                    ))
                };
                let both = all.node(part, weights)?.zip(words.iter().map(word).collect());
                both.map(|(all, words)| Node::Phrase(Box::new(all), words, *slop))
            }
            Self::Demote(both, factor) => {
                match (both[0].node(part, weights)?, both[1].node(part, weights)?) {
                    (Some(positive), Some(negative)) => {
                        Some(Node::Demote(Box::new([positive, negative]), *factor))
                    }
                    (positive, _) => positive,
                }
            }
        })
    }
}
