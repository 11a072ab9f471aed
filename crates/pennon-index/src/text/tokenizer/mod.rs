//! Turns text into the tokens that pylance makes of it.
//!
//! Text is split into words. A word's position is its ordinal, so one that is removed leaves a gap.
//! Each word is then, in this order: dropped if too long, put in lower case, stemmed, dropped if a
//! stop word, and folded to ASCII.

mod documents;
mod fold;
mod languages;
mod split;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashSet;
use frostem::Stemmer;
use pennon_format::{Error, Result};

use super::TextSettings;
pub(crate) use documents::{for_each_document, is_text};
use split::Splitter;
pub(crate) use vocabulary::Vocabulary;

/// A word as an index holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// The word after stemming and the other steps.
    pub text: String,
    /// How many words stand before it, with those that were removed.
    pub position: u32,
}

/// Splits and normalises text as some [`TextSettings`] say. It is cheap to clone.
#[derive(Clone)]
pub struct Tokenizer {
    splitter: Splitter,
    /// Words of this many bytes or more are dropped.
    limit: usize,
    lower_case: bool,
    stemmer: Option<Stemmer>,
    stop_words: Arc<HashSet<Cow<'static, str>>>,
    ascii_folding: bool,
}

impl Tokenizer {
    /// Fails as unsupported where pennon cannot make the same tokens as pylance.
    pub fn new(settings: &TextSettings) -> Result<Self> {
        let splitter = match settings.base_tokenizer.as_str() {
            "simple" => Splitter::Simple,
            "whitespace" => Splitter::Whitespace,
            "raw" => Splitter::Raw,
            other => {
                return Err(Error::unsupported(format_args!(
                    "base_tokenizer {other:?} is not supported; use simple, whitespace or raw"
                )));
            }
        };
        let language = languages::find(&settings.language)?;
        let stop_words = match &settings.custom_stop_words {
            _ if !settings.remove_stop_words => HashSet::default(),
            Some(words) => words.iter().cloned().map(Cow::Owned).collect(),
            None => language.stop_words()?.map(Cow::Borrowed).collect(),
        };
        Ok(Self {
            splitter,
            limit: settings.max_token_length.map_or(usize::MAX, |limit| limit as usize),
            lower_case: settings.lower_case,
            stemmer: settings.stem.then(|| language.stemmer()),
            stop_words: Arc::new(stop_words),
            ascii_folding: settings.ascii_folding,
        })
    }

    /// The tokens of `text`, in order.
    pub fn tokens(&self, text: &str) -> Vec<Token> {
        let mut tokens = Vec::new();
        self.splitter.split(text, |word, position| {
            tokens.extend(self.normalise(&text[word]).map(|text| Token { text, position }));
        });
        tokens
    }

    /// The token for one word, if it has one.
    fn normalise(&self, word: &str) -> Option<String> {
        if word.len() >= self.limit {
            return None;
        }
        let mut token = match (self.lower_case, word.is_ascii()) {
            (false, _) => word.to_owned(),
            (true, true) => word.to_ascii_lowercase(),
            // `str::to_lowercase` would treat a final sigma apart.
            (true, false) => word.chars().flat_map(char::to_lowercase).collect(),
        };
        if let Some(stem) = self.stemmer.map(|stemmer| stemmer.stem(&token))
            && stem != token
        {
            token = stem.into_owned();
        }
        if self.stop_words.contains(token.as_str()) {
            return None;
        }
        Some(if self.ascii_folding && !token.is_ascii() { fold::fold(&token) } else { token })
    }
}

impl std::fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tokenizer").field("splitter", &self.splitter).finish_non_exhaustive()
    }
}
