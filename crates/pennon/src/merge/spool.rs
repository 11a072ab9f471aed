//! Keeps the source, so that its rows can be read in any order and more than once.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, RecordBatch, UInt64Array};
use arrow_schema::SchemaRef;
use arrow_select::take::take;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pennon_io::SpillFolder;

use crate::read::{batch_of, concat};
use crate::write::Shape;
use crate::{Dataset, Error, Result, Source};

/// Rows are moved in pieces of about this size, after a first short one that tells their width.
const PIECE_BYTES: u64 = 16 << 20;
const PIECE_ROWS: Range<usize> = 256..65_536;

/// The source's rows, in the table's types.
pub(super) struct Spool {
    pub(super) schema: SchemaRef,
    place: Place,
}

enum Place {
    /// Batches, and the row that each starts with.
    Memory(Vec<RecordBatch>, Vec<u32>),
    /// A table in a temporary folder.
    Disk { table: Dataset, _folder: SpillFolder },
}

impl Spool {
    /// Reads all of `source`. Rows that arrive at once are in memory already, and stay there.
    pub(super) async fn fill(mut source: Source, shape: Shape, budget: u64) -> Result<Self> {
        let schema = SchemaRef::new(shape.schema.to_arrow()?);
        let convert = move |group: Vec<RecordBatch>| {
            let mut batches = Vec::new();
            for batch in group.iter().filter(|batch| batch.num_rows() > 0) {
                shape.convert(batch)?.try_for_each(|piece| piece.map(|p| batches.push(p)))?;
            }
            Result::<_>::Ok(batches)
        };
        let (mut held, mut bytes) = (Vec::new(), 0);
        while let Some(group) = source.next_group().await? {
            let (group, is_full) = (convert(group)?, bytes > budget);
            bytes += group.iter().map(bytes_of).sum::<u64>();
            held.extend(group);
            if is_full {
                let next = |mut source: Source| async move {
                    Result::<_>::Ok(source.next_group().await?.map(|group| (group, source)))
                };
                let rest = stream::try_unfold(source, next).map(move |group| convert(group?));
                let rest = rest.map_ok(|group| stream::iter(group).map(Ok)).try_flatten();
                let all = stream::iter(held).map(Ok).chain(rest);
                return Self::on_disk(Source::grouping(schema.clone(), all), schema).await;
            }
        }
        let starts = held.iter().scan(0u32, |next, batch| {
            Some(std::mem::replace(next, next.saturating_add(batch.num_rows() as u32)))
        });
        let starts = starts.collect();
        Ok(Self { schema, place: Place::Memory(held, starts) })
    }

    async fn on_disk(rows: Source, schema: SchemaRef) -> Result<Self> {
        let folder = SpillFolder::new(&std::env::temp_dir()).map_err(|source| Error::Io {
            path: std::env::temp_dir().display().to_string(),
            source,
        })?;
        let table = Dataset::write(folder.path(), rows).data_cache_bytes(2 * PIECE_BYTES).await?;
        Ok(Self { schema, place: Place::Disk { table, _folder: folder } })
    }

    pub(super) fn is_on_disk(&self) -> bool {
        matches!(self.place, Place::Disk { .. })
    }

    /// All rows in order, with at least these nested columns.
    pub(super) async fn scan(
        &self,
        columns: Vec<String>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        Ok(match &self.place {
            Place::Memory(batches, _) => stream::iter(batches.clone()).map(Ok).boxed(),
            Place::Disk { table, .. } => {
                table.scan().nested_columns(columns).stream().await?.boxed()
            }
        })
    }

    /// These rows, of which there is at least one.
    pub(super) async fn take(&self, rows: &[u32]) -> Result<RecordBatch> {
        let columns = match &self.place {
            Place::Memory(batches, starts) => gather(batches, starts, rows)?,
            Place::Disk { table, .. } => {
                let rows: Vec<_> = rows.iter().copied().map(u64::from).collect();
                table.take(rows).await?.columns().to_vec()
            }
        };
        batch_of(&self.schema, columns, rows.len()).map_err(Error::invalid)
    }
}

fn gather(batches: &[RecordBatch], starts: &[u32], rows: &[u32]) -> Result<Vec<ArrayRef>> {
    let batch_of_row = |row: u32| starts.partition_point(|&start| start <= row) - 1;
    let mut sorted: Vec<_> =
        rows.iter().enumerate().map(|(at, &r)| (batch_of_row(r), at)).collect();
    // Rows from several batches are taken batch by batch, and then put back in order.
    let order = (!sorted.is_sorted()).then(|| {
        sorted.sort_unstable();
        let mut order = vec![0; rows.len()];
        sorted.iter().zip(0..).for_each(|(&(_, at), place)| order[at] = place);
        UInt64Array::from(order)
    });
    let pick = |run: &[(usize, usize)]| {
        let rows = run.iter().map(|&(batch, at)| u64::from(rows[at] - starts[batch]));
        (&batches[run[0].0], UInt64Array::from_iter_values(rows))
    };
    let picks: Vec<_> = sorted.chunk_by(|a, b| a.0 == b.0).map(pick).collect();
    let column = |column: usize| {
        let parts = picks.iter().map(|(batch, rows)| take(batch.column(column), rows, None));
        let joined = concat(&parts.collect::<Result<Vec<_>, _>>().map_err(Error::too_large)?)?;
        match &order {
            Some(order) => take(&joined, order, None).map_err(Error::too_large),
            None => Ok(joined),
        }
    };
    (0..batches[0].num_columns()).map(column).collect()
}

/// The bytes of the rows, and not of other rows that share their buffers.
pub(super) fn bytes_of(batch: &RecordBatch) -> u64 {
    let bytes = |column: &ArrayRef| {
        column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size())
    };
    batch.columns().iter().map(bytes).sum::<usize>() as u64
}

/// Cuts a list of rows into pieces that are small enough to hold.
pub(super) struct Pieces {
    rest: Range<usize>,
    step: usize,
}

impl Pieces {
    pub(super) fn new(rows: usize) -> Self {
        Self { rest: 0..rows, step: PIECE_ROWS.start }
    }

    /// Calls `read` for the next piece, or for a shorter one if that does not fit a batch.
    pub(super) async fn next<F: Future<Output = Result<RecordBatch>>>(
        &mut self,
        read: impl Fn(Range<usize>) -> F,
    ) -> Result<Option<(Range<usize>, RecordBatch)>> {
        while !self.rest.is_empty() {
            let piece = self.rest.start..self.rest.end.min(self.rest.start + self.step);
            match read(piece.clone()).await {
                Err(Error::Overflow { .. }) if piece.len() > 1 => self.step = piece.len() / 2,
                batch => {
                    let batch = batch?;
                    let fitting = PIECE_BYTES * piece.len() as u64 / bytes_of(&batch).max(1);
                    self.step = (fitting as usize).clamp(1, PIECE_ROWS.end);
                    self.rest.start = piece.end;
                    return Ok(Some((piece, batch)));
                }
            }
        }
        Ok(None)
    }
}
