//! Reads rows of a mini-block page, decoding only the values that are wanted.

use std::ops::Range;
use std::slice::from_ref;

use deepsize::{Context, DeepSizeOf};
use pennon_format::pb::encodings21 as pb;
use pennon_format::{Error, Fetched, Result, ensure_intact};
use smallvec::SmallVec;

use super::MiniBlockChunkIndex;
use super::chunk::{Chunk, Frame};
use super::schedule::{ChunkInstruction, Instructions, schedule};
use crate::codec::{Codec, Scratch, rle};
use crate::dictionary::Dictionary;
use crate::leaf_builder::Levels;
use crate::levels::{Layers, nth_position};
use crate::values::{FixedValues, Values, mismatch};
use crate::{BufferRange, LeafBuilder, LeafPath};

const DATA_BUFFER: usize = 1;
/// Dictionary indices are looked up once there are this many, while they are still in L1.
const INDEX_BATCH: usize = 1024;

#[derive(Debug)]
pub(crate) struct MiniBlockPlan {
    pub(crate) layers: Layers,
    index: MiniBlockChunkIndex,
    frame: Frame,
    sealed: bool,
    rep: Option<Codec>,
    def: Option<Codec>,
    values: Codec,
    /// With the width of its indices.
    dictionary: Option<(Dictionary, usize)>,
}

impl DeepSizeOf for MiniBlockPlan {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        self.layers.deep_size_of_children(context)
            + self.index.deep_size_of_children(context)
            + self.rep.deep_size_of_children(context)
            + self.def.deep_size_of_children(context)
            + self.values.deep_size_of_children(context)
            + self.dictionary.deep_size_of_children(context)
    }
}

/// Room that one page's chunks share.
struct Work {
    /// The wanted slots of the chunk in hand.
    slots: SmallVec<[Range<usize>; 2]>,
    rep: Levels,
    def: Levels,
    indices: Option<Values>,
}

impl MiniBlockPlan {
    pub(crate) fn buffers_to_open(layout: &pb::MiniBlockLayout, count: usize) -> Vec<usize> {
        let dictionary = layout.dictionary.as_ref().map(|_| 2);
        let repetition = (layout.repetition_index_depth > 0).then(|| count.saturating_sub(1));
        [Some(0), dictionary, repetition].into_iter().flatten().collect()
    }

    pub(crate) fn open(
        layout: &pb::MiniBlockLayout,
        path: &LeafPath,
        rows: u64,
        data_size: u64,
        buffers: &[Fetched<'_>],
        sealed: bool,
    ) -> Result<Self> {
        let mut buffers = buffers.iter();
        let mut next =
            || buffers.next().ok_or_else(|| Error::corrupt("one of its buffers is missing"));
        let layers = Layers::parse(&layout.layers)?;
        let rep = layout.rep_compression.as_ref().map(Codec::parse).transpose()?;
        let def = layout.def_compression.as_ref().map(Codec::parse).transpose()?;
        let values = Codec::parse_required(layout.value_compression.as_ref())?;
        ensure_intact!(
            layout.num_buffers == values.buffers() as u64 && rep.is_some() == (layers.max_rep > 0),
            "its codecs do not fit its buffers and layers"
        );

        let (words, large, items) = (next()?, layout.has_large_chunk, layout.num_items);
        let mut dictionary = None;
        if let Some(codec) = &layout.dictionary {
            let count = usize::try_from(layout.num_dictionary_items).unwrap_or(usize::MAX);
            let (mut items, scratch) = (Values::new(path.value_type())?, &mut Scratch::default());
            Codec::parse(codec)?.decode_block(
                next()?,
                count,
                from_ref(&(0..count)),
                &mut items,
                scratch,
            )?;
            let index_width = values.word_width().ok_or_else(mismatch)?;
            dictionary = Some((Dictionary::new(items, path.value_type())?, index_width));
        }
        let index = if rep.is_some() {
            MiniBlockChunkIndex::nested(words, large, items, data_size, next()?, rows)?
        } else {
            ensure_intact!(items == rows, "it has {items} values for {rows} rows");
            MiniBlockChunkIndex::flat(words, large, items, data_size)?
        };
        let frame = Frame {
            has_rep: rep.is_some(),
            has_def: def.is_some(),
            value_buffers: values.buffers(),
            large,
        };
        Ok(Self { layers, index, frame, sealed, rep, def, values, dictionary })
    }

    /// Asks for one range for each run of neighbouring chunks.
    pub(crate) fn schedule(
        &self,
        rows: impl Iterator<Item = Range<u64>>,
        wanted: &mut Vec<BufferRange>,
    ) -> Instructions {
        let instructions = schedule(&self.index, rows);
        wanted.extend(runs(&instructions).map(|run| {
            let (first, last) = (run[0].chunk, run[run.len() - 1].chunk);
            BufferRange::new(
                DATA_BUFFER,
                self.index.byte_range(first).start..self.index.byte_range(last).end,
            )
        }));
        instructions
    }

    pub(crate) fn decode(
        &self,
        instructions: &[ChunkInstruction],
        fetched: &[Fetched<'_>],
        out: &mut LeafBuilder<'_>,
    ) -> Result<()> {
        let indices =
            self.dictionary.as_ref().map(|(_, width)| Values::Fixed(FixedValues::new(*width)));
        let mut work =
            Work { slots: SmallVec::new(), rep: Levels::new(), def: Levels::new(), indices };
        if self.rep.is_some() {
            let share = |wanted: &ChunkInstruction| {
                let (items, rows) = (
                    self.index.items_in_chunk(wanted.chunk),
                    self.index.rows_in_chunk(wanted.chunk),
                );
                items.saturating_mul(wanted.take.saturating_add(1)) / rows.saturating_add(1)
            };
            out.expect_more(instructions.iter().map(share).fold(0, u64::saturating_add) as usize);
        }
        for (run, bytes) in runs(instructions).zip(fetched) {
            let start = self.index.byte_range(run[0].chunk).start;
            for wanted in run.chunk_by(|a, b| a.chunk == b.chunk) {
                let number = wanted[0].chunk;
                let place = self.index.byte_range(number);
                let bytes = &bytes[(place.start - start) as usize..(place.end - start) as usize];
                self.decode_chunk(bytes, wanted, &mut work, out)
                    .map_err(|error| error.within(format_args!("chunk {number}")))?;
                self.look_up(&mut work, INDEX_BATCH, out)?;
            }
        }
        self.look_up(&mut work, 1, out)
    }

    /// Turns the waiting dictionary indices into values, if there are at least `least`.
    fn look_up(&self, work: &mut Work, least: usize, out: &mut LeafBuilder<'_>) -> Result<()> {
        if let (Some((dictionary, _)), Some(Values::Fixed(indices))) =
            (&self.dictionary, &mut work.indices)
            && indices.len() >= least
        {
            out.add_items(dictionary, indices)?;
            indices.clear();
        }
        Ok(())
    }

    fn decode_chunk(
        &self,
        bytes: &[u8],
        wanted: &[ChunkInstruction],
        work: &mut Work,
        out: &mut LeafBuilder<'_>,
    ) -> Result<()> {
        let mut chunk = self.frame.parse(bytes, wanted[0].chunk, self.sealed)?;
        let items =
            usize::try_from(self.index.items_in_chunk(wanted[0].chunk)).unwrap_or(usize::MAX);
        work.slots.clear();
        if let Some(rep) = &self.rep {
            self.decode_lists(rep, &chunk, items, wanted, work, out)?;
        } else {
            work.slots
                .extend(wanted.iter().map(|run| run.skip as usize..(run.skip + run.take) as usize));
            if let Some(def) = &self.def {
                def.decode_block(chunk.def, items, &work.slots, &mut out.def.0, &mut out.scratch)?;
            }
        }
        let values = work.indices.as_mut().unwrap_or(&mut out.values);
        self.values.decode_chunk(
            &mut || chunk.next_value_buffer(),
            items,
            &work.slots,
            values,
            &mut out.scratch,
        )
    }

    /// Appends the levels of the wanted rows, and finds their slots.
    fn decode_lists(
        &self,
        rep_codec: &Codec,
        chunk: &Chunk<'_>,
        items: usize,
        wanted: &[ChunkInstruction],
        work: &mut Work,
        out: &mut LeafBuilder<'_>,
    ) -> Result<()> {
        let number = wanted[0].chunk;
        let (rows, entries) = (self.index.rows_in_chunk(number), self.entries(chunk)?);
        let mut decode_levels = |rep: &mut Levels, def: &mut Levels| {
            let all = 0..entries;
            rep_codec.decode_block(
                chunk.rep,
                entries,
                from_ref(&all),
                &mut rep.0,
                &mut out.scratch,
            )?;
            self.def.iter().try_for_each(|codec| {
                codec.decode_block(chunk.def, entries, from_ref(&all), &mut def.0, &mut out.scratch)
            })
        };
        if wanted[0].take == rows && wanted[0].preamble == self.index.has_preamble(number) {
            work.slots.push(0..items);
            return decode_levels(&mut out.rep, &mut out.def);
        }

        work.rep.fixed().clear();
        work.def.fixed().clear();
        decode_levels(&mut work.rep, &mut work.def)?;
        let (rep, def, layers) = (work.rep.get(), work.def.get(), &self.layers);
        let slots_in = |entries: Range<usize>| {
            def.get(entries.clone())
                .filter(|_| !def.is_empty())
                .map_or(entries.len(), |def| layers.slots(def))
        };
        ensure_intact!(
            layers.rows(rep) as u64 == rows && slots_in(0..entries) == items,
            "its levels do not fit its {rows} rows and {items} values"
        );
        // `row` rows start ahead of `entry`, and the entries ahead of it have `slot` slots.
        let (mut entry, mut row, mut slot) = (0, 0, 0);
        let mut advance_to_row = |target: u64| {
            let skip = (target - row) as usize;
            let passed = nth_position(&rep[entry..], skip, |level| level == layers.max_rep);
            let next = passed.map_or(entries, |passed| entry + passed);
            (entry, row, slot) = (next, target, slot + slots_in(entry..next));
            (entry, slot)
        };
        for run in wanted {
            let start = if run.preamble { (0, 0) } else { advance_to_row(run.skip) };
            let end = advance_to_row(run.skip + run.take);
            out.rep.append(&rep[start.0..end.0])?;
            out.def.append(def.get(start.0..end.0).unwrap_or_default())?;
            work.slots.push(start.1..end.1);
        }
        Ok(())
    }

    /// Older writers let the count in the header wrap when runs could tell the true one.
    fn entries(&self, chunk: &Chunk<'_>) -> Result<usize> {
        for (codec, bytes) in [(&self.rep, chunk.rep), (&self.def, chunk.def)] {
            if let Some(Codec::Rle { .. }) = codec {
                let total = rle::total(rle::split_block(bytes)?.1);
                ensure_intact!(
                    total % (1 << 16) == chunk.entries,
                    "its runs do not fit its entries"
                );
                return Ok(total);
            }
        }
        Ok(chunk.entries)
    }
}

fn runs(instructions: &[ChunkInstruction]) -> impl Iterator<Item = &[ChunkInstruction]> {
    instructions.chunk_by(|a, b| b.chunk <= a.chunk + 1)
}
