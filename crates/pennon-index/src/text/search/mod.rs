//! Answers full-text queries.
//!
//! A query is [`Split`] by column. The [`Search`] of one column adds up the statistics of all its
//! segments and unindexed rows, so that a score does not depend on where its document lies, and
//! gives a [`Ranking`]. That knows nothing of deletions or moved rows: its caller asks for more
//! candidates if it has to drop some.

mod bm25;
mod fuzzy;
mod list;
mod node;
mod ranking;
mod segment;
mod split;
mod term;
mod tree;
mod unindexed;

use std::collections::BTreeSet;
use std::sync::Arc;

use fst::{IntoStreamer, Streamer};
use futures::future::try_join_all;
use pennon_format::Error as Fault;

use self::bm25::Corpus;
pub use self::ranking::{Candidate, Ranking};
use self::segment::Partition;
pub use self::segment::SegmentReader;
pub use self::split::{Scored, Split};
use self::tree::{Tokens, Tree, Weights};
pub use self::unindexed::{Tokenized, Unindexed};
use super::query::Form;
use super::{TextQuery, TextSettings, Tokenizer};
use crate::Result;

/// A query of one column, turned into that column's tokens. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Search {
    tree: Arc<Tree>,
    tokens: Arc<Tokens>,
    tokenizer: Tokenizer,
    rounds_lengths: bool,
}

impl Search {
    /// Reads `query` as the index that `segment` belongs to reads text. Without an index, words
    /// are runs of letters and digits, just as they are written.
    ///
    /// The columns that the query names play no part. One with [`TextQuery::best_of`] in it has to
    /// be [`Split`] first.
    pub fn new(query: &TextQuery, segment: Option<&SegmentReader>) -> Result<Self> {
        query.check()?;
        let tokenizer = match segment {
            Some(segment) if !segment.settings().with_position && has_phrase(query) => {
                return Err(Fault::invalid(
                    "position is not found but required for phrase queries: create the index \
                     with positions",
                )
                .into());
            }
            Some(segment) => segment.tokenizer().clone(),
            None => Tokenizer::new(&TextSettings {
                max_token_length: None,
                lower_case: false,
                stem: false,
                remove_stop_words: false,
                ascii_folding: false,
                ..TextSettings::default()
            })?,
        };
        let mut tokens = Tokens::default();
        let tree = Arc::new(Tree::new(query, &tokenizer, &mut tokens)?);
        let rounds_lengths = segment.is_some_and(|it| segment::rounds_lengths(it.settings()));
        Ok(Self { tree, tokens: Arc::new(tokens), tokenizer, rounds_lengths })
    }

    /// Whether the query has no token, so that nothing matches it.
    pub fn is_empty(&self) -> bool {
        self.tokens.places.is_empty() && self.tokens.fuzzy.is_empty()
    }

    /// A place for rows that no segment holds. Each thread may fill its own.
    pub fn unindexed(&self) -> Unindexed {
        Unindexed::new(self.clone())
    }

    /// Reads what the query needs of `segments`, and scores them and `unindexed` as one corpus.
    pub async fn rank(
        &self,
        segments: &[SegmentReader],
        unindexed: Vec<Tokenized>,
    ) -> Result<Ranking> {
        let places = segments.iter().enumerate();
        let places =
            places.flat_map(|(at, segment)| (0..segment.partitions()).map(move |p| (at, p)));
        let places: Vec<_> = places.collect();
        let opens: Vec<_> = places.iter().map(|&(at, p)| segments[at].partition(p)).collect();
        let partitions = try_join_all(opens).await?;

        let (mut tokens, mut corpus) = (self.tokens.clone(), Corpus::default());
        partitions.iter().for_each(|each| corpus.add(each.documents.into(), each.tokens));
        unindexed.iter().for_each(|each| corpus.add(each.corpus.documents, each.corpus.tokens));
        if !tokens.fuzzy.is_empty() {
            expand(Arc::make_mut(&mut tokens), &partitions, &unindexed)?;
        }

        let loads = places.iter().zip(&partitions);
        let loads: Vec<_> = loads.map(|(&(at, p), it)| segments[at].part(p, it, &tokens)).collect();
        let stored = try_join_all(loads).await?.into_iter().zip(&places);
        let mut parts: Vec<_> = stored.filter_map(|(part, at)| Some((Some(at.0), part?))).collect();
        parts.extend(unindexed.into_iter().map(|rows| (None, rows.into_part(&tokens))));

        let weight = |token: usize| {
            let lists = parts.iter().filter_map(|(_, part)| part.lists[token].as_ref());
            corpus.weight(lists.map(|list| u64::from(list.len())).sum())
        };
        let weights = (0..tokens.places.len()).map(weight).collect();
        Ok(Ranking {
            tree: self.tree.expanded(&tokens.fuzzy),
            weights: Weights { norm: corpus.norm(), weights },
            parts,
            folders: segments.iter().map(|segment| segment.folder.clone()).collect(),
        })
    }
}

fn has_phrase(query: &TextQuery) -> bool {
    matches!(query.0, Form::Phrase(_)) || query.clauses().any(has_phrase)
}

/// Gives each fuzzy word the first tokens, in byte order over all the documents, that are near it.
fn expand(
    tokens: &mut Tokens,
    partitions: &[Arc<Partition>],
    unindexed: &[Tokenized],
) -> Result<()> {
    let (mut words, mut left) = (std::mem::take(&mut tokens.fuzzy), 0);
    for word in &mut words {
        left = word.budget.unwrap_or(left);
        let mut found = BTreeSet::new();
        for partition in partitions {
            partition.look_up(|all| {
                let mut near = all.search(&word.near).into_stream();
                for _ in 0..left {
                    let Some((token, _)) = near.next() else { break };
                    found.extend(str::from_utf8(token).map(String::from));
                }
            })?;
        }
        let others = unindexed.iter().flat_map(|rows| rows.lists.keys());
        found.extend(others.filter(|token| word.near.accepts(token)).map(|it| it.to_string()));
        word.tokens = found.into_iter().take(left).map(|token| tokens.add(token)).collect();
        left -= word.tokens.len();
    }
    tokens.fuzzy = words;
    Ok(())
}
