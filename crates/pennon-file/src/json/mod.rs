//! JSON columns, which are text in Arrow and JSONB in a file.
//!
//! All numbers in JSONB are big-endian. A container is a word with its kind and size, a word with
//! the kind and length of each entry (for an object the sorted keys, then the values), and the
//! entries' bytes. A document is one container.

mod parse;
mod spell;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, LargeBinaryArray, StringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use pennon_format::{Error, Result};

/// The deepest nesting of arrays and objects that is read or written.
const MAX_DEPTH: usize = 256;

/// The kinds of container, which stand above its size.
mod container {
    pub(super) const SHIFT: u32 = 29;
    pub(super) const SCALAR: u32 = 1;
    pub(super) const OBJECT: u32 = 2;
    pub(super) const ARRAY: u32 = 4;
}

/// The kinds of entry, which stand above its length.
mod entry {
    pub(super) const SHIFT: u32 = 28;
    pub(super) const NULL: u32 = 0;
    pub(super) const STRING: u32 = 1;
    pub(super) const NUMBER: u32 = 2;
    pub(super) const FALSE: u32 = 3;
    pub(super) const TRUE: u32 = 4;
    pub(super) const CONTAINER: u32 = 5;
}

/// The first byte of a number.
mod number {
    pub(super) const ZERO: u8 = 0x00;
    pub(super) const NAN: u8 = 0x10;
    pub(super) const INFINITY: u8 = 0x20;
    pub(super) const MINUS_INFINITY: u8 = 0x30;
    pub(super) const SIGNED: u8 = 0x40;
    pub(super) const UNSIGNED: u8 = 0x50;
    pub(super) const FLOAT: u8 = 0x60;
    pub(super) const DECIMAL: u8 = 0x70;
}

/// Encodes each document. Entries that are not `shown` lie under a null and are not parsed.
pub(crate) fn encode(texts: &StringArray, shown: Option<&NullBuffer>) -> Result<ArrayRef> {
    let mut bytes = Vec::with_capacity(texts.offsets().lengths().sum());
    let mut offsets = Vec::with_capacity(texts.len() + 1);
    offsets.push(0);
    for (row, text) in texts.iter().enumerate() {
        if let Some(text) = text {
            let text = if shown.is_none_or(|shown| shown.is_valid(row)) { text } else { "null" };
            parse::parse(text, &mut bytes).map_err(|cause| {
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

/// Spells each document as compact text.
pub(crate) fn decode(documents: &LargeBinaryArray) -> Result<ArrayRef> {
    let mut text = Vec::with_capacity(documents.offsets().lengths().sum());
    let mut offsets = Vec::with_capacity(documents.len() + 1);
    offsets.push(0);
    for document in documents {
        match document {
            None => {}
            // Writers leave a document empty where it lies under a null struct.
            Some([]) => text.extend(b"null"),
            Some(document) => spell::spell(document, &mut text).ok_or_else(|| {
                Error::corrupt(format_args!(
                    "a JSON value is malformed, or nested over {MAX_DEPTH} deep"
                ))
            })?,
        }
        let end = i32::try_from(text.len());
        offsets.push(end.map_err(|_| Error::overflow("the JSON text takes over 2 GiB"))?);
    }
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(Arc::new(StringArray::new(offsets, text.into(), documents.nulls().cloned())))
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

    fn random_text(rng: &mut pennon_testkit::Rng, depth: u32) -> String {
        let string = |rng: &mut pennon_testkit::Rng| {
            let parts = ["a", "é", "旗", " ", "/", r"\/", r"\n", r"\b", r"\\", r#"\""#, r"\u001f"];
            let parts = [&parts[..], &["\x7f", r"\u00e9", r"\ud83d\udea9"]].concat();
            String::from_iter((0..rng.usize(..4)).map(|_| parts[rng.usize(..parts.len())]))
        };
        let edge = (1i128 << rng.u32(..66)) + rng.i128(-1..=1);
        match rng.u32(..if depth == 0 { 6 } else { 8 }) {
            0 => ["null", "true", "false", "-0", "0.0", "-0.0", "1E+2"][rng.usize(..7)].into(),
            1 => format!("\"{}\"", string(rng)),
            2 => edge.to_string(),
            3 => (-edge).to_string(),
            4 => format!("{}.{}", rng.i16(..), rng.u32(..)),
            5 => format!("{}e{}", rng.i32(..), rng.i32(-330..290)),
            6 => {
                let items = (0..rng.usize(..4)).map(|_| random_text(rng, depth - 1));
                format!("[ {}]", Vec::from_iter(items).join(" ,\n"))
            }
            _ => {
                let member =
                    |n| format!("\"{}{n}\" : {}", string(rng), random_text(rng, depth - 1));
                format!("{{{}}}", Vec::from_iter((0..3).map(member)).join(","))
            }
        }
    }

    /// Lance uses the `jsonb` crate.
    #[test]
    fn both_directions_agree_with_the_jsonb_crate() {
        let rng = &mut pennon_testkit::Rng::with_seed(2);
        for text in (0..5000).map(|_| random_text(rng, 3)) {
            let theirs = jsonb::parse_owned_jsonb_standard_mode(text.as_bytes()).unwrap();
            assert_eq!(encoded(&text).unwrap(), theirs.as_ref(), "{text}");
            assert_eq!(decoded(theirs.as_ref()).unwrap(), theirs.to_string(), "{text}");
        }
        assert_eq!(decoded(&[]).unwrap(), jsonb::RawJsonb::new(&[]).to_string());
    }

    #[test]
    fn numbers_that_only_others_write_are_read() {
        let decimal = |value: &[u8], rest: &[u8]| [&[number::DECIMAL], value, rest].concat();
        for (number, text) in [
            (vec![number::NAN], "null"),
            (vec![number::MINUS_INFINITY], "null"),
            (decimal(&12_345i64.to_be_bytes(), &[2]), "123.45"),
            (decimal(&(-5i64).to_be_bytes(), &[3]), "-0.005"),
            (decimal(&(1i128 << 70).to_be_bytes(), &[0]), "1180591620717411303424"),
            (decimal(&250i128.to_be_bytes(), &[38, 2]), "2.50"),
            (decimal(&[0xff; 32], &[1]), "-0.1"),
            (decimal(&[0xff; 32], &[76, 2]), "-0.01"),
        ] {
            let document = [&[0x20, 0, 0, 0, 0x20, 0, 0, number.len() as u8], &number[..]].concat();
            assert_eq!(decoded(&document).unwrap(), text);
            // It rounds decimals to floats.
            let theirs = jsonb::RawJsonb::new(&document).to_string();
            assert_eq!(theirs.parse::<f64>(), text.parse::<f64>());
        }
    }

    #[test]
    fn what_would_not_come_back_is_refused() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(decoded(&encoded(&nested(MAX_DEPTH)).unwrap()).unwrap(), nested(MAX_DEPTH));
        let (deep, deeper) = (nested(MAX_DEPTH + 1), nested(100_000));
        let malformed = ["", "{a:1}", "[1,]", "[,1]", "NaN", "01", "1.", "- 1", "1 2", r"\n1"];
        let changed = ["1e400", r#""\ud83d""#, r#"{"a":1,"a":2}"#, &deep, &deeper];
        for text in malformed.into_iter().chain(changed) {
            assert!(matches!(encoded(text), Err(Error::InvalidInput { .. })), "{text}");
        }
    }

    #[test]
    fn damaged_text_is_refused_or_survives_a_round_trip() {
        let mut rng = pennon_testkit::Rng::with_seed(1);
        let letters: Vec<char> = r#"\u"{}[]:,-.eE0189dD aé旗"#.chars().collect();
        for _ in 0..20_000 {
            let mut text: Vec<char> = r#"{"a\ud83d\udea9":[1.5e3,"\u00e9\n"]}"#.chars().collect();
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
