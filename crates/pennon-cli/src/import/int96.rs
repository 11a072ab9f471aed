//! Parquet's INT96 timestamps, as Spark, Hive and Impala write them.
//!
//! The reader gives them as nanoseconds, which reach from 1677 to 2262, and wraps around without an
//! error: 9999-12-31 comes out as a day in 1816. So these columns are looked at first.

use std::fs::File;
use std::sync::Arc;

use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::error::{Result, fail};
use crate::interrupt;

const ROWS_AT_ONCE: usize = 8192;

/// `metadata`, with microseconds for each column that nanoseconds do not reach.
pub(super) fn widen(file: &File, metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let (stored, schema) = (metadata.parquet_schema(), metadata.schema());
    let mut fields = schema.fields().to_vec();
    for leaf in 0..stored.num_columns() {
        if stored.column(leaf).physical_type() != Type::INT96 {
            continue;
        }
        let field = &mut fields[stored.get_column_root_idx(leaf)];
        // The file's own Arrow schema has named a unit that reaches.
        if matches!(field.data_type(), DataType::Timestamp(unit, _) if *unit != TimeUnit::Nanosecond)
        {
            continue;
        }
        let (mut fits_nanos, mut fits_micros) = (true, true);
        each_value(file, metadata.metadata(), leaf, |nanos| {
            fits_nanos &= i64::try_from(nanos).is_ok();
            fits_micros &= nanos % 1000 == 0 && i64::try_from(nanos / 1000).is_ok();
        })?;
        let micros = match field.data_type() {
            _ if fits_nanos => continue,
            DataType::Timestamp(_, zone) if fits_micros => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => fail!(
                hint: "write the file again with timestamps in microseconds";
                "column {} has INT96 timestamps outside the years 1677 to 2262, which cannot be read exactly",
                stored.column(leaf).path()
            ),
        };
        *field = Arc::new((**field).clone().with_data_type(micros));
    }
    if fields[..] == schema.fields()[..] {
        return Ok(metadata);
    }
    let wider = Schema::new_with_metadata(fields, schema.metadata().clone());
    let options = ArrowReaderOptions::new().with_schema(wider.into());
    Ok(ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?)
}

/// Gives `see` the values of a column, as nanoseconds since 1970.
fn each_value(
    file: &File,
    footer: &ParquetMetaData,
    leaf: usize,
    mut see: impl FnMut(i128),
) -> Result {
    let file = Arc::new(file.try_clone()?);
    for group in footer.row_groups() {
        let chunk = group.column(leaf);
        let pages =
            SerializedPageReader::new(file.clone(), chunk, group.num_rows().try_into()?, None)?;
        let mut reader =
            ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
        loop {
            interrupt::check()?;
            let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
            let (.., levels) = reader.read_records(
                ROWS_AT_ONCE,
                Some(&mut defined),
                Some(&mut repeated),
                &mut values,
            )?;
            if levels == 0 {
                break;
            }
            values.iter().map(nanos).for_each(&mut see);
        }
    }
    Ok(())
}

fn nanos(value: &Int96) -> i128 {
    // The seconds cannot wrap, and the difference is right even where the nanoseconds do.
    let seconds = value.to_seconds();
    let fraction = value.to_nanos().wrapping_sub(seconds.wrapping_mul(1_000_000_000));
    i128::from(seconds) * 1_000_000_000 + i128::from(fraction)
}
