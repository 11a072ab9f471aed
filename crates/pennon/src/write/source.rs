//! The rows to write, in whatever form the caller has them.

use std::fmt;
use std::task::Poll;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{Schema, SchemaRef};
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use pennon_io::unblock;

use crate::{Error, Result, ScanStream};

/// Small batches are handed from thread to thread in groups of up to this size.
const GROUP_BYTES: usize = 8 << 20;
const GROUP_BATCHES: usize = 1024;
/// A stream may block between its batches, and an error in them should not wait for many more.
const STREAM_GROUP_BATCHES: usize = 4;

/// Rows to write. A [`RecordBatch`] and a [`ScanStream`] convert with `into()`.
///
/// Readers and streams are read as the write goes on, in bounded memory.
pub struct Source {
    schema: SchemaRef,
    groups: BoxStream<'static, Result<Vec<RecordBatch>>>,
}

impl Source {
    /// Batches that are in memory.
    pub fn batches(schema: SchemaRef, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self { schema, groups: stream::iter([Ok(batches.into_iter().collect())]).boxed() }
    }

    /// A reader, which may block. It runs on a thread of its own, alongside the encoder.
    pub fn reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        let schema = reader.schema();
        let next = |reader: Option<_>| async move {
            match reader {
                Some(reader) => unblock(move || read_group(reader)).await.map(Some),
                None => Ok(None),
            }
        };
        Self { schema, groups: stream::try_unfold(Some(reader), next).boxed() }
    }

    /// A stream of batches that all have `schema`.
    pub fn stream<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch, E>> + Send + 'static,
    ) -> Self {
        Self::grouping(schema, batches.map_err(|error| Error::Input { source: error.into() }))
    }

    /// A stream of our own, whose errors pass as they are.
    pub(crate) fn grouping(
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        let mut batches = Box::pin(batches.fuse());
        let groups = stream::poll_fn(move |context| {
            let mut group = Group::default();
            while !group.is_full(STREAM_GROUP_BATCHES) {
                match batches.poll_next_unpin(context)? {
                    Poll::Ready(Some(batch)) => group.push(batch),
                    rest if group.batches.is_empty() => return rest.map(|_| None),
                    _ => break,
                }
            }
            Poll::Ready(Some(Ok(group.batches)))
        });
        Self { schema, groups: groups.boxed() }
    }

    /// The same, with `see` called for each batch that is taken.
    pub(crate) fn watched(self, see: impl Fn(&RecordBatch) + Send + 'static) -> Self {
        let groups = self.groups.inspect_ok(move |group| group.iter().for_each(&see));
        Self { groups: groups.boxed(), ..self }
    }

    pub(crate) fn schema(&self) -> &Schema {
        &self.schema
    }

    pub(crate) fn into_batches(self) -> impl Stream<Item = Result<RecordBatch>> + Send {
        self.groups.map_ok(|group| stream::iter(group).map(Ok)).try_flatten()
    }

    /// The next batches. After `None` or an error, it must not be called again.
    pub(crate) async fn next_group(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        self.groups.try_next().await
    }
}

#[derive(Default)]
struct Group {
    batches: Vec<RecordBatch>,
    bytes: usize,
}

impl Group {
    fn is_full(&self, most: usize) -> bool {
        self.bytes >= GROUP_BYTES || self.batches.len() >= most
    }

    fn push(&mut self, batch: RecordBatch) {
        self.bytes += batch.get_array_memory_size();
        self.batches.push(batch);
    }
}

/// The next batches, and the reader unless it has ended.
fn read_group<R: RecordBatchReader>(mut reader: R) -> Result<(Vec<RecordBatch>, Option<R>)> {
    let mut group = Group::default();
    while !group.is_full(GROUP_BATCHES) {
        let Some(batch) = reader.next() else { return Ok((group.batches, None)) };
        group.push(batch.map_err(|error| Error::Input { source: error.into() })?);
    }
    Ok((group.batches, Some(reader)))
}

impl From<RecordBatch> for Source {
    fn from(batch: RecordBatch) -> Self {
        Self::batches(batch.schema(), [batch])
    }
}

impl From<ScanStream> for Source {
    fn from(scan: ScanStream) -> Self {
        Self::grouping(scan.schema(), scan)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("schema", &self.schema).finish_non_exhaustive()
    }
}
