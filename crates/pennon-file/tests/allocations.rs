//! Counts allocations, which are a sixth of the time of a small read. This is a program of its own
//! since it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use pennon_file::format::{Schema, run_in_memory};
use pennon_file::{FileReader, FileWriter, WriteOptions};
use rstest::rstest;

const ROWS: u64 = 60_000;

thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(old, layout) }
    }
}

fn numbers(of: fn(i64) -> i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values((0..ROWS as i64).map(of)))
}

fn text(distinct: u64) -> ArrayRef {
    Arc::new(StringArray::from_iter_values((0..ROWS).map(|n| format!("sail {}", n % distinct))))
}

#[rstest]
#[case::bit_packed(numbers(|n| n))]
#[case::lz4(numbers(|n| -n * n))]
#[case::dictionary(text(9))]
#[case::fsst(text(ROWS))]
fn a_warm_read_allocates_little_however_many_chunks_it_has(#[case] values: ArrayRef) {
    let batch = RecordBatch::try_from_iter([("values", values.clone())]).unwrap();
    let schema = Schema::from_arrow(&batch.schema()).unwrap();
    let mut writer = FileWriter::new(Vec::new(), &schema, &WriteOptions::default()).unwrap();
    writer.write(&batch).unwrap();
    let (bytes, summary) = writer.finish().unwrap();
    let reader = run_in_memory(FileReader::open(summary.size), &bytes).unwrap();
    let plan = reader.plan(&schema.fields[0]).unwrap();

    let calls = |rows: std::ops::Range<u64>| {
        let before = CALLS.get();
        let read = run_in_memory(reader.read(&plan, std::slice::from_ref(&rows)), &bytes).unwrap();
        let calls = CALLS.get() - before;
        assert_eq!(&read, &values.slice(rows.start as usize, (rows.end - rows.start) as usize));
        calls
    };
    calls(0..1);
    let (one, all) = (calls(777..778), calls(0..ROWS));
    assert!(one <= 12 && all <= 24, "{one} for a row, and {all} for all");
}
