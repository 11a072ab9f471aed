//! Writes the row map of a group, off the async threads.

use futures::TryStreamExt;
use pennon_format::FragmentId;
use pennon_index::mapping::RowMapWriter;
use pennon_index::{Cache, Folder};
use pennon_io::unblock;
use pennon_table::{Fragment, RowMap, layout};
use uuid::Uuid;

use super::pieces::Reader;
use super::plan::{Group, MOST_RANGES};
use crate::commit::Change;
use crate::{Error, Result};

/// The memory for reading only the key.
const KEY_BYTES: u64 = 64 << 20;

pub(super) struct MapWriter {
    id: Uuid,
    writer: Box<RowMapWriter>,
}

impl MapWriter {
    pub(super) async fn new(change: &Change, group: &Group, destinations: usize) -> Result<Self> {
        let (base, mut sources) = (change.base(), Vec::new());
        for &id in &group.sources {
            let index = base.index_of(FragmentId(id))?;
            let rows = base.manifest().fragments()[index].physical_rows();
            sources.push((rows, base.deleted_offsets(index).await?));
        }
        let (id, litter) = (Uuid::new_v4(), change.litter.clone());
        let mut folder = layout::row_map_path(id);
        folder.truncate(folder.rfind('/').unwrap_or(0));
        let folder = Folder::new(litter.store.clone(), folder, Cache::new(0));
        let folder = folder.watched(move |path| litter.add([path]));
        let writer = unblock(move || RowMapWriter::new(&folder, sources, destinations)).await?;
        Ok(Self { id, writer: Box::new(writer) })
    }

    /// Takes the destinations of the next live rows.
    pub(super) async fn write(mut self, labels: Vec<u16>) -> Result<Self> {
        Ok(unblock(move || self.writer.write(&labels).map(|()| self)).await?)
    }

    pub(super) async fn finish(self) -> Result<RowMap> {
        let Self { id, writer } = self;
        Ok(RowMap::new(id, unblock(move || writer.finish()).await?.size))
    }
}

/// The map of a group in which some ranges took several fragments, which its tasks could not know
/// in time. `written` has those of each range. This reads the key again.
pub(super) async fn for_split_ranges(
    change: &Change,
    group: &Group,
    written: &[&Vec<Fragment>],
) -> Result<RowMap> {
    let mut room = Vec::new();
    let mut current = Vec::new();
    for fragments in written {
        current.push(room.len());
        room.extend(fragments.iter().map(Fragment::physical_rows));
    }
    if room.len() as u64 > MOST_RANGES {
        return Err(Error::invalid(format_args!(
            "a dictionary column has too few keys to put the rows into {MOST_RANGES} fragments; \
             cast it to a wider key type"
        )));
    }
    let mut writer = MapWriter::new(change, group, room.len()).await?;
    let mut pieces = Reader::new(change.base(), group, 0..0)?.pieces(KEY_BYTES);
    while let Some(mut piece) = pieces.try_next().await? {
        for label in &mut piece.labels {
            let place = &mut current[usize::from(*label)];
            let left = room.get_mut(*place).filter(|left| **left > 0);
            let left = left.ok_or_else(|| Error::invalid("the outputs do not fit the plan"))?;
            (*label, *left) = (*place as u16, *left - 1);
            *place += usize::from(*left == 0);
        }
        writer = writer.write(piece.labels).await?;
    }
    writer.finish().await
}
