//! Lays a report out for a person. Whatever goes in is escaped, and fits the terminal unless
//! it is a path or a command.

use std::io::{self, Write};

use console::Style;

use crate::error::Result;
use crate::layout::{Cell, Grid, cut, width};
use crate::terminal::{self, escape};

/// The room of a fact's label.
const LABEL: usize = 11;
/// Text in a table is cut to this before a spare column is given up.
const SHORT_TEXT: usize = 18;

/// A report on its way to standard output.
#[derive(Default)]
pub(super) struct Sheet(Vec<u8>);

/// A column of a table, and its title.
#[derive(Clone, Copy)]
pub(super) enum Column<'a> {
    Text(&'a str),
    Number(&'a str),
    Bar(&'a str),
    /// Left out if it is empty, or for lack of room, from the right.
    Spare(&'a Column<'a>),
}

impl<'a> Column<'a> {
    fn plain(self) -> Self {
        if let Self::Spare(column) = self { column.plain() } else { self }
    }

    fn title(self) -> &'a str {
        match self {
            Self::Text(title) | Self::Number(title) | Self::Bar(title) => title,
            Self::Spare(column) => column.title(),
        }
    }
}

impl Sheet {
    /// Prints what has been added since the last call.
    pub fn print(&mut self) -> Result {
        Ok(io::stdout().lock().write_all(&std::mem::take(&mut self.0))?)
    }

    /// A line that is escaped already.
    pub fn line(&mut self, text: impl std::fmt::Display) {
        self.0.extend(text.to_string().trim_end().bytes().chain(*b"\n"));
    }

    pub fn gap(&mut self) {
        self.line("");
    }

    /// `text` after `lead`, wrapped, with its further lines after `rest`. Those two are escaped
    /// already, and may be styled.
    pub fn hanging(&mut self, lead: &str, rest: &str, text: &str, style: &Style) {
        let margin = console::measure_text_width(lead).max(console::measure_text_width(rest));
        let room = terminal::width().map(|all| all.saturating_sub(margin));
        for (at, line) in wrap(&escape(text), room.unwrap_or(usize::MAX).max(12)).iter().enumerate()
        {
            self.line(format_args!(
                "{}{}",
                if at == 0 { lead } else { rest },
                style.apply_to(line)
            ));
        }
    }

    pub fn text(&mut self, indent: usize, text: &str) {
        self.hanging(&" ".repeat(indent), &" ".repeat(indent), text, &Style::new());
    }

    pub fn heading(&mut self, text: &str) {
        self.hanging("", "", text, &Style::new().bold());
    }

    pub fn item(&mut self, text: &str) {
        self.hanging("  - ", "    ", text, &Style::new());
    }

    pub fn fact(&mut self, label: &str, text: &str) {
        let lead = Style::new().dim().apply_to(format!("{label:<LABEL$}")).to_string();
        self.hanging(&lead, &" ".repeat(LABEL), text, &Style::new());
    }

    /// A fact that stays on one line, so that it can be copied.
    pub fn path(&mut self, label: &str, style: &Style, path: &str) {
        self.line(format_args!("{}{}", style.apply_to(format!("{label:<LABEL$}")), escape(path)));
    }

    /// Advice, and the command that takes it. That stays on one line, so that it can be copied.
    pub fn hint(&mut self, text: &str, command: Option<String>) {
        let lead = format!("{} ", Style::new().cyan().bold().apply_to("hint:"));
        self.hanging(&lead, "      ", text, &Style::new());
        if let Some(command) = command {
            self.line(format_args!("      {}", Style::new().bold().apply_to(escape(&command))));
        }
    }

    pub fn table<const N: usize>(&mut self, columns: [Column; N], rows: &[[String; N]]) -> Result {
        let is_spare = |at: usize| matches!(columns[at], Column::Spare(_));
        let is_idle = |at: usize| is_spare(at) && rows.iter().all(|row| row[at].is_empty());
        let mut shown = Vec::from_iter((0..N).filter(|&at| !is_idle(at)));
        let is_text = |at: usize| matches!(columns[at].plain(), Column::Text(_));
        let needs: [usize; N] = std::array::from_fn(|at| {
            let cells = rows.iter().map(|row| width(&escape(&row[at])));
            let widest = cells.fold(columns[at].title().len(), usize::max);
            if is_text(at) { widest.min(SHORT_TEXT) } else { widest }
        });
        let room = terminal::width().unwrap_or(usize::MAX);
        while shown.iter().map(|&at| needs[at] + 2).sum::<usize>() - 2 > room
            && let Some(place) = shown.iter().rposition(|&at| is_spare(at))
        {
            shown.remove(place);
        }

        let places = || 0..shown.len();
        let is_number = |at: usize| matches!(columns[at].plain(), Column::Number(_));
        let mut grid = Grid::new(shown.iter().map(|&at| columns[at].title()))
            .right(places().filter(|&place| is_number(shown[place])))
            .keep(places().filter(|&place| !is_text(shown[place])));
        for row in rows {
            grid.row(shown.iter().map(|&at| match columns[at].plain() {
                Column::Bar(_) => Cell::styled(&*row[at], Style::new().cyan()),
                _ => Cell::from(&*row[at]),
            }));
        }
        Ok(grid.write(&mut self.0)?)
    }
}

/// Breaks at spaces, and inside a word only if it is longer than a line.
fn wrap(mut text: &str, room: usize) -> Vec<&str> {
    let mut lines = Vec::new();
    loop {
        // No more than this many bytes can matter to one line.
        let reach = (room.saturating_mul(64)..text.len()).find(|&at| text.is_char_boundary(at));
        let start = &text[..reach.unwrap_or(text.len())];
        if reach.is_none() && width(start) <= room {
            lines.push(text);
            return lines;
        }
        // The mark of the cut takes a column.
        let fitting = cut(start, room + 1);
        let mut end = fitting.strip_suffix('…').unwrap_or(&fitting).len();
        while width(&text[..end]) > room || end == text.len() {
            end = text[..end].char_indices().next_back().map_or(0, |(at, _)| at);
        }
        let end = end.max(text.chars().next().map_or(0, char::len_utf8));
        let space = if text[end..].starts_with(' ') { Some(end) } else { text[..end].rfind(' ') };
        let (line, rest) = text.split_at(space.filter(|&at| at > 0).unwrap_or(end));
        lines.push(line);
        text = rest.trim_start_matches(' ');
        if text.is_empty() {
            return lines;
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("", &[""])]
    #[case("one two", &["one two"])]
    #[case("one two three", &["one two", "three"])]
    #[case("one twos", &["one", "twos"])]
    #[case("a/long/path/here x", &["a/long/", "path/he", "re x"])]
    #[case("日本語の名前です", &["日本語", "の名前", "です"])]
    #[case("1234567…", &["1234567", "…"])]
    fn wraps_by_columns(#[case] text: &str, #[case] lines: &[&str]) {
        assert_eq!(super::wrap(text, 7), lines);
    }
}
