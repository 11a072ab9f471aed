//! Reads the values of options. An error says what to give instead.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use arrow_schema::{DataType, TimeUnit};
use chrono::Utc;
use encoding_rs::Encoding;

pub(super) fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("give one ASCII character other than a quote, or \"tab\""),
    }
}

pub(super) fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("give a name such as utf-8, utf-16le, windows-1252, latin2, shift_jis or gbk")
}

pub(super) fn column_type(text: &str) -> Result<(String, DataType), String> {
    let (column, name) = text.rsplit_once('=').ok_or("give a column, =, and a type")?;
    Ok((column.into(), data_type(name)?))
}

pub(super) fn data_type(name: &str) -> Result<DataType, &'static str> {
    let lower = name.to_ascii_lowercase();
    let arrow_name = match lower.as_str() {
        "string" | "text" => "Utf8".into(),
        "bool" | "boolean" => "Boolean".into(),
        "date" => "Date32".into(),
        "timestamp" => return Ok(DataType::Timestamp(TimeUnit::Microsecond, None)),
        _ if lower.starts_with("uint") => lower.replace("uint", "UInt"),
        _ if lower.starts_with("int") => lower.replace("int", "Int"),
        _ if lower.starts_with("float") => lower.replace("float", "Float"),
        _ => name.to_owned(),
    };
    let unknown =
        |_| "use string, bool, int64, float64, date, timestamp or a type as info prints it";
    arrow_name.parse().map_err(unknown)
}

pub(super) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("give a name, =, and a value")
}

pub(super) fn id_range(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let ends = first.trim().parse().ok().zip(last.trim().parse().ok());
    let range = ends.map(|(first, last)| first..=last).filter(|range| !range.is_empty());
    range.ok_or("give ids and rising ranges, such as 0,1,5-9")
}

pub(super) fn time(text: &str) -> Result<SystemTime, &'static str> {
    let time = arrow_cast::parse::string_to_datetime(&Utc, text);
    time.map(Into::into).map_err(|_| "give a time such as 2025-03-01 or 2025-03-01T12:00:00Z")
}

pub(super) fn age(text: &str) -> Result<Duration, &'static str> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
    let seconds =
        |(unit, seconds)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds);
    let seconds = units.into_iter().find_map(seconds);
    seconds.map(Duration::from_secs).ok_or("give a whole number and s, m, h, d or w, such as 7d")
}

pub(super) fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("give a number from 0 to 1")
}
