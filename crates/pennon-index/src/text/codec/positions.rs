//! Where in its documents a token stands.

use pennon_format::{Error, Result, ensure_intact};

use super::bits::{Cursor, accumulate, gaps, put_run, put_varint};

/// Positions are packed in runs of this many, whatever the size of a block.
const RUN: usize = 128;

/// Appends the chunk of a block whose documents have these `frequencies`. It uses up `positions`.
pub(crate) fn encode_chunk(
    frequencies: &[u32],
    positions: &mut [u32],
    packed: bool,
    out: &mut Vec<u8>,
) {
    let mut start = 0;
    for &frequency in frequencies {
        let mut before = 0;
        for position in &mut positions[start..start + frequency as usize] {
            (*position, before) = (position.wrapping_sub(before), *position);
        }
        start += frequency as usize;
    }
    let (runs, rest) = if packed { positions.as_chunks::<RUN>() } else { (&[][..], &*positions) };
    runs.iter().for_each(|run| put_run(run, out));
    rest.iter().for_each(|&gap| put_varint(gap, out));
}

/// Appends the positions of a block whose documents have these `frequencies`. `chunk` starts at
/// the block's offset in the token's stream, and may run on past the block.
pub(crate) fn decode_chunk(
    chunk: &[u8],
    frequencies: &[u32],
    packed: bool,
    out: &mut Vec<u32>,
) -> Result<()> {
    let count: u64 = frequencies.iter().map(|&frequency| u64::from(frequency)).sum();
    // A run of zeros is a single byte.
    ensure_intact!(
        count <= (chunk.len() * RUN) as u64,
        "{} bytes cannot hold {count} positions",
        chunk.len()
    );
    let mut start = out.len();
    out.resize(start + count as usize, 0);
    let all = &mut out[start..];
    let (runs, rest) = if packed { all.as_chunks_mut::<RUN>() } else { (&mut [][..], all) };
    let mut cursor = Cursor(chunk);
    runs.iter_mut().try_for_each(|run| cursor.run(run))?;
    cursor.varints(rest)?;
    for &frequency in frequencies {
        accumulate(0, &mut out[start..start + frequency as usize]);
        start += frequency as usize;
    }
    Ok(())
}

/// Appends the items that hold one document's positions, and calls `ended` after each.
pub(crate) fn encode_document(positions: &[u32], out: &mut Vec<u8>, mut ended: impl FnMut(usize)) {
    out.extend((positions.len() as u32).to_le_bytes());
    ended(out.len());
    for run in positions.chunks(RUN) {
        if run.len() == RUN {
            out.extend(run[0].to_le_bytes());
            let mut steps = [0; RUN];
            gaps(run, &mut steps);
            put_run(&steps, out);
        } else {
            out.extend(run.iter().flat_map(|position| position.to_le_bytes()));
        }
        ended(out.len());
    }
}

/// Appends the positions in the items of a document that has the token `frequency` times.
pub(crate) fn decode_document<'a>(
    mut items: impl Iterator<Item = &'a [u8]>,
    frequency: u32,
    out: &mut Vec<u32>,
) -> Result<()> {
    let mut next =
        || items.next().map(Cursor).ok_or_else(|| Error::corrupt("positions are missing"));
    let count = next()?.word()?;
    ensure_intact!(count == frequency, "{count} positions for a frequency of {frequency}");
    let mut run = [0; RUN];
    for _ in 0..count as usize / RUN {
        let mut cursor = next()?;
        let first = cursor.word()?;
        cursor.run(&mut run)?;
        accumulate(first, &mut run);
        out.extend(run);
    }
    let rest = &mut run[..count as usize % RUN];
    if !rest.is_empty() {
        next()?.words(rest)?;
        out.extend_from_slice(rest);
    }
    Ok(())
}
