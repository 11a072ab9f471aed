//! Writes the rows of one key range, with their lineage.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::RecordBatch;
use futures::stream::{BoxStream, StreamExt};
use pennon_io::unblock;
use pennon_table::{Fragment, LineageColumn, Placement, Sequence, SpillPolicy};

use crate::commit::Change;
use crate::lineage::{Gathered, encode_part, with_offsets, write_carrier};
use crate::progress::Stage;
use crate::tasks::lock;
use crate::{Result, Source};

/// `rows` have the table's columns, and with stable row ids the lineage columns too.
pub(super) async fn write(
    change: Change,
    rows: BoxStream<'static, Result<RecordBatch>>,
    stage: Stage,
) -> Result<Vec<Fragment>> {
    let (base, lineage) = (change.base(), Arc::new(Mutex::new(Gathered::default())));
    let (seen, stable) = (lineage.clone(), base.has_stable_row_ids());
    let rows = rows.map(move |batch| {
        let mut batch = batch?;
        if stable {
            let columns = LineageColumn::ALL.map(|column| {
                let place = batch.schema_ref().index_of(column.name()).expect("it was read");
                batch.remove_column(place)
            });
            lock(&seen).push(&columns);
        }
        stage.advance(batch.num_rows() as u64);
        Ok(batch)
    });
    let written = change.write_fragments(Source::grouping(base.scan().schema()?, rows)).await?;
    if !stable {
        return Ok(written);
    }
    let lineage = std::mem::take(&mut *lock(&lineage));
    unblock(move || attach(&change, &lineage.finish(), written)).await
}

/// Gives each fragment its part of `lineage`, inline or spilled as the table wants. This blocks.
fn attach(change: &Change, lineage: &[Sequence; 3], all: Vec<Fragment>) -> Result<Vec<Fragment>> {
    let (base, policy) = (change.base(), SpillPolicy::of(change.base().config())?);
    let attach = |(mut fragment, offsets): (Fragment, Range<u32>)| {
        let mut spilled = Vec::new();
        for (column, sequence) in LineageColumn::ALL.into_iter().zip(lineage) {
            let stored = encode_part(sequence, column, offsets.clone());
            spilled.extend(policy.spills(stored.len()).then_some(column));
            fragment = fragment.with_lineage(column, Placement::Inline(stored));
        }
        match spilled.is_empty() {
            true => Ok(fragment),
            false => write_carrier(base, &change.litter, base.file_version(), &fragment, &spilled),
        }
    };
    with_offsets(all).map(attach).collect()
}
