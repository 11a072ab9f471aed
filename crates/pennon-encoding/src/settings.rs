//! The `lance-encoding:` field metadata by which a user steers the writer.

use std::str::FromStr;

use pennon_format::{Error, Field, Result};

use crate::codec::general::Compression;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Requested {
    /// Store the values as they are.
    None,
    General(Compression),
    Fsst,
}

/// What was asked for; `None` leaves the choice to the writer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) full_zip: Option<bool>,
    pub(crate) compression: Option<Requested>,
    pub(crate) byte_stream_split: Option<bool>,
    /// Runs are used only if there are fewer than this share of the values.
    pub(crate) rle_threshold: Option<f64>,
    pub(crate) chunk_bytes: Option<usize>,
    /// A dictionary has at most the page's values divided by this.
    pub(crate) dictionary_divisor: Option<usize>,
}

impl Settings {
    /// These settings, with those that `field` makes laid over them.
    pub(crate) fn with(mut self, field: &Field) -> Result<Self> {
        if field.metadata.is_empty() {
            return Ok(self);
        }
        let level = setting(field, "compression-level", "a whole number", number)?;
        let compression =
            setting(field, "compression", "none, lz4, zstd or fsst", |text| match text {
                "none" => Some(Requested::None),
                "lz4" => Some(Requested::General(Compression::Lz4)),
                "zstd" => Some(Requested::General(Compression::Zstd(level))),
                "fsst" => Some(Requested::Fsst),
                _ => None,
            })?;
        let full_zip = setting(field, "structural-encoding", "miniblock or fullzip", |text| {
            ["miniblock", "fullzip"].contains(&text).then_some(text == "fullzip")
        })?;
        let split = setting(field, "bss", "on, off or auto", |text| match text {
            "auto" => Some(None),
            _ => ["on", "off"].contains(&text).then_some(Some(text == "on")),
        })?;
        self.compression = compression.or(self.compression);
        self.full_zip = full_zip.or(self.full_zip);
        self.byte_stream_split = split.unwrap_or(self.byte_stream_split);
        self.rle_threshold =
            setting(field, "rle-threshold", "a fraction", number)?.or(self.rle_threshold);
        self.chunk_bytes =
            setting(field, "minichunk-size", "a number of bytes", number)?.or(self.chunk_bytes);
        self.dictionary_divisor =
            setting(field, "dict-divisor", "a whole number", number)?.or(self.dictionary_divisor);
        Ok(self)
    }

    pub(crate) fn general(&self) -> Option<Compression> {
        match self.compression {
            Some(Requested::General(compression)) => Some(compression),
            _ => None,
        }
    }
}

fn number<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn setting<T>(
    field: &Field,
    key: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let key = format!("lance-encoding:{key}");
    let Some(text) = field.text(&key) else { return Ok(None) };
    let refusal = || Error::invalid(format_args!("{key} is {text:?}; it must be {expected}"));
    parse(&text.to_ascii_lowercase()).ok_or_else(refusal).map(Some)
}
