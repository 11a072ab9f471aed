//! The file that says what a text segment consists of.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use pennon_file::WriteOptions;
use pennon_format::Error as Fault;
use roaring::RoaringBitmap;

use super::codec::{Layout, Tail};
use super::read::DocsFile;
use super::{TextSettings, names, write};
use crate::{Error, Folder, IndexFile, Result, StoredFile};

/// The content of a segment's `metadata.lance`.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub settings: TextSettings,
    /// Each is an index of its own over some of the documents. None is named twice.
    pub partitions: Vec<u64>,
    /// Fragments whose documents are still in the partitions, but must not be returned.
    pub deleted_fragments: RoaringBitmap,
}

impl Header {
    /// Fails as unsupported if pennon cannot reproduce the segment's tokenizer or read its lists.
    pub async fn read(folder: &Folder) -> Result<Self> {
        let file = folder.open(names::METADATA_FILE).await?;
        let entry = |key| file.metadata(key).ok_or_else(|| file.corrupt(format!("it lacks {key}")));
        let named = |fault: Fault| match fault {
            Fault::InvalidInput { message } => file.corrupt(message),
            other => Error::from(other).within(&file),
        };

        let layout = Layout::of_file(|key| file.metadata(key), |_| false).map_err(named)?;
        let mut settings = TextSettings::from_json(entry(names::PARAMS)?).map_err(named)?;
        settings.block_size = layout.block as u32;
        settings.format_version = match (file.metadata(names::FORMAT_VERSION), layout) {
            (_, Layout { block: 256, .. }) => None,
            (Some("3"), _) => Some(3),
            (_, Layout { tail: Tail::Fixed, .. }) => Some(1),
            _ => None,
        };
        if let Some(other) =
            file.metadata(names::TOKEN_SET_FORMAT).filter(|name| !["fst", "arrow"].contains(name))
        {
            return Err(named(Fault::unsupported(format_args!(
                "a dictionary in format {other:?}"
            ))));
        }

        let partitions: Vec<u64> = serde_json::from_str(entry(names::PARTITIONS)?)
            .map_err(|error| file.corrupt(format_args!("its partitions are no list: {error}")))?;
        if partitions.iter().collect::<foldhash::HashSet<_>>().len() < partitions.len() {
            return Err(file.corrupt("it names a partition twice"));
        }
        Ok(Self { settings, partitions, deleted_fragments: deleted_fragments(&file).await? })
    }

    /// Blocks.
    pub fn write(&self, folder: &Folder, options: &WriteOptions) -> Result<StoredFile> {
        let mut bitmap = Vec::new();
        self.deleted_fragments.serialize_into(&mut bitmap).map_err(|e| Error::io(folder, e))?;
        let column: ArrayRef = Arc::new(BinaryArray::from_iter_values([bitmap]));
        let mut metadata = write::layout_metadata(&self.settings);
        metadata.extend([
            (names::PARTITIONS, serde_json::json!(self.partitions).to_string()),
            (names::PARAMS, self.settings.params().to_string()),
            (names::TOKEN_SET_FORMAT, "fst".into()),
        ]);
        let columns = vec![(names::DELETED_FRAGMENTS, column)];
        write::whole_file(folder, names::METADATA_FILE, columns, metadata, options)
    }
}

async fn deleted_fragments(file: &IndexFile) -> Result<RoaringBitmap> {
    let (Ok(column), 1..) = (file.schema().index_of(names::DELETED_FRAGMENTS), file.rows()) else {
        return Ok(RoaringBitmap::new());
    };
    let array = file.read(column, std::slice::from_ref(&(0..1))).await?;
    let bytes = array.as_binary_opt::<i32>().and_then(|array| array.iter().next()?);
    bytes
        .and_then(|bytes| RoaringBitmap::deserialize_from(bytes).ok())
        .ok_or_else(|| file.corrupt("its deleted fragments are no bitmap"))
}

impl TextSettings {
    /// What the segment in `folder` was built with.
    pub(crate) async fn of_segment(folder: &Folder) -> Result<Self> {
        let header = Header::read(folder).await?;
        if let Some(&first) = header.partitions.first() {
            // Only this file shows if documents are the items of lists, which is refused.
            DocsFile::open(folder, first).await?;
        }
        Ok(header.settings)
    }
}

/// Figures about one segment, under the names that pylance gives them. A token counts once for
/// each partition that has it.
pub async fn statistics(folder: &Folder) -> Result<serde_json::Value> {
    let header = Header::read(folder).await?;
    let (mut tokens, mut documents) = (0u64, 0u64);
    for &number in &header.partitions {
        tokens = tokens.saturating_add(folder.open(&names::postings_file(number)).await?.rows());
        documents = documents.saturating_add(folder.open(&names::docs_file(number)).await?.rows());
    }
    let params = header.settings.params();
    Ok(serde_json::json!({ "params": params, "num_tokens": tokens, "num_docs": documents }))
}
