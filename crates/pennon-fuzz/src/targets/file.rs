//! Footers, column metadata, pages and statistics. An input is a data file.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use pennon_file::{FileReader, FileWriter, WriteOptions};
use pennon_format::FileVersion::{V2_0, V2_1, V2_2};
use pennon_format::{Result, Schema, run_in_memory};
use pennon_testkit::{Nulls, Rng, Shape, random_array, types};

use super::assert_valid;
use crate::mutate::word;
use crate::tables::{files_under, tests_of};
use crate::{Mutator, Target};

pub(crate) const TARGET: Target =
    Target { name: "file", seeds, mutate, run: |input| run(input).is_ok() };

/// Tables with files that are not read whole: they have blobs, or columns of different lengths.
const UNREADABLE: [&str; 2] = ["blob", "overlaid"];

const SETTINGS: [&[(&str, &str)]; 8] = [
    &[],
    &[],
    &[("minichunk-size", "64")],
    &[("structural-encoding", "fullzip")],
    &[("compression", "fsst")],
    &[("compression", "lz4"), ("bss", "on")],
    &[("compression", "zstd"), ("structural-encoding", "fullzip")],
    &[("packed", "true")],
];

/// Files of one column in each type and many encodings, and the small ones that pylance wrote.
fn seeds() -> Vec<Vec<u8>> {
    let (rng, mut seeds) = (&mut Rng::with_seed(1), Vec::new());
    for (_, data_type) in types().iter().cycle().take(12 * types().len()) {
        let (nulls, shape) = (rng.choice(Nulls::ALL).unwrap(), rng.choice(Shape::ALL).unwrap());
        let rows = rng.choice([3, 40, 40, 1100]).unwrap();
        let array = random_array(rng, data_type, rows, nulls, shape);
        let setting =
            |(key, value): &(&str, &str)| (format!("lance-encoding:{key}"), value.to_string());
        let settings =
            HashMap::<_, _>::from_iter(rng.choice(SETTINGS).unwrap().iter().map(setting));
        let field = arrow_schema::Field::new("x", data_type.clone(), true).with_metadata(settings);
        let rows =
            RecordBatch::try_new(Arc::new(arrow_schema::Schema::new(vec![field])), vec![array])
                .unwrap();
        let mut options = WriteOptions::default();
        options.version = rng.choice([V2_0, V2_1, V2_2, V2_2]).unwrap();
        // Not every version and setting can hold every type.
        let write = || {
            let schema = Schema::from_arrow(&rows.schema()).ok()?;
            let mut writer = FileWriter::new(Vec::new(), &schema, &options).ok()?;
            writer.write(&rows).ok()?;
            Some(writer.finish().ok()?.0)
        };
        seeds.extend(write());
    }
    let foreign = ["pennon", "pennon-index"].map(|it| files_under(&tests_of(it).join("fixtures")));
    let foreign = foreign.concat().into_iter().filter(|file| {
        file.0.ends_with(".lance") && !UNREADABLE.iter().any(|it| file.0.starts_with(it))
    });
    seeds.extend(foreign.map(|file| file.1.to_vec()));
    seeds.retain(|file| file.len() < 12_000);
    seeds
}

fn mutate(mutator: &mut Mutator<'_>, file: &mut Vec<u8>) {
    if mutator.rng.bool() || mutate_metadata(mutator, file).is_none() {
        mutator.in_place(file);
    }
}

/// Changes the descriptor or a column's message, and lays out the tail anew.
fn mutate_metadata(mutator: &mut Mutator<'_>, file: &mut Vec<u8>) -> Option<()> {
    let footer = file.len().checked_sub(40)?;
    let (columns, globals) = (word::<8>(file, footer + 8)?, word::<8>(file, footer + 16)?);
    let count = word::<4>(file, footer + 28).filter(|&count| count < 100)?;
    (globals == columns.checked_add(16 * count)? && globals < footer).then_some(())?;
    let entries = Vec::from_iter([globals].into_iter().chain((0..count).map(|n| columns + 16 * n)));
    let message = |&entry: &usize| {
        Some(file.get(word::<8>(file, entry)?..)?.get(..word::<8>(file, entry + 8)?)?.to_vec())
    };
    let mut messages: Vec<_> = entries.iter().map(message).collect::<Option<_>>()?;
    let chosen = mutator.rng.usize(..messages.len());
    mutator.message(&mut messages[chosen]);

    let start = word::<8>(file, globals).filter(|&start| start <= columns)?;
    let mut tables = file.split_off(columns);
    let mut set = |at: usize, value: usize| {
        tables[at - columns..][..8].copy_from_slice(&(value as u64).to_le_bytes())
    };
    file.truncate(start);
    set(footer, start + messages[0].len());
    for (entry, message) in entries.into_iter().zip(messages) {
        set(entry, file.len());
        set(entry + 8, message.len());
        file.extend(message);
    }
    set(footer + 8, file.len());
    set(footer + 16, file.len() + 16 * count);
    file.extend(tables);
    Some(())
}

fn run(file: &[u8]) -> Result<()> {
    let reader = run_in_memory(FileReader::open(file.len() as u64), file)?;
    for column in 0..reader.num_columns().min(20) {
        for (number, page) in reader.pages(column).into_iter().flatten().enumerate().take(20) {
            assert!(page.encoding.to_string().starts_with(page.encoding.layout));
            drop(run_in_memory(reader.stored_page(column, number), file));
        }
    }
    drop((reader.global_buffers(), run_in_memory(reader.global_buffer(1), file)));

    let (rows, mut outcome) = (reader.num_rows(), Ok(()));
    let scattered =
        [1, 3, 1030, rows.saturating_sub(1).max(1031)].into_iter().filter(|&row| row < rows);
    let picks =
        [Vec::from_iter(Some(0..rows.min(1200))), scattered.map(|row| row..row + 1).collect()];
    for (field, column) in reader.schema()?.fields.iter().zip(0..20) {
        let (plan, data_type) = (reader.plan(field)?, field.to_arrow()?.data_type().clone());
        drop(run_in_memory(reader.statistics(column, &data_type), file));
        for ranges in &picks {
            outcome = outcome.and(run_in_memory(reader.read(&plan, ranges), file).map(|array| {
                assert_valid(&array);
                assert_eq!(
                    array.len() as u64,
                    ranges.iter().map(|it| it.end - it.start).sum::<u64>()
                );
            }));
        }
    }
    outcome
}
