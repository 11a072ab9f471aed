//! One column of a block, as places in the block's text.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// It ends before it starts, so no text has it.
    pub const NULL: Self = Self { start: 1, end: 0 };

    /// A block is far shorter than 4 GiB.
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    pub text: &'a str,
    /// Starts with this column's first cell, and has its next one every `stride` places.
    pub spans: &'a [Span],
    pub stride: usize,
    /// The line that each row starts on.
    pub lines: &'a [u64],
}

impl<'a> Cells<'a> {
    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub fn get(&self, row: usize) -> Option<&'a str> {
        self.text.get(self.spans[row * self.stride].range())
    }

    #[inline]
    pub fn bytes(&self, row: usize) -> Option<&'a [u8]> {
        self.text.as_bytes().get(self.spans[row * self.stride].range())
    }
}

#[cfg(test)]
pub(super) fn with_cells<T>(texts: &[&str], work: impl FnOnce(Cells) -> T) -> T {
    let mut text = String::new();
    let span = |cell: &&str| {
        text.push_str(cell);
        Span::new(text.len() - cell.len(), text.len())
    };
    let spans: Vec<_> = texts.iter().map(span).collect();
    let lines: Vec<_> = (1..=texts.len() as u64).collect();
    work(Cells { text: &text, spans: &spans, stride: 1, lines: &lines })
}
