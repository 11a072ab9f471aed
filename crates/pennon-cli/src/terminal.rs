//! The terminal: its width, its colours, and messages in which no data can act on it.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use clap::ColorChoice;
use console::{Style, Term};

use crate::progress;

/// Sets whether `console`'s styles show, on each of the two streams.
pub(crate) fn choose_colors(choice: ColorChoice) {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let shows = |is_terminal: bool| match choice {
        ColorChoice::Auto => is_terminal && !is_refused && !is_dumb(),
        other => other == ColorChoice::Always,
    };
    console::set_colors_enabled(shows(io::stdout().is_terminal()));
    console::set_colors_enabled_stderr(shows(io::stderr().is_terminal()));
}

/// Whether the terminal says that it knows no escape sequences.
pub(crate) fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}

/// The columns that standard output has: those of its terminal, or else `COLUMNS`.
pub(crate) fn width() -> Option<usize> {
    let measured = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    let given = || std::env::var("COLUMNS").ok()?.parse().ok().filter(|&columns| columns > 0);
    measured.or_else(given).or(io::stdout().is_terminal().then_some(80))
}

/// Whether a terminal would act on `c`, or reorder or break the line because of it.
pub(crate) fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with each unsafe character spelled out, as `\n` or `\u{1b}`.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// Writes one line to standard error. If that fails there is nowhere left to say so.
pub(crate) fn say(message: impl Display) {
    let plain = Style::new().for_stderr().bold();
    let labels = [
        ("error:", plain.clone().red()),
        ("warning:", plain.clone().yellow()),
        ("interrupted:", plain.clone().yellow()),
        ("hint:", plain.clone().cyan()),
        ("note:", plain),
    ];
    let message = message.to_string();
    let text = escape(&message);
    let labelled = labels.iter().find_map(|(label, style)| {
        text.strip_prefix(label).map(|rest| format!("{}{rest}\n", style.apply_to(label)))
    });
    let line = labelled.unwrap_or_else(|| format!("{text}\n"));
    let _ = progress::aside(|| io::stderr().write_all(line.as_bytes()));
}

/// `336,776`.
pub(crate) fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 row`, `336,776 rows`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// `512 B`, `1.5 MiB`.
pub(crate) fn size(bytes: u64) -> String {
    match bytes.max(1).ilog(1024).min(4) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}

/// `text` in quotes, cut short if it is long.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_controls_and_leaves_text() {
        assert_eq!(escape("é\x1b[2J\n\u{9b}\u{202e}"), r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }

    #[test]
    fn counts_in_threes() {
        let all = [1, 999, 1000, 1_234_567].map(|count| counted(count, "row"));
        assert_eq!(all, ["1 row", "999 rows", "1,000 rows", "1,234,567 rows"]);
    }
}
