//! Loads a column's zones as Arrow arrays.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, make_array, new_null_array};
use arrow_buffer::{Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use deepsize::DeepSizeOf;
use pennon_format::pb::file::v2 as pb;
use pennon_format::{Error, Fetched, Result, Step, Task, ZoneStatistics, ensure_intact};
use prost::Message;

use super::bounds::Order;
use super::{VERSION, value_type};
use crate::{FileReader, attachment};

/// Far more than any table's file has. A column without nulls or bounds stores nothing per zone,
/// so its bytes do not bound the count.
const MAX_ZONES: u64 = 1 << 20;

pub(crate) struct ReadStatistics<'a> {
    reader: &'a FileReader,
    column: u32,
    bound_type: DataType,
}

impl<'a> ReadStatistics<'a> {
    pub(crate) fn new(reader: &'a FileReader, column: u32, leaf_type: &DataType) -> Self {
        // Unknown bounds in the column's own type would take as much room as that many vectors.
        let bound_type = Some(value_type(leaf_type)).filter(|of| Order::of(of) != Order::None);
        Self { reader, column, bound_type: bound_type.cloned().unwrap_or(DataType::Null) }
    }
}

impl Task for ReadStatistics<'_> {
    type Output = Option<Arc<ZoneStatistics>>;

    fn advance(&mut self, fetched: &[Fetched<'_>]) -> Result<Step<Self::Output>> {
        let (column, rows) = (self.reader.column(self.column)?, self.reader.num_rows());
        let Some(pb::ColumnStatistics {
            version: VERSION,
            rows_per_zone: rows_per_zone @ 1..,
            zones: Some(zones),
        }) = &column.stored_statistics
        else {
            return Ok(Step::Done(None));
        };
        if rows.div_ceil((*rows_per_zone).into()) > MAX_ZONES {
            return Ok(Step::Done(None));
        }
        if let (None, Some(place), []) =
            (column.statistics.get(), attachment::place(zones), fetched)
        {
            return Ok(Step::Need(vec![place]));
        }
        let load = || {
            let bytes = match fetched.first() {
                Some(bytes) => attachment::verify(zones, bytes, "the zones").map(|()| &**bytes)?,
                None => &zones.inline,
            };
            parse(bytes, *rows_per_zone, rows, &self.bound_type).map(Arc::new)
        };
        let statistics = self.reader.keep(&column.statistics, DeepSizeOf::deep_size_of, load);
        let statistics = statistics
            .map_err(|error| error.within(format_args!("statistics of column {}", self.column)))?;
        let fits = statistics.lower.data_type() == &self.bound_type;
        Ok(Step::Done(fits.then(|| statistics.clone())))
    }
}

fn parse(
    bytes: &[u8],
    rows_per_zone: u32,
    rows: u64,
    bound_type: &DataType,
) -> Result<ZoneStatistics> {
    let mut message = pb::Zones::decode(bytes).map_err(Error::corrupt)?;
    let zones = rows.div_ceil(rows_per_zone.into()) as usize;
    for counts in [&mut message.null_counts, &mut message.nan_counts] {
        ensure_intact!(
            counts.is_empty() || counts.len() == zones,
            "the counts do not fit the rows"
        );
        counts.resize(zones, 0);
    }
    let has_values = |zone: usize| {
        let in_zone = (rows - zone as u64 * u64::from(rows_per_zone)).min(rows_per_zone.into());
        u64::from(message.null_counts[zone]) + u64::from(message.nan_counts[zone]) < in_zone
    };
    let known: NullBuffer = (0..zones).map(has_values).collect();
    let [lower, upper] = [0, 1].map(|side| bounds(&message, side, bound_type, known.clone()));
    let pb::Zones { null_counts, nan_counts, .. } = message;
    Ok(ZoneStatistics {
        rows_per_zone,
        rows,
        null_counts,
        nan_counts,
        lower: lower?,
        upper: upper?,
    })
}

/// The lower (`side` 0) or upper (1) bound of every zone.
fn bounds(
    message: &pb::Zones,
    side: usize,
    data_type: &DataType,
    known: NullBuffer,
) -> Result<ArrayRef> {
    let zones = known.len();
    let of_width = |width: usize| {
        ensure_intact!(message.bounds.len() == 2 * zones * width, "the bounds do not fit the type");
        Ok::<_, Error>(message.bounds.chunks_exact(width).skip(side).step_by(2))
    };
    let data = ArrayData::builder(data_type.clone()).len(zones);
    let data = match Order::of(data_type) {
        Order::None => return Ok(new_null_array(data_type, zones)),
        Order::Boolean => {
            let values = of_width(1)?.map(|bound| bound[0] != 0).collect();
            return Ok(Arc::new(BooleanArray::new(values, Some(known))));
        }
        Order::Integer { bytes, .. } | Order::Float { bytes } => {
            let mut values = MutableBuffer::new(0);
            of_width(bytes)?.for_each(|bound| values.extend_from_slice(bound));
            data.add_buffer(values.into()).nulls(Some(known))
        }
        Order::Bytes { .. } => {
            let sizes = &message.bound_sizes;
            let length = |size: &u32| size.saturating_sub(1) as usize;
            ensure_intact!(
                sizes.len() == 2 * zones
                    && sizes.iter().map(length).sum::<usize>() == message.bounds.len()
                    && i32::try_from(message.bounds.len()).is_ok(),
                "the bounds do not fit their sizes"
            );
            let (mut values, mut at) = (Vec::<u8>::new(), 0);
            for (position, size) in sizes.iter().map(length).enumerate() {
                if position % 2 == side {
                    values.extend(&message.bounds[at..at + size]);
                }
                at += size;
            }
            let sizes = || sizes.iter().skip(side).step_by(2);
            let offsets = if matches!(data_type, DataType::Utf8 | DataType::Binary) {
                OffsetBuffer::<i32>::from_lengths(sizes().map(length)).into_inner().into_inner()
            } else {
                OffsetBuffer::<i64>::from_lengths(sizes().map(length)).into_inner().into_inner()
            };
            let known = sizes().map(|size| *size > 0).collect();
            data.buffers(vec![offsets, Buffer::from_vec(values)]).nulls(Some(known))
        }
    };
    data.build().map(make_array).map_err(Error::corrupt)
}
