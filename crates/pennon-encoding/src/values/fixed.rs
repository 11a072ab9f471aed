//! Values that all have the same number of bytes.

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{Buffer, MutableBuffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytemuck::Pod;
use pennon_format::{Error, Fetched, Result};

use super::{MAX_RESERVED, grown};

pub(crate) struct FixedValues {
    pub(crate) width: usize,
    pub(super) expected: usize,
    /// Aligned for any type.
    bytes: MutableBuffer,
    /// Fetched bytes that are all the values so far. `bytes` is then empty.
    adopted: Option<Buffer>,
}

impl FixedValues {
    pub(crate) fn new(width: usize) -> Self {
        Self { width, expected: 0, bytes: MutableBuffer::new(0), adopted: None }
    }

    pub(crate) fn len(&self) -> usize {
        self.adopted.as_ref().map_or(self.bytes.len(), Buffer::len) / self.width
    }

    /// The values, none of which were adopted, as `T`s.
    pub(crate) fn typed<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes)
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
    }

    /// Appends `count` zeroed values and returns their bytes.
    ///
    /// The zeroing pays for itself: it brings the memory into the cache without reading it, and
    /// decoding into memory that is not there is slower than both steps together.
    #[inline]
    pub(crate) fn grow(&mut self, count: usize) -> Result<&mut [u8]> {
        let more = count.saturating_mul(self.width);
        self.reserve(more)?;
        let start = self.bytes.len();
        self.bytes.resize(start + more, 0);
        Ok(&mut self.bytes[start..])
    }

    /// Like [`Self::grow`], for values as wide as `T`.
    #[inline]
    pub(crate) fn grow_as<T: Pod>(&mut self, count: usize) -> Result<&mut [T]> {
        self.grow(count).map(bytemuck::cast_slice_mut)
    }

    #[inline]
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.reserve(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// Like [`Self::append`], but without a copy if these are the first values and may be kept.
    pub(crate) fn adopt(&mut self, fetched: &Fetched<'_>) -> Result<()> {
        match fetched {
            Fetched::Shared(buffer) if self.len() == 0 && buffer.len() >= buffer.capacity() / 2 => {
                grown(0, buffer.len())?;
                self.adopted = Some(buffer.clone());
                Ok(())
            }
            other => self.append(other),
        }
    }

    #[inline]
    fn reserve(&mut self, more: usize) -> Result<()> {
        let needed = grown(self.bytes.len(), more)?;
        if needed > self.bytes.capacity() || self.adopted.is_some() {
            self.reallocate(needed)?;
        }
        Ok(())
    }

    fn reallocate(&mut self, needed: usize) -> Result<()> {
        let adopted = self.adopted.take();
        let adopted = adopted.as_deref().unwrap_or_default();
        let expected = self.expected.saturating_mul(self.width).min(MAX_RESERVED);
        self.bytes.reserve(grown(needed, adopted.len())?.max(expected) - self.bytes.len());
        self.bytes.extend_from_slice(adopted);
        Ok(())
    }

    pub(super) fn finish(
        self,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let data = ArrayData::builder(data_type.clone()).len(self.len()).nulls(nulls);
        let data = data.add_buffer(self.adopted.unwrap_or_else(|| self.bytes.into()));
        data.align_buffers(true).build().map(make_array).map_err(Error::corrupt)
    }
}
