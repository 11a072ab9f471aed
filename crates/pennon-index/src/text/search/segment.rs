//! What a search reads of a segment. Dictionaries, documents and lists are cached apart, each when
//! it is first needed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::{Array, LargeBinaryArray};
use arrow_buffer::ScalarBuffer;
use futures::future::{try_join, try_join_all};
use pennon_format::Error as Fault;
use roaring::RoaringBitmap;

use super::list::{List, Places};
use super::tree::Tokens;
use crate::text::codec::{length_code, length_of};
use crate::text::header::Header;
use crate::text::read::{self, Dictionary, DocsFile, PostingsFile, StoredPositions};
use crate::text::{TextSettings, Tokenizer, names};
use crate::{Folder, Result};

/// What a tokenizer with the usual stop words takes.
const HEAD_BYTES: usize = 8 << 10;
/// The tokens whose lists a prewarm reads at once.
const TOKENS_PER_READ: u64 = 1024;

/// An open full-text segment. Clones are cheap.
#[derive(Clone, Debug)]
pub struct SegmentReader {
    pub(super) folder: Folder,
    head: Arc<Head>,
}

#[derive(Debug)]
struct Head {
    header: Header,
    tokenizer: Tokenizer,
}

/// What every search needs of a partition.
pub(super) struct Partition {
    dictionary: Dictionary,
    /// The dictionary's path.
    file: String,
    pub(super) documents: u32,
    pub(super) tokens: u64,
}

#[derive(Default)]
pub(super) struct Docs {
    pub(super) ids: ScalarBuffer<u64>,
    /// As they are scored.
    pub(super) lengths: Vec<f32>,
}

/// Documents that are numbered together, and their lists for each of a query's tokens.
pub(super) struct Part {
    pub(super) docs: Arc<Docs>,
    pub(super) lists: Vec<Option<Arc<List>>>,
    pub(super) places: Vec<Option<Arc<Places>>>,
}

impl Partition {
    /// The `fst` crate panics on bytes that are wrong under a right checksum.
    pub(super) fn look_up<T>(&self, walk: impl FnOnce(&Dictionary) -> T) -> Result<T> {
        catch_unwind(AssertUnwindSafe(|| walk(&self.dictionary)))
            .map_err(|_| Fault::corrupt("its tokens are damaged").within(&self.file).into())
    }
}

impl SegmentReader {
    /// Fails as unsupported if pennon cannot reproduce the segment's tokenizer or read its lists.
    pub async fn open(folder: Folder) -> Result<Self> {
        if let Some(head) = folder.get(0) {
            return Ok(Self { folder, head });
        }
        let header = Box::pin(Header::read(&folder)).await?;
        let tokenizer = Tokenizer::new(&header.settings).map_err(|fault| fault.within(&folder))?;
        let words = header.settings.custom_stop_words.iter().flatten();
        let bytes = HEAD_BYTES + words.map(|word| 2 * (word.len() + 32)).sum::<usize>();
        Ok(Self { head: folder.keep(0, Head { header, tokenizer }, bytes), folder })
    }

    /// What it was built with.
    pub fn settings(&self) -> &TextSettings {
        &self.head.header.settings
    }

    /// Fragments whose rows it still holds, and which must not be returned.
    pub fn deleted_fragments(&self) -> &RoaringBitmap {
        &self.head.header.deleted_fragments
    }

    /// Reads the whole segment into its folder's cache: its positions only if they are asked for.
    pub async fn prewarm(&self, with_positions: bool) -> Result<()> {
        for at in 0..self.partitions() {
            let (partition, _) = try_join(self.partition(at), self.docs(at)).await?;
            let file = PostingsFile::open(&self.folder, self.head.header.partitions[at]).await?;
            let tokens = file.file.rows().min(1 << 32);
            for start in (0..tokens).step_by(TOKENS_PER_READ as usize) {
                let ids = start..tokens.min(start + TOKENS_PER_READ);
                let keys: Vec<_> = ids.clone().filter_map(|id| list_key(at, id)).collect();
                for (key, mut stored) in keys.iter().zip(file.lists(ids.clone(), true).await?) {
                    stored.blocks = copied(&stored.blocks);
                    stored.impacts = stored.impacts.as_ref().map(copied);
                    let list = List::stored(file.layout, stored, partition.documents);
                    let list = list.map_err(|fault| fault.within(&file.file))?;
                    let bytes = list.bytes();
                    self.folder.keep(*key, list, bytes);
                }
                if !with_positions || file.layout.positions.is_none() {
                    continue;
                }
                let positions = file.positions(ids.clone()).await?;
                for ((key, id), stored) in keys.iter().zip(ids).zip(positions) {
                    let own = match stored {
                        StoredPositions::Shared { stream, offsets, packed } => {
                            let (stream, offsets) = (copied(&stream), offsets.to_vec().into());
                            StoredPositions::Shared { stream, offsets, packed }
                        }
                        StoredPositions::PerDocument(_) => {
                            file.positions(id..id + 1).await?.swap_remove(0)
                        }
                    };
                    let bytes = own.bytes();
                    self.folder.keep(*key, Places::Stored(file.layout, own), bytes);
                }
            }
        }
        Ok(())
    }

    pub(super) fn tokenizer(&self) -> &Tokenizer {
        &self.head.tokenizer
    }

    pub(super) fn partitions(&self) -> usize {
        self.head.header.partitions.len()
    }

    pub(super) async fn partition(&self, at: usize) -> Result<Arc<Partition>> {
        if let Some(partition) = self.folder.get(at as u64) {
            return Ok(partition);
        }
        let (folder, id) = (&self.folder, self.head.header.partitions[at]);
        let totals = async {
            let docs = DocsFile::open(folder, id).await?;
            Ok((docs.documents(), docs.total_tokens().await?))
        };
        let both = try_join(read::dictionary(folder, id), totals);
        let (dictionary, (documents, tokens)) = Box::pin(both).await?;
        let bytes = dictionary.as_fst().size();
        let file = format!("{folder}/{}", names::tokens_file(id));
        Ok(folder.keep(at as u64, Partition { dictionary, file, documents, tokens }, bytes))
    }

    /// `None` if the partition has none of the tokens.
    pub(super) async fn part(
        &self,
        at: usize,
        partition: &Partition,
        tokens: &Tokens,
    ) -> Result<Option<Part>> {
        let count = tokens.places.len();
        let (mut lists, mut places) = (vec![None; count], vec![None; count]);
        let (mut missing, mut any) = (Vec::new(), false);
        for (token, &place) in &tokens.places {
            let Some(id) = partition.look_up(|all| all.get(token))? else { continue };
            let (key, in_phrase) = (list_key(at, id), tokens.in_phrase[place]);
            lists[place] = key.and_then(|key| self.folder.get(key));
            places[place] = key.filter(|_| in_phrase).and_then(|key| self.folder.get(key));
            if lists[place].is_none() || in_phrase && places[place].is_none() {
                missing.push((place, id));
            }
            any = true;
        }
        if !any {
            return Ok(None);
        }
        let load = async {
            let file = &PostingsFile::open(&self.folder, self.head.header.partitions[at]).await?;
            let load = |&(place, id): &(usize, u64)| {
                self.load(file, at, partition.documents, id, tokens.in_phrase[place])
            };
            try_join_all(missing.iter().map(load).collect::<Vec<_>>()).await
        };
        let (loaded, docs) = match missing.is_empty() {
            true => (Vec::new(), self.docs(at).await?),
            false => Box::pin(try_join(load, self.docs(at))).await?,
        };
        for ((place, _), (list, positions)) in missing.iter().zip(loaded) {
            (lists[*place], places[*place]) = (Some(list), positions);
        }
        Ok(Some(Part { docs, lists, places }))
    }

    async fn load(
        &self,
        file: &PostingsFile,
        at: usize,
        documents: u32,
        id: u64,
        with_positions: bool,
    ) -> Result<(Arc<List>, Option<Arc<Places>>)> {
        let key =
            list_key(at, id).ok_or_else(|| file.file.corrupt(format!("it lacks token {id}")))?;
        let positions = async {
            if !with_positions {
                return Ok(None);
            }
            let stored = file.positions(id..id + 1).await?.swap_remove(0);
            let bytes = stored.bytes();
            Ok(Some(self.folder.keep(key, Places::Stored(file.layout, stored), bytes)))
        };
        let (mut stored, places) = try_join(file.lists(id..id + 1, true), positions).await?;
        let list = List::stored(file.layout, stored.swap_remove(0), documents);
        let list = list.map_err(|fault| fault.within(&file.file))?;
        let bytes = list.bytes();
        Ok((self.folder.keep(key, list, bytes), places))
    }

    async fn docs(&self, at: usize) -> Result<Arc<Docs>> {
        if let Some(docs) = self.folder.get(at as u64) {
            return Ok(docs);
        }
        let read = async {
            let file = DocsFile::open(&self.folder, self.head.header.partitions[at]).await?;
            try_join(file.ids(), file.lengths()).await
        };
        let (ids, lengths) = Box::pin(read).await?;
        let rounded = rounds_lengths(self.settings());
        let lengths = lengths.iter().map(|length| scored_length(*length, rounded)).collect();
        let bytes = 12 * ids.len();
        Ok(self.folder.keep(at as u64, Docs { ids, lengths }, bytes))
    }
}

/// A slice would keep alive, and be charged for, all that was read with it.
fn copied(slice: &LargeBinaryArray) -> LargeBinaryArray {
    let mut own = LargeBinaryArray::from_iter_values((0..slice.len()).map(|at| slice.value(at)));
    own.shrink_to_fit();
    own
}

fn list_key(partition: usize, token: u64) -> Option<u64> {
    u32::try_from(token).ok().map(|_| (partition as u64) << 32 | token)
}

pub(super) fn rounds_lengths(settings: &TextSettings) -> bool {
    settings.block_size != 128
}

pub(super) fn scored_length(tokens: u32, rounded: bool) -> f32 {
    (if rounded { length_of(length_code(tokens)) } else { tokens }) as f32
}
