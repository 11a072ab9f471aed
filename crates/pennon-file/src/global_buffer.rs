//! Reads bytes that belong to no column.

use arrow_buffer::Buffer;
use pennon_format::{ByteRange, Fetched, Result, Step, Task, crc32c, ensure_checksum};

use crate::tail::Tail;

pub(crate) struct ReadGlobalBuffer<'a> {
    tail: &'a Tail,
    number: u32,
    checksum: Option<u32>,
}

impl<'a> ReadGlobalBuffer<'a> {
    pub(crate) fn new(tail: &'a Tail, number: u32) -> Self {
        Self { tail, number, checksum: None }
    }
}

impl Task for ReadGlobalBuffer<'_> {
    type Output = Buffer;

    fn advance(&mut self, fetched: &[Fetched<'_>]) -> Result<Step<Buffer>> {
        let Some(bytes) = fetched.first() else {
            let place;
            (place, self.checksum) = self.tail.global_buffer(self.number)?;
            return Ok(Step::Need(vec![ByteRange { keep: true, ..place.into() }]));
        };
        ensure_checksum!(
            self.checksum.is_none_or(|stored| stored == crc32c(bytes)),
            "global buffer {} fails its checksum",
            self.number
        );
        Ok(Step::Done(match bytes {
            Fetched::Borrowed(bytes) => Buffer::from(*bytes),
            Fetched::Shared(buffer) => buffer.clone(),
        }))
    }
}
