//! Amounts, times and lists, as a person reads them.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use pennon::FragmentId;

use crate::terminal::grouped;

/// The columns of a full bar.
const BAR: u128 = 12;
/// The most items that a list names.
const NAMED: usize = 6;

/// A share in percent, which is 0% or 100% only if it is exactly that.
pub(super) fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        _ if part == 0 => "0%".into(),
        _ if part >= whole => "100%".into(),
        ..0.1 => "<0.1%".into(),
        99.9.. => ">99.9%".into(),
        share @ (..9.95 | 99.0..) => format!("{share:.1}%"),
        share => format!("{share:.0}%"),
    }
}

/// A bar as long as `part` is of `most`, to an eighth of a column.
pub(super) fn bar(part: u64, most: u64) -> String {
    let eighths = (8 * BAR * u128::from(part.min(most))).div_ceil(most.max(1).into()) as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// A bar on its track, which is empty or full only if it is exactly that.
pub(super) fn gauge(part: u64, whole: u64) -> String {
    let full = match part {
        _ if part >= whole => BAR,
        0 => 0,
        _ => (BAR * u128::from(part) / u128::from(whole)).max(1),
    };
    "█".repeat(full as usize) + &"░".repeat((BAR - full) as usize)
}

pub(super) fn duration(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds @ 0.001.. => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{} µs", time.as_micros()),
    }
}

/// A time that a manifest gives, in this format of `strftime`, in UTC. It may be any number.
pub(super) fn date(time: SystemTime, format: &str) -> String {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let seconds = since.as_secs().try_into().unwrap_or(i64::MAX);
    let time = DateTime::from_timestamp(seconds, since.subsec_nanos());
    time.unwrap_or(DateTime::<Utc>::MAX_UTC).format(format).to_string()
}

/// `a, b, c`, with the count of the rest in place of a long tail.
pub(super) fn few(items: impl IntoIterator<Item: AsRef<str>>) -> String {
    let mut items = items.into_iter();
    let named = Vec::from_iter(items.by_ref().take(NAMED).map(|item| item.as_ref().to_owned()));
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {} more", named.join(", "), grouped(more as u64)),
    }
}

/// `0-3, 7`.
pub(super) fn runs(numbers: &[u64]) -> String {
    few(numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    }))
}

/// `fragment 3`, `fragments 0-3, 7` or `no fragment`.
pub(super) fn fragments(ids: impl IntoIterator<Item = FragmentId>) -> String {
    match &Vec::from_iter(ids.into_iter().map(|id| u64::from(id.0)))[..] {
        [] => "no fragment".into(),
        [id] => format!("fragment {id}"),
        ids => format!("fragments {}", runs(ids)),
    }
}

/// A command line whose words a shell takes as they are.
pub(super) fn command(words: &[&str]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./:,+@".contains(c);
    let quote = |word: &&str| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_string(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    format!("pennon {}", Vec::from_iter(words.iter().map(quote)).join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearly_all_and_nearly_none_are_not_rounded_away() {
        let parts = [0, 1, 250, 5000, 9950, 9999, 10_000];
        let expected = ["0%", "<0.1%", "2.5%", "50%", "99.5%", ">99.9%", "100%"];
        assert_eq!(parts.map(|part| percent(part, 10_000)), expected);
        let full = parts.map(|part| gauge(part, 10_000).matches('█').count());
        assert_eq!(full, [0, 1, 1, 6, 11, 11, 12]);
        assert_eq!([bar(0, 0), bar(1, u64::MAX), bar(1, 8)], ["", "▏", "█▌"]);
    }

    #[test]
    fn a_command_keeps_names_as_text() {
        let line = command(&["recluster", "my t", "--by", "`$(x)`'s"]);
        assert_eq!(line, r"pennon recluster 'my t' --by '`$(x)`'\''s'");
    }
}
