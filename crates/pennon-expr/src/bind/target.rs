//! Checks the type that a cast names. Arrow takes any, and panics on one that has no values.

use arrow_schema::DataType::{self, *};
use arrow_schema::Schema;
use arrow_schema::TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
use pennon_format::{Error, Result};

/// A null takes the whole of a fixed size, so a few letters could otherwise ask for any memory.
const MOST_BYTES: u64 = 64 << 10;
/// A cast may widen the items of a column's vectors by this much, however long those are.
const MOST_GROWTH: u64 = 32;

pub(super) fn check(from: &DataType, to: &DataType, schema: &Schema) -> Result<()> {
    let refusal = |why: &str| Error::invalid(format_args!("cannot cast {from} to {to}{why}"));
    let bytes = fixed_bytes(to).ok_or_else(|| refusal(""))?;
    if bytes <= MOST_BYTES {
        return Ok(());
    }
    let widest = schema.fields().iter().filter_map(|field| fixed_bytes(field.data_type())).max();
    let most = widest.unwrap_or(0).saturating_mul(MOST_GROWTH).max(MOST_BYTES);
    if bytes > most {
        return Err(refusal(&format!(
            ": a value would take {bytes} bytes, and the limit is {most}"
        )));
    }
    Ok(())
}

/// About the bytes that a value takes whatever it holds. `None` for a type that is malformed, or
/// that no table can hold.
fn fixed_bytes(data_type: &DataType) -> Option<u64> {
    let size = |size: &i32| u64::try_from(*size).ok();
    Some(match data_type {
        Union(..) | RunEndEncoded(..) => return None,
        Time32(Microsecond | Nanosecond) | Time64(Second | Millisecond) => return None,
        Dictionary(keys, _) if !keys.is_dictionary_key_type() => return None,
        Dictionary(_, values) => fixed_bytes(values)?,
        FixedSizeBinary(bytes) => size(bytes)?,
        FixedSizeList(item, items) => {
            fixed_bytes(item.data_type())?.max(1).saturating_mul(size(items)?)
        }
        Map(entries, _) if !matches!(entries.data_type(), Struct(pair) if pair.len() == 2) => {
            return None;
        }
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | Map(item, _) => {
            fixed_bytes(item.data_type())?
        }
        Struct(members) => members.iter().try_fold(0, |sum: u64, member| {
            Some(sum.saturating_add(fixed_bytes(member.data_type())?))
        })?,
        other => other.primitive_width().unwrap_or(1) as u64,
    })
}
