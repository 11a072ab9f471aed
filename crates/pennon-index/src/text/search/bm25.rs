//! BM25, written as `weight / (1 + damping)`.
//!
//! Each step of that form is monotonic in floats too, so the least damping of a block bounds its
//! scores exactly, and a block that can only tie with the threshold is skipped.

use crate::text::{B, K1};

/// The statistics of all the documents that are searched together.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Corpus {
    pub(super) documents: u64,
    pub(super) tokens: u64,
}

/// How much each token of a document's length adds to its damping.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Norm(f32);

impl Corpus {
    pub(super) fn add(&mut self, documents: u64, tokens: u64) {
        self.documents = self.documents.saturating_add(documents);
        self.tokens = self.tokens.saturating_add(tokens);
    }

    pub(super) fn norm(self) -> Norm {
        Norm(K1 * B * (self.documents as f64 / self.tokens.max(1) as f64) as f32)
    }

    /// The limit of the score of a token that `holders` documents hold.
    pub(super) fn weight(self, holders: u64) -> f32 {
        let others = self.documents.saturating_sub(holders) as f64;
        ((others + 0.5) / (holders as f64 + 0.5)).ln_1p() as f32 * (K1 + 1.0)
    }
}

impl Norm {
    #[inline]
    pub(super) fn damping(self, frequency: f32, length: f32) -> f32 {
        (K1 * (1.0 - B) + self.0 * length) / frequency
    }
}

#[inline]
pub(super) fn score(weight: f32, damping: f32) -> f32 {
    weight / (1.0 + damping)
}
