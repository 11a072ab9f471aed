//! Changes that keep an input's offsets and lengths right, which random edits seldom do.

use fastrand::Rng;
use prost::encoding::{decode_varint, encode_varint};

/// The means to change an input.
pub struct Mutator<'a> {
    /// Chooses what to change.
    pub rng: Rng,
    /// The fuzzer's own change to some bytes, which may grow up to the given length.
    pub edit: &'a dyn Fn(&mut Vec<u8>, usize),
}

/// A field of a protobuf message.
#[derive(Clone)]
enum Value {
    Number(u64),
    Bytes(Vec<u8>),
}

impl Mutator<'_> {
    /// Any change.
    pub(crate) fn freely(&mut self, bytes: &mut Vec<u8>) {
        (self.edit)(bytes, bytes.len() + 64);
    }

    /// Changes a few neighbouring bytes, and moves none.
    pub(crate) fn in_place(&mut self, bytes: &mut [u8]) {
        let Some(last) = bytes.len().checked_sub(1) else { return };
        // Buffers start at multiples of 64, with their headers.
        let start = self.rng.usize(..=last) & if self.rng.bool() { !63 } else { !0 };
        let end = bytes.len().min(start + self.rng.usize(1..=32));
        let mut window = bytes[start..end].to_vec();
        (self.edit)(&mut window, end - start);
        bytes[start..start + window.len()].copy_from_slice(&window);
    }

    /// Changes, adds, repeats or removes one field, at any depth of a protobuf message.
    pub(crate) fn message(&mut self, bytes: &mut Vec<u8>) {
        let Some(mut fields) = parse(bytes).filter(|fields| !fields.is_empty()) else {
            return if self.rng.bool() { self.freely(bytes) } else { self.in_place(bytes) };
        };
        let at = self.rng.usize(..fields.len());
        match (self.rng.u8(..24), &mut fields[at].1) {
            (0, _) => drop(fields.remove(at)),
            (1, _) => fields.push(fields[at].clone()),
            (2, _) => fields[at].0 = self.rng.u64(1..24),
            (3, _) => fields.push((self.rng.u64(1..24), Value::Number(self.number(1)))),
            (4, Value::Bytes(packed)) => self.packed(packed),
            (_, Value::Number(number)) => *number = self.number(*number),
            (_, Value::Bytes(inner)) => self.message(inner),
        }
        bytes.clear();
        for (number, value) in fields {
            let (kind, head, rest) = match value {
                Value::Number(value) => (0, value, Vec::new()),
                Value::Bytes(inner) => (2, inner.len() as u64, inner),
            };
            encode_varint(number << 3 | kind, bytes);
            encode_varint(head, bytes);
            bytes.extend(rest);
        }
    }

    fn packed(&mut self, bytes: &mut Vec<u8>) {
        let mut rest = &bytes[..];
        let mut numbers = Vec::from_iter(std::iter::from_fn(|| decode_varint(&mut rest).ok()));
        if let Some(at) = self.rng.choice(0..numbers.len()) {
            numbers[at] = self.number(numbers[at]);
        }
        bytes.clear();
        numbers.into_iter().for_each(|number| encode_varint(number, bytes));
    }

    fn number(&mut self, old: u64) -> u64 {
        let near = match self.rng.u8(..4) {
            0 => old,
            1 => self.rng.u64(..70),
            2 => self.rng.choice([0, 1 << 16, 1 << 31, 1 << 32, 1 << 63]).unwrap_or(0),
            _ => 1 << self.rng.u8(..64),
        };
        near.wrapping_add_signed(self.rng.i64(-2..=2))
    }
}

fn parse(mut bytes: &[u8]) -> Option<Vec<(u64, Value)>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let (key, head) = (decode_varint(&mut bytes).ok()?, decode_varint(&mut bytes).ok()?);
        let value = match (key >> 3, key & 7) {
            (1..2000, 0) => Value::Number(head),
            (1..2000, 2) => Value::Bytes(bytes.split_off(..head.try_into().ok()?)?.to_vec()),
            _ => return None,
        };
        fields.push((key >> 3, value));
    }
    Some(fields)
}

/// The little-endian number of `N` bytes at `at`.
pub(crate) fn word<const N: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    let word = bytes.get(at..)?.first_chunk::<N>()?;
    Some(word.iter().rev().fold(0, |high, &low| high << 8 | usize::from(low)))
}
