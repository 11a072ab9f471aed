//! Damaged files give the right answer or an error, and never a panic.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use pennon_format::FileVersion::{self, V2_1, V2_2};
use pennon_format::{Error, run_in_memory};
use pennon_testkit::{
    Nulls, Rng, Shape, assert_same, needs_2_2, random_array, random_ranges, types,
};
use rstest::rstest;

use crate::file::{File, version};

const SETTINGS: [&str; 6] = [
    "",
    "",
    "structural-encoding=fullzip",
    "compression=fsst",
    "compression=lz4 bss=on",
    "compression=zstd structural-encoding=fullzip",
];

fn sample(
    rng: &mut Rng,
    data_type: &DataType,
    file_version: FileVersion,
    rows: usize,
) -> (File, ArrayRef) {
    let (nulls, shape) = (Nulls::ALL[rng.usize(..4)], Shape::ALL[rng.usize(..5)]);
    let array = random_array(rng, data_type, rows, nulls, shape);
    let file_version = if needs_2_2(data_type) { V2_2 } else { file_version };
    (version(file_version).settings(SETTINGS[rng.usize(..SETTINGS.len())]).write(&array), array)
}

/// Makes the file look like one from a writer without checksums.
pub fn strip_checksums(bytes: &mut Vec<u8>) {
    bytes.drain(bytes.len() - 56..bytes.len() - 40);
    // Field 1000 of the descriptor, set to 1, and the tag of each chunk.
    for (mark, plain) in [(&[0xc0, 0x3e, 1][..], &[0xc0, 0x3e, 0][..]), (b"PNC1", b"none")] {
        for at in 0..bytes.len() - mark.len() {
            if bytes[at..].starts_with(mark) {
                bytes[at..at + mark.len()].copy_from_slice(plain);
            }
        }
    }
}

#[rstest]
#[case("Int32")]
#[case("Utf8")]
#[case("List(Utf8)")]
#[case("FixedSizeList(70 x Float32)")]
fn no_flipped_bit_changes_an_answer(#[case] data_type: DataType, #[values(0, 1, 2, 3)] seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let (mut file, array) = sample(rng, &data_type, V2_2, 12);
    let mut noticed = 0;
    for at in 0..file.bytes.len() {
        let bit = 1 << rng.u8(..8);
        file.bytes[at] ^= bit;
        match file.read_range(0..12) {
            Ok(read) => assert_same(&read, &array, format_args!("byte {at}")),
            Err(Error::Corrupt { .. }) => noticed += 1,
            Err(other) => panic!("byte {at}: {other:?}"),
        }
        assert!(file.open().map_or(true, |reader| reader.has_checksums()), "byte {at}");
        file.bytes[at] ^= bit;
    }
    // Only padding may go unnoticed.
    assert!(file.bytes.len() - noticed < 5 * 64, "{noticed} of {}", file.bytes.len());
}

#[test]
fn zeroed_sectors_and_cut_ends_are_noticed() {
    let array = random_array(
        &mut Rng::with_seed(1),
        &DataType::Int64,
        50_000,
        Nulls::None,
        Shape::SmallRange,
    );
    let intact = version(V2_2).write(&array);
    for at in (0..intact.bytes.len()).step_by(512) {
        let mut file = File { bytes: intact.bytes.clone(), field: intact.field.clone() };
        file.bytes[at..].iter_mut().take(512).for_each(|byte| *byte = 0);
        let statistics = file
            .open()
            .and_then(|reader| run_in_memory(reader.statistics(0, &DataType::Int64), &file.bytes));
        assert!(statistics.is_err() || file.read_range(0..50_000).is_err(), "sector at {at}");
        file.bytes.truncate(at);
        assert!(matches!(file.open(), Err(Error::Corrupt { .. })), "cut at {at}");
    }
}

#[test]
fn an_error_says_where_the_damage_is() {
    let array =
        random_array(&mut Rng::with_seed(1), &DataType::Int64, 5000, Nulls::None, Shape::Random);
    let mut file = version(V2_2).write(&array);
    file.bytes[9000] ^= 1;
    assert_eq!(
        file.read_range(0..5000).unwrap_err().to_string(),
        "column 0, page 0: chunk 2: it fails its checksum"
    );
    assert_same(&file.read_range(0..1000).unwrap(), &array.slice(0, 1000), "the chunks before it");
}

#[rstest]
fn files_without_checksums_never_cause_a_panic(#[values(V2_1, V2_2)] file_version: FileVersion) {
    let rounds = std::env::var("PENNON_DAMAGE_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let rng = &mut Rng::with_seed(2 * seed + u64::from(file_version == V2_2));
        for (name, data_type) in types() {
            let rows = [5, 100, 1500][rng.usize(..3)];
            let (mut file, array) = sample(rng, &data_type, file_version, rows);
            strip_checksums(&mut file.bytes);
            assert!(!file.open().unwrap().has_checksums());
            let intact = file.bytes.clone();
            for _ in 0..100 {
                file.bytes.clone_from(&intact);
                for _ in 0..rng.usize(1..4) {
                    // Headers and metadata lie at the ends, and are where a lie does most.
                    let near = rng.usize(..intact.len().min(400));
                    let at =
                        [near, intact.len() - 1 - near, rng.usize(..intact.len())][rng.usize(..3)];
                    file.bytes[at] =
                        [0, 0xff, intact[at] ^ (1 << rng.u8(..8)), rng.u8(..)][rng.usize(..4)];
                }
                file.describe();
                let ranges = random_ranges(rng, array.len() as u64);
                if let Ok(read) = file.read(&ranges) {
                    read.to_data()
                        .validate_full()
                        .unwrap_or_else(|error| panic!("{name}: {error}"));
                    assert_eq!(
                        read.len() as u64,
                        ranges.iter().map(|r| r.end - r.start).sum::<u64>(),
                        "{name}"
                    );
                }
            }
        }
    }
}
