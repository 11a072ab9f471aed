//! The choices that a text index is built with, and their two stored forms.
//!
//! The JSON in a segment's files has them all. The details in the manifest lack the custom stop
//! words, so a tokenizer is always made from the JSON.

use arrow_schema::DataType;
use pennon_format::{Error, Result};
use prost::Message;
use serde_json::{Map, Value, json};

use super::codec::{Layout, Positions, Tail};
use super::tokenizer::{Tokenizer, is_text};

/// How text becomes tokens, and what is stored of them. Names and defaults are pylance's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TextSettings {
    /// What a word is: a run of letters and digits (`simple`, the default), anything between ASCII
    /// white space (`whitespace`), or the whole value (`raw`).
    pub base_tokenizer: String,
    /// The language to stem, `English` by default. Only English has stop words built in.
    pub language: String,
    /// Whether to store positions, which phrase queries need. Off by default.
    pub with_position: bool,
    /// Words of this many bytes or more are dropped. The default is 40.
    pub max_token_length: Option<u32>,
    /// Whether to put words in lower case. On by default.
    pub lower_case: bool,
    /// Whether to reduce words to their stems. On by default.
    pub stem: bool,
    /// Whether to drop stop words. They are compared with the stems. On by default.
    pub remove_stop_words: bool,
    /// Stop words to use in place of the language's.
    pub custom_stop_words: Option<Vec<String>>,
    /// Whether to replace letters such as `é` with their nearest ASCII. On by default.
    pub ascii_folding: bool,
    /// The documents in a block of a posting list: 128, the default, or 256.
    pub block_size: u32,
    /// The format of the posting lists: 1, 2 or 3. The default is 2, or 3 for blocks of 256.
    pub format_version: Option<u32>,
    /// These have no effect here, but the segments of an index must agree on them.
    pub(super) min_ngram_length: u32,
    pub(super) max_ngram_length: u32,
    pub(super) prefix_only: bool,
}

impl Default for TextSettings {
    fn default() -> Self {
        Self {
            base_tokenizer: "simple".into(),
            language: "English".into(),
            with_position: false,
            max_token_length: Some(40),
            lower_case: true,
            stem: true,
            remove_stop_words: true,
            custom_stop_words: None,
            ascii_folding: true,
            block_size: 128,
            format_version: None,
            min_ngram_length: 3,
            max_ngram_length: 3,
            prefix_only: false,
        }
    }
}

/// Switches of pylance's `code` tokenizer.
const CODE_SWITCHES: [&str; 4] =
    ["split_identifiers", "split_on_numerics", "preserve_original", "index_operators"];

impl TextSettings {
    /// Reads a JSON object with pylance's names. Those that it lacks keep their defaults.
    ///
    /// A value of the wrong type is invalid input. An unknown name is unsupported, as is a
    /// tokenizer that pennon cannot reproduce.
    pub fn from_json(json: &str) -> Result<Self> {
        let object: Map<String, Value> = serde_json::from_str(json).map_err(|error| {
            Error::invalid(format_args!("text settings must be a JSON object: {error}"))
        })?;
        let mut settings = Self::default();
        object.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        settings.validate()?;
        Ok(settings)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        let wrong = |wanted| Error::invalid(format_args!("{name} must be {wanted}, not {value}"));
        let flag = || value.as_bool().ok_or_else(|| wrong("true or false"));
        let text = || value.as_str().map(String::from).ok_or_else(|| wrong("a string"));
        let number = || {
            let number = value.as_u64().and_then(|number| u32::try_from(number).ok());
            number.ok_or_else(|| wrong("a whole number that fits 32 bits"))
        };
        let optional_number = || (!value.is_null()).then(number).transpose();
        match name {
            "base_tokenizer" => self.base_tokenizer = text()?,
            "language" => self.language = text()?,
            "with_position" => self.with_position = flag()?,
            "max_token_length" => self.max_token_length = optional_number()?,
            "lower_case" => self.lower_case = flag()?,
            "stem" => self.stem = flag()?,
            "remove_stop_words" => self.remove_stop_words = flag()?,
            "custom_stop_words" => {
                let words = serde_json::from_value(value.clone());
                self.custom_stop_words = words.map_err(|_| wrong("a list of strings"))?;
            }
            "ascii_folding" => self.ascii_folding = flag()?,
            "block_size" => self.block_size = optional_number()?.unwrap_or(128),
            "format_version" => self.format_version = optional_number()?,
            "min_ngram_length" => self.min_ngram_length = number()?,
            "max_ngram_length" => self.max_ngram_length = number()?,
            "prefix_only" => self.prefix_only = flag()?,
            "lance_tokenizer" if value.is_null() || value == "text" => {}
            _ if CODE_SWITCHES.contains(&name) && (value.is_null() || value == false) => {}
            _ => {
                let message = format_args!("the text setting {name:?} = {value} is not supported");
                return Err(Error::unsupported(message));
            }
        }
        Ok(())
    }

    /// The JSON object that [`TextSettings::from_json`] reads.
    pub fn to_json(&self) -> String {
        let mut object = self.params();
        if let Some(version) = self.format_version {
            object["format_version"] = version.into();
        }
        object.to_string()
    }

    /// The object that a segment stores. It has no format, which stands beside it.
    pub(crate) fn params(&self) -> Value {
        let mut object = json!({
            "lance_tokenizer": "text",
            "base_tokenizer": self.base_tokenizer,
            "language": self.language,
            "with_position": self.with_position,
            "max_token_length": self.max_token_length,
            "lower_case": self.lower_case,
            "stem": self.stem,
            "remove_stop_words": self.remove_stop_words,
            "custom_stop_words": self.custom_stop_words,
            "ascii_folding": self.ascii_folding,
            "min_ngram_length": self.min_ngram_length,
            "max_ngram_length": self.max_ngram_length,
            "prefix_only": self.prefix_only,
            "block_size": self.block_size,
        });
        CODE_SWITCHES.into_iter().for_each(|name| object[name] = false.into());
        object
    }

    /// The format that segments are written in, which is also their entry's `index_version`.
    pub fn index_version(&self) -> u32 {
        self.format_version.unwrap_or(if self.block_size == 256 { 3 } else { 2 })
    }

    fn validate(&self) -> Result<()> {
        match (self.block_size, self.index_version()) {
            (128, 1..=3) | (256, 3) => Tokenizer::new(self).map(drop),
            (256, 1 | 2) => Err(Error::invalid("block_size 256 needs format_version 3")),
            (128 | 256, other) => {
                Err(Error::invalid(format_args!("format_version must be 1, 2 or 3, not {other}")))
            }
            (other, _) => {
                Err(Error::invalid(format_args!("block_size must be 128 or 256, not {other}")))
            }
        }
    }

    /// Refuses settings that cannot be built, and a column that is not text.
    pub(crate) fn check(&self, column: &DataType) -> crate::Result<()> {
        if !is_text(column) {
            let message = format_args!("INVERTED needs strings or lists of strings, not {column}");
            return Err(Error::invalid(message).into());
        }
        Ok(self.validate()?)
    }

    /// How segments are written.
    pub(crate) fn layout(&self) -> Layout {
        let (tail, positions) = match self.index_version() {
            1 => (Tail::Fixed, Positions::PerDocument),
            _ => (Tail::Varint, Positions::Shared { packed: true }),
        };
        let positions = self.with_position.then_some(positions);
        Layout { block: self.block_size as usize, tail, positions }
    }

    /// The details message of a segment's manifest entry.
    pub(crate) fn details(&self) -> Vec<u8> {
        let details = Details {
            base_tokenizer: Some(self.base_tokenizer.clone()),
            language: json!(self.language).to_string(),
            with_position: self.with_position,
            max_token_length: self.max_token_length,
            lower_case: self.lower_case,
            stem: self.stem,
            remove_stop_words: self.remove_stop_words,
            ascii_folding: self.ascii_folding,
            min_ngram_length: self.min_ngram_length,
            max_ngram_length: self.max_ngram_length,
            prefix_only: self.prefix_only,
            block_size: Some(self.block_size),
            posting_format_version: Some(self.index_version()),
        };
        details.encode_to_vec()
    }
}

#[derive(Message)]
struct Details {
    #[prost(string, optional, tag = "1")]
    base_tokenizer: Option<String>,
    /// In JSON, with its quotes.
    #[prost(string, tag = "2")]
    language: String,
    #[prost(bool, tag = "3")]
    with_position: bool,
    #[prost(uint32, optional, tag = "4")]
    max_token_length: Option<u32>,
    #[prost(bool, tag = "5")]
    lower_case: bool,
    #[prost(bool, tag = "6")]
    stem: bool,
    #[prost(bool, tag = "7")]
    remove_stop_words: bool,
    #[prost(bool, tag = "8")]
    ascii_folding: bool,
    #[prost(uint32, tag = "9")]
    min_ngram_length: u32,
    #[prost(uint32, tag = "10")]
    max_ngram_length: u32,
    #[prost(bool, tag = "11")]
    prefix_only: bool,
    #[prost(uint32, optional, tag = "12")]
    block_size: Option<u32>,
    #[prost(uint32, optional, tag = "15")]
    posting_format_version: Option<u32>,
}
