//! Numbers, with either decimal mark and with marks between thousands.

use std::borrow::Cow;

use super::value::Value;
use crate::args::DecimalMark;

/// What may stand between thousands, beside the point or the comma that does not mark decimals.
const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\u{2009}'];
const APOSTROPHES: [char; 2] = ['\'', '’'];

impl DecimalMark {
    pub(super) fn byte(self) -> u8 {
        if self == Self::Point { b'.' } else { b',' }
    }

    pub(super) fn is_between_thousands(self, c: char) -> bool {
        c == if self == Self::Point { ',' } else { '.' }
            || SPACES.contains(&c)
            || APOSTROPHES.contains(&c)
    }
}

/// `text` as Rust and Arrow parse numbers, unless its marks are out of place.
pub(super) fn normalize(text: &str, mark: Option<DecimalMark>) -> Option<Cow<'_, str>> {
    let Some(mark) = mark else { return Some(text.into()) };
    let is_usual = |byte: u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'-' | b'+')
            || byte == b'.' && mark == DecimalMark::Point
    };
    if text.bytes().all(is_usual) {
        return Some(text.into());
    }
    let (sign, unsigned) = text.strip_prefix(['-', '−']).map_or(("", text), |rest| ("-", rest));
    let unsigned = unsigned.strip_prefix('+').filter(|_| sign.is_empty()).unwrap_or(unsigned);
    let (whole, fraction) = match unsigned.split_once(char::from(mark.byte())) {
        Some((whole, fraction)) => (whole, Some(fraction)),
        None => (unsigned, None),
    };
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let mut normal = String::with_capacity(text.len());
    normal.push_str(sign);
    match whole.chars().find(|c| !c.is_ascii_digit()) {
        None => normal.push_str(whole),
        // With a plus in front, groups of digits are a telephone number.
        Some(between) if mark.is_between_thousands(between) && !text.starts_with('+') => {
            let is_space = SPACES.contains(&between);
            let groups = whole.split(|c| c == between || is_space && SPACES.contains(&c));
            for (place, group) in groups.enumerate() {
                let leads = (1..=3).contains(&group.len()) && !group.starts_with('0');
                if !is_digits(group) || !if place == 0 { leads } else { group.len() == 3 } {
                    return None;
                }
                normal.push_str(group);
            }
        }
        Some(_) => return None,
    }
    if let Some(fraction) = fraction {
        if !fraction.starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        normal.extend([".", fraction]);
    }
    Some(normal.into())
}

pub(super) fn read(text: &str, mark: Option<DecimalMark>) -> Option<Value> {
    let text = &*normalize(text, mark)?;
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    if whole.is_empty() && !rest.starts_with('.') {
        return None;
    }
    let has_leading_zero = whole.len() > 1 && whole.starts_with('0');
    if rest.is_empty() {
        let is_telephone = text.starts_with('+') && whole.len() > 6;
        let is_code = has_leading_zero || is_telephone || whole.len() > 38;
        return Some(text.parse().ok().filter(|_| !is_code).map_or(Value::Code, Value::Integer));
    }
    let value = text.parse::<f64>().ok()?;
    let mantissa = unsigned.split(['e', 'E']).next()?;
    let vanishes = value == 0.0 && mantissa.bytes().any(|byte| matches!(byte, b'1'..=b'9'));
    let loses_whole_digits =
        whole.len() > 15 && mantissa == unsigned && format!("{:.0}", value.abs().trunc()) != whole;
    let changes = has_leading_zero || vanishes || loses_whole_digits || !value.is_finite();
    Some(if changes { Value::Code } else { Value::Float(value) })
}

/// Whether normalized `text` has more in it than a number keeps. An exact type loses only what
/// stands in front of the digits that count.
pub(super) fn loses_something(text: &str, as_float: bool) -> bool {
    (as_float || text.trim_start_matches('-').starts_with(['0', '+']))
        && read(text, None) == Some(Value::Code)
}

/// Whether a 64-bit float holds exactly this integer.
pub(super) fn fits_float(integer: i128) -> bool {
    integer as f64 as i128 == integer
}
