//! JSON columns, which are text in Arrow and JSONB in a file.
//!
//! The `jsonb` crate trusts its input and recurses without limit, so every document is checked
//! here before it is handed over, in either direction.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{Array, ArrayRef, LargeBinaryArray, StringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use pennon_format::{Error, Result};

/// The deepest nesting of arrays and objects that is read or written.
const MAX_DEPTH: usize = 256;

/// Encodes each document. Entries that are not `shown` lie under a null and are not parsed.
pub(crate) fn encode(texts: &StringArray, shown: Option<&NullBuffer>) -> Result<ArrayRef> {
    let mut bytes = Vec::with_capacity(texts.offsets().lengths().sum());
    let mut offsets = Vec::with_capacity(texts.len() + 1);
    offsets.push(0);
    for (row, text) in texts.iter().enumerate() {
        if let Some(text) = text {
            let text = if shown.is_none_or(|shown| shown.is_valid(row)) { text } else { "null" };
            encode_one(text, &mut bytes).map_err(|cause| {
                let start: String = text.chars().take(40).collect();
                let more = if start.len() < text.len() { "…" } else { "" };
                Error::invalid(format_args!("{start:?}{more} cannot be stored as JSON: {cause}"))
            })?;
        }
        offsets.push(bytes.len() as i64);
    }
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(Arc::new(LargeBinaryArray::new(offsets, bytes.into(), texts.nulls().cloned())))
}

fn encode_one(text: &str, bytes: &mut Vec<u8>) -> Result<(), String> {
    check_text(text)?;
    let start = bytes.len();
    jsonb::parse_owned_jsonb_standard_mode_with_buf(text.as_bytes(), bytes)
        .map_err(|error| error.to_string())?;
    // An infinite number would come back as null, and lengths wrap around at 256 MiB.
    if !(Checker { finite_only: true }).container(&bytes[start..], 0) {
        return Err("a number is out of range, or a value is over 256 MiB".into());
    }
    Ok(())
}

/// Refuses what the parser would not: deep nesting, and escapes outside of strings.
fn check_text(text: &str) -> Result<(), String> {
    let (mut depth, mut quoted) = (0usize, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (quoted, byte) {
            (_, b'"') => quoted = !quoted,
            (true, b'\\') => _ = bytes.next(),
            (false, b'\\') => return Err("a backslash stands outside of a string".into()),
            (false, b'[' | b'{') if depth == MAX_DEPTH => {
                return Err(format!("it is nested over {MAX_DEPTH} deep"));
            }
            (false, b'[' | b'{') => depth += 1,
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// Spells each document as compact text.
pub(crate) fn decode(documents: &LargeBinaryArray) -> Result<ArrayRef> {
    let mut texts =
        StringBuilder::with_capacity(documents.len(), documents.offsets().lengths().sum());
    for document in documents {
        let Some(document) = document else {
            texts.append_null();
            continue;
        };
        // Writers leave a document empty where it lies under a null struct.
        if !document.is_empty() && !(Checker { finite_only: false }).container(document, 0) {
            return Err(Error::corrupt(format_args!(
                "a JSON value is malformed, or nested over {MAX_DEPTH} deep"
            )));
        }
        let text = jsonb::RawJsonb::new(document).to_string();
        if texts.values_slice().len() + text.len() > i32::MAX as usize {
            return Err(Error::overflow("the JSON text takes over 2 GiB"));
        }
        texts.append_value(text);
    }
    Ok(Arc::new(texts.finish()))
}

/// Walks JSONB. A container is a big-endian word with its kind and size, a word with the kind and
/// length of each entry (for an object the keys, then the values), and the entries' bytes.
struct Checker {
    finite_only: bool,
}

impl Checker {
    fn container(&self, bytes: &[u8], depth: usize) -> bool {
        const SCALAR: u32 = 1;
        const OBJECT: u32 = 2;
        const ARRAY: u32 = 4;
        const STRING: u32 = 1;
        const CONTAINER: u32 = 5;

        let Some((header, rest)) = bytes.split_first_chunk() else { return false };
        let header = u32::from_be_bytes(*header);
        let (kind, size) = (header >> 29, (header & 0x1fff_ffff) as usize);
        let (keys, entries) = match kind {
            SCALAR => (0, 1),
            OBJECT => (size, 2 * size),
            ARRAY => (0, size),
            _ => return false,
        };
        let Some((entries, mut rest)) = rest.split_at_checked(4 * entries) else { return false };
        for (index, entry) in entries.as_chunks().0.iter().enumerate() {
            let entry = u32::from_be_bytes(*entry);
            let Some(value) = rest.split_off(..(entry & 0x0fff_ffff) as usize) else {
                return false;
            };
            let sound = match entry >> 28 {
                STRING => str::from_utf8(value).is_ok(),
                _ if index < keys => false,
                // Null, false and true.
                0 | 3 | 4 => value.is_empty(),
                2 => self.number(value),
                CONTAINER => {
                    kind != SCALAR && depth + 1 < MAX_DEPTH && self.container(value, depth + 1)
                }
                _ => false,
            };
            if !sound {
                return false;
            }
        }
        rest.is_empty()
    }

    fn number(&self, bytes: &[u8]) -> bool {
        let Some((kind, digits)) = bytes.split_first() else { return false };
        match (kind, digits.len()) {
            // Zero, signed, unsigned, float and decimal.
            (0x00, 0)
            | (0x40 | 0x50, 1 | 2 | 4 | 8)
            | (0x60, 8)
            | (0x70, 9 | 17 | 18 | 33 | 34) => true,
            // NaN and the infinities.
            (0x10 | 0x20 | 0x30, 0) => !self.finite_only,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::cast::AsArray;

    use super::*;

    const SAMPLE: &str = r#"{"a":[1,-200,2.5,null,true,{"旗":"é\n"}],"b":false,"c":0}"#;

    fn encoded(text: &str) -> Result<Vec<u8>> {
        Ok(encode(&StringArray::from(vec![text]), None)?.as_binary::<i64>().value(0).to_vec())
    }

    fn decoded(bytes: &[u8]) -> Result<String> {
        Ok(decode(&LargeBinaryArray::from(vec![bytes]))?.as_string::<i32>().value(0).into())
    }

    #[test]
    fn bytes_are_those_of_lance() {
        let lance = b"@\x00\x00\x01\x10\x00\x00\x01 \x00\x00\x02aP\x01";
        assert_eq!(encoded(r#"{"a": 1}"#).unwrap(), lance);
        assert_eq!(decoded(lance).unwrap(), r#"{"a":1}"#);
    }

    #[test]
    fn what_would_not_come_back_is_refused() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(decoded(&encoded(&nested(MAX_DEPTH)).unwrap()).unwrap(), nested(MAX_DEPTH));
        let (deep, deeper) = (nested(MAX_DEPTH + 1), nested(100_000));
        for text in
            ["", "{a:1}", "[1,]", "NaN", "1e400", r"\n1", r#"{"a":1,"a":2}"#, &deep, &deeper]
        {
            assert!(matches!(encoded(text), Err(Error::InvalidInput { .. })), "{text}");
        }
    }

    #[test]
    fn damaged_text_is_refused_or_survives_a_round_trip() {
        let mut rng = pennon_testkit::Rng::with_seed(1);
        let letters: Vec<char> = r#"\u"{}[]:,-.eE0189dD aé旗"#.chars().collect();
        for _ in 0..20_000 {
            let mut text: Vec<char> =
                r#"{"a\ud83d\udea9":[1.5e3,"\u00e9\u{41}"]}"#.chars().collect();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..text.len());
                match rng.u8(..8) {
                    0 => text.truncate(at + 1),
                    _ => text[at] = letters[rng.usize(..letters.len())],
                }
            }
            if let Ok(bytes) = encoded(&String::from_iter(text)) {
                assert_eq!(encoded(&decoded(&bytes).unwrap()).unwrap(), bytes);
            }
        }
    }

    #[test]
    fn damaged_jsonb_is_refused_or_still_json() {
        let intact = encoded(SAMPLE).unwrap();
        assert_eq!(decoded(&intact).unwrap(), SAMPLE);
        for at in 0..intact.len() {
            assert!(at == 0 || decoded(&intact[..at]).is_err());
            for byte in 0..=255 {
                let mut damaged = intact.clone();
                damaged[at] = byte;
                if let Ok(text) = decoded(&damaged) {
                    assert!(text.starts_with(['{', '[']), "{text}");
                }
            }
        }
    }
}
