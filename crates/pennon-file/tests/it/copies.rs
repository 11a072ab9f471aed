//! A file of copied pages has the rows of its sources, and checksums and statistics that hold.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, StringArray};
use pennon_file::{FileReader, PageCopier, WriteError};
use pennon_format::FileVersion::{self, V2_0, V2_1, V2_2};
use pennon_format::{Schema, ZoneStatistics, run_in_memory};
use pennon_testkit::{Nulls, Rng, Shape, holds_struct, needs_2_2, random_array, types};
use rstest::rstest;

use crate::file::{File, version};
use crate::round_trip::check;

fn open(file: &File) -> pennon_format::Result<FileReader> {
    run_in_memory(FileReader::open(file.bytes.len() as u64), &file.bytes)
}

/// Also tells for each source whether its values were needed.
fn join(sources: &[File]) -> Result<(File, Vec<bool>), WriteError> {
    let (field, mut decoded, mut total) = (sources[0].field.clone(), Vec::new(), 0);
    let schema = Schema { fields: vec![field.clone()], ..Schema::default() };
    let mut copier = PageCopier::new(Vec::new(), &schema, open(&sources[0])?.version())?;
    for source in sources {
        let (reader, mut stored) = (open(source)?, Vec::new());
        for column in 0..reader.num_columns() {
            for number in 0..reader.page_sizes(column)?.len() {
                let page = run_in_memory(reader.stored_page(column, number), &source.bytes)?;
                copier.add_page(column as usize, page)?;
            }
        }
        for (column, of) in copier.summarized_columns(0)? {
            stored.push(run_in_memory(reader.statistics(column as u32, &of), &source.bytes)?);
        }
        let (rows, stored) =
            (reader.num_rows(), Vec::from_iter(stored.iter().map(Option::as_deref)));
        decoded.push(!copier.add_statistics(0, rows, &stored)?);
        if decoded.last() == Some(&true) {
            copier.add_values(0, &source.read(&[0..0, 0..rows])?)?;
        }
        total += rows;
    }
    Ok((File { bytes: copier.finish(total)?.0, field }, decoded))
}

fn parts(array: &ArrayRef, cuts: &[usize], file_version: FileVersion) -> Vec<File> {
    let write =
        |at: &[usize]| version(file_version).try_write(&[array.slice(at[0], at[1] - at[0])]);
    cuts.windows(2).map(|at| write(at).unwrap()).collect()
}

fn statistics(file: &File, of: &ArrayRef) -> Arc<ZoneStatistics> {
    run_in_memory(open(file).unwrap().statistics(0, of.data_type()), &file.bytes).unwrap().unwrap()
}

#[rstest]
fn every_type_is_copied(
    #[values(V2_0, V2_1, V2_2)] file_version: FileVersion,
    #[values(Nulls::None, Nulls::Some, Nulls::All)] nulls: Nulls,
) {
    let mut rng = Rng::with_seed(nulls as u64);
    for (name, of) in types().iter().filter(|(_, of)| file_version == V2_2 || !needs_2_2(of)) {
        if file_version == V2_0 && holds_struct(of) && !matches!(nulls, Nulls::None) {
            continue;
        }
        let shape = Shape::ALL[rng.usize(..Shape::ALL.len())];
        let rows = if shape == Shape::LongText { 90 } else { 1500 };
        let array = random_array(&mut rng, of, rows, nulls, shape);
        let (file, _) = join(&parts(&array, &[0, 1, rows / 3, rows], file_version)).unwrap();
        check(&file, &array, &mut rng, &format!("{name}, {shape:?}"));
    }
}

#[rstest]
#[case::no_nulls(|_| false, &[0, 5000, 5001, 20_000], &[false; 3])]
#[case::aligned(|row| row % 7 == 0, &[0, 8192, 20_000], &[false; 2])]
#[case::cut_zones(|row| row % 7 == 0, &[0, 5000, 5010, 20_000], &[false, false, true])]
#[case::all_null(|row| (5000..15_000).contains(&row), &[0, 5000, 15_000, 20_000], &[false; 3])]
fn counts_are_exact_and_bounds_hold(
    #[case] is_null: fn(i64) -> bool,
    #[case] cuts: &[usize],
    #[case] decoded: &[bool],
) {
    let values = Int64Array::from_iter((0..20_000).map(|row| (!is_null(row)).then_some(row)));
    let array: ArrayRef = Arc::new(values.clone());
    let (file, needed) = join(&parts(&array, cuts, V2_2)).unwrap();
    assert_eq!(needed, decoded);
    let zones = statistics(&file, &array);
    let [lower, upper] = [&zones.lower, &zones.upper].map(|side| side.as_primitive::<Int64Type>());
    assert_eq!(zones.zones(), 5);
    for zone in 0..5 {
        let rows = zones.rows_of(zone);
        let own = values.slice(rows.start as usize, (rows.end - rows.start) as usize);
        assert_eq!(zones.null_counts[zone] as usize, own.null_count());
        let bounds = lower.value(zone)..=upper.value(zone);
        assert!(own.iter().flatten().all(|value| bounds.contains(&value)), "{bounds:?}");
        assert!(bounds.end() - bounds.start() < 3 * 4096, "{bounds:?}");
    }
}

#[test]
fn a_bound_that_is_unknown_stays_so() {
    let highest = String::from_iter([char::MAX; 30]);
    let array: ArrayRef = Arc::new(StringArray::from(vec!["b", "c", "d", &highest]));
    let zones = statistics(&join(&parts(&array, &[0, 2, 4], V2_2)).unwrap().0, &array);
    assert_eq!((zones.lower.as_string::<i32>().value(0), zones.upper.is_null(0)), ("b", true));
}

#[rstest]
fn damage_is_never_copied_nor_missed_afterwards(#[values(V2_0, V2_2)] file_version: FileVersion) {
    let mut rng = Rng::with_seed(5);
    let array: ArrayRef = Arc::new(Int64Array::from_iter_values((0..3000).map(|_| rng.i64(..))));
    let damage = |file: &mut File, rng: &mut Rng| {
        let buffers = open(file).unwrap().pages(0).unwrap().pop().unwrap().buffers;
        let buffer = buffers[rng.usize(..buffers.len())].clone();
        file.bytes[rng.u64(buffer) as usize] ^= 4;
    };
    for _ in 0..40 {
        let mut sources = parts(&array, &[0, 1000, 3000], file_version);
        let (mut file, _) = join(&sources).unwrap();
        damage(&mut file, &mut rng);
        assert!(file.read(&[0..0, 0..3000]).unwrap_err().to_string().contains("checksum"));
        damage(&mut sources[1], &mut rng);
        assert!(join(&sources).is_err());
    }
}

#[test]
fn pages_of_another_version_are_refused() {
    let array: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
    let sources = [V2_1, V2_2].map(|each| parts(&array, &[0, 2], each).remove(0));
    assert!(join(&sources).err().unwrap().to_string().contains("version 2.2"));
}
