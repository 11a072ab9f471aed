//! Text in aligned columns that fit the terminal.

use std::borrow::Cow;
use std::io::{self, Write};

use console::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::terminal;

/// The spaces between two columns.
pub(crate) const GAP: usize = 2;

/// The columns that `text` takes on a terminal.
pub(crate) fn width(text: &str) -> usize {
    // A terminal sets each grapheme by itself, and forms no ligatures.
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(str::width).sum() }
}

/// `text` in at most `columns`, ending in `…` if some of it is missing.
pub(crate) fn cut(text: &str, columns: usize) -> Cow<'_, str> {
    if text.is_ascii() && text.len() <= columns {
        return text.into();
    }
    let (mut used, mut end) = (0, 0);
    for (start, grapheme) in text.grapheme_indices(true) {
        used += grapheme.width();
        if used < columns {
            end = start + grapheme.len();
        } else if used > columns {
            return format!("{}{}", &text[..end], if columns > 0 { "…" } else { "" }).into();
        }
    }
    text.into()
}

/// Widths that add up to at most `room` with their gaps, if the `least` do. The widest give way.
pub(crate) fn fit(wanted: &[usize], least: &[usize], room: usize) -> Vec<usize> {
    let room = room.saturating_sub(GAP * wanted.len().saturating_sub(1));
    let capped = |cap: usize| wanted.iter().zip(least).map(move |(&w, &l)| w.min(cap.max(l)));
    let widest = wanted.iter().copied().max().unwrap_or(0).min(room);
    let cap = (0..=widest).rev().find(|&cap| capped(cap).sum::<usize>() <= room);
    capped(cap.unwrap_or(0)).collect()
}

/// Text that is safe to show, and its style.
#[derive(Clone, Default)]
pub(crate) struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(text: impl AsRef<str>, style: Style) -> Self {
        Self { text: terminal::escape(text.as_ref()).into_owned(), style }
    }

    pub fn width(&self) -> usize {
        width(&self.text)
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::styled(text, Style::new())
    }
}

/// Where a column's cells go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Slot {
    pub width: usize,
    pub is_right: bool,
}

/// One line of cells, each cut or padded to its slot, with no spaces at its end.
pub(crate) fn line<'a>(cells: impl IntoIterator<Item = &'a Cell>, slots: &[Slot]) -> String {
    let (mut line, mut owed) = (String::new(), 0);
    for (cell, slot) in cells.into_iter().zip(slots) {
        let text = cut(&cell.text, slot.width);
        let padding = slot.width.saturating_sub(width(&text));
        let before = if slot.is_right { padding } else { 0 };
        owed += before;
        if !text.is_empty() {
            line.extend(std::iter::repeat_n(' ', std::mem::take(&mut owed)));
            line += &cell.style.apply_to(text).to_string();
        }
        owed += padding - before + GAP;
    }
    line
}

/// The line under a header.
pub(crate) fn rule(slots: &[Slot]) -> String {
    let dashes: Vec<_> = slots.iter().map(|slot| "─".repeat(slot.width)).collect();
    Style::new().dim().apply_to(dashes.join(&" ".repeat(GAP))).to_string()
}

/// A small table in a report. All of its rows are measured, and all of its columns are shown.
pub(crate) struct Grid {
    header: Vec<Cell>,
    rows: Vec<Vec<Cell>>,
    right: Vec<usize>,
    kept: Vec<usize>,
}

impl Grid {
    /// No column is cut to less than this.
    const LEAST: usize = 4;

    pub fn new(header: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let header = header.into_iter().map(|name| Cell::styled(name, Style::new().bold()));
        Self { header: header.collect(), rows: Vec::new(), right: Vec::new(), kept: Vec::new() }
    }

    /// Aligns these columns, counted from 0, to the right.
    pub fn right(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { right: columns.into_iter().collect(), ..self }
    }

    /// Never cuts these columns.
    pub fn keep(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { kept: columns.into_iter().collect(), ..self }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: Into<Cell>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = || self.rows.iter().chain([&self.header]);
        let columns = 0..self.header.len();
        let widest = |at| rows().filter_map(|row| row.get(at).map(Cell::width)).max().unwrap_or(0);
        let wanted: Vec<_> = columns.clone().map(widest).collect();
        let least = |at| if self.kept.contains(&at) { usize::MAX } else { Self::LEAST };
        let room = terminal::width().unwrap_or(usize::MAX);
        let widths = fit(&wanted, &Vec::from_iter(columns.clone().map(least)), room);
        let slot = |at| Slot { width: widths[at], is_right: self.right.contains(&at) };
        let slots: Vec<_> = columns.map(slot).collect();

        let head = [line(&self.header, &slots), rule(&slots)];
        let body = self.rows.iter().map(|row| line(row, &slots));
        head.into_iter().chain(body).try_for_each(|line| writeln!(out, "{line}"))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("abcd", 4, "abcd")]
    #[case("abcde", 4, "abc…")]
    #[case("日本語", 4, "日…")]
    #[case("e\u{301}e\u{301}e\u{301}", 2, "e\u{301}…")]
    #[case("👩‍👩‍👧🇳🇴x", 5, "👩‍👩‍👧🇳🇴x")]
    #[case("👩‍👩‍👧🇳🇴x", 4, "👩‍👩‍👧…")]
    #[case("ab", 0, "")]
    fn cuts_between_graphemes(#[case] text: &str, #[case] columns: usize, #[case] expected: &str) {
        assert_eq!(cut(text, columns), expected);
    }

    #[test]
    fn the_widest_columns_give_way() {
        assert_eq!(fit(&[3, 50, 20], &[4, 4, 4], 100), [3, 50, 20]);
        assert_eq!(fit(&[3, 50, 20], &[4, 4, 4], 37), [3, 15, 15]);
        assert_eq!(fit(&[3, 50, 20], &[4, 4, 20], 37), [3, 10, 20]);
        assert_eq!(fit(&[3, 50, 20], &[4, 4, 4], 1), [3, 4, 4]);
    }
}
