//! Reads a partition from end to end, and checks all that the writer relies on.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fst::Streamer;
use futures::future::try_join;
use pennon_format::Error as Fault;

use super::GONE;
use crate::text::codec::{Layout, Postings};
use crate::text::names;
use crate::text::read::{self, Dictionary, DocsFile, PostingsFile, StoredList, StoredPositions};
use crate::text::write::{Documents, Source};
use crate::{Folder, IndexFile, Result};

/// What a token and a document take in memory during a merge, beside their postings.
const TOKEN_BYTES: u64 = 512;
const DOCUMENT_BYTES: u64 = 32;

pub(super) struct StoredPartition {
    folder: Folder,
    number: u64,
    docs: DocsFile,
    postings: PostingsFile,
}

impl StoredPartition {
    pub async fn open(folder: &Folder, number: u64, with_position: bool) -> Result<Self> {
        let (docs, mut postings) =
            try_join(DocsFile::open(folder, number), PostingsFile::open(folder, number)).await?;
        if !with_position {
            postings.layout.positions = None;
        } else if postings.layout.positions.is_none() {
            return Err(postings.file.corrupt("it lacks the positions that its settings promise"));
        }
        if u32::try_from(postings.file.rows()).is_err() {
            return Err(postings.file.corrupt("it has more tokens than can be numbered"));
        }
        Ok(Self { folder: folder.clone(), number, docs, postings })
    }

    fn list_bytes(&self) -> u64 {
        self.postings.file.size().saturating_add(TOKEN_BYTES * self.postings.file.rows())
    }

    /// About how many bytes all of it takes in memory.
    pub fn memory(&self) -> usize {
        let documents = DOCUMENT_BYTES * u64::from(self.docs.documents());
        usize::try_from(self.list_bytes().saturating_add(documents)).unwrap_or(usize::MAX)
    }

    pub async fn documents(&self) -> Result<Documents> {
        let (ids, lengths) = try_join(self.docs.ids(), self.docs.lengths()).await?;
        Ok(Documents { ids: ids.into(), lengths: lengths.into() })
    }

    /// The token of each list.
    pub async fn tokens(&self) -> Result<Vec<Arc<str>>> {
        let dictionary = read::dictionary(&self.folder, self.number).await?;
        let lists = self.postings.file.rows() as usize;
        // The `fst` crate panics on bytes that are wrong under a right checksum.
        let walk = AssertUnwindSafe(move || tokens_by_id(&dictionary, lists));
        let tokens = pennon_io::unblock(move || catch_unwind(walk).ok().flatten()).await;
        tokens.ok_or_else(|| {
            let fault = Fault::corrupt(format_args!("it does not name each of {lists} lists once"));
            fault.within(format_args!("{}/{}", self.folder, names::tokens_file(self.number))).into()
        })
    }

    /// Cuts the lists into runs that take about `bytes` each.
    pub async fn windows(&self, bytes: usize) -> Result<Vec<Range<u64>>> {
        let (file, lengths) = (&self.postings.file, self.postings.lengths().await?);
        let postings: u64 = lengths.iter().map(|&length| u64::from(length)).sum();
        let posting_bytes = file.size() as f64 / postings.max(1) as f64;
        let (mut windows, mut start, mut held) = (Vec::new(), 0, 0.0);
        for (end, &length) in (1..).zip(&lengths) {
            held += TOKEN_BYTES as f64 + posting_bytes * f64::from(length);
            if held >= bytes as f64 || end == file.rows() {
                windows.push(start..end);
                (start, held) = (end, 0.0);
            }
        }
        Ok(windows)
    }

    /// Reads the lists of `tokens`, which start at row `first`. `numbers` renames their documents.
    pub async fn lists(
        &self,
        first: u64,
        tokens: Vec<Arc<str>>,
        numbers: Arc<[u32]>,
    ) -> Result<StoredLists> {
        let (PostingsFile { file, layout }, rows) =
            (&self.postings, first..first + tokens.len() as u64);
        let lists = self.postings.lists(rows.clone(), false).await?;
        let positions = match layout.positions {
            Some(_) => self.postings.positions(rows).await?,
            None => Vec::new(),
        };
        Ok(StoredLists { file: file.clone(), layout: *layout, tokens, numbers, lists, positions })
    }
}

/// The tokens, if they are text, ascend, and have each id below `count` once.
fn tokens_by_id(dictionary: &Dictionary, count: usize) -> Option<Vec<Arc<str>>> {
    let (mut stream, mut entries) = (dictionary.stream(), Vec::<(Arc<str>, u64)>::new());
    while let Some((token, id)) = stream.next() {
        let token = str::from_utf8(token).ok()?;
        if entries.len() == count || entries.last().is_some_and(|last| *last.0 >= *token) {
            return None;
        }
        entries.push((token.into(), id));
    }
    entries.sort_unstable_by_key(|entry| entry.1);
    let dense = entries.iter().map(|entry| entry.1).eq(0..count as u64);
    dense.then(|| entries.into_iter().map(|entry| entry.0).collect())
}

/// Consecutive lists of a partition, still encoded.
pub(super) struct StoredLists {
    file: IndexFile,
    layout: Layout,
    tokens: Vec<Arc<str>>,
    /// The new number of each document, or [`GONE`].
    numbers: Arc<[u32]>,
    lists: Vec<StoredList>,
    /// Empty if there are none.
    positions: Vec<StoredPositions>,
}

impl StoredLists {
    fn decode(&self, list: usize, out: &mut Postings) -> Result<(), Fault> {
        let StoredList { length, blocks, .. } = &self.lists[list];
        let blocks = blocks.iter().map(Option::unwrap_or_default);
        self.layout.decode_list(blocks, *length, self.numbers.len(), out)?;
        if let Some(positions) = self.positions.get(list) {
            for (block, frequencies) in out.frequencies.chunks(self.layout.block).enumerate() {
                positions.decode(self.layout, block, frequencies, &mut out.positions)?;
            }
        }
        Ok(())
    }
}

impl Source for StoredLists {
    fn tokens(&self) -> &[Arc<str>] {
        &self.tokens
    }

    fn weight(&self, list: usize) -> usize {
        self.lists[list].length
    }

    fn append(&self, list: usize, stored: &mut Postings, out: &mut Postings) -> Result<()> {
        self.decode(list, stored).map_err(|fault| {
            fault.within(format_args!("{}: token {:?}", self.file, self.tokens[list]))
        })?;
        let mut end = out.docs.len();
        out.docs.resize(end + stored.docs.len(), 0);
        out.frequencies.resize(end + stored.docs.len(), 0);
        let mut positions = stored.positions.as_slice();
        for (&doc, &frequency) in stored.docs.iter().zip(&stored.frequencies) {
            let number = self.numbers[doc as usize];
            (out.docs[end], out.frequencies[end]) = (number, frequency);
            end += usize::from(number != GONE);
            if let Some(own) = positions.split_off(..frequency as usize)
                && number != GONE
            {
                out.positions.extend_from_slice(own);
            }
        }
        out.docs.truncate(end);
        out.frequencies.truncate(end);
        Ok(())
    }
}
