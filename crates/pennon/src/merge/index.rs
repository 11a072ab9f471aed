//! Finds the source's rows by key. Reads nothing.
//!
//! Rows with equal keys form a ring, and the first of them stands for it. A row whose key has a
//! null is a ring of its own that no probe finds.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::OnceLock;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::DataType;
use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::key::canonical;
use super::sieve::Sieve;
use crate::{Error, Result};

pub(super) struct KeyIndex {
    /// A word is its own slot. Any other key has the first free one from its hash onwards.
    firsts: HashMap<u64, u32>,
    next: Vec<u32>,
    /// Absent if a key is one number of up to 8 bytes: a word.
    long: Option<LongKeys>,
    /// Of the words in `firsts`. The first probe makes it.
    sieve: OnceLock<Sieve>,
}

struct LongKeys {
    converter: RowConverter,
    rows: Rows,
    hasher: RandomState,
}

impl KeyIndex {
    pub(super) fn new(types: &[DataType]) -> Result<Self> {
        let long = match types {
            [only] if matches!(only.primitive_width(), Some(1 | 2 | 4 | 8)) => None,
            _ => {
                let fields = types.iter().cloned().map(SortField::new).collect();
                let converter = RowConverter::new(fields).map_err(|error| {
                    Error::invalid(format_args!("the key's values cannot be compared: {error}"))
                })?;
                let rows = converter.empty_rows(0, 0);
                Some(LongKeys { converter, rows, hasher: RandomState::default() })
            }
        };
        Ok(Self { firsts: HashMap::default(), next: Vec::new(), long, sieve: OnceLock::new() })
    }

    /// The number of source rows.
    pub(super) fn len(&self) -> usize {
        self.next.len()
    }

    /// Whether any row can match.
    pub(super) fn has_keys(&self) -> bool {
        !self.firsts.is_empty()
    }

    /// Adds the source's next rows.
    pub(super) fn add(&mut self, keys: &[ArrayRef]) -> Result<()> {
        let (start, (keys, nulls)) = (self.len(), prepare(keys)?);
        let Ok(end) = u32::try_from(start + keys[0].len()) else {
            return Err(Error::invalid(format_args!("the source has over {} rows", u32::MAX)));
        };
        self.next.extend(start as u32..end);
        self.sieve.take();
        self.firsts.reserve(keys[0].len());
        let words = match &mut self.long {
            None => Some(words(&keys[0])),
            Some(long) => long
                .converter
                .append(&mut long.rows, &keys)
                .map(|()| None)
                .map_err(Error::invalid)?,
        };
        for at in (0..keys[0].len()).filter(|&at| nulls.as_ref().is_none_or(|n| n.is_valid(at))) {
            let row = start + at;
            let slot = match &self.long {
                Some(long) => long.slot(&self.firsts, long.rows.row(row).data()).0,
                None => words.as_ref().map_or(0, |words| words[at]),
            };
            match self.firsts.entry(slot) {
                Entry::Occupied(first) => self.next.swap(*first.get() as usize, row),
                Entry::Vacant(free) => drop(free.insert(row as u32)),
            }
        }
        Ok(())
    }

    /// The place of each of `keys` that the source has, with the first source row that has it.
    pub(super) fn probe(&self, keys: &[ArrayRef]) -> Result<Vec<(usize, u32)>> {
        let (keys, nulls) = prepare(keys)?;
        let mut found: Vec<_> = match &self.long {
            None => {
                let (words, sieve) = (
                    words(&keys[0]),
                    self.sieve.get_or_init(|| Sieve::of(self.firsts.keys().copied())),
                );
                let passed = sieve.passing(&words).into_iter().map(|at| at as usize);
                passed.filter_map(|at| Some((at, *self.firsts.get(&words[at])?))).collect()
            }
            Some(long) => {
                let rows = long.converter.convert_columns(&keys).map_err(Error::invalid)?;
                (rows.iter().enumerate())
                    .filter_map(|(at, row)| Some((at, long.slot(&self.firsts, row.data()).1?)))
                    .collect()
            }
        };
        if let Some(nulls) = nulls {
            found.retain(|&(at, _)| nulls.is_valid(at));
        }
        Ok(found)
    }

    /// `first` and the other rows with its key.
    pub(super) fn ring(&self, first: u32) -> impl Iterator<Item = u32> + Send {
        let next = move |&row: &u32| Some(self.next[row as usize]).filter(|&next| next != first);
        std::iter::successors(Some(first), next)
    }
}

impl LongKeys {
    /// The slot that `key` has or would get, and the row in it.
    fn slot(&self, firsts: &HashMap<u64, u32>, key: &[u8]) -> (u64, Option<u32>) {
        let mut slot = self.hasher.hash_one(key);
        loop {
            match firsts.get(&slot).copied() {
                Some(row) if self.rows.row(row as usize).data() != key => {
                    slot = slot.wrapping_add(1)
                }
                found => return (slot, found),
            }
        }
    }
}

/// The keys with equal values in equal bits, and the rows in which no part is null.
fn prepare(keys: &[ArrayRef]) -> Result<(Vec<ArrayRef>, Option<NullBuffer>)> {
    let either = |all: Option<NullBuffer>, part: &ArrayRef| {
        NullBuffer::union(all.as_ref(), part.logical_nulls().as_ref())
    };
    Ok((keys.iter().map(canonical).collect::<Result<_>>()?, keys.iter().fold(None, either)))
}

/// The bits of each number.
fn words(numbers: &ArrayRef) -> ScalarBuffer<u64> {
    let data = numbers.to_data();
    macro_rules! widened {
        ($type:ty) => {
            data.buffer::<$type>(0)[..data.len()].iter().map(|&bits| u64::from(bits)).collect()
        };
    }
    match numbers.data_type().primitive_width() {
        Some(1) => widened!(u8),
        Some(2) => widened!(u16),
        Some(4) => widened!(u32),
        // Copied only where the type asks for less alignment than a word.
        _ if data.buffers()[0].as_ptr().cast::<u64>().is_aligned() => {
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        _ => {
            let (words, _) = data.buffers()[0].as_chunks::<8>();
            words[data.offset()..][..data.len()].iter().copied().map(u64::from_ne_bytes).collect()
        }
    }
}
