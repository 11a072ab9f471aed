//! The full-text index.

#![allow(dead_code, unused_imports)] // PENDING

mod build;
mod codec;
mod header;
mod names;
mod query;
mod read;
mod search;
mod settings;
mod tokenizer;
mod write;

pub(crate) use self::build::builder;
pub use self::query::{BooleanQuery, MatchQuery, PhraseQuery, TextQuery};
pub use self::search::{
    Candidate, Ranking, Scored, Search, SegmentReader, Split, Tokenized, Unindexed,
};
pub use self::settings::TextSettings;
pub use self::tokenizer::{Token, Tokenizer};
use crate::{BuildOptions, Folder, Input, Result, SegmentBuilder, StoredFile};

fn pending<T>() -> Result<T> {
    Err(pennon_format::Error::unsupported("full-text indexes").into()) // PENDING
}

pub(crate) async fn merge(
    _: &TextSettings,
    _: Vec<Input>,
    _: Folder,
    _: &BuildOptions,
) -> Result<Vec<StoredFile>> {
    pending()
}
