//! Writes a row map as its labels arrive.
//!
//! Besides the format's counts for each 65,536 rows it stores counts for shorter blocks, in a
//! buffer that other readers ignore. With those, translating one row reads a few thousand labels.

use std::sync::Arc;

use arrow_array::{RecordBatch, UInt16Array};
use arrow_buffer::NullBufferBuilder;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pennon_file::WriteOptions;
use pennon_format::{Error, FileVersion};
use roaring::RoaringBitmap;

use super::counts::Counts;
use super::{COUNTS_KEY, FINE_COUNTS_KEY, LABEL, MAX_DESTINATIONS, ROW_MAP_FILE};
use crate::{Folder, IndexFileWriter, Result};

const BLOCK_ROWS: u32 = 1 << 16;
/// The labels of shorter blocks take less time than a read's fixed cost.
const MIN_FINE_ROWS: u32 = 1 << 11;
/// Keeps the finer counts to a quarter of a bit a row.
const FINE_ROWS_PER_DESTINATION: u64 = 128;
/// The finer counts are read whole by the first translation.
const MAX_FINE_BYTES: u64 = 256 << 10;

/// What a transition records of a finished row map.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RowMapSummary {
    /// The length of the file in bytes.
    pub size: u64,
    /// The rows of each destination.
    pub destination_rows: Vec<u32>,
}

/// Writes the row map of a stable partition in bounded memory. Its methods block. A writer that
/// fails or is dropped leaves no file.
#[derive(Debug)]
pub struct RowMapWriter {
    file: IndexFileWriter,
    schema: SchemaRef,
    /// The sources that are still to come, the current one last, and the next offset in that.
    sources: Vec<(u32, RoaringBitmap)>,
    offset: u32,
    /// The live rows that have no label yet.
    unlabelled: u64,
    /// Labels that wait for the rest of their stretch.
    waiting: Vec<u16>,
    /// The physical rows so far, and those of each destination.
    rows: u64,
    totals: Vec<u64>,
    /// The rows of the unfinished block.
    labels: Vec<u16>,
    nulls: NullBufferBuilder,
    counts: Counts,
    fine: Counts,
}

impl RowMapWriter {
    /// Starts the map in `folder` for this many `destinations`. `sources` has each source's
    /// physical rows and deleted offsets, in the transition's order.
    pub fn new(
        folder: &Folder,
        mut sources: Vec<(u32, RoaringBitmap)>,
        destinations: usize,
    ) -> Result<Self> {
        if !(1..=MAX_DESTINATIONS).contains(&destinations) {
            return invalid(format_args!(
                "a partition has 1 to {MAX_DESTINATIONS} destinations, not {destinations}"
            ));
        }
        if let Some((rows, _)) = sources.iter().find(|(rows, gone)| gone.max() >= Some(*rows)) {
            return invalid(format_args!("a deleted offset is not below its source's {rows} rows"));
        }
        sources.retain(|(rows, _)| *rows > 0);
        sources.reverse();
        let rows: u64 = sources.iter().map(|(rows, _)| u64::from(*rows)).sum();
        let deleted: u64 = sources.iter().map(|(_, deleted)| deleted.len()).sum();
        let schema = Arc::new(Schema::new(vec![Field::new(LABEL, DataType::UInt16, true)]));
        // The oldest version that packs bits. A map's version need not be its table's.
        let mut options = WriteOptions::default();
        (options.version, options.threads) = (FileVersion::V2_1, Some(1));
        Ok(Self {
            file: folder.create(ROW_MAP_FILE, &schema, &options)?,
            schema,
            unlabelled: rows - deleted,
            sources,
            offset: 0,
            waiting: Vec::new(),
            rows: 0,
            totals: vec![0; destinations],
            labels: Vec::new(),
            nulls: NullBufferBuilder::new(BLOCK_ROWS as usize),
            counts: Counts::new(destinations, BLOCK_ROWS),
            fine: Counts::new(destinations, fine_rows(rows, destinations as u64)),
        })
    }

    /// Takes the destination of each of the next live rows, as its position among the
    /// transition's destinations. A call may span sources.
    pub fn write(&mut self, labels: &[u16]) -> Result<()> {
        let (highest, destinations) = (labels.iter().fold(0, |a, &b| b.max(a)), self.totals.len());
        if usize::from(highest) >= destinations {
            return invalid(format_args!("label {highest} is not below {destinations}"));
        }
        let Some(unlabelled) = self.unlabelled.checked_sub(labels.len() as u64) else {
            return invalid("there are more labels than live rows");
        };
        self.unlabelled = unlabelled;
        for labels in labels.chunks(BLOCK_ROWS as usize) {
            self.waiting.extend_from_slice(labels);
            self.place_waiting()?;
        }
        Ok(())
    }

    /// Completes the file and syncs its content. Every live row must have had its label.
    pub fn finish(mut self) -> Result<RowMapSummary> {
        if self.unlabelled > 0 {
            return invalid(format_args!("{} live rows have no label", self.unlabelled));
        }
        self.place_waiting()?;
        self.file.add_buffer(COUNTS_KEY, &self.counts.encode())?;
        if self.fine.blocks() > self.counts.blocks() {
            self.file.add_buffer(FINE_COUNTS_KEY, &self.fine.encode())?;
        }
        let destination_rows = self.counts.totals().to_vec();
        Ok(RowMapSummary { size: self.file.finish()?.size, destination_rows })
    }

    /// Goes on for as many whole stretches as there are labels for. A stretch ends with its source
    /// or with a block of the finer counts.
    fn place_waiting(&mut self) -> Result<()> {
        let (fine_rows, mut used) = (u64::from(self.fine.block_rows()), 0);
        while let Some((physical_rows, deleted)) = self.sources.last() {
            let rows =
                (physical_rows - self.offset).min((fine_rows - self.rows % fine_rows) as u32);
            let stretch = self.offset..self.offset + rows;
            let live = (u64::from(rows) - deleted.range_cardinality(stretch.clone())) as usize;
            let Some(mut labels) = self.waiting.get(used..used + live) else { break };
            labels.iter().for_each(|&label| self.totals[usize::from(label)] += 1);

            for offset in deleted.range(stretch.clone()) {
                let run = labels.split_off(..(offset - self.offset) as usize).unwrap_or_default();
                self.labels.extend_from_slice(run);
                self.labels.push(0);
                self.nulls.append_n_non_nulls(run.len());
                self.nulls.append_null();
                self.offset = offset + 1;
            }
            self.labels.extend_from_slice(labels);
            self.nulls.append_n_non_nulls(labels.len());
            (used, self.rows, self.offset) =
                (used + live, self.rows + u64::from(rows), stretch.end);
            if stretch.end == *physical_rows {
                self.sources.pop();
                self.offset = 0;
            }
            if self.rows.is_multiple_of(fine_rows) || self.sources.is_empty() {
                self.end_fine_block()?;
            }
        }
        self.waiting.drain(..used);
        Ok(())
    }

    fn end_fine_block(&mut self) -> Result<()> {
        let totals = self.totals.iter().map(|&total| u32::try_from(total));
        let Ok(totals) = totals.collect::<Result<Vec<_>, _>>() else {
            return invalid(format_args!("a destination has more than {} rows", u32::MAX));
        };
        self.fine.push(self.rows, &totals);
        if self.labels.len() < BLOCK_ROWS as usize && !self.sources.is_empty() {
            return Ok(());
        }
        self.counts.push(self.rows, &totals);
        let labels = std::mem::replace(&mut self.labels, Vec::with_capacity(BLOCK_ROWS as usize));
        let labels = Arc::new(UInt16Array::new(labels.into(), self.nulls.finish()));
        let batch = RecordBatch::try_new(self.schema.clone(), vec![labels]);
        self.file.write(&batch.expect("the labels fit their schema"))
    }
}

/// The rows in a block of the finer counts: a power of two, and at most a block of the format's.
fn fine_rows(rows: u64, destinations: u64) -> u32 {
    let within_budget = rows.div_ceil(MAX_FINE_BYTES).saturating_mul(4 * destinations);
    let least = within_budget.max(FINE_ROWS_PER_DESTINATION * destinations);
    least.clamp(MIN_FINE_ROWS.into(), BLOCK_ROWS.into()).next_power_of_two() as u32
}

fn invalid<T>(message: impl std::fmt::Display) -> Result<T> {
    Err(Error::invalid(message).into())
}
