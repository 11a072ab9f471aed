//! The two ends of a commit attempt: loading the spilled lineage that the builder needs, and
//! spilling what the built manifest has no room for.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt64Array};
use futures::future::{join_all, try_join_all};
use pennon_file::WriteOptions;
use pennon_format::{FileVersion, FragmentId, Schema};
use pennon_io::unblock;
use pennon_table::layout::{DATA_DIR, new_data_file_name};
use pennon_table::{
    DataFile, FileColumns, Fragment, LineageColumn, Manifest, Operation, Placement, Sequence,
    SpilledRowLineage, Transaction,
};

use super::AT_ONCE;
use crate::commit::Litter;
use crate::file::Encoder;
use crate::read::{batch_of, lineage_field};
use crate::{Dataset, Error, Result};

/// The rows of a carrier that are expanded at a time.
const STEP: u32 = 1 << 16;

/// The spilled sequences of `base` that building `operation` on it needs: last-updated-at of the
/// fragments that it patches, and if it moves rows, all row ids and created-at wherever one of
/// the moved ids occurs.
pub(crate) async fn load_spilled_row_lineage(
    base: &Dataset,
    operation: &Operation,
) -> Result<SpilledRowLineage> {
    let mut loaded = SpilledRowLineage::default();
    let (patched, moved): (Vec<FragmentId>, &[Fragment]) = match operation {
        Operation::Update(update) => {
            (update.patched_offsets.keys().copied().collect(), &update.new_fragments)
        }
        Operation::DataOverlay { overlays, .. } => (overlays.iter().map(|o| o.0).collect(), &[]),
        _ => return Ok(loaded),
    };
    if !base.manifest().flags().has(pennon_format::Feature::SpilledLineage) {
        return Ok(loaded);
    }
    let ids = carried_ids(moved)?;
    let fragments = base.manifest().fragments();
    for start in (0..fragments.len()).step_by(AT_ONCE) {
        let group = start..fragments.len().min(start + AT_ONCE);
        let load = |at: usize| needed_of(base, at, &ids, patched.contains(&fragments[at].id()));
        let loads: Vec<_> = group.clone().map(load).collect();
        for (needed, at) in try_join_all(loads).await?.into_iter().zip(group) {
            for (column, sequence) in needed {
                loaded.insert(fragments[at].id(), column, sequence);
            }
        }
    }
    Ok(loaded)
}

/// The ids whose created-at the builder has to find, ascending.
fn carried_ids(new_fragments: &[Fragment]) -> Result<Vec<u64>> {
    let mut ids = Vec::new();
    for fragment in new_fragments {
        if let Placement::Inline(stored) = fragment.lineage(LineageColumn::RowId)
            && fragment.lineage(LineageColumn::CreatedAt) != Placement::Spilled
        {
            let carried =
                Sequence::decode(LineageColumn::RowId, &stored).map_err(Error::invalid)?;
            carried.read(0..fragment.physical_rows(), &mut ids);
        }
    }
    ids.sort_unstable();
    Ok(ids)
}

async fn needed_of(
    base: &Dataset,
    index: usize,
    ids: &[u64],
    patched: bool,
) -> Result<Vec<(LineageColumn, Arc<Sequence>)>> {
    use LineageColumn::{CreatedAt, RowId, UpdatedAt};
    let fragment = &base.manifest().fragments()[index];
    let is_spilled = |column| fragment.lineage(column) == Placement::Spilled;
    let mut needed = Vec::new();
    if !ids.is_empty() && (is_spilled(RowId) || is_spilled(CreatedAt)) {
        let (own, mut is_source) = (base.lineage(index, RowId, None).await?, false);
        if is_spilled(CreatedAt) {
            own.find(ids, |_, _| is_source = true);
        }
        needed.push((RowId, own));
        if is_source {
            needed.push((CreatedAt, base.lineage(index, CreatedAt, None).await?));
        }
    }
    if patched && is_spilled(UpdatedAt) {
        needed.push((UpdatedAt, base.lineage(index, UpdatedAt, None).await?));
    }
    Ok(needed)
}

/// Moves lineage that is over the table's budget out of `manifest`, which `transaction` built on
/// `base`, and amends both. The carriers hold this attempt's version and ids, so `litter` must be
/// the attempt's own.
pub(crate) async fn spill(
    base: &Dataset,
    litter: &Arc<Litter>,
    manifest: Manifest,
    transaction: &mut Transaction,
) -> Result<Manifest> {
    let blame = |error: pennon_format::Error| error.within(base.store());
    let excess = manifest.excess_lineage(base.manifest(), &transaction.operation).map_err(blame)?;
    let mut spilled = Vec::with_capacity(excess.len());
    for group in excess.chunks(AT_ONCE) {
        let write = |(fragment, columns): &(Fragment, Vec<LineageColumn>)| {
            let (base, litter, version) = (base.clone(), litter.clone(), manifest.file_version());
            let (fragment, columns) = (fragment.clone(), columns.clone());
            unblock(move || write_carrier(&base, &litter, version, &fragment, &columns))
        };
        let writes: Vec<_> = group.iter().map(write).collect();
        // All run to their ends, so that no file appears after a sweep.
        for written in join_all(writes).await {
            spilled.push(written?);
        }
    }
    Ok(manifest.with_spilled_lineage(spilled, transaction).map_err(blame)?)
}

/// Gives `fragment` with its inline `columns` in a new file. This blocks.
pub(crate) fn write_carrier(
    base: &Dataset,
    litter: &Litter,
    version: FileVersion,
    fragment: &Fragment,
    columns: &[LineageColumn],
) -> Result<Fragment> {
    let inline = |&column: &LineageColumn| SpilledRowLineage::default().sequence(fragment, column);
    let sequences = columns.iter().map(inline).collect::<Result<Vec<_>, _>>()?;
    let fields = columns.iter().map(|&column| lineage_field(column)).collect();
    let mut schema = Schema { fields, metadata: Default::default() };
    // Only the manifest uses the reserved ids, so that the file can be read by itself.
    schema.number_from(0);
    let arrow = Arc::new(schema.to_arrow()?);
    let mut options = WriteOptions::default();
    (options.version, options.threads) = (version, Some(1));

    let name = new_data_file_name();
    let path = format!("{DATA_DIR}/{name}");
    let mut encoder = Encoder::new(litter.store.create(&path)?, &schema, &options)?;
    for start in (0..fragment.physical_rows()).step_by(STEP as usize) {
        let rows = start..start.saturating_add(STEP).min(fragment.physical_rows());
        let array = |sequence: &Arc<Sequence>| {
            let mut values = Vec::with_capacity(rows.len());
            sequence.read(rows.clone(), &mut values);
            Arc::new(UInt64Array::from(values)) as ArrayRef
        };
        let batch = batch_of(&arrow, sequences.iter().map(array).collect(), rows.len());
        encoder.write(&batch.map_err(Error::too_large)?)?;
    }
    litter.add([path]);
    let size = encoder.finish()?.size;

    let ids: Vec<_> = columns.iter().map(|column| column.field_id()).collect();
    let carrier = DataFile::new(name, Arc::new(FileColumns::in_order(version, &ids)), size);
    for (sequence, number) in sequences.into_iter().zip(0..) {
        base.session().keep_lineage(base.lineage_key(&carrier, number)?, sequence);
    }
    Ok(fragment.with_spilled(carrier, columns))
}
