//! JSONB to compact JSON text. Each function gives `None` for bytes that are not JSONB.

use std::io::Write;

use arrow_buffer::i256;

use super::{MAX_DEPTH, container, entry, number};

/// Appends the text of a whole document to `out`.
pub(super) fn spell(document: &[u8], out: &mut Vec<u8>) -> Option<()> {
    spell_container(document, out, 0)
}

fn spell_container(bytes: &[u8], out: &mut Vec<u8>, depth: usize) -> Option<()> {
    let (header, rest) = bytes.split_first_chunk()?;
    let header = u32::from_be_bytes(*header);
    let (kind, size) = (header >> container::SHIFT, header % (1 << container::SHIFT));
    let (keys, values, open, close) = match kind {
        container::SCALAR => (0, 1, "", ""),
        container::OBJECT => (size as usize, size as usize, "{", "}"),
        container::ARRAY => (0, size as usize, "[", "]"),
        _ => return None,
    };
    let (words, rest) = rest.split_at_checked(4 * (keys + values))?;
    let (key_words, value_words) = words.as_chunks().0.split_at(keys);
    let key_bytes = key_words.iter().map(|word| kind_and_length(word).1 as u64).sum::<u64>();
    let (mut keys, mut values) = rest.split_at_checked(key_bytes.try_into().ok()?)?;
    out.extend(open.bytes());
    for (index, word) in value_words.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        if let Some(key) = key_words.get(index) {
            let (entry::STRING, length) = kind_and_length(key) else { return None };
            spell_string(keys.split_off(..length)?, out)?;
            out.push(b':');
        }
        let (value_kind, length) = kind_and_length(word);
        match (value_kind, values.split_off(..length)?) {
            (entry::NULL, []) => out.extend(b"null"),
            (entry::FALSE, []) => out.extend(b"false"),
            (entry::TRUE, []) => out.extend(b"true"),
            (entry::STRING, value) => spell_string(value, out)?,
            (entry::NUMBER, value) => spell_number(value, out)?,
            (entry::CONTAINER, value) if kind != container::SCALAR && depth + 1 < MAX_DEPTH => {
                spell_container(value, out, depth + 1)?;
            }
            _ => return None,
        }
    }
    out.extend(close.bytes());
    values.is_empty().then_some(())
}

fn kind_and_length(word: &[u8; 4]) -> (u32, usize) {
    let word = u32::from_be_bytes(*word);
    (word >> entry::SHIFT, (word % (1 << entry::SHIFT)) as usize)
}

fn spell_string(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    serde_json::to_writer(out, str::from_utf8(bytes).ok()?).ok()
}

fn spell_number(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (&kind, digits) = bytes.split_first()?;
    match (kind, digits.len()) {
        (number::ZERO, 0) => write!(out, "0").ok(),
        (number::NAN | number::INFINITY | number::MINUS_INFINITY, 0) => write!(out, "null").ok(),
        (number::SIGNED, 1 | 2 | 4 | 8) => write!(out, "{}", signed(digits).as_i128()).ok(),
        (number::UNSIGNED, 1 | 2 | 4 | 8) => {
            write!(out, "{}", digits.iter().fold(0, |n, byte| n << 8 | u64::from(*byte))).ok()
        }
        (number::FLOAT, _) => {
            serde_json::to_writer(out, &f64::from_be_bytes(digits.try_into().ok()?)).ok()
        }
        // The unscaled value, in the even lengths a precision, and last the scale.
        (number::DECIMAL, length @ (9 | 17 | 18 | 33 | 34)) => {
            let (value, scale) = (signed(&digits[..length & !7]), usize::from(digits[length - 1]));
            let value = value.to_string();
            let (sign, value) = value.split_at(usize::from(value.starts_with('-')));
            let value = format!("{value:0>width$}", width = scale + 1);
            let (whole, fraction) = value.split_at(value.len() - scale);
            write!(out, "{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" }).ok()
        }
        _ => None,
    }
}

/// From 1 to 32 big-endian bytes in two's complement.
fn signed(digits: &[u8]) -> i256 {
    let mut wide = [if digits[0] < 0x80 { 0 } else { 0xff }; 32];
    wide[32 - digits.len()..].copy_from_slice(digits);
    i256::from_be_bytes(wide)
}
