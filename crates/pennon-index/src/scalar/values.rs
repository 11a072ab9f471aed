//! Keys in a form that sorts in stored order whatever their type, and ids and sets beside them.

use std::ops::Range;

/// A run of values without nulls.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Values {
    Words(Vec<u64>),
    /// `offsets` starts at 0, and has one entry more than there are values.
    Bytes {
        offsets: Vec<usize>,
        data: Vec<u8>,
    },
}

/// One of [`Values`]. Only values of one variant are ever compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value<'a> {
    Word(u64),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    #[inline]
    pub(super) fn bytes(self) -> &'a [u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Word(_) => unreachable!("words and bytes do not mix"),
        }
    }
}

impl Values {
    pub(super) fn no_bytes() -> Self {
        Self::Bytes { offsets: vec![0], data: Vec::new() }
    }

    /// No values, of the same variant.
    pub(super) fn emptied(&self) -> Self {
        match self {
            Self::Words(_) => Self::Words(Vec::new()),
            Self::Bytes { .. } => Self::no_bytes(),
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Words(words) => words.len(),
            Self::Bytes { offsets, .. } => offsets.len() - 1,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn memory(&self) -> usize {
        match self {
            Self::Words(words) => size_of_val(&**words),
            Self::Bytes { offsets, data } => size_of_val(&**offsets) + data.len(),
        }
    }

    #[inline]
    pub(super) fn get(&self, at: usize) -> Value<'_> {
        match self {
            Self::Words(words) => Value::Word(words[at]),
            Self::Bytes { offsets, data } => Value::Bytes(&data[offsets[at]..offsets[at + 1]]),
        }
    }

    pub(super) fn last(&self) -> Option<Value<'_>> {
        Some(self.get(self.len().checked_sub(1)?))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Value<'_>> {
        (0..self.len()).map(|at| self.get(at))
    }

    pub(super) fn words(&self) -> &[u64] {
        match self {
            Self::Words(words) => words,
            Self::Bytes { .. } => unreachable!("words and bytes do not mix"),
        }
    }

    pub(super) fn into_words(self) -> Vec<u64> {
        match self {
            Self::Words(words) => words,
            Self::Bytes { .. } => unreachable!("words and bytes do not mix"),
        }
    }

    #[inline]
    pub(super) fn push(&mut self, value: Value<'_>) {
        match (self, value) {
            (Self::Words(words), Value::Word(word)) => words.push(word),
            (this, value) => this.push_with(|data| data.extend_from_slice(value.bytes())),
        }
    }

    /// Adds the bytes that `write` appends, as one value.
    #[inline]
    pub(super) fn push_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let Self::Bytes { offsets, data } = self else {
            unreachable!("words and bytes do not mix")
        };
        let outcome = write(data);
        offsets.push(data.len());
        outcome
    }

    /// Makes `value` the only one.
    pub(super) fn set(&mut self, value: Value<'_>) {
        self.clear();
        self.push(value);
    }

    pub(super) fn clear(&mut self) {
        match self {
            Self::Words(words) => words.clear(),
            Self::Bytes { offsets, data } => {
                offsets.truncate(1);
                data.clear();
            }
        }
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Words(words) => Self::Words(words[range].to_vec()),
            Self::Bytes { offsets, data } => {
                let (start, end) = (offsets[range.start], offsets[range.end]);
                let offsets = offsets[range.start..=range.end].iter().map(|at| at - start);
                Self::Bytes { offsets: offsets.collect(), data: data[start..end].to_vec() }
            }
        }
    }

    pub(super) fn take(&self, picks: impl Iterator<Item = usize>) -> Self {
        let mut taken = self.emptied();
        picks.for_each(|at| taken.push(self.get(at)));
        taken
    }

    pub(super) fn is_sorted(&self) -> bool {
        match self {
            Self::Words(words) => words.is_sorted(),
            Self::Bytes { .. } => self.iter().is_sorted(),
        }
    }

    /// The length of the prefix that `before` holds for.
    pub(super) fn partition_point(&self, before: impl Fn(Value<'_>) -> bool) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low + (high - low) / 2;
            if before(self.get(middle)) { low = middle + 1 } else { high = middle }
        }
        low
    }
}

/// Keys, each with an id or a stored set of ids.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entries {
    pub(super) keys: Values,
    pub(super) values: Values,
}

impl Entries {
    pub(super) fn emptied(&self) -> Self {
        Self { keys: self.keys.emptied(), values: self.values.emptied() }
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(super) fn memory(&self) -> usize {
        self.keys.memory() + self.values.memory()
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Self {
        Self { keys: self.keys.slice(range.clone()), values: self.values.slice(range) }
    }
}
