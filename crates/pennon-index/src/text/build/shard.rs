//! One thread's part of a partition, in memory.
//!
//! Each token has a log of its occurrences: how many documents on from the last one, which is 0
//! within a document, and then the position if positions are kept. Numbers take 16 bits, so adding
//! one has no branch that is hard to predict. Frequencies are counted when the log is read.

use std::sync::Arc;

use arrow_array::Array;

use crate::Result;
use crate::text::Tokenizer;
use crate::text::codec::Postings;
use crate::text::tokenizer::{Vocabulary, for_each_document};
use crate::text::write::{Documents, Source};

/// Stands before the two halves of a number that is this large or larger.
const ESCAPE: u16 = u16::MAX;

#[derive(Clone, Default)]
struct Log {
    /// Counted from 1, so that the first step is never 0.
    last_document: u32,
    codes: Vec<u16>,
}

impl Log {
    #[inline]
    fn push(&mut self, number: u32) {
        if number < ESCAPE.into() {
            self.codes.push(number as u16);
        } else {
            self.codes.extend([ESCAPE, number as u16, (number >> 16) as u16]);
        }
    }

    #[inline]
    fn numbers(&self) -> impl Iterator<Item = u32> {
        let mut codes = self.codes.iter().map(|&code| u32::from(code));
        std::iter::from_fn(move || match codes.next()? {
            code if code < ESCAPE.into() => Some(code),
            _ => Some(codes.next()? | codes.next()? << 16),
        })
    }
}

pub(super) struct Shard {
    vocabulary: Vocabulary,
    with_position: bool,
    /// By token number.
    logs: Vec<Log>,
    documents: Documents,
    /// The number that its first document has in the partition.
    first_document: u32,
}

impl Shard {
    pub fn new(tokenizer: &Tokenizer, with_position: bool) -> Self {
        let (vocabulary, documents) = (Vocabulary::new(tokenizer.clone()), Documents::default());
        Self { vocabulary, with_position, logs: Vec::new(), documents, first_document: 0 }
    }

    /// Adds each row that has a token.
    pub fn add(&mut self, values: &dyn Array, ids: &[u64]) -> Result<()> {
        let Self { vocabulary, with_position, logs, documents, .. } = self;
        // All of a document's words are looked up before any log is touched, so that the cache
        // misses within each loop overlap.
        let mut found = Vec::new();
        Ok(for_each_document(values, |row, text| {
            found.clear();
            vocabulary.read(text, |token, position| found.push((token, position)));
            if found.is_empty() {
                return;
            }
            documents.ids.push(ids[row]);
            documents.lengths.push(found.len() as u32);
            let document = documents.ids.len() as u32;
            logs.resize_with(vocabulary.tokens().len(), Log::default);
            for &(token, position) in &found {
                let log = &mut logs[token as usize];
                log.push(document - log.last_document);
                log.last_document = document;
                if *with_position {
                    log.push(position);
                }
            }
        })?)
    }

    pub fn documents(&self) -> usize {
        self.documents.ids.len()
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        let codes: usize = self.logs.iter().map(|log| 2 * log.codes.capacity() + 16).sum();
        let logs = size_of::<Log>() * self.logs.capacity();
        self.vocabulary.size() + logs + codes + 12 * self.documents.ids.capacity()
    }

    /// Leaves an empty shard here, and moves the documents to the end of `all`.
    pub fn take(&mut self, tokenizer: &Tokenizer, all: &mut Documents) -> Self {
        let mut full = std::mem::replace(self, Self::new(tokenizer, self.with_position));
        let Documents { ids, lengths } = std::mem::take(&mut full.documents);
        full.first_document = all.ids.len() as u32;
        all.ids.extend(ids);
        all.lengths.extend(lengths);
        full
    }
}

impl Source for Shard {
    fn tokens(&self) -> &[Arc<str>] {
        self.vocabulary.tokens()
    }

    fn weight(&self, list: usize) -> usize {
        self.logs[list].codes.len()
    }

    fn append(&self, list: usize, _: &mut Postings, out: &mut Postings) -> Result<()> {
        let log = &self.logs[list];
        let (mut end, mut frequency) = (out.docs.len(), 0);
        let most = end + log.codes.len().min(log.last_document as usize);
        out.docs.resize(most, 0);
        out.frequencies.resize(most, 0);
        let mut document = self.first_document.wrapping_sub(1);
        let mut numbers = log.numbers();
        while let Some(step) = numbers.next() {
            document = document.wrapping_add(step);
            end += usize::from(step != 0);
            frequency = std::hint::select_unpredictable(step == 0, frequency + 1, 1);
            (out.docs[end - 1], out.frequencies[end - 1]) = (document, frequency);
            if self.with_position {
                out.positions.extend(numbers.next());
            }
        }
        out.docs.truncate(end);
        out.frequencies.truncate(end);
        Ok(())
    }
}
