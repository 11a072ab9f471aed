//! Merges text segments, or remaps one, without the table.
//!
//! Documents that are gone leave the lists and the statistics. Partitions that fit the memory
//! budget together become one. A partition that stands alone is read a window at a time.

mod stored;

use std::sync::Arc;

use pennon_format::Error as Fault;
use pennon_io::unblock;

use self::stored::{StoredLists, StoredPartition};
use super::TextSettings;
use super::header::Header;
use super::write::{Documents, PartitionWriter, SegmentWriter};
use crate::{BuildOptions, DROPPED, Folder, Input, Result, StoredFile};

/// The new number of a document that is left out.
const GONE: u32 = u32::MAX;

/// Partitions that will become one.
#[derive(Default)]
struct Group {
    /// Each with the new number of each of its documents.
    members: Vec<(StoredPartition, Arc<[u32]>)>,
    documents: Documents,
    bytes: usize,
}

pub(crate) async fn merge(
    settings: &TextSettings,
    inputs: Vec<Input>,
    folder: Folder,
    options: &BuildOptions,
) -> Result<Vec<StoredFile>> {
    // The other half is for writing.
    let budget = options.memory_bytes / 2;
    let mut segment = SegmentWriter::new(settings, folder, options);
    let mut group = Group::default();
    for Input { folder, map } in inputs {
        let folder = folder.uncached();
        let header = Header::read(&folder).await?;
        check_alike(settings, &header.settings).map_err(|fault| fault.within(&folder))?;
        for &number in &header.partitions {
            let partition = StoredPartition::open(&folder, number, settings.with_position).await?;
            let mut documents = partition.documents().await?;
            let is_deleted = |id: &u64| header.deleted_fragments.contains((id >> 32) as u32);
            let deleted: Vec<bool> = documents.ids.iter().map(is_deleted).collect();
            map.map(&mut documents.ids).await?;
            documents.ids.iter_mut().zip(deleted).filter(|d| d.1).for_each(|(id, _)| *id = DROPPED);

            let count = group.documents.ids.len() + documents.ids.len();
            if group.bytes.saturating_add(partition.memory()) > budget || count >= GONE as usize {
                segment = std::mem::take(&mut group).write(segment, budget).await?;
            }
            group.add(partition, documents);
        }
    }
    let segment = group.write(segment, budget).await?;
    unblock(move || segment.finish()).await
}

/// Lists are encoded anew, so only their tokens and whether they have positions must agree.
fn check_alike(wanted: &TextSettings, found: &TextSettings) -> Result<(), Fault> {
    let (wanted, found) = (wanted.params(), found.params());
    let mut entries = wanted.as_object().into_iter().flatten();
    match entries.find(|(name, value)| *name != "block_size" && found[name] != **value) {
        None => Ok(()),
        Some((name, value)) => Err(Fault::invalid(format_args!(
            "a segment whose {name} is {} cannot be merged into one with {value}",
            found[name]
        ))),
    }
}

impl Group {
    fn add(&mut self, partition: StoredPartition, documents: Documents) {
        let Documents { ids, lengths } = &mut self.documents;
        let before = ids.len();
        let renumber = |(id, length)| {
            if id == DROPPED {
                return GONE;
            }
            ids.push(id);
            lengths.push(length);
            ids.len() as u32 - 1
        };
        let numbers = documents.ids.into_iter().zip(documents.lengths).map(renumber).collect();
        if ids.len() > before {
            self.bytes = self.bytes.saturating_add(partition.memory());
            self.members.push((partition, numbers));
        }
    }

    async fn write(self, segment: SegmentWriter, budget: usize) -> Result<SegmentWriter> {
        let Self { members, documents, .. } = self;
        if members.is_empty() {
            return Ok(segment);
        }
        let mut writer = unblock(move || PartitionWriter::new(segment, documents)).await?;
        let write = |mut writer: PartitionWriter, sources: Vec<StoredLists>| {
            unblock(move || writer.write(&sources).map(|()| writer))
        };
        if let [(partition, numbers)] = &members[..] {
            let mut tokens = partition.tokens().await?.into_iter();
            for rows in partition.windows(budget).await? {
                let tokens = tokens.by_ref().take((rows.end - rows.start) as usize).collect();
                let lists = partition.lists(rows.start, tokens, numbers.clone()).await?;
                writer = write(writer, vec![lists]).await?;
            }
        } else {
            let mut reads = Vec::new();
            for (partition, numbers) in &members {
                reads.push(async {
                    partition.lists(0, partition.tokens().await?, numbers.clone()).await
                });
            }
            writer = write(writer, futures::future::try_join_all(reads).await?).await?;
        }
        unblock(move || writer.finish()).await
    }
}
