//! What a read costs, in rounds and bytes.

use std::slice::from_ref;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use deepsize::DeepSizeOf;
use pennon_file::FileReader;
use pennon_format::FileVersion::V2_2;
use pennon_format::{Error, Fetched, Step, Task};
use pennon_testkit::{Nulls, Rng, Shape, random_array};
use rstest::rstest;

use crate::file::version;

#[rstest]
#[case("Int64", Shape::SmallRange, 4200)]
#[case("Float64", Shape::Random, 4300)]
#[case("Utf8", Shape::FewDistinct, 1300)]
#[case("Utf8", Shape::Random, 4300)]
#[case("List(Int32)", Shape::Random, 12_000)]
#[case("FixedSizeList(384 x Float32)", Shape::Random, 1536)]
fn a_warm_point_read_is_one_small_read(
    #[case] data_type: DataType,
    #[case] shape: Shape,
    #[case] most: u64,
) {
    let rows = if data_type.to_string().contains("384") { 500 } else { 20_000 };
    let file = version(V2_2).write(&random_array(
        &mut Rng::with_seed(1),
        &data_type,
        rows,
        Nulls::None,
        shape,
    ));
    let (reader, rounds) = file.trace(FileReader::open(file.bytes.len() as u64));
    assert_eq!(rounds.len(), 1);
    let (plan, opened_size) = (reader.plan(&file.field).unwrap(), reader.deep_size_of());

    assert_eq!(file.trace(reader.read(&plan, from_ref(&(7..8)))).1.len(), 2);
    let warm_size = reader.deep_size_of();
    let (_, rounds) = file.trace(reader.read(&plan, from_ref(&(400..401))));
    assert!(
        matches!(&rounds[..], [round] if round.len() == 1 && round[0].len <= most),
        "{rounds:?}"
    );
    assert!(opened_size < warm_size && warm_size == reader.deep_size_of());
}

#[test]
fn vectors_are_handed_on_without_a_copy() {
    let data_type = "FixedSizeList(256 x Float32)".parse().unwrap();
    let file = version(V2_2).write(&random_array(
        &mut Rng::with_seed(1),
        &data_type,
        500,
        Nulls::None,
        Shape::Random,
    ));
    let reader = file.open().unwrap();
    let (plan, rows) = (reader.plan(&file.field).unwrap(), 100..400);
    file.trace(reader.read(&plan, from_ref(&rows)));

    let mut read = reader.read(&plan, from_ref(&rows));
    let Step::Need(ranges) = read.advance(&[]).unwrap() else { panic!("it read nothing") };
    assert!(ranges[0].keep);
    let bytes = arrow_buffer::Buffer::from(
        &file.bytes[ranges[0].offset as usize..ranges[0].end() as usize],
    );
    let Step::Done(array) = read.advance(&[Fetched::Shared(bytes.clone())]).unwrap() else {
        panic!("it read more")
    };
    assert_eq!(array.as_fixed_size_list().values().to_data().buffers()[0].as_ptr(), bytes.as_ptr());
}

#[test]
fn rows_out_of_order_or_out_of_bounds_are_refused() {
    let file = version(V2_2).write(&random_array(
        &mut Rng::with_seed(1),
        &DataType::Int8,
        10,
        Nulls::None,
        Shape::Random,
    ));
    for rows in [[0..1, 10..11], [5..6, 2..3], [0..4, 3..5]] {
        assert!(matches!(file.read(&rows), Err(Error::InvalidInput { .. })), "{rows:?}");
    }
}
