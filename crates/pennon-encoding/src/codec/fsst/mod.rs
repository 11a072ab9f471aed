//! FSST: each byte of a coded string stands for a symbol of up to 8 bytes, or escapes the next.

mod matcher;
mod train;

use arrow_buffer::Buffer;
use pennon_format::{Result, ensure_intact};

use self::matcher::Matcher;
use crate::stream::VariableStream;
use crate::values::grown;

const ESCAPE: u8 = 255;
const STORED_SIZE: usize = 2312;
const TAG: &[u8; 4] = b"TSSF";
/// The most bytes that one code turns into.
pub(crate) const MAX_SYMBOL: usize = 8;

/// No length exceeds [`MAX_SYMBOL`]. Codes that the table lacks have length 0.
#[derive(Debug)]
pub(crate) struct SymbolTable {
    symbols: [u64; 256],
    lengths: [u8; 256],
    count: usize,
}

impl SymbolTable {
    /// `None` for a table that says that the strings are stored as they are.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        ensure_intact!(
            bytes.len() == STORED_SIZE && &bytes[4..8] == TAG,
            "its symbol table is broken"
        );
        if bytes[3] & 1 == 0 {
            return Ok(None);
        }
        let count = usize::from(bytes[0]);
        let (symbols, lengths) = bytes[8..8 + 9 * count].split_at(8 * count);
        let fits = |&length: &u8| (1..=MAX_SYMBOL).contains(&length.into());
        ensure_intact!(lengths.iter().all(fits), "a symbol's length is impossible");
        let symbols = symbols.as_chunks().0.iter().map(|symbol| u64::from_le_bytes(*symbol));
        Ok(Some(Self::new(symbols, lengths)))
    }

    fn new(symbols: impl Iterator<Item = u64>, lengths: &[u8]) -> Self {
        let mut table = Self { symbols: [0; 256], lengths: [0; 256], count: lengths.len() };
        for (code, (symbol, length)) in symbols.zip(lengths).enumerate() {
            (table.symbols[code], table.lengths[code]) = (symbol, (*length).min(MAX_SYMBOL as u8));
        }
        table
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![self.count as u8, 0, 0, 1];
        bytes.extend(TAG);
        bytes.extend(self.symbols[..self.count].iter().flat_map(|symbol| symbol.to_le_bytes()));
        bytes.extend(&self.lengths[..self.count]);
        bytes.resize(STORED_SIZE, 0);
        bytes
    }

    /// Appends what `codes` stand for to `out`.
    pub(crate) fn expand(&self, codes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.expand_with(codes, out, |_, _| {})
    }

    /// Expands many strings that lie back to back in one pass, which spares a mispredicted branch
    /// at the end of each. `starts[i]` becomes the length of `out` ahead of code `i`, for `i` up
    /// to the number of codes, and wraps past 32 bits.
    pub(crate) fn expand_marking(
        &self,
        codes: &[u8],
        out: &mut Vec<u8>,
        starts: &mut Vec<u32>,
    ) -> Result<()> {
        if starts.len() <= codes.len() {
            starts.resize(codes.len() + 1, 0);
        }
        let (end, marks) = starts[..=codes.len()].split_last_mut().expect("it has an element");
        self.expand_with(codes, out, |code, length| marks[code] = length as u32)?;
        *end = out.len() as u32;
        Ok(())
    }

    #[inline(always)]
    fn expand_with(
        &self,
        codes: &[u8],
        out: &mut Vec<u8>,
        mut mark: impl FnMut(usize, usize),
    ) -> Result<()> {
        out.reserve(MAX_SYMBOL * codes.len());
        let (base, mut length, mut next) = (out.as_mut_ptr(), out.len(), 0);
        let mut emit = |index: usize, symbol: u64, size: u8| {
            mark(index, length);
            // SAFETY: each code is emitted once and adds at most 8 to `length`, and 8 bytes for
            // each code were reserved.
            unsafe { base.add(length).cast::<u64>().write_unaligned(symbol) };
            length += usize::from(size);
        };
        let symbol = |code: u8| (self.symbols[usize::from(code)], self.lengths[usize::from(code)]);
        while let Some(&code) = codes.get(next) {
            if let Some(eight) = codes[next..].first_chunk::<8>()
                && !has_escape(u64::from_le_bytes(*eight))
            {
                for (index, &code) in eight.iter().enumerate() {
                    emit(next + index, symbol(code).0, symbol(code).1);
                }
                next += 8;
                continue;
            }
            emit(next, symbol(code).0, symbol(code).1);
            next += 1;
            if code == ESCAPE {
                ensure_intact!(next < codes.len(), "a coded string ends in an escape");
                emit(next, codes[next].into(), 1);
                next += 1;
            }
        }
        // SAFETY: every byte below `length` was written above, or was there before.
        unsafe { out.set_len(length) };
        Ok(())
    }
}

#[inline(always)]
fn has_escape(codes: u64) -> bool {
    const ONES: u64 = u64::MAX / 255;
    (!codes).wrapping_sub(ONES) & codes & (ONES << 7) != 0
}

/// Up to eight bytes, the first one lowest, and zeros after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Symbol {
    bytes: u64,
    len: u8,
}

/// Symbols that were made for one page's values.
pub(crate) struct Coder {
    symbols: Vec<Symbol>,
    /// The coded size of a sample of the values, as a share of its plain size.
    pub(crate) ratio: f64,
}

impl Coder {
    pub(crate) fn train(values: &VariableStream) -> Self {
        let (symbols, ratio) = train::train(values);
        Self { symbols, ratio }
    }

    pub(crate) fn table(&self) -> SymbolTable {
        let lengths: Vec<u8> = self.symbols.iter().map(|symbol| symbol.len).collect();
        SymbolTable::new(self.symbols.iter().map(|symbol| symbol.bytes), &lengths)
    }

    pub(crate) fn compress_all(&self, values: &VariableStream) -> Result<VariableStream> {
        let likely = values.slice(0..values.len()).len() as f64 * (self.ratio + 0.05);
        let mut bytes = Vec::with_capacity(likely as usize);
        let offsets =
            Matcher::new(&self.symbols).compress(&values.offsets, &values.bytes, &mut bytes);
        grown(bytes.len(), 0)?;
        Ok(VariableStream {
            offsets: offsets.into(),
            bytes: Buffer::from_vec(bytes),
            large: values.large,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The safe twin of `expand`.
    fn expand_plainly(table: &SymbolTable, codes: &[u8]) -> Option<Vec<u8>> {
        let (mut codes, mut out) = (codes.iter().map(|&code| usize::from(code)), Vec::new());
        while let Some(code) = codes.next() {
            match code {
                255 => out.push(codes.next()? as u8),
                _ => out.extend(&table.symbols[code].to_le_bytes()[..table.lengths[code].into()]),
            }
        }
        Some(out)
    }

    #[test]
    fn expands_any_codes_like_its_safe_twin() {
        let mut rng = fastrand::Rng::with_seed(3);
        let lengths: Vec<u8> = (0..200).map(|_| rng.u8(1..=8)).collect();
        let table = SymbolTable::new(std::iter::repeat_with(|| rng.u64(..)), &lengths);
        let table = SymbolTable::parse(&table.to_bytes()).unwrap().unwrap();
        for _ in 0..500 {
            let codes: Vec<u8> =
                (0..rng.usize(..60)).map(|_| rng.u8(..).saturating_add(20)).collect();
            let (mut out, mut starts) = (Vec::new(), Vec::new());
            let expanded = table.expand_marking(&codes, &mut out, &mut starts).ok().map(|()| out);
            assert_eq!(expanded, expand_plainly(&table, &codes));
            for cut in (0..=codes.len()).filter(|_| expanded.is_some()) {
                if let Some(before) = expand_plainly(&table, &codes[..cut]) {
                    assert_eq!(starts[cut] as usize, before.len());
                }
            }
        }
    }

    #[test]
    fn any_values_come_back_one_by_one() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (count, longest) =
                [(0, 1), (3, 1), (300, 40), (9000, 30), (5, 70_000)][seed as usize % 5];
            let values = VariableStream::build(count + 1, false, |_, out| {
                out.extend(
                    (0..rng.usize(..longest))
                        .map(|_| [0, 255, b'a', b'a', rng.u8(..)][rng.usize(..5)]),
                );
                Ok(())
            });
            let mut values = values.unwrap();
            values.offsets = values.offsets.slice(1, count + 1);
            let coder = Coder::train(&values);
            let (coded, table) = (coder.compress_all(&values).unwrap(), coder.table());
            assert_eq!(coded.len(), count);
            for slot in 0..count {
                assert_eq!(expand_plainly(&table, coded.value(slot)).unwrap(), values.value(slot));
            }
        }
    }

    #[test]
    fn frequent_words_take_one_code_each() {
        let mut rng = fastrand::Rng::with_seed(5);
        let words = ["halyard ", "mainsail", "topmast ", "rudder, "];
        let values = VariableStream::build(4000, false, |_, out| {
            (0..5).for_each(|_| out.extend(words[rng.usize(..4)].bytes()));
            Ok(())
        });
        let values = values.unwrap();
        assert!(Coder::train(&values).compress_all(&values).unwrap().bytes.len() < 4000 * 8);
    }
}
