//! Expands LZ4 blocks.
//!
//! `lz4_flex` copies a match that lies near its source byte by byte. Columns of numbers are full
//! of those, and take several times as long there.

/// Short copies are made at this length, which needs no call. The next overwrites the excess.
const STEP: usize = 16;
const MIN_MATCH: usize = 4;

/// Appends the `size` bytes that `block` stands for. `None` if it is broken or of another size.
pub(super) fn expand(block: &[u8], size: usize, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    out.resize(start + size + 2 * STEP, 0);
    let written = fill(block, &mut out[start..]);
    out.truncate(start + size);
    (written? == size).then_some(())
}

/// How many bytes `block` stands for, if it is sound. This needs no memory.
pub(super) fn plain_size(mut block: &[u8]) -> Option<usize> {
    let mut size = 0;
    loop {
        let token = usize::from(*block.split_off_first()?);
        let literals = length(token >> 4, &mut block)?;
        (size, block) = (size + literals, block.get(literals..)?);
        if block.is_empty() {
            return Some(size);
        }
        block = block.get(2..)?;
        size += length(token & 15, &mut block)? + MIN_MATCH;
    }
}

fn fill(mut block: &[u8], out: &mut [u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        let token = usize::from(*block.split_off_first()?);
        let literals = length(token >> 4, &mut block)?;
        match (block.first_chunk::<STEP>(), out.get_mut(at..)?.first_chunk_mut()) {
            (Some(step), Some(room)) if literals <= STEP => *room = *step,
            _ => out.get_mut(at..at + literals)?.copy_from_slice(block.get(..literals)?),
        }
        (at, block) = (at + literals, &block[literals..]);
        if block.is_empty() {
            return Some(at);
        }

        let distance;
        (distance, block) = block.split_first_chunk()?;
        let distance = usize::from(u16::from_le_bytes(*distance));
        let end = at + length(token & 15, &mut block)? + MIN_MATCH;
        let from = at.checked_sub(distance).filter(|_| distance > 0 && end + STEP <= out.len())?;
        if end - at <= STEP.min(distance) {
            out.copy_within(from..from + STEP, at);
        } else if distance == 1 {
            let byte = out[from];
            out[at..end].fill(byte);
        } else {
            // What lies between `from` and `at` repeats, and doubles with each copy.
            while at < end {
                let len = (at - from).min(end - at);
                out.copy_within(from..from + len, at);
                at += len;
            }
        }
        at = end;
    }
}

/// A length of 15 in a token goes on in the bytes up to the first that is not 255.
#[inline(always)]
fn length(in_token: usize, block: &mut &[u8]) -> Option<usize> {
    let (mut length, mut goes_on) = (in_token, in_token == 15);
    while goes_on {
        let more = *block.split_off_first()?;
        (length, goes_on) = (length + usize::from(more), more == 255);
    }
    Some(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_lz4_flex_on_whole_and_on_changed_blocks() {
        let (mut rng, mut refused) = (fastrand::Rng::with_seed(4), 0);
        for _ in 0..1000 {
            let mut plain = Vec::new();
            for _ in 0..rng.usize(..12) {
                let period = rng.usize(1..40);
                let unit = Vec::from_iter((0..period).map(|_| rng.u8(..4)));
                plain.extend(unit.iter().cycle().take(rng.usize(..600) >> rng.u8(..5)));
            }
            let (mut block, mut out) = (lz4_flex::block::compress(&plain), vec![9]);
            expand(&block, plain.len(), &mut out).unwrap();
            assert_eq!((&out[1..], plain_size(&block)), (&plain[..], Some(plain.len())));
            assert_eq!(expand(&block, plain.len() + 1, &mut out), None);

            let (at, mut out) = (rng.usize(..block.len()), Vec::new());
            block[at] = rng.u8(..);
            let theirs = lz4_flex::block::decompress(&block, plain.len()).ok();
            let ours = expand(&block, plain.len(), &mut out).map(|()| out);
            refused += usize::from(ours.is_none());
            assert_eq!(ours, theirs.filter(|theirs| theirs.len() == plain.len()));
        }
        assert!((100..900).contains(&refused));
    }
}
