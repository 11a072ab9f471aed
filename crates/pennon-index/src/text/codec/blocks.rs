//! One block of a posting list: its documents, then their frequencies.

use pennon_format::{Error, Result, ensure_intact};

use super::bits::{Cursor, accumulate, gaps, pack, put_run, put_varint, width};
use super::{Layout, MAX_BLOCK, Postings, Tail};

impl Layout {
    /// Appends a block of 1 to [`Layout::block`] documents. `score` is the best of them.
    pub fn encode_block(self, score: f32, docs: &[u32], frequencies: &[u32], out: &mut Vec<u8>) {
        if self.block == 128 {
            out.extend(score.to_le_bytes());
        }
        if docs.len() == self.block {
            out.extend(docs[0].to_le_bytes());
            let steps = &mut [0; MAX_BLOCK][..self.block];
            gaps(docs, steps);
            put_run(steps, out);
            let width = width(frequencies);
            out.push(width);
            if self.block == 256 {
                // The number of frequencies that are wider than the rest.
                out.push(0);
            }
            pack(frequencies, width, out);
        } else if self.tail == Tail::Fixed {
            out.extend(docs.iter().chain(frequencies).flat_map(|value| value.to_le_bytes()));
        } else {
            put_varint(docs[0], out);
            docs.windows(2).for_each(|pair| put_varint(pair[1] - pair[0], out));
            frequencies.iter().for_each(|&frequency| put_varint(frequency, out));
        }
    }

    /// Fills `docs`, which is as long as the block, and returns the bytes of the frequencies.
    pub fn decode_docs<'a>(self, block: &'a [u8], docs: &mut [u32]) -> Result<&'a [u8]> {
        let mut cursor = Cursor(block);
        if self.block == 128 {
            // The score holds only under the partition's own statistics.
            cursor.word()?;
        }
        if docs.len() == self.block {
            let first = cursor.word()?;
            cursor.run(docs)?;
            accumulate(first, docs);
        } else if self.tail == Tail::Fixed {
            cursor.words(docs)?;
        } else {
            cursor.varints(docs)?;
            accumulate(0, docs);
        }
        Ok(cursor.0)
    }

    /// Fills `out`, which is as long as the block, from what [`Layout::decode_docs`] returned.
    pub fn decode_frequencies(self, bytes: &[u8], out: &mut [u32]) -> Result<()> {
        let mut cursor = Cursor(bytes);
        match (out.len() == self.block, self.tail) {
            (false, Tail::Fixed) => cursor.words(out),
            (false, Tail::Varint) => cursor.varints(out),
            (true, _) if self.block == 128 => cursor.run(out),
            (true, _) => {
                let (width, exceptions) = (cursor.byte()?, cursor.byte()?);
                cursor.unpack(width, out)?;
                for _ in 0..exceptions {
                    let index = usize::from(cursor.byte()?);
                    let high = u64::from(cursor.varint()?) << width;
                    out[index] |= u32::try_from(high).map_err(|_| super::bits::too_large())?;
                }
                Ok(())
            }
        }
    }

    /// Replaces `out` with a whole list of `length` documents, without positions, and checks that
    /// they ascend, that they are below `documents` and that no frequency is 0.
    pub fn decode_list<'a>(
        self,
        blocks: impl ExactSizeIterator<Item = &'a [u8]>,
        length: usize,
        documents: usize,
        out: &mut Postings,
    ) -> Result<()> {
        let count = blocks.len();
        ensure_intact!(
            length <= documents && count == self.blocks(length),
            "a posting list has {count} blocks for {length} of {documents} documents"
        );
        out.docs.resize(length, 0);
        out.frequencies.resize(length, 0);
        out.positions.clear();
        let targets = out.docs.chunks_mut(self.block).zip(out.frequencies.chunks_mut(self.block));
        for (block, (docs, frequencies)) in blocks.zip(targets) {
            self.decode_frequencies(self.decode_docs(block, docs)?, frequencies)?;
        }
        let ascend = out.docs.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1]));
        if !ascend || out.docs.last().is_some_and(|&last| last as usize >= documents) {
            return Err(Error::corrupt("a posting list's documents are out of order or of range"));
        }
        ensure_intact!(!out.frequencies.contains(&0), "a posting list has a frequency of 0");
        Ok(())
    }
}
