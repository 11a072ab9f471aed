//! Indexes rows for one query: it counts all their tokens, and keeps only those that may match.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow_array::Array;
use pennon_format::Error as Fault;

use super::Search;
use super::bm25::Corpus;
use super::list::List;
use super::segment::{Docs, Part, scored_length};
use super::tree::Tokens;
use crate::Result;
use crate::text::codec::Postings;
use crate::text::tokenizer::{Vocabulary, for_each_document};

/// Takes rows that no segment holds. Made by [`Search::unindexed`].
pub struct Unindexed {
    search: Search,
    vocabulary: Vocabulary,
    /// For each token of the vocabulary, its place in `lists` if the query may need it.
    slots: Vec<Option<u32>>,
    lists: Vec<(Arc<str>, Postings)>,
    corpus: Corpus,
    ids: Vec<u64>,
    lengths: Vec<f32>,
}

/// What a query needs of some rows that no segment holds. Made by [`Unindexed::finish`].
pub struct Tokenized {
    pub(super) corpus: Corpus,
    pub(super) lists: BTreeMap<Arc<str>, Postings>,
    docs: Docs,
}

impl Unindexed {
    pub(super) fn new(search: Search) -> Self {
        let (slots, lists, corpus, ids, lengths) = Default::default();
        let vocabulary = Vocabulary::new(search.tokenizer.clone());
        Self { search, vocabulary, slots, lists, corpus, ids, lengths }
    }

    /// Adds rows, with the id of each.
    pub fn push(&mut self, values: &dyn Array, ids: &[u64]) -> Result<()> {
        if values.len() != ids.len() || u32::try_from(self.ids.len() + ids.len()).is_err() {
            return Err(Fault::invalid("each row needs an id, and at most 2³² fit").into());
        }
        let (mut tokens, wanted) = (Vec::new(), self.search.tokens.clone());
        let with_positions = wanted.in_phrase.contains(&true);
        Ok(for_each_document(values, |row, text| {
            tokens.clear();
            self.vocabulary.read(text, |token, position| tokens.push((token, position)));
            for token in &self.vocabulary.tokens()[self.slots.len()..] {
                let needed = wanted.places.contains_key(&**token)
                    || wanted.fuzzy.iter().any(|word| word.near.accepts(token));
                self.slots.push(needed.then_some(self.lists.len() as u32));
                self.lists.extend(needed.then(|| (token.clone(), Postings::default())));
            }
            self.corpus.add(u64::from(!tokens.is_empty()), tokens.len() as u64);

            let (doc, mut kept) = (self.ids.len() as u32, false);
            for &(token, position) in &tokens {
                let Some(slot) = self.slots[token as usize] else { continue };
                let Postings { docs, frequencies, positions } = &mut self.lists[slot as usize].1;
                match frequencies.last_mut() {
                    Some(frequency) if docs.last() == Some(&doc) => *frequency += 1,
                    _ => {
                        docs.push(doc);
                        frequencies.push(1);
                    }
                }
                positions.extend(with_positions.then_some(position));
                kept = true;
            }
            if kept {
                self.ids.push(ids[row]);
                self.lengths.push(scored_length(tokens.len() as u32, self.search.rounds_lengths));
            }
        })?)
    }

    /// Lets go of the words that the query does not need.
    pub fn finish(self) -> Tokenized {
        let docs = Docs { ids: self.ids.into(), lengths: self.lengths };
        Tokenized { corpus: self.corpus, lists: self.lists.into_iter().collect(), docs }
    }
}

impl Tokenized {
    pub(super) fn into_part(mut self, tokens: &Tokens) -> Part {
        let count = tokens.places.len();
        let (mut lists, mut places) = (vec![None; count], vec![None; count]);
        for (token, &place) in &tokens.places {
            if let Some((list, positions)) = self.lists.remove(&token[..]).map(List::plain) {
                (lists[place], places[place]) = (Some(list.into()), Some(positions.into()));
            }
        }
        Part { docs: Arc::new(self.docs), lists, places }
    }
}

impl fmt::Debug for Unindexed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Unindexed").field(&self.corpus).finish()
    }
}

impl fmt::Debug for Tokenized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tokenized").field(&self.corpus).finish()
    }
}
