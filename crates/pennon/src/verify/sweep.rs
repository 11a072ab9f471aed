//! Reads a field of a Lance file from end to end, a few megabytes at a time, and finds the rows
//! that cannot be read.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;
use std::slice::from_ref;

use arrow_schema::DataType;
use foldhash::quality::FixedState;
use pennon_file::FieldPlan;
use pennon_format::{Field, FieldId, FieldShape, FileVersion};

use super::inspector::{Inspector, is_damage};
use crate::session::OpenFile;
use crate::tasks::yield_now;
use crate::{Error, Result};

/// The bytes of one read, as stored and as decoded, roughly.
const STEP_BYTES: u64 = 8 << 20;
/// The rows of the first read, before anything is known of their decoded size.
const FIRST_ROWS: u64 = 8192;
const MOST_ROWS: u64 = 1 << 20;
/// After this many reads have failed, the rest of the field counts as lost.
const MOST_FAULTS: usize = 64;

/// A top-level field, as far as one file holds it.
pub(super) struct Part {
    pub(super) name: String,
    /// The same for two parts if they read the same columns in the same way.
    pub(super) signature: u64,
    /// Its rows, if they are not those of the file.
    length: Option<u64>,
    plan: pennon_format::Result<FieldPlan>,
    leaves: Vec<(u32, DataType)>,
}

/// Rows of a part that cannot be read. There are none if only its statistics are damaged.
pub(super) struct Fault {
    pub(super) rows: Range<u64>,
    pub(super) error: Error,
}

impl Part {
    pub(super) fn new(
        field: &Field,
        version: FileVersion,
        column_of: &dyn Fn(FieldId) -> Option<u32>,
        length: Option<u64>,
    ) -> Self {
        let mut signature = FixedState::default().build_hasher();
        for each in field.walk() {
            (&each.logical_type, each.children.len(), column_of(each.id), length)
                .hash(&mut signature);
        }
        let leaves = field.walk().filter(|each| each.shape() == FieldShape::Leaf);
        let leaves = leaves.filter_map(|leaf| column_of(leaf.id).zip(leaf.data_type().ok()));
        Self {
            name: field.name.clone(),
            signature: signature.finish(),
            length,
            plan: FieldPlan::new(field, version, column_of),
            leaves: leaves.collect(),
        }
    }

    /// Its faults, in the order of the rows.
    pub(super) async fn sweep(&self, open: &OpenFile, inspector: &Inspector) -> Result<Vec<Fault>> {
        let _permit = inspector.sweeps.acquire().await;
        let length = self.length.unwrap_or(open.reader.num_rows());
        let plan = self.plan.as_ref().map_err(Clone::clone);
        let mut faults = match plan.and_then(|plan| Ok((plan, self.cuts(open, length)?))) {
            Ok((plan, cuts)) => Sweep { open, plan, length }.run(&cuts).await?,
            Err(error) => return Ok(vec![Fault::of(0..length, error.into())?]),
        };
        let statistics = self.leaves.iter().map(|(column, of)| open.reader.statistics(*column, of));
        if let Err(error) = open.file.run_all(Vec::from_iter(statistics), None).await {
            faults.push(Fault::of(length..length, error.into())?);
        }
        Ok(faults)
    }

    /// The rows at which a read ends, ascending: with each page, and within a large one. Where
    /// pages count items and not rows, the items are taken to be spread evenly.
    fn cuts(&self, open: &OpenFile, length: u64) -> pennon_format::Result<Vec<u64>> {
        let mut cuts = vec![length];
        for (column, _) in &self.leaves {
            let pages = open.reader.pages(*column)?;
            let entries: u128 = pages.iter().map(|page| u128::from(page.rows)).sum();
            let mut start = 0;
            for page in pages.iter().filter(|page| page.rows > 0) {
                let sizes = page.buffers.iter().map(|buffer| buffer.end - buffer.start);
                let bytes = sizes.fold(0, u64::saturating_add).min(open.file.size());
                let (pieces, rows) = (u128::from(bytes / STEP_BYTES).max(1), u128::from(page.rows));
                let ends = (1..=pieces).map(|piece| start + rows * piece / pieces);
                cuts.extend(ends.map(|end| (end * u128::from(length) / entries) as u64));
                start += rows;
            }
        }
        cuts.sort_unstable();
        Ok(cuts)
    }
}

impl Fault {
    /// An error that is no damage is passed on.
    fn of(rows: Range<u64>, error: Error) -> Result<Self> {
        if is_damage(&error) { Ok(Self { rows, error }) } else { Err(error) }
    }
}

struct Sweep<'a> {
    open: &'a OpenFile,
    plan: &'a FieldPlan,
    length: u64,
}

impl Sweep<'_> {
    async fn run(&self, cuts: &[u64]) -> Result<Vec<Fault>> {
        let (mut faults, mut failures) = (Vec::<Fault>::new(), 0);
        let (mut start, mut step) = (0, FIRST_ROWS);
        while let Some(cut) = cuts.get(cuts.partition_point(|&cut| cut <= start)) {
            let rows = start..start.saturating_add(step).min(*cut);
            let count = rows.end - rows.start;
            match self.read(rows.clone()).await {
                Ok(bytes) => step = (STEP_BYTES * count / bytes.max(1)).clamp(1, 8 * step),
                Err(Error::Overflow { .. }) if count > 1 => {
                    step = count / 2;
                    continue;
                }
                Err(error) => {
                    let mut fault = Fault::of(rows.clone(), error)?;
                    (fault.rows, failures) = (self.narrow(fault.rows).await?, failures + 1);
                    if failures == MOST_FAULTS {
                        fault.rows.end = self.length;
                    } else if fault.rows == rows {
                        step *= 2;
                    }
                    match faults.last_mut().filter(|last| last.rows.end == fault.rows.start) {
                        Some(last) => last.rows.end = fault.rows.end,
                        None => faults.push(fault),
                    }
                }
            }
            step = step.min(MOST_ROWS);
            start = if failures < MOST_FAULTS { rows.end } else { self.length };
        }
        Ok(faults)
    }

    /// The memory that the rows take.
    async fn read(&self, rows: Range<u64>) -> Result<u64> {
        yield_now().await;
        let read = self.open.reader.read(self.plan, from_ref(&rows)).of_length(self.length);
        let values = self.open.file.run(read, None).await?;
        // A dictionary is as large for one row as for all.
        let shared = arrow_array::cast::AsArray::as_any_dictionary_opt(&values);
        let own = shared.map_or(&*values, |dictionary| dictionary.keys());
        Ok(own.get_buffer_memory_size() as u64)
    }

    async fn fails(&self, rows: Range<u64>) -> Result<bool> {
        match self.read(rows).await {
            Err(error) if is_damage(&error) => Ok(true),
            read => read.map(|_| false),
        }
    }

    /// From the first to the last row that fails, in `rows` that fail together.
    async fn narrow(&self, rows: Range<u64>) -> Result<Range<u64>> {
        let first = self.outermost(rows.clone(), false).await?;
        Ok(first..self.outermost(first..rows.end, true).await? + 1)
    }

    /// Finds the first or the `last` row that fails, by halving.
    async fn outermost(&self, mut rows: Range<u64>, last: bool) -> Result<u64> {
        // Damage often runs on from the read before, so the first try is the very edge.
        let mut size = 1;
        while rows.end - rows.start > 1 {
            let (outer, inner) = match last {
                false => (rows.start..rows.start + size, rows.start + size..rows.end),
                true => (rows.end - size..rows.end, rows.start..rows.end - size),
            };
            rows = if self.fails(outer.clone()).await? { outer } else { inner };
            size = (rows.end - rows.start) / 2;
        }
        Ok(rows.start)
    }
}
