//! Writes one partition by joining the lists of several sources, token by token.
//!
//! The documents of a source all come before those of the next, so lists are joined end to end.

use std::sync::Arc;

use arrow_array::{ArrayRef, LargeBinaryArray, UInt32Array, UInt64Array};
use pennon_format::Error as Fault;

use super::lists::{Corpus, ListEncoder};
use super::{Columns, SegmentWriter, batch_of, create, layout_metadata, whole_file};
use crate::parallel::try_parallel;
use crate::text::codec::Postings;
use crate::text::names;
use crate::{IndexFileWriter, Result};

/// The postings that a thread encodes in one go.
const SLICE_WEIGHT: usize = 1 << 18;
/// What a token costs beside its postings, counted in postings.
const TOKEN_WEIGHT: usize = 16;
/// The slices for each thread that are encoded before any is written.
const SLICES_AHEAD: usize = 8;

/// Posting lists in memory, numbered from 0.
pub(in crate::text) trait Source: Sync {
    /// The token of each list. They differ, and come in any order.
    fn tokens(&self) -> &[Arc<str>];

    /// About how many postings a list has.
    fn weight(&self, list: usize) -> usize;

    /// Appends a list, under the numbers that its documents have in the new partition.
    fn append(&self, list: usize, scratch: &mut Postings, out: &mut Postings) -> Result<()>;
}

/// The rows of a partition, by document number.
#[derive(Default)]
pub(in crate::text) struct Documents {
    pub ids: Vec<u64>,
    /// The tokens in each.
    pub lengths: Vec<u32>,
}

/// One list of one source. These sort by token, mostly without following the pointer to it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Part<'a> {
    prefix: u64,
    token: &'a Arc<str>,
    source: u32,
    list: u32,
}

impl<'a> Part<'a> {
    fn new(token: &'a Arc<str>, source: u32, list: u32) -> Self {
        let prefix = std::array::from_fn(|at| token.as_bytes().get(at).copied().unwrap_or(0));
        Self { prefix: u64::from_be_bytes(prefix), token, source, list }
    }

    fn same_token(&self, other: &Self) -> bool {
        self.prefix == other.prefix && self.token == other.token
    }
}

/// A partition with at least one document, part of the way through its lists.
pub(in crate::text) struct PartitionWriter {
    segment: SegmentWriter,
    documents: Documents,
    total_tokens: u64,
    postings: IndexFileWriter,
    /// The token of each row of `postings`.
    tokens: Vec<Arc<str>>,
}

impl PartitionWriter {
    /// Starts the next partition of `segment`, which [`PartitionWriter::finish`] gives back.
    pub fn new(segment: SegmentWriter, documents: Documents) -> Result<Self> {
        let empty = batch_of(ListEncoder::default().finish(segment.settings.layout())?)?;
        let name = names::postings_file(segment.partitions);
        let metadata = layout_metadata(&segment.settings);
        let postings = create(&segment.folder, &name, &empty, metadata, &segment.options)?;
        let total_tokens = documents.lengths.iter().map(|&length| u64::from(length)).sum();
        Ok(Self { segment, documents, total_tokens, postings, tokens: Vec::new() })
    }

    /// Writes a row for each token of `sources` that has documents. No later call may have it.
    pub fn write(&mut self, sources: &[impl Source]) -> Result<()> {
        let mut parts = Vec::with_capacity(sources.iter().map(|s| s.tokens().len()).sum());
        for (number, source) in (0..).zip(sources) {
            parts.extend((0..).zip(source.tokens()).map(|(list, t)| Part::new(t, number, list)));
        }
        parts.sort_unstable();

        let mut weight = 0;
        let slices: Vec<&[Part]> = parts
            .chunk_by(|part, next| {
                weight += TOKEN_WEIGHT + sources[part.source as usize].weight(part.list as usize);
                let goes_on = weight < SLICE_WEIGHT || part.same_token(next);
                weight *= usize::from(goes_on);
                goes_on
            })
            .collect();
        let (threads, layout) = (self.segment.threads, self.segment.settings.layout());
        let corpus = Corpus { lengths: &self.documents.lengths, total_tokens: self.total_tokens };
        let encode = |slice: &&[Part]| -> Result<(Vec<Arc<str>>, Columns)> {
            let (mut tokens, mut encoder) = (Vec::new(), ListEncoder::default());
            let (mut scratch, mut list) = (Postings::default(), Postings::default());
            for parts in slice.chunk_by(Part::same_token) {
                list.clear();
                for part in parts {
                    let source = &sources[part.source as usize];
                    source.append(part.list as usize, &mut scratch, &mut list)?;
                }
                if !list.docs.is_empty() {
                    encoder.push(layout, corpus, &mut list)?;
                    tokens.push(parts[0].token.clone());
                }
            }
            Ok((tokens, encoder.finish(layout)?))
        };
        for round in slices.chunks(threads * SLICES_AHEAD) {
            for (tokens, columns) in try_parallel(round, threads, encode)? {
                self.tokens.extend(tokens);
                self.postings.write(&batch_of(columns)?)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<SegmentWriter> {
        let Self { mut segment, documents, total_tokens, postings, tokens } = self;
        let SegmentWriter { folder, options, partitions: number, .. } = &segment;
        let docs: Columns = vec![
            (names::ROW_ID, Arc::new(UInt64Array::from(documents.ids))),
            (names::NUM_TOKENS, Arc::new(UInt32Array::from(documents.lengths))),
        ];
        let total = vec![(names::TOTAL_TOKENS, total_tokens.to_string())];
        let jobs: [Box<dyn FnOnce() -> _ + Send>; 3] = [
            Box::new(|| postings.finish()),
            Box::new(|| {
                let name = names::tokens_file(*number);
                whole_file(folder, &name, dictionary(&tokens)?, Vec::new(), options)
            }),
            Box::new(|| whole_file(folder, &names::docs_file(*number), docs, total, options)),
        ];
        let files = try_parallel(jobs, segment.threads, |job| job())?;
        segment.files.extend(files);
        segment.partitions += 1;
        Ok(segment)
    }
}

/// The one row of a tokens file.
fn dictionary(tokens: &[Arc<str>]) -> Result<Columns> {
    let mut sorted: Vec<(&str, u64)> = tokens.iter().map(|token| &**token).zip(0..).collect();
    sorted.sort();
    let map = fst::Map::from_iter(sorted)
        .map_err(|error| Fault::corrupt(format_args!("a dictionary is damaged: {error}")))?;
    let bytes: ArrayRef = Arc::new(LargeBinaryArray::from_iter_values([map.as_fst().as_bytes()]));
    let token_bytes = tokens.iter().map(|token| token.len() as u64).sum::<u64>();
    Ok(vec![
        (names::FST_BYTES, bytes),
        (names::NEXT_TOKEN_ID, Arc::new(UInt32Array::from(vec![tokens.len() as u32]))),
        (names::TOKEN_BYTES, Arc::new(UInt64Array::from(vec![token_bytes]))),
    ])
}
