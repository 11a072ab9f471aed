//! Merges BTREE segments as sorted streams, with a stretch of each in memory.

use std::sync::Arc;

use arrow_array::types::UInt64Type;
use arrow_array::{Array, ArrayRef};
use pennon_io::unblock;

use super::Directory;
use super::build::Writer;
use crate::scalar::files;
use crate::scalar::key_type::KeyType;
use crate::scalar::sort::{Merger, block_bytes};
use crate::scalar::values::{Entries, Values};
use crate::{BuildOptions, Folder, IdMap, IndexFile, Input, Result, StoredFile};

/// One data file of an input.
struct Stream {
    file: IndexFile,
    map: Arc<dyn IdMap>,
    next_row: u64,
    /// The last key so far.
    latest: Values,
}

struct Merge {
    streams: Vec<Stream>,
    merger: Merger,
    writer: Writer,
}

pub(in crate::scalar) async fn merge(
    key_type: KeyType,
    page_rows: u64,
    inputs: Vec<Input>,
    folder: Folder,
    options: &BuildOptions,
) -> Result<Vec<StoredFile>> {
    let mut streams = Vec::new();
    for Input { folder, map } in inputs {
        for name in &Directory::of(&folder).await?.files {
            let file = folder.uncached().open(name).await?;
            files::check_keys(&file, 0, &key_type)?;
            streams.push(Stream {
                file,
                map: map.clone(),
                next_row: 0,
                latest: key_type.no_keys(),
            });
        }
    }
    // A stretch is held as it was read and as entries, and twice more while it is merged.
    let stretch_bytes = (options.memory_bytes / 4 / streams.len().max(1)) as u64;
    let merger = Merger::new(streams.len(), options.threads, block_bytes(options.memory_bytes));
    let options = options.clone();
    let writer = unblock(move || Writer::new(key_type, page_rows, folder, &options)).await?;

    let mut merge = Merge { streams, merger, writer };
    while let Some(wanted) = merge.merger.wanted() {
        let stretch = merge.streams[wanted].read(stretch_bytes).await?;
        merge = unblock(move || merge.advance(wanted, stretch).map(|()| merge)).await?;
    }
    unblock(|| merge.writer.finish()).await
}

impl Stream {
    /// About `bytes` more of its keys, with their present ids.
    async fn read(&mut self, bytes: u64) -> Result<Option<(ArrayRef, Vec<u64>)>> {
        let Self { file, next_row, .. } = self;
        if *next_row == file.rows() {
            return Ok(None);
        }
        // Sorted keys take several times as much in memory as in the file.
        let row_bytes = 16 + 4 * file.size() / file.rows();
        let mut columns = files::read_from(file, *next_row, (bytes / row_bytes).max(64)).await?;
        let mut ids = files::numbers::<UInt64Type>(file, &columns[1])?.to_vec();
        *next_row += ids.len() as u64;
        columns.truncate(1);
        self.map.map(&mut ids).await?;
        Ok(Some((columns.remove(0), ids)))
    }

    fn entries(&mut self, keys: &dyn Array, ids: Vec<u64>, writer: &mut Writer) -> Result<Entries> {
        let (entries, nulls) = writer.key_type.entries(keys, ids)?;
        let follows = |latest| nulls.is_empty() && entries.keys.iter().take(1).all(|k| latest <= k);
        if !entries.keys.is_sorted() || !self.latest.last().is_none_or(follows) {
            return Err(self.file.corrupt("its values are not in order"));
        }
        entries.keys.last().into_iter().for_each(|key| self.latest.set(key));
        // Nothing is written until every stream has come to a key, and so is past its nulls.
        writer.nulls.extend(nulls);
        Ok(entries)
    }
}

impl Merge {
    fn advance(&mut self, stream: usize, stretch: Option<(ArrayRef, Vec<u64>)>) -> Result<()> {
        let Self { streams, merger, writer } = self;
        let entries = stretch.map(|(keys, ids)| streams[stream].entries(&keys, ids, writer));
        merger.supply(entries.transpose()?).into_iter().try_for_each(|block| writer.write(block))
    }
}
