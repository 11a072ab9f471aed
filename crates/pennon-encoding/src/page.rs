//! A page from the outside: what a writer stores, and the three steps of reading one.

use std::ops::Range;

use arrow_buffer::Buffer;
use deepsize::{Context, DeepSizeOf};
use pennon_format::pb::encodings21::{self as pb, page_layout::Layout};
use pennon_format::{Error, Fetched, Result};
use prost::Message;

use crate::constant::ConstantPlan;
use crate::fullzip::FullZipPlan;
use crate::miniblock::{Instructions, MiniBlockPlan};
use crate::{LeafBuilder, LeafPath};

/// A page that is ready to be stored.
#[derive(Debug)]
pub struct EncodedPage {
    /// The page's length, as the file records it.
    pub rows: u64,
    /// How many of `rows` make one row of the file: 1, except below a fixed-size list of structs.
    pub entries_per_row: u64,
    /// The serialized message that describes the encoding.
    pub description: Vec<u8>,
    /// The page's buffers, in order.
    pub buffers: Vec<EncodedBuffer>,
}

/// One buffer of an [`EncodedPage`].
#[derive(Debug)]
pub struct EncodedBuffer {
    /// The content.
    pub bytes: Buffer,
    /// How it will be read.
    pub grain: Grain,
}

/// The units in which a buffer is read, and so those that its checksums should cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// All at once.
    Whole,
    /// In pieces of about this many bytes.
    Blocks(u32),
    /// In mini-block chunks, which carry their own checksums.
    Chunks,
}

impl EncodedPage {
    pub(crate) fn new(rows: usize, layout: Layout, buffers: Vec<EncodedBuffer>) -> Self {
        let description = pb::PageLayout { layout: Some(layout) }.encode_to_vec();
        Self { rows: rows as u64, entries_per_row: 1, description, buffers }
    }
}

impl EncodedBuffer {
    /// A buffer that is always read whole.
    pub fn whole(bytes: Vec<u8>) -> Self {
        Self { bytes: Buffer::from_vec(bytes), grain: Grain::Whole }
    }
}

/// Some bytes of one of a page's buffers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BufferRange {
    /// The buffer's number in the page.
    pub buffer: usize,
    /// Counted from the start of the buffer.
    pub bytes: Range<u64>,
    /// See [`pennon_format::ByteRange::keep`].
    pub keep: bool,
}

impl BufferRange {
    /// A range whose bytes are decoded and then dropped.
    pub fn new(buffer: usize, bytes: Range<u64>) -> Self {
        Self { buffer, bytes, keep: false }
    }
}

/// The description of a page of version 2.1 or 2.2.
#[derive(Debug)]
pub struct PageLayout {
    pub(crate) layout: Layout,
    rows: u64,
    buffer_sizes: Vec<u64>,
}

impl PageLayout {
    /// Parses the description of a page of length `rows`.
    pub fn parse(description: &[u8], rows: u64, buffer_sizes: &[u64]) -> Result<Self> {
        let message = pb::PageLayout::decode(description)
            .map_err(|error| Error::corrupt(format_args!("its layout is unreadable: {error}")))?;
        let layout = message.layout.ok_or_else(|| Error::unsupported("its layout is unknown"))?;
        Ok(Self { layout, rows, buffer_sizes: buffer_sizes.to_vec() })
    }

    /// The bytes that [`Self::open`] needs: chunk sizes, dictionaries and row indexes.
    pub fn buffers_to_open(&self) -> Vec<BufferRange> {
        let count = self.buffer_sizes.len();
        let buffers = match &self.layout {
            Layout::MiniBlockLayout(layout) => MiniBlockPlan::buffers_to_open(layout, count),
            Layout::FullZipLayout(layout) => FullZipPlan::buffers_to_open(layout),
            Layout::ConstantLayout(_) => (0..count).collect(),
            Layout::BlobLayout(_) => Vec::new(),
        };
        // A buffer that the page lacks is left out here and missed by `open`.
        let whole = |buffer| Some(BufferRange::new(buffer, 0..*self.buffer_sizes.get(buffer)?));
        buffers.into_iter().filter_map(whole).collect()
    }

    /// Checks the checksums that mini-block chunks carry, given the content of all buffers. No
    /// value is decoded. With `sealed`, a chunk without one is an error.
    pub fn verify_chunks(&self, buffers: &[Fetched<'_>], sealed: bool) -> Result<()> {
        match &self.layout {
            Layout::MiniBlockLayout(layout) => crate::miniblock::verify(layout, buffers, sealed),
            Layout::FullZipLayout(_) | Layout::ConstantLayout(_) => Ok(()),
            Layout::BlobLayout(_) => {
                Err(Error::unsupported("it holds blobs, which pennon does not support"))
            }
        }
    }

    /// Makes the plan, given the content of [`Self::buffers_to_open`]. With `sealed`, a mini-block
    /// chunk without a checksum is an error.
    pub fn open(self, path: &LeafPath, buffers: &[Fetched<'_>], sealed: bool) -> Result<PagePlan> {
        let size_of = |buffer: usize| {
            let size = self.buffer_sizes.get(buffer).copied();
            size.ok_or_else(|| Error::corrupt("it has no data buffer"))
        };
        Ok(PagePlan(Box::new(match &self.layout {
            Layout::MiniBlockLayout(layout) => Plan::MiniBlock(MiniBlockPlan::open(
                layout,
                path,
                self.rows,
                size_of(1)?,
                buffers,
                sealed,
            )?),
            Layout::FullZipLayout(layout) => {
                Plan::FullZip(FullZipPlan::open(layout, self.rows, size_of(0)?, buffers)?)
            }
            Layout::ConstantLayout(layout) => {
                Plan::Constant(ConstantPlan::open(layout, path, self.rows, buffers)?)
            }
            Layout::BlobLayout(_) => {
                return Err(Error::unsupported("it holds blobs, which pennon does not support"));
            }
        })))
    }
}

/// All that is kept about a page between reads. With it, any rows take one round of reads.
#[derive(Debug)]
pub struct PagePlan(Box<Plan>);

#[derive(Debug)]
enum Plan {
    MiniBlock(MiniBlockPlan),
    FullZip(FullZipPlan),
    Constant(ConstantPlan),
}

impl DeepSizeOf for Plan {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        match self {
            Self::MiniBlock(plan) => plan.deep_size_of_children(context),
            Self::FullZip(plan) => plan.deep_size_of_children(context),
            Self::Constant(plan) => plan.deep_size_of_children(context),
        }
    }
}

/// What [`PagePlan::decode`] is to do with the bytes that [`PagePlan::schedule`] asked for.
#[derive(Debug, Default)]
pub struct Schedule {
    rows: u64,
    chunks: Instructions,
    ranges: Vec<Range<u64>>,
}

impl PagePlan {
    /// Adds the bytes that hold `rows` to `wanted`.
    ///
    /// # Panics
    ///
    /// Unless the ranges ascend, are disjoint and lie within the page.
    pub fn schedule(
        &self,
        rows: impl Iterator<Item = Range<u64>>,
        wanted: &mut Vec<BufferRange>,
    ) -> Schedule {
        let mut count = 0;
        let rows = rows.inspect(|rows| count += rows.end - rows.start);
        let (chunks, ranges) = match &*self.0 {
            Plan::MiniBlock(plan) => (plan.schedule(rows, wanted), Vec::new()),
            Plan::FullZip(plan) => {
                wanted.extend(rows.map(|rows| plan.locate(rows)));
                (Instructions::new(), Vec::new())
            }
            Plan::Constant(_) => (Instructions::new(), rows.collect()),
        };
        Schedule { rows: count, chunks, ranges }
    }

    /// Appends the scheduled rows to `out`. `fetched` has the content of each range that
    /// [`Self::schedule`] added.
    pub fn decode(
        &self,
        schedule: &Schedule,
        fetched: &[Fetched<'_>],
        out: &mut LeafBuilder<'_>,
    ) -> Result<()> {
        let layers = match &*self.0 {
            Plan::MiniBlock(plan) => &plan.layers,
            Plan::FullZip(plan) => &plan.layers,
            Plan::Constant(plan) => &plan.layers,
        };
        out.add_page(layers, schedule.rows, |out| match &*self.0 {
            Plan::MiniBlock(plan) => plan.decode(&schedule.chunks, fetched, out),
            Plan::FullZip(plan) => fetched.iter().try_for_each(|bytes| plan.decode(bytes, out)),
            Plan::Constant(plan) => plan.decode(&schedule.ranges, out),
        })
    }
}

impl DeepSizeOf for PagePlan {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        self.0.deep_size_of_children(context)
    }
}
