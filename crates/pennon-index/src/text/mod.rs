//! The full-text index, which pylance calls INVERTED.
//!
//! A segment is a header and any number of partitions. A partition indexes some of the documents
//! on its own: a dictionary of tokens, a posting list for each, and the id and length of each
//! document. A row with no token is no document.

mod build;
mod codec;
mod header;
mod merge;
mod names;
mod query;
mod read;
mod search;
mod settings;
mod tokenizer;
mod write;

pub(crate) use self::build::builder;
pub use self::header::statistics;
pub(crate) use self::merge::merge;
pub use self::query::{BooleanQuery, MatchQuery, PhraseQuery, TextQuery};
pub use self::search::{
    Candidate, Ranking, Scored, Search, SegmentReader, Split, Tokenized, Unindexed,
};
pub use self::settings::TextSettings;
pub use self::tokenizer::{Token, Tokenizer};

/// The parameters of BM25, for the scores that are stored and those of a search.
const K1: f32 = 1.2;
const B: f32 = 0.75;
