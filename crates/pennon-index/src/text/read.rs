//! Reads the three files of a partition, whatever their format, and checks their shape.

use std::ops::Range;
use std::slice;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, LargeBinaryArray, ListArray};
use arrow_buffer::ScalarBuffer;
use futures::future::try_join;
use pennon_format::{Error as Fault, ensure_intact};

use super::codec::{Layout, Positions, decode_chunk, decode_document};
use super::names;
use crate::{Folder, IndexFile, Result};

/// From each token to its id, which is its row in the [`PostingsFile`].
pub(crate) type Dictionary = fst::Map<Vec<u8>>;

/// The rows of a partition's documents, which are numbered from 0.
pub(crate) struct DocsFile(IndexFile);

/// A row for each token of a partition.
pub(crate) struct PostingsFile {
    pub file: IndexFile,
    pub layout: Layout,
}

/// One token's documents, as they are stored. [`Layout::decode_list`] decodes them.
pub(crate) struct StoredList {
    /// The number of documents.
    pub length: usize,
    /// As many as `length` needs.
    pub blocks: LargeBinaryArray,
    /// If they are stored and were asked for: an item for each block, and maybe more after those.
    pub impacts: Option<LargeBinaryArray>,
}

/// One token's positions, as they are stored.
pub(crate) enum StoredPositions {
    /// A list of large binary items for each document.
    PerDocument(ListArray),
    /// The stream is the array's only value.
    Shared { stream: LargeBinaryArray, offsets: ScalarBuffer<u32>, packed: bool },
}

fn mistyped(file: &IndexFile, name: &str) -> crate::Error {
    file.corrupt(format_args!("its column {name} has the wrong type, or nulls"))
}

fn numbers<T: ArrowPrimitiveType>(array: &dyn Array) -> Option<ScalarBuffer<T::Native>> {
    array.as_primitive_opt::<T>().filter(|it| it.null_count() == 0).map(|it| it.values().clone())
}

fn item(lists: &ArrayRef, at: usize) -> Option<ArrayRef> {
    Some(lists.as_list_opt::<i32>()?.value(at))
}

async fn whole_column(file: &IndexFile, name: &str) -> Result<ArrayRef> {
    file.read(file.column(name)?, slice::from_ref(&(0..file.rows()))).await
}

/// Reads a partition's tokens.
pub(crate) async fn dictionary(folder: &Folder, partition: u64) -> Result<Dictionary> {
    let file = folder.open_distinct(&names::tokens_file(partition)).await?;
    let broken = |error: fst::Error| file.corrupt(format_args!("its tokens are damaged: {error}"));
    if file.schema().index_of(names::FST_BYTES).is_ok() {
        if file.rows() != 1 {
            return Err(file.corrupt(format_args!("it has {} rows, not one", file.rows())));
        }
        let column = whole_column(&file, names::FST_BYTES).await?;
        let bytes = column.as_binary_opt::<i64>().and_then(|column| column.iter().next()?);
        let bytes = bytes.ok_or_else(|| mistyped(&file, names::FST_BYTES))?;
        let dictionary = Dictionary::new(bytes.to_vec()).map_err(broken)?;
        // Walking a damaged automaton may panic.
        dictionary.as_fst().verify().map_err(broken)?;
        return Ok(dictionary);
    }
    let (tokens, ids) =
        try_join(whole_column(&file, names::TOKEN), whole_column(&file, names::TOKEN_ID)).await?;
    let tokens = tokens.as_string_opt::<i32>().ok_or_else(|| mistyped(&file, names::TOKEN))?;
    let ids = numbers::<UInt32Type>(&ids).ok_or_else(|| mistyped(&file, names::TOKEN_ID))?;
    let mut pairs: Vec<_> = (0..ids.len()).map(|at| (tokens.value(at), ids[at].into())).collect();
    pairs.sort_unstable();
    Dictionary::from_iter(pairs).map_err(broken)
}

impl DocsFile {
    pub async fn open(folder: &Folder, partition: u64) -> Result<Self> {
        let file = folder.open_distinct(&names::docs_file(partition)).await?;
        if u32::try_from(file.rows()).is_err() {
            return Err(file.corrupt("it has more documents than can be numbered"));
        }
        if file.schema().fields().iter().any(|field| field.name().starts_with("_doc_index_")) {
            let fault = Fault::unsupported("a text index whose documents are the items of lists");
            return Err(fault.within(&file).into());
        }
        Ok(Self(file))
    }

    /// The number of documents.
    pub fn documents(&self) -> u32 {
        self.0.rows() as u32
    }

    /// The sum of their lengths.
    pub async fn total_tokens(&self) -> Result<u64> {
        match self.0.metadata(names::TOTAL_TOKENS).and_then(|text| text.parse().ok()) {
            Some(total) => Ok(total),
            None => Ok(self.lengths().await?.iter().map(|length| u64::from(*length)).sum()),
        }
    }

    /// Each document's row id, as it is stored.
    pub async fn ids(&self) -> Result<ScalarBuffer<u64>> {
        numbers::<UInt64Type>(&whole_column(&self.0, names::ROW_ID).await?)
            .ok_or_else(|| mistyped(&self.0, names::ROW_ID))
    }

    /// Each document's number of tokens.
    pub async fn lengths(&self) -> Result<ScalarBuffer<u32>> {
        numbers::<UInt32Type>(&whole_column(&self.0, names::NUM_TOKENS).await?)
            .ok_or_else(|| mistyped(&self.0, names::NUM_TOKENS))
    }
}

impl PostingsFile {
    pub async fn open(folder: &Folder, partition: u64) -> Result<Self> {
        let file = folder.open(&names::postings_file(partition)).await?;
        let layout = Layout::of_file(|key| file.metadata(key), |name| file.column(name).is_ok());
        Ok(Self { layout: layout.map_err(|fault| fault.within(&file))?, file })
    }

    async fn read(&self, columns: &[&str], tokens: Range<u64>) -> Result<Vec<ArrayRef>> {
        let read = |name: &&str| Ok((self.file.column(name)?, slice::from_ref(&tokens)));
        let reads = columns.iter().map(read).collect::<Result<Vec<_>>>()?;
        self.file.read_many(&reads).await
    }

    /// The number of documents in each list.
    pub async fn lengths(&self) -> Result<ScalarBuffer<u32>> {
        numbers::<UInt32Type>(&whole_column(&self.file, names::LENGTH).await?)
            .ok_or_else(|| mistyped(&self.file, names::LENGTH))
    }

    /// The lists of the tokens with these ids.
    pub async fn lists(&self, tokens: Range<u64>, with_impacts: bool) -> Result<Vec<StoredList>> {
        let file = &self.file;
        let with_impacts = with_impacts && file.schema().index_of(names::IMPACTS).is_ok();
        let columns = [names::LENGTH, names::POSTING, names::IMPACTS];
        let arrays = self.read(&columns[..2 + usize::from(with_impacts)], tokens).await?;
        let lengths =
            numbers::<UInt32Type>(&arrays[0]).ok_or_else(|| mistyped(file, columns[0]))?;
        let list = |at: usize| {
            let items = |column: usize| {
                let items = item(&arrays[column], at).and_then(|it| it.as_binary_opt().cloned());
                items.ok_or_else(|| mistyped(file, columns[column]))
            };
            let (length, blocks): (_, LargeBinaryArray) = (lengths[at] as usize, items(1)?);
            let impacts = with_impacts.then(|| items(2)).transpose()?;
            let count = self.layout.blocks(length);
            if blocks.len() != count || impacts.as_ref().is_some_and(|it| it.len() < count) {
                return Err(
                    file.corrupt(format_args!("a list of {length} lacks its {count} blocks"))
                );
            }
            Ok(StoredList { length, blocks, impacts })
        };
        (0..lengths.len()).map(list).collect()
    }

    /// The positions of the tokens with these ids.
    pub async fn positions(&self, tokens: Range<u64>) -> Result<Vec<StoredPositions>> {
        let file = &self.file;
        let Some(Positions::Shared { packed }) = self.layout.positions else {
            let lists = self.read(&[names::POSITION], tokens).await?.swap_remove(0);
            let of = |at| {
                let documents = item(&lists, at)?.as_list_opt::<i32>()?.clone();
                documents.values().as_binary_opt::<i64>()?;
                Some(StoredPositions::PerDocument(documents))
            };
            let all: Option<_> = (0..lists.len()).map(of).collect();
            return all.ok_or_else(|| mistyped(file, names::POSITION));
        };
        let arrays = self.read(&[names::POSITION_STREAM, names::POSITION_OFFSETS], tokens).await?;
        let of = |at| {
            let stream = arrays[0].as_binary_opt::<i64>()?.slice(at, 1);
            let offsets = numbers::<UInt32Type>(&item(&arrays[1], at)?)?;
            Some(StoredPositions::Shared { stream, offsets, packed })
        };
        let all: Option<_> = (0..arrays[0].len()).map(of).collect();
        all.ok_or_else(|| mistyped(file, names::POSITION_STREAM))
    }
}

impl StoredPositions {
    /// Appends the positions of a block, whose documents have these `frequencies`.
    pub fn decode(
        &self,
        layout: Layout,
        block: usize,
        frequencies: &[u32],
        out: &mut Vec<u32>,
    ) -> pennon_format::Result<()> {
        match self {
            Self::Shared { stream, offsets, packed } => {
                let chunk = offsets.get(block).and_then(|at| stream.value(0).get(*at as usize..));
                let chunk = chunk.ok_or_else(|| Fault::corrupt("a block has no positions"))?;
                decode_chunk(chunk, frequencies, *packed, out)
            }
            Self::PerDocument(documents) => {
                let (first, items) = (block * layout.block, documents.values().as_binary::<i64>());
                ensure_intact!(
                    first + frequencies.len() <= documents.len(),
                    "a document has no positions"
                );
                let ends = documents.value_offsets()[first..].windows(2);
                ends.zip(frequencies).try_for_each(|(ends, frequency)| {
                    let own = (ends[0]..ends[1]).map(|at| items.value(at as usize));
                    decode_document(own, *frequency, out)
                })
            }
        }
    }

    /// The memory that it keeps alive, with that of the tokens that were read with it.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Shared { stream, offsets, .. } => {
                stream.get_buffer_memory_size() + 4 * offsets.len()
            }
            Self::PerDocument(documents) => documents.get_buffer_memory_size(),
        }
    }
}
