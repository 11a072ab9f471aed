//! Fast paths for values as programs write them. What they turn down goes to `Value::of`.
//!
//! Each gives a class with its value. All values of one class have the same facts, so a guess
//! needs to see only the first of them.

use chrono::NaiveDate;

use super::value;

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub(super) struct Class(u8);

const INTEGERS: u8 = 0;
const FRACTIONS: u8 = 4;
const DATES: u8 = 12;
const TIMESTAMPS: u8 = 13;
const BOOLEANS: u8 = 19;

#[derive(Default)]
pub(super) struct Seen(u32);

impl Seen {
    #[inline]
    pub fn is_new(&mut self, class: Class) -> bool {
        let before = self.0;
        self.0 |= 1 << class.0;
        self.0 != before
    }
}

pub(super) fn class(text: &[u8]) -> Option<Class> {
    (integer(text).map(|(_, class)| class))
        .or_else(|| float(text, b'.').or_else(|| float(text, b',')).map(|(_, class)| class))
        .or_else(|| date(text).map(|(_, class)| class))
        .or_else(|| timestamp(text).map(|(_, class)| class))
}

#[inline]
fn signed(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        _ => (false, text),
    }
}

/// Appends the digits that `text` starts with to `sum`, and gives what follows them.
#[inline]
fn digits<'a>(mut text: &'a [u8], sum: &mut u64) -> &'a [u8] {
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        *sum = sum.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        text = rest;
    }
    text
}

#[inline]
pub(super) fn integer(text: &[u8]) -> Option<(i64, Class)> {
    let ((negative, unsigned), mut sum) = (signed(text), 0);
    let is_plain = (1..=18).contains(&unsigned.len()) && (unsigned[0] != b'0' || text.len() == 1);
    if !is_plain || !digits(unsigned, &mut sum).is_empty() {
        return None;
    }
    let sum = sum as i64;
    let rounds = unsigned.len() > 15 && sum as f64 as i64 != sum;
    let class = Class(INTEGERS + u8::from(negative) + 2 * u8::from(rounds));
    Some((if negative { -sum } else { sum }, class))
}

#[inline]
pub(super) fn float(text: &[u8], mark: u8) -> Option<(f64, Class)> {
    const TENS: [f64; 15] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    let ((negative, unsigned), mut sum) = (signed(text), 0);
    let rest = digits(unsigned, &mut sum);
    let whole = unsigned.len() - rest.len();
    if !(1..=15).contains(&whole)
        || unsigned[0] == b'0' && (whole > 1 || rest.is_empty() && negative)
    {
        return None;
    }
    let with_sign = |size: f64| if negative { -size } else { size };
    let Some((&first, fraction)) = rest.split_first() else {
        return Some((with_sign(sum as i64 as f64), Class(INTEGERS + u8::from(negative))));
    };
    let places = fraction.len();
    if first != mark || !(1..=24).contains(&places) || !digits(fraction, &mut sum).is_empty() {
        return None;
    }
    let size = if whole + places <= 15 {
        // Both are exact, so their quotient is the nearest float.
        sum as i64 as f64 / TENS[places]
    } else {
        let mut copy = [0; 40];
        copy[..unsigned.len()].copy_from_slice(unsigned);
        copy[whole] = b'.';
        str::from_utf8(&copy[..unsigned.len()]).ok()?.parse().ok()?
    };
    let may_be_thousands = places == 3 && whole <= 3 && unsigned[0] != b'0';
    let class = u8::from(negative) + 2 * u8::from(may_be_thousands) + 4 * u8::from(mark == b',');
    Some((with_sign(size), Class(FRACTIONS + class)))
}

#[inline]
fn two(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens) * 10 + u32::from(ones))
}

/// Days since 1970, in years that nanoseconds reach.
#[inline]
pub(super) fn date(text: &[u8]) -> Option<(i32, Class)> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text else { return None };
    let year = two(a, b).filter(|century| (17..22).contains(century))? * 100 + two(c, d)?;
    let date = NaiveDate::from_ymd_opt(year as i32, two(e, f)?, two(g, h)?)?;
    Some((date.to_epoch_days(), Class(DATES)))
}

/// Nanoseconds since 1970, and whether they are in UTC.
#[inline]
pub(super) fn timestamp(text: &[u8]) -> Option<((i64, bool), Class)> {
    let (day, rest) = text.split_at_checked(10)?;
    let &[b'T' | b' ', a, b, b':', c, d, b':', e, f, ref rest @ ..] = rest else { return None };
    let (hour, minute, second) = (two(a, b)?, two(c, d)?, two(e, f)?);
    if hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let (mut nanos, mut zone) = (0, rest);
    if let [b'.', fraction @ ..] = rest {
        zone = digits(fraction, &mut nanos);
        let places = Some(fraction.len() - zone.len()).filter(|places| (1..=9).contains(places))?;
        nanos *= 10u64.pow(9 - places as u32);
    }
    let is_utc = match zone {
        [] => false,
        b"Z" | b"+00" | b"+00:00" => true,
        _ => return None,
    };
    let seconds = i64::from(date(day)?.0) * 86_400 + i64::from(hour * 3600 + minute * 60 + second);
    let class = 3 * u8::from(is_utc) + u8::from(nanos != 0) + u8::from(nanos % 1000 != 0);
    Some(((seconds * 1_000_000_000 + nanos as i64, is_utc), Class(TIMESTAMPS + class)))
}

pub(super) fn boolean(text: &[u8]) -> Option<(bool, Class)> {
    value::boolean(text).map(|word| (word % 2 == 1, Class(BOOLEANS + word)))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::super::temporal::NANOS_PER_DAY;
    use super::super::{Facts, Reading, Value};
    use super::*;

    #[test]
    fn agrees_with_the_slow_path() {
        let shapes = "#|-#|##|################|-##################|#.#|-#.###|###.###|####.###|\
            #,###|-##,###|-#,##|#.################|########,########|1###-0#-##|2###-1#-0#|\
            20##-0#-1#T##:##:##|19##-0#-1# 1#:2#:3#.#Z|20##-0#-2# 0#:0#:0#.######00#+00|\
            20##-0#-2# 0#:0#:0#.00#000|20##-0#-2# 0#:0#:0#Z";
        let (mut random, mut facts_of) = (fastrand::Rng::with_seed(7), HashMap::new());
        for shape in shapes.split('|').cycle().take(20_000) {
            let fill = |c| if c == '#' { random.digit(10) } else { c };
            let text: String = shape.chars().map(fill).collect();
            let (bytes, slow) =
                (text.as_bytes(), Reading::BOTH.map(|r| Value::of(&text, r.spelling())));
            if let Some((number, _)) = integer(bytes) {
                assert_eq!(slow, [Value::Integer(number.into()); 2]);
            }
            for (mark, slow) in [b'.', b','].into_iter().zip(slow) {
                if let Some((number, _)) = float(bytes, mark) {
                    let whole = Value::Integer(number as i128);
                    assert!(slow == Value::Float(number) || slow == whole, "{text}");
                }
            }
            if let Some((days, _)) = date(bytes) {
                assert_eq!(slow[0], Value::Date(i128::from(days) * NANOS_PER_DAY));
            }
            if let Some(((nanos, is_utc), _)) = timestamp(bytes) {
                assert_eq!(
                    slow[0],
                    if is_utc { Value::Instant } else { Value::Local }(nanos.into())
                );
            }
            if let Some(class) = class(bytes) {
                let facts = Facts::both(&text, None);
                assert_eq!(*facts_of.entry(class).or_insert(facts), facts, "{text}");
            }
        }
        assert!(facts_of.len() >= 17, "{facts_of:?}");
    }
}
