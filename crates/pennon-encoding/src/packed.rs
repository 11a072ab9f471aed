//! Packed structs, whose members lie together in one value so that one read fetches them all.

use arrow_array::{Array, StructArray};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::{DataType, Fields};
use pennon_format::{Error, FileVersion, Result};

use crate::codec::{Codec, Framing};
use crate::stream::{FixedStream, Stream, VariableStream};
use crate::values::fixed_width;

/// Whether each value of the type is a fixed number of whole bytes.
pub(crate) fn holds_bytes(data_type: &DataType) -> bool {
    match data_type {
        DataType::FixedSizeList(item, _) => holds_bytes(item.data_type()),
        other => fixed_width(other).is_some(),
    }
}

/// Refuses members that `version` cannot pack.
pub(crate) fn check(members: &Fields, version: FileVersion) -> Result<()> {
    for member in members.iter().filter(|member| fixed_width(member.data_type()).is_none()) {
        let (name, data_type) = (member.name(), member.data_type());
        use DataType::{Binary, LargeBinary, LargeUtf8, Utf8};
        if !holds_bytes(data_type) && !matches!(data_type, Utf8 | LargeUtf8 | Binary | LargeBinary)
        {
            return Err(Error::invalid(format_args!(
                "member {name:?} of type {data_type} cannot be packed"
            )));
        }
        if version < FileVersion::V2_2 {
            return Err(Error::invalid(format_args!(
                "packing member {name:?} of type {data_type} needs file version 2.2"
            )));
        }
    }
    Ok(())
}

/// The values of a struct that passed [`check`], with their codec. `nulls` marks the null slots.
pub(crate) fn pack(array: &StructArray, nulls: Option<&NullBuffer>) -> Result<(Codec, Stream)> {
    let mut streams = Vec::new();
    for (field, member) in array.fields().iter().zip(array.columns()) {
        let own = member.nulls().filter(|own| own.null_count() > 0);
        if own.is_some_and(|own| nulls.is_none_or(|nulls| !nulls.contains(own))) {
            return Err(Error::invalid(format_args!(
                "member {:?} has nulls, which a packed struct cannot hold",
                field.name()
            )));
        }
        streams.push(Stream::of(member, nulls)?);
    }
    let rows = VariableStream::build(array.len(), false, |slot, out| {
        streams.iter().for_each(|member| member.encode_value(slot, out));
        Ok(())
    })?;
    let widths = array.fields().iter().map(|field| fixed_width(field.data_type()));
    if let Some(members) = widths.collect::<Option<Vec<usize>>>() {
        let (width, bytes): (usize, Buffer) = (members.iter().sum(), rows.bytes);
        return Ok((
            Codec::Packed { members },
            Stream::Fixed(FixedStream::new(width, bytes, None)),
        ));
    }
    let member = |stream: &Stream| Some((stream.framing()?, stream.plain_codec(true)));
    let members: Option<Vec<(Framing, Codec)>> = streams.iter().map(member).collect();
    let members = members.ok_or_else(|| Error::invalid("a member cannot be packed"))?;
    Ok((Codec::VariablePacked { members }, Stream::Variable(rows)))
}
