//! Merges ZONEMAP segments. A zone names a stretch of addresses, so its rows cannot have moved.

use pennon_io::unblock;

use super::Builder;
use super::zones::{Zone, Zones};
use crate::scalar::files;
use crate::{BuildOptions, DROPPED, IdMap, IndexFile, Input, Result, SegmentBuilder, StoredFile};

pub(in crate::scalar) async fn merge(
    builder: Builder,
    inputs: Vec<Input>,
    options: &BuildOptions,
) -> Result<Vec<StoredFile>> {
    let (mut builder, batch) = (Box::new(builder), files::ids_per_batch(options));
    for Input { folder, map } in inputs {
        let (Zones { zones, nulls, .. }, file) = Zones::read(&folder).await?;
        match &builder.zones.key_type {
            Some(key_type) => files::check_keys(&file, file.column("min")?, key_type)?,
            None if zones.iter().all(|zone| zone.bounds.is_none()) => {}
            None => return Err(file.corrupt("it has bounds, which its column cannot have")),
        }
        let Some(nulls) = nulls else {
            let what = "merging a segment that lacks its null rows; rebuild the index";
            return Err(files::unsupported(&file, what));
        };
        let alive = survivors(&file, &zones, &*map, batch).await?;
        let kept = zones.into_iter().zip(alive).filter_map(|(zone, alive)| alive.then_some(zone));
        builder.zones.zones.extend(kept);
        *builder.zones.nulls.get_or_insert_default() |=
            files::map_set(&file, nulls, &*map, batch).await?;
    }
    unblock(|| builder.finish()).await
}

/// Which zones still have a row.
async fn survivors(
    file: &IndexFile,
    zones: &[Zone],
    map: &dyn IdMap,
    batch: usize,
) -> Result<Vec<bool>> {
    let (mut alive, mut zone, mut done) = (vec![false; zones.len()], 0, 0);
    while zone < zones.len() {
        // Each stretch is of one zone: its number, its first address and its length.
        let (mut stretches, mut ids) = (Vec::new(), Vec::new());
        while zone < zones.len() && ids.len() < batch {
            let Zone { fragment, offsets, .. } = &zones[zone];
            let len = (zones[zone].len() - done).min((batch - ids.len()) as u64);
            let first = u64::from(*fragment) << 32 | (offsets.start + done);
            ids.extend((0..len).map(|n| first + n));
            stretches.push((zone, first, len as usize));
            done += len;
            if done == zones[zone].len() {
                (zone, done) = (zone + 1, 0);
            }
        }
        map.map(&mut ids).await?;
        let mut ids = ids.into_iter();
        for (zone, first, len) in stretches {
            for (n, id) in ids.by_ref().take(len).enumerate().filter(|(_, id)| *id != DROPPED) {
                if id != first + n as u64 {
                    let what = "a zone map whose rows have moved; rebuild the index";
                    return Err(files::unsupported(file, what));
                }
                alive[zone] = true;
            }
        }
    }
    Ok(alive)
}
