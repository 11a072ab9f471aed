//! Text and binaries.
//!
//! `ends` never decreases, and its last element is the length of `bytes`.

use std::sync::Arc;

use arrow_array::types::{BinaryType, ByteArrayType, LargeBinaryType, LargeUtf8Type, Utf8Type};
use arrow_array::{ArrayRef, GenericByteArray};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use pennon_format::{Result, ensure_intact};

use super::{MAX_RESERVED, grown, mismatch};
use crate::vectorized;

pub(crate) struct VariableValues {
    /// Arrow's offsets: a zero, then where each value ends.
    pub(crate) ends: Vec<i32>,
    pub(crate) bytes: Vec<u8>,
    pub(super) expected: usize,
}

impl VariableValues {
    pub(crate) fn new() -> Self {
        Self { ends: vec![0], bytes: Vec::new(), expected: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len() - 1
    }

    /// Makes room for `count` more values that take at most `bytes`. Where it has to allocate, it
    /// does so for all expected values, going by the sizes so far.
    #[inline]
    pub(crate) fn reserve(&mut self, count: usize, bytes: usize) -> Result<()> {
        grown(self.len() * 4, count.saturating_mul(4))?;
        let missing = self.expected.saturating_sub(self.len());
        if count > self.ends.capacity() - self.ends.len() {
            self.ends.reserve(count.max(missing.min(MAX_RESERVED / 4)));
        }
        if bytes > self.bytes.capacity() - self.bytes.len() {
            let likely = missing.saturating_mul(self.bytes.len()) / self.len().max(1);
            let likely = likely.min(MAX_RESERVED);
            self.bytes.reserve(bytes + likely + likely / 8);
        }
        Ok(())
    }

    pub(crate) fn push(&mut self, value: &[u8]) -> Result<()> {
        grown(self.bytes.len(), value.len())?;
        self.reserve(1, value.len())?;
        self.bytes.extend_from_slice(value);
        self.end_value()
    }

    /// Ends a value after the bytes appended so far.
    pub(crate) fn end_value(&mut self) -> Result<()> {
        self.ends.push(grown(self.bytes.len(), 0)? as i32);
        Ok(())
    }

    pub(super) fn push_blanks(&mut self, count: usize) -> Result<()> {
        self.reserve(count, 0)?;
        self.ends.resize(self.ends.len() + count, self.bytes.len() as i32);
        Ok(())
    }

    pub(super) fn finish(
        self,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let Self { ends, bytes, .. } = self;
        // Without an early exit, this runs on whole vectors.
        let pairs = ends.iter().zip(&ends[1..]);
        let ordered = vectorized!(pairs.fold(0, |falls, (a, b)| falls | u32::from(a > b))) == 0;
        ensure_intact!(
            ordered
                && ends[0] == 0
                && ends[ends.len() - 1] as usize == bytes.len()
                && nulls.as_ref().is_none_or(|nulls| nulls.len() + 1 == ends.len()),
            "its offsets are out of order"
        );
        if matches!(data_type, DataType::Utf8 | DataType::LargeUtf8) && !bytes.is_ascii() {
            let text = simdutf8::basic::from_utf8(&bytes);
            let whole = |text: &str| ends.iter().all(|&end| text.is_char_boundary(end as usize));
            ensure_intact!(text.is_ok_and(whole), "its text is not UTF-8");
        }
        let wide = || ends.iter().map(|&end| i64::from(end)).collect();
        // SAFETY: the offsets were just checked to ascend from 0 to the length of `bytes` and to
        // match `nulls`, and each value of a text type to be UTF-8.
        unsafe {
            Ok(match data_type {
                DataType::Utf8 => unchecked::<Utf8Type>(ends, bytes, nulls),
                DataType::Binary => unchecked::<BinaryType>(ends, bytes, nulls),
                DataType::LargeUtf8 => unchecked::<LargeUtf8Type>(wide(), bytes, nulls),
                DataType::LargeBinary => unchecked::<LargeBinaryType>(wide(), bytes, nulls),
                _ => return Err(mismatch()),
            })
        }
    }
}

/// # Safety
///
/// The arguments must be such that `GenericByteArray::try_new` would accept them.
unsafe fn unchecked<T: ByteArrayType>(
    offsets: Vec<T::Offset>,
    bytes: Vec<u8>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    // SAFETY: the caller's promise.
    unsafe {
        let offsets = OffsetBuffer::new_unchecked(offsets.into());
        Arc::new(GenericByteArray::<T>::new_unchecked(offsets, Buffer::from_vec(bytes), nulls))
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::StringArray;

    use super::*;

    #[test]
    fn accepts_just_what_arrow_accepts() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..2000 {
            let mut bytes = "aé旗b".as_bytes().to_vec();
            if rng.bool() {
                bytes[rng.usize(..7)] = rng.u8(..);
            }
            let ends = vec![0, rng.i32(-1..9), rng.i32(-1..9), 7];
            let safe = ends.is_sorted().then(|| {
                StringArray::try_new(
                    OffsetBuffer::new(ends.clone().into()),
                    bytes.clone().into(),
                    None,
                )
            });
            let safe = safe.and_then(Result::ok).map(|array| Arc::new(array) as ArrayRef);
            let ours = VariableValues { ends, bytes, expected: 0 }.finish(&DataType::Utf8, None);
            accepted += usize::from(ours.is_ok());
            assert_eq!(ours.ok(), safe);
        }
        assert!(accepted > 50);
    }
}
