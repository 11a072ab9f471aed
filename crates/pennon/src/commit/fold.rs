//! Carries deletes that landed during a rewrite over to the fragments that it wrote.

use std::collections::BTreeMap;

use pennon_format::{FragmentId, RowAddress};
use pennon_index::{DROPPED, mapping};
use pennon_table::{Operation, Rebased};
use roaring::RoaringBitmap;

use super::RowSet;
use crate::{Dataset, Error, Result};

/// `deleted` has the offsets that are deleted in `base`, for each fragment from which others have
/// deleted rows since `read`.
pub(super) async fn fold(
    rebased: &mut Rebased,
    (read, base): (&Dataset, &Dataset),
    deleted: &BTreeMap<FragmentId, RoaringBitmap>,
) -> Result<()> {
    let Operation::Rewrite { groups, .. } = &rebased.transaction.operation else { return Ok(()) };
    let mut folded = Vec::new();
    for (place, group) in groups.iter().enumerate() {
        let ids = group.old_fragments.iter().map(|old| old.id());
        let contested: Vec<_> = ids.filter_map(|id| Some((id, deleted.get(&id)?))).collect();
        if contested.is_empty() {
            continue;
        }
        let Some(transition) = group.transition()? else { continue };
        let mut addresses = Vec::new();
        for (id, now) in contested {
            let late = now - read.deleted_offsets(read.index_of(id)?).await?;
            addresses.extend(late.iter().map(|offset| RowAddress::new(id, offset).0));
        }
        let reader = mapping::reader(&transition, |map| Ok(base.row_map_folder(map)?))?;
        reader.translate_batch(&mut addresses).await?;
        if addresses.contains(&DROPPED) {
            return Err(Error::invalid("the rewrite has left out rows that were not deleted"));
        }
        addresses.sort_unstable();
        let mut late = RowSet::default();
        late.add(&addresses);
        folded.push((place, late.0));
    }
    Ok(folded.iter().try_for_each(|(place, late)| rebased.fold(base.manifest(), *place, late))?)
}
