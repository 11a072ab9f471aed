//! Reads given rows of given columns from one fragment.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, UInt64Array};
use arrow_buffer::NullBuffer;
use arrow_select::filter::FilterBuilder;
use futures::future::try_join_all;
use pennon_format::RowAddress;
use pennon_io::IoCounters;

use super::assemble::assemble;
use super::binding::{Binding, Supply};
use super::overlay::OverlayRead;
use super::{Columns, ROW_ID, Rows};
use crate::scan::{ColumnMeter, Metered};
use crate::session::OpenFile;
use crate::{Dataset, Error, Result};

/// Values wider than this are read one by one in any case, so reading unwanted ones never pays.
const NARROW_BYTES: u64 = 64;

/// A fragment, with the files open that some columns need.
pub(crate) struct OpenFragment {
    index: usize,
    binding: Arc<Binding>,
    files: Vec<Arc<OpenFile>>,
    overlaid: bool,
    /// One for each column in a scan that is being analyzed, and else none.
    pub(crate) meters: Vec<Arc<ColumnMeter>>,
}

impl OpenFragment {
    pub(crate) async fn open(
        dataset: &Dataset,
        index: usize,
        columns: &Columns,
        counters: Option<&IoCounters>,
    ) -> Result<Self> {
        let fragment = &dataset.manifest().fragments()[index];
        let binding = columns.binding(dataset, fragment)?;
        let open = |file: usize| dataset.open_file(index, file, counters);
        let files = match binding.files[..] {
            [only] => vec![open(only).await?],
            _ => try_join_all(binding.files.iter().copied().map(open)).await?,
        };
        let overlaid = !fragment.overlays().is_empty();
        Ok(Self { index, binding, files, overlaid, meters: Vec::new() })
    }

    /// The arrays of `columns[which]`, all read in the same rounds. `columns` must be those that
    /// the fragment was opened for.
    pub(crate) async fn read(
        &self,
        dataset: &Dataset,
        columns: &Columns,
        which: Range<usize>,
        rows: &Rows,
        counters: Option<&IoCounters>,
    ) -> Result<Vec<ArrayRef>> {
        let (supplies, first) = (&self.binding.columns[which.clone()], which.start);
        let read_file = |slot: usize| async move {
            let open = &self.files[slot];
            let mut tasks = Vec::with_capacity(supplies.len());
            for (at, supply) in (first..).zip(supplies) {
                let Supply::Files(parts) = supply else { continue };
                let own = parts.iter().find(|(file, _)| *file == slot);
                let meter = self.meters.get(at).map(Arc::as_ref);
                tasks.extend(own.map(|(_, plan)| Metered(open.reader.read(plan, rows), meter)));
            }
            let arrays = open.file.run_all(tasks, counters).await;
            dataset.session().keep_file(open);
            Result::<_>::Ok(arrays?)
        };
        if self.binding.is_plain && !self.overlaid {
            return read_file(0).await;
        }

        let by_file = try_join_all((0..self.files.len()).map(read_file)).await?;
        let mut by_file: Vec<_> = by_file.into_iter().map(Vec::into_iter).collect();
        let mut sequences = Vec::new();
        for supply in supplies {
            if let Supply::Lineage(column) = supply {
                sequences.push(Box::pin(dataset.lineage(self.index, *column, counters)).await?);
            }
        }
        let mut sequences = sequences.into_iter();
        let deleted = match &dataset.0.live {
            Some(live) => Box::pin(live.deletions(self.index)).await?,
            None => None,
        };
        let id_nulls = deleted.map(|deleted| {
            let offsets = rows.iter().flat_map(Clone::clone);
            NullBuffer::from_iter(offsets.map(|offset| !deleted.contains(offset)))
        });
        let id = dataset.manifest().fragments()[self.index].id();
        let column = |(supply, field): (&Supply, &arrow_schema::FieldRef)| match supply {
            Supply::Address => {
                let first = RowAddress::new(id, 0).0;
                let mut addresses = Vec::with_capacity(rows.count());
                rows.iter().for_each(|run| addresses.extend(run.clone().map(|row| first + row)));
                Ok(Arc::new(UInt64Array::new(addresses.into(), id_nulls.clone())) as ArrayRef)
            }
            Supply::Lineage(_) => {
                let mut values = Vec::with_capacity(rows.count());
                if let Some(sequence) = sequences.next() {
                    let runs = rows.iter().map(|run| run.start as u32..run.end as u32);
                    runs.for_each(|run| sequence.read(run, &mut values));
                }
                let nulls = id_nulls.clone().filter(|_| field.name() == ROW_ID);
                Ok(Arc::new(UInt64Array::new(values.into(), nulls)) as ArrayRef)
            }
            Supply::Files(parts) => {
                let parts: Vec<_> =
                    parts.iter().filter_map(|(file, _)| by_file[*file].next()).collect();
                assemble(field, &parts, rows.count()).map_err(|error| {
                    let place =
                        format!("{}: fragment {id}: column {:?}", dataset.store(), field.name());
                    Error::corrupt(place, error)
                })
            }
        };
        let fields = &columns.schema.fields()[which.clone()];
        let arrays = supplies.iter().zip(fields).map(column).collect::<Result<Vec<_>>>()?;
        if !self.overlaid {
            return Ok(arrays);
        }
        let read = OverlayRead { dataset, index: self.index, rows, counters };
        let columns = columns.columns[which].iter().zip(fields).zip(arrays);
        let patches: Vec<_> =
            columns.map(|((column, field), base)| read.apply(column, field, base)).collect();
        Box::pin(try_join_all(patches)).await
    }

    /// The arrays of all `columns`, for rows that may be dense with many small gaps.
    pub(crate) async fn read_dense(
        &self,
        dataset: &Dataset,
        columns: &Columns,
        rows: &Rows,
        counters: Option<&IoCounters>,
    ) -> Result<Vec<ArrayRef>> {
        let (all, fragment) = (0..columns.len(), &dataset.manifest().fragments()[self.index]);
        // Where half the rows are wanted, the other half costs less than a read for each gap.
        let pays = |(cover, _): &(Rows, _)| {
            cover.count() <= 2 * rows.count()
                || columns.row_bytes(fragment) <= NARROW_BYTES * columns.len() as u64
        };
        // Files that share a column need not agree on how long the lists of deleted rows are.
        let is_split = |supply: &Supply| matches!(supply, Supply::Files(parts) if parts.len() > 1);
        let exact = fragment.deletion_file().is_some() && self.binding.columns.iter().any(is_split);
        let cover = (!self.files.is_empty() && !exact).then(|| rows.dense_cover()).flatten();
        let Some((cover, wanted)) = cover.filter(pays) else {
            return self.read(dataset, columns, all, rows, counters).await;
        };
        let arrays = self.read(dataset, columns, all, &cover, counters).await?;
        let wanted = FilterBuilder::new(&BooleanArray::new(wanted, None)).optimize().build();
        arrays.into_iter().map(|array| wanted.filter(&array).map_err(Error::too_large)).collect()
    }
}
