//! What the writer picks for typical columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal128Array, Float64Array, Int64Array, StringArray};
use pennon_format::FileVersion::V2_2;
use pennon_testkit::Rng;
use rstest::rstest;

use crate::file::version;
use crate::round_trip::check;

const ROWS: i64 = 20_000;

fn numbers(value: fn(&mut Rng, i64) -> i64) -> ArrayRef {
    let mut rng = Rng::with_seed(1);
    Arc::new(Int64Array::from_iter_values((0..ROWS).map(|row| value(&mut rng, row))))
}

fn text(rows: i64, value: fn(&mut Rng) -> String) -> ArrayRef {
    let mut rng = Rng::with_seed(2);
    Arc::new(StringArray::from_iter_values((0..rows).map(|_| value(&mut rng))))
}

fn prices() -> ArrayRef {
    let mut rng = Rng::with_seed(3);
    Arc::new(Decimal128Array::from_iter_values((0..ROWS).map(|_| rng.i128(0..10_000_000))))
}

fn noise() -> ArrayRef {
    let mut rng = Rng::with_seed(4);
    Arc::new(Float64Array::from_iter_values((0..ROWS).map(|_| rng.f64())))
}

#[rstest]
#[case(numbers(|_, _| -7), "constant")]
#[case(numbers(|_, row| row), "mini-block, values bit-packed(64)")]
#[case(numbers(|_, row| row / 500), "mini-block, values rle(64)")]
#[case(numbers(|rng, _| rng.i64(-20..20)), "mini-block, values bit-packed(8), dictionary of 40 flat(64)")]
#[case(numbers(|_, row| (1 << 50) + 1000 * row), "mini-block, values lz4(byte-stream-split(64))")]
#[case(prices(), "mini-block, values lz4(flat(128))")]
#[case(noise(), "mini-block, values flat(64)")]
#[case(text(ROWS, |rng| format!("gate {}", rng.u8(..9))), "mini-block, values bit-packed(8), dictionary of 9 variable")]
#[case(text(ROWS, |rng| format!("https://example.org/{}", rng.u32(..))), "mini-block, values fsst")]
#[case(text(100, |rng| rng.u32(..).to_string().repeat(300)), "full-zip, values fsst")]
#[case(text(5, |rng| rng.u32(..).to_string().repeat(9000)), "full-zip, values lz4(variable)")]
fn picks(#[case] array: ArrayRef, #[case] encoding: &str) {
    let file = version(V2_2).write(&array);
    assert_eq!(file.encodings(), [encoding]);
    check(&file, &array, &mut Rng::with_seed(5), encoding);
}
