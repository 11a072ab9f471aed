//! Writes the rows of one key range, with their lineage.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use futures::stream::{BoxStream, StreamExt};
use pennon_io::unblock;
use pennon_table::{Fragment, LineageColumn, Placement, Sequence, SpillPolicy};

use crate::commit::Change;
use crate::lineage::write_carrier;
use crate::progress::Stage;
use crate::{Result, Source};

/// Lineage is compressed in pieces of this many rows, however short the batches are.
const LINEAGE_ROWS: usize = 1 << 16;

/// The three sequences so far, each with the values that wait to be compressed.
#[derive(Default)]
struct Lineage([(Sequence, Vec<u64>); 3]);

/// `rows` have the table's columns, and with stable row ids the lineage columns too.
pub(super) async fn write(
    change: Change,
    rows: BoxStream<'static, Result<RecordBatch>>,
    stage: Stage,
) -> Result<Vec<Fragment>> {
    let (base, lineage) = (change.base(), Arc::new(Mutex::new(Lineage::default())));
    let (seen, stable) = (lineage.clone(), base.has_stable_row_ids());
    let rows = rows.map(move |batch| {
        let mut batch = batch?;
        if stable {
            seen.lock().unwrap_or_else(PoisonError::into_inner).take_from(&mut batch);
        }
        stage.advance(batch.num_rows() as u64);
        Ok(batch)
    });
    let written = change.write_fragments(Source::grouping(base.scan().schema()?, rows)).await?;
    if !stable {
        return Ok(written);
    }
    let lineage = std::mem::take(&mut *lineage.lock().unwrap_or_else(PoisonError::into_inner));
    unblock(move || lineage.attach(&change, written)).await
}

impl Lineage {
    fn take_from(&mut self, batch: &mut RecordBatch) {
        for (column, (sequence, waiting)) in LineageColumn::ALL.into_iter().zip(&mut self.0) {
            let place = batch.schema_ref().index_of(column.name()).expect("it was read");
            let values = batch.remove_column(place);
            waiting.extend_from_slice(values.as_primitive::<UInt64Type>().values());
            if waiting.len() >= LINEAGE_ROWS {
                sequence.extend_from_slice(waiting);
                waiting.clear();
            }
        }
    }

    /// Gives each fragment its part, inline or spilled as the table wants. This blocks.
    fn attach(self, change: &Change, fragments: Vec<Fragment>) -> Result<Vec<Fragment>> {
        let (base, whole, mut start) = (change.base(), fragments.len() == 1, 0);
        let policy = SpillPolicy::of(base.config())?;
        let sequences = self.0.map(|(mut sequence, waiting)| {
            sequence.extend_from_slice(&waiting);
            sequence
        });
        let attach = |mut fragment: Fragment| {
            let (offsets, mut spilled) = (start..start + fragment.physical_rows(), Vec::new());
            start = offsets.end;
            for (column, sequence) in LineageColumn::ALL.into_iter().zip(&sequences) {
                let stored = if whole {
                    sequence.encode(column)
                } else {
                    let mut values = Vec::new();
                    sequence.read(offsets.clone(), &mut values);
                    Sequence::from_values(&values).encode(column)
                };
                spilled.extend(policy.spills(stored.len()).then_some(column));
                fragment = fragment.with_lineage(column, Placement::Inline(stored));
            }
            match spilled.is_empty() {
                true => Ok(fragment),
                false => {
                    write_carrier(base, &change.litter, base.file_version(), &fragment, &spilled)
                }
            }
        };
        fragments.into_iter().map(attach).collect()
    }
}
