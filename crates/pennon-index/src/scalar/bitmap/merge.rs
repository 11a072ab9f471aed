//! Merges BITMAP or LABEL_LIST segments. Their keys may come in any order.

use std::ops::Range;

use arrow_array::ArrayRef;
use pennon_io::unblock;

use super::group::push_set;
use super::{Builder, NULL_LISTS_KEY, open, stored_set};
use crate::parallel::{parallel, threads_for};
use crate::scalar::files::{self, Bounds};
use crate::scalar::values::{Entries, Values};
use crate::{BuildOptions, DROPPED, IndexFile, Input, Result, SegmentBuilder, StoredFile};

pub(in crate::scalar) async fn merge(
    builder: Builder,
    inputs: Vec<Input>,
    options: &BuildOptions,
) -> Result<Vec<StoredFile>> {
    let (mut builder, batch) = (Box::new(builder), files::ids_per_batch(options));
    let threads = options.threads;
    for Input { folder, map } in inputs {
        let file = open(&folder.uncached()).await?;
        files::check_keys(&file, 0, &builder.key_type)?;
        if let Some(null_lists) = &mut builder.null_lists {
            let Some(rows) = files::named_set(&file, NULL_LISTS_KEY).await? else {
                let what = "merging a segment that lacks its null lists; rebuild the index";
                return Err(files::unsupported(&file, what));
            };
            *null_lists |= files::map_set(&file, rows, &*map, batch).await?;
        }
        let mut start = 0;
        while start < file.rows() {
            // An id takes at most two bytes of a large set.
            let rows = 2 * batch as u64 / (32 + file.size() / file.rows());
            let columns = files::read_from(&file, start, rows.max(1)).await?;
            start += columns[0].len() as u64;
            let mut stretch = Stretch {
                keys: Bounds::new(&file, &columns[0], &builder.key_type)?,
                sets: columns[1].clone(),
                file: file.clone(),
                row: 0,
                rest: None,
            };
            while stretch.row < stretch.sets.len() {
                let mut unpacked;
                (unpacked, stretch) =
                    unblock(move || stretch.unpack(batch).map(|ids| (ids, stretch))).await?;
                map.map(&mut unpacked.ids).await?;
                (builder, stretch) = unblock(move || {
                    unpacked.pack(&stretch.keys, &mut builder, threads).map(|()| (builder, stretch))
                })
                .await?;
            }
        }
    }
    unblock(|| builder.finish()).await
}

/// Some rows of an input. A set may hold more ids than fit in memory.
struct Stretch {
    file: IndexFile,
    keys: Bounds,
    sets: ArrayRef,
    row: usize,
    /// What is left of the set in `row`, once that is begun.
    rest: Option<Box<dyn Iterator<Item = u64> + Send>>,
}

struct Unpacked {
    ids: Vec<u64>,
    /// Rows of the stretch, and where their ids are.
    rows: Vec<(usize, Range<usize>)>,
}

impl Stretch {
    /// Up to `most` more ids.
    fn unpack(&mut self, most: usize) -> Result<Unpacked> {
        let (mut ids, mut rows) = (Vec::new(), Vec::new());
        while ids.len() < most && self.row < self.sets.len() {
            let rest = match &mut self.rest {
                Some(rest) => rest,
                none => {
                    let stored = stored_set(&self.file, &self.sets, self.row)?;
                    let set = files::decode_set(&self.file, stored)?;
                    none.insert(Box::new(files::each_id(&self.file, set)?))
                }
            };
            let start = ids.len();
            ids.extend(rest.take(most - start));
            rows.push((self.row, start..ids.len()));
            if ids.len() < most {
                (self.row, self.rest) = (self.row + 1, None);
            }
        }
        Ok(Unpacked { ids, rows })
    }
}

impl Unpacked {
    fn pack(&self, keys: &Bounds, builder: &mut Builder, threads: usize) -> Result<()> {
        let live = |at: &Range<usize>| self.ids[at.clone()].iter().filter(|id| **id != DROPPED);
        for (_, at) in self.rows.iter().filter(|(row, _)| keys.get(*row).is_none()) {
            builder.null_keys.extend(live(at).copied());
        }
        let threads = threads_for(self.ids.len(), threads);
        let shares = self.rows.chunks(self.rows.len().div_ceil(4 * threads));
        let packed = parallel(shares, threads, |rows| {
            let mut sets = Entries { keys: builder.key_type.no_keys(), values: Values::no_bytes() };
            let mut ids = Vec::new();
            for (key, at) in rows.iter().filter_map(|(row, at)| Some((keys.get(*row)?, at))) {
                ids.clear();
                ids.extend(live(at));
                push_set(&mut sets, key, &mut ids);
            }
            sets
        });
        packed.into_iter().try_for_each(|sets| builder.sets.push(sets))
    }
}
