//! An open row map: from a row's position among the sources to its label and its new offset.
//!
//! It holds the counts and no labels. Those are read a block at a time, and cached on their own.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::UInt16Array;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt16Type;
use arrow_schema::DataType;
use futures::{StreamExt, TryStreamExt, stream};
use pennon_io::unblock;

use super::block::Block;
use super::counts::Counts;
use super::{COUNTS_KEY, FINE_COUNTS_KEY, LABEL, MAX_DESTINATIONS, ROW_MAP_FILE};
use crate::{DROPPED, Error, Folder, IndexFile, Result};

/// The labels of one read, which then fit the processor's cache.
const ROWS_PER_READ: usize = 1 << 18;
/// The reads that are in flight at once.
const READS_AT_ONCE: usize = 16;

#[derive(Debug)]
pub(super) struct OpenMap {
    /// The finest counts that the file has.
    pub counts: Arc<Counts>,
}

/// A block that a batch touches, and the stretch of the batch's order that lies in it.
type Touched = (usize, Range<usize>);

impl OpenMap {
    pub async fn open(folder: &Folder) -> Result<Self> {
        let file = folder.open(ROW_MAP_FILE).await?;
        if !matches!(&file.schema().fields()[..], [field]
            if field.name() == LABEL && *field.data_type() == DataType::UInt16 && field.is_nullable())
        {
            return Err(file.corrupt("its one column must be a nullable uint16 called \"label\""));
        }
        let stored = (file.named_buffer(COUNTS_KEY), file.named_buffer(FINE_COUNTS_KEY));
        let (Some(counts), fine) = futures::future::try_join(stored.0, stored.1).await? else {
            return Err(file.corrupt(format_args!("its metadata lacks {COUNTS_KEY}")));
        };
        let decode = |bytes: &[u8]| Counts::decode(bytes).map_err(|error| error.within(&file));
        let counts = decode(&counts)?;
        if counts.rows() != file.rows() {
            let (held, counted) = (file.rows(), counts.rows());
            return Err(file.corrupt(format_args!("it has {held} labels and counts for {counted}")));
        }
        if counts.totals().len() > MAX_DESTINATIONS {
            return Err(file.corrupt(format_args!("it has over {MAX_DESTINATIONS} destinations")));
        }
        match fine.map(|bytes| decode(&bytes)).transpose()? {
            None => Ok(Self { counts: counts.into() }),
            Some(fine) if fine.refines(&counts) => Ok(Self { counts: fine.into() }),
            Some(_) => Err(file.corrupt("its two sets of counts disagree")),
        }
    }

    /// Replaces each position, which must be in range, by the start of its destination plus its
    /// offset there, or by [`DROPPED`]. Each block is visited once.
    pub async fn place(
        &self,
        folder: &Folder,
        rows: &mut [u64],
        start_of: impl Fn(usize) -> u64,
    ) -> Result<()> {
        let (order, touched) = self.by_block(rows);
        let mut apply = |(number, stretch): &Touched, block: &Block| {
            let (first, place) = (self.counts.rows_of(*number).start, block.places(stretch.len()));
            let moved = |row: &mut u64| {
                let place = place((*row - first) as usize);
                *row = place.map_or(DROPPED, |(label, offset)| start_of(label) + u64::from(offset));
            };
            match &order {
                None => rows[stretch.clone()].iter_mut().for_each(moved),
                Some(order) => order[stretch.clone()].iter().for_each(|&at| moved(&mut rows[at])),
            }
        };
        let mut missing = Vec::new();
        for each in touched {
            match folder.get::<Block>(each.0 as u64) {
                Some(block) => apply(&each, &block),
                None => missing.push(each),
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let file = folder.open(ROW_MAP_FILE).await?;
        let per_read = (ROWS_PER_READ / self.counts.block_rows() as usize).max(1);
        let aside = missing.len() > per_read;
        let reads = missing.chunks(per_read).map(|each| self.load(folder, &file, each, aside));
        let mut reads = stream::iter(reads.collect::<Vec<_>>()).buffer_unordered(READS_AT_ONCE);
        while let Some(loaded) = reads.try_next().await? {
            loaded.iter().for_each(|(touched, block)| apply(touched, block));
        }
        Ok(())
    }

    /// An order of `rows` in which each block's are together, unless they have one already, and
    /// the blocks that they touch, ascending.
    fn by_block(&self, rows: &[u64]) -> (Option<Vec<usize>>, Vec<Touched>) {
        let block_rows = u64::from(self.counts.block_rows());
        let shift = block_rows.is_power_of_two().then(|| block_rows.ilog2());
        let block_of = |row: u64| shift.map_or_else(|| row / block_rows, |it| row >> it) as usize;
        if rows.is_sorted_by_key(|&row| block_of(row)) {
            return (None, stretches(rows, |&row| block_of(row)));
        }
        let mut order: Vec<usize> = (0..rows.len()).collect();
        if rows.len() * 16 < self.counts.blocks() {
            order.sort_unstable_by_key(|&at| rows[at]);
            let touched = stretches(&order, |&at| block_of(rows[at]));
            return (Some(order), touched);
        }
        let mut next = vec![0; self.counts.blocks()];
        rows.iter().for_each(|&row| next[block_of(row)] += 1);
        let (mut touched, mut end) = (Vec::new(), 0);
        for (block, next) in next.iter_mut().enumerate().filter(|(_, rows)| **rows > 0) {
            touched.push((block, end..end + *next));
            (*next, end) = (end, end + *next);
        }
        for (at, &row) in rows.iter().enumerate() {
            let next = &mut next[block_of(row)];
            order[*next] = at;
            *next += 1;
        }
        (Some(order), touched)
    }

    /// With `aside`, another thread checks the labels while this one decodes the next.
    async fn load<'a>(
        &self,
        folder: &Folder,
        file: &IndexFile,
        touched: &'a [Touched],
        aside: bool,
    ) -> Result<Vec<(&'a Touched, Arc<Block>)>> {
        let ranges: Vec<_> = touched.iter().map(|(block, _)| self.counts.rows_of(*block)).collect();
        let labels = file.read(0, &ranges).await?;
        let lengths = ranges.iter().map(|rows| (rows.end - rows.start) as usize);
        let whole = labels.len() == lengths.sum::<usize>();
        let Some(labels) = labels.as_primitive_opt::<UInt16Type>().filter(|_| whole) else {
            return Err(file.corrupt("a block has the wrong number of labels"));
        };
        let wanted: Vec<_> = touched.iter().map(|(block, rows)| (*block, rows.len())).collect();
        let (counts, labels) = (self.counts.clone(), labels.clone());
        let check = move || check(&counts, &labels, &wanted);
        let blocks = if aside { unblock(check).await } else { check() };
        let blocks = blocks.map_err(|error| error.within(file))?;
        let keep = |(each, block): (&'a Touched, Block)| {
            let bytes = block.bytes();
            (each, folder.keep(each.0 as u64, block, bytes))
        };
        Ok(touched.iter().zip(blocks).map(keep).collect())
    }
}

/// Cuts `labels` into the blocks `wanted`, each a number and how many of its rows are asked about.
fn check(counts: &Counts, labels: &UInt16Array, wanted: &[(usize, usize)]) -> Result<Vec<Block>> {
    let mut used = 0;
    let block = |&(number, asked): &(usize, usize)| {
        let Range { start, end } = counts.rows_of(number);
        let own = labels.slice(used, (end - start) as usize);
        used += own.len();
        Block::new(&own, counts.before(number), counts.before(number + 1), asked)
            .map_err(|error| Error::from(error).within(format_args!("rows {start}..{end}")))
    };
    wanted.iter().map(block).collect()
}

/// The stretch of each block in `items`, whose blocks ascend.
fn stretches<T>(items: &[T], block_of: impl Fn(&T) -> usize) -> Vec<Touched> {
    let (mut touched, mut start) = (Vec::new(), 0);
    while let Some(block) = items.get(start).map(&block_of) {
        let end = start + items[start..].partition_point(|item| block_of(item) == block);
        touched.push((block, start..end));
        start = end;
    }
    touched
}
