//! Tokenizes many documents, normalising each distinct word once.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::Tokenizer;

/// Stands for the token of a word that has none.
const REMOVED: u32 = u32::MAX;

/// A tokenizer that numbers tokens from 0 as it meets them, and remembers each word's number.
pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    /// Words of under 16 bytes, by [`short_key`].
    short: HashMap<(u64, u64), u32>,
    long: HashMap<Box<str>, u32>,
    ids: HashMap<Arc<str>, u32>,
    tokens: Vec<Arc<str>>,
    /// What the strings above take on the heap.
    text_bytes: usize,
}

impl Vocabulary {
    pub fn new(tokenizer: Tokenizer) -> Self {
        let (short, long, ids) = Default::default();
        Self { tokenizer, short, long, ids, tokens: Vec::new(), text_bytes: 0 }
    }

    /// Calls `token` with the number and the position of each token of `text`.
    #[inline]
    pub fn read(&mut self, text: &str, mut token: impl FnMut(u32, u32)) {
        self.tokenizer.splitter.split(text, |word, position| {
            let key = short_key(text.as_bytes(), word.clone());
            let id = match key.and_then(|key| self.short.get(&key)) {
                Some(&id) => id,
                None => self.look_further(&text[word], key),
            };
            if id != REMOVED {
                token(id, position);
            }
        });
    }

    #[inline(never)]
    fn look_further(&mut self, word: &str, key: Option<(u64, u64)>) -> u32 {
        if word.len() >= self.tokenizer.limit {
            return REMOVED;
        }
        if let Some(&id) = key.map_or_else(|| self.long.get(word), |_| None) {
            return id;
        }
        let id = self.tokenizer.normalise(word).map_or(REMOVED, |token| self.intern(&token));
        if let Some(key) = key {
            self.short.insert(key, id);
        } else {
            self.text_bytes += word.len() + 16;
            self.long.insert(word.into(), id);
        }
        id
    }

    /// The number of a token, which gets the next one if it is new.
    pub fn intern(&mut self, token: &str) -> u32 {
        if let Some(&id) = self.ids.get(token) {
            return id;
        }
        let (id, token) = (self.tokens.len() as u32, Arc::<str>::from(token));
        self.text_bytes += token.len() + 32;
        self.ids.insert(token.clone(), id);
        self.tokens.push(token);
        id
    }

    /// The tokens so far, by number.
    pub fn tokens(&self) -> &[Arc<str>] {
        &self.tokens
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        let entries = self.short.capacity() + self.long.capacity() + self.ids.capacity();
        self.text_bytes + 29 * entries + 16 * self.tokens.capacity()
    }
}

/// A word of under 16 bytes and its length, as one number. It reads 16 bytes where the text has
/// them, so that the word's length decides no branch.
#[inline]
fn short_key(text: &[u8], word: Range<usize>) -> Option<(u64, u64)> {
    let length = word.len();
    if length >= 16 {
        return None;
    }
    let bytes = text[word.start..].first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..length].copy_from_slice(&text[word]);
        padded
    });
    let key = u128::from_le_bytes(bytes) & ((1 << (8 * length)) - 1) | (length as u128) << 120;
    Some((key as u64, (key >> 64) as u64))
}
