//! Our operations against each other, as they are stored, and the merging of deletions.

use std::collections::BTreeMap;

use arrow_array::{ArrayRef, Int32Array, StringArray};
use rstest::rstest;

use crate::*;

fn stored(operation: Operation) -> Committed {
    Committed::decode(&Transaction::new(1, operation).encode()).unwrap()
}

fn verdict(check: &mut ConflictCheck<'_>, theirs: &Committed) -> char {
    match check.examine(2, Some(theirs)) {
        Ok(()) if check.contested().count() > 0 => '?',
        Ok(()) => '.',
        Err(Conflict { retryable: true, .. }) => 'R',
        Err(_) => 'X',
    }
}

/// Each operation, on row `row` and field 1 of `fragment` if it is on any.
fn operations(base: &Manifest, fragment: u32, row: u32) -> [Operation; 14] {
    let target = &base.fragments()[fragment as usize];
    [
        Operation::append(vec![crate::fragment(1)]),
        Operation::delete(vec![deleting(target, &[row])], Vec::new(), ""),
        moving(target, &[row], carrying(1, &[row.into()])),
        patching(target, 1, &[row]),
        Operation::delete(Vec::new(), vec![target.id()], ""),
        rewriting(std::slice::from_ref(target), compacted(0..10)),
        replacing(fragment, 1),
        overlaying(fragment, 1, &[row]),
        Operation::merge(columns(&[0, 1, 2, 3]), base.fragments().into(), true),
        Operation::project(columns(&[0, 2]), true),
        editing(|edits| edits.schema_metadata = setting("key", "value")),
        Operation::overwrite(schema(), Vec::new()),
        Operation::restore(1),
        Operation::reserve_fragments(1),
    ]
}

/// A row is ours and a column theirs, in the order of [`operations`]. `?` leaves it to the rows.
#[rstest]
#[case::same_row(0, 3, [
    "...........XX.", ".??RRRR.R..XX.", ".??RRRRRR..XX.", ".RRRRRRRRR.XX.", ".RRRRRR.R..XX.",
    ".RRRRRRRR..XX.", "..RRXRR.RX.XX.", "..?.RR..R..XX.", "RRRRRRRRRXRXX.", "........RRRXX.",
    "........RRXXX.", "...........R..", "..........X...", "...........XX.",
])]
#[case::other_row(0, 4, [
    "...........XX.", ".??RRRR.R..XX.", ".??RRRR.R..XX.", ".RRRRRRRRR.XX.", ".RRRRRR.R..XX.",
    ".RRRRRRRR..XX.", "..RRXRR.RX.XX.", "..?.RR..R..XX.", "RRRRRRRRRXRXX.", "........RRRXX.",
    "........RRXXX.", "...........R..", "..........X...", "...........XX.",
])]
#[case::other_fragment(1, 3, [
    "...........XX.", "........R..XX.", "........R..XX.", "........RR.XX.", "........R..XX.",
    "........R..XX.", "........RX.XX.", "........R..XX.", "RRRRRRRRRXRXX.", "........RRRXX.",
    "........RRXXX.", "...........R..", "..........X...", "...........XX.",
])]
fn the_matrix(#[case] fragment: u32, #[case] row: u32, #[case] expected: [&str; 14]) {
    let (base, rows) = (three_columns(), BTreeMap::from([(FragmentId(0), [3].into())]));
    let theirs = operations(&base, fragment, row).map(stored);
    let found = operations(&base, 0, 3).map(|ours| {
        let ours = Transaction::new(1, ours);
        let check = || ConflictCheck::new(&ours).with_affected_rows(&base, &rows);
        theirs.iter().map(|theirs| verdict(&mut check(), theirs)).collect::<String>()
    });
    assert_eq!(found, expected);
}

#[test]
fn no_column_stops_taking_nulls_while_values_are_written() {
    let strict = || Operation::project(columns(&[0, 1, 2]), false);
    let against = |ours, theirs| {
        verdict(&mut ConflictCheck::new(&Transaction::new(1, ours)), &stored(theirs))
    };
    let others = || operations(&three_columns(), 0, 3).into_iter().take(8);
    assert_eq!(others().map(|ours| against(ours, strict())).collect::<String>(), "R.RR..RR");
    assert_eq!(others().map(|theirs| against(strict(), theirs)).collect::<String>(), "R.RR..RR");
}

#[rstest]
#[case(0, 1, ".....RR.")]
#[case(0, 0, ".....R..")]
#[case(1, 1, "......R.")]
fn a_new_index_collides_by_fragment_and_field(
    #[case] fragment: u32,
    #[case] field: i32,
    #[case] expected: &str,
) {
    let mut index = pb::IndexMetadata { fields: vec![field], ..Default::default() };
    RoaringBitmap::from([fragment]).serialize_into(&mut index.fragment_bitmap).unwrap();
    let create = pb::transaction::CreateIndex { new_indices: vec![index], ..Default::default() };
    let operation = Some(pb::transaction::Operation::CreateIndex(create));
    let theirs = pb::Transaction { uuid: "theirs".into(), operation, ..Default::default() };
    let theirs = Committed::decode(&theirs.encode_to_vec()).unwrap();
    let ours = operations(&three_columns(), 0, 3).into_iter().take(8);
    let found =
        ours.map(|ours| verdict(&mut ConflictCheck::new(&Transaction::new(1, ours)), &theirs));
    assert_eq!(found.collect::<String>(), expected);
}

#[rstest]
#[case(&[4], Ok(Some(8)))]
#[case(&[0, 1, 2, 4, 5, 6, 7, 8, 9], Ok(None))]
#[case(&[2, 3], Err("version 2, which deleted or moved row 3 of fragment 0"))]
fn deletions_of_different_rows_are_merged(
    #[case] theirs: &[u32],
    #[case] live: Result<Option<u32>, &str>,
) {
    let (read, rows) = (three_columns(), BTreeMap::from([(FragmentId(0), [3].into())]));
    let first = &read.fragments()[0];
    let base =
        commit(&read, Operation::delete(vec![deleting(first, theirs)], Vec::new(), "")).unwrap();
    let ours = Transaction::new(1, moving(first, &[3], carrying(1, &[3])));
    let theirs_stored = base.transaction().unwrap().unwrap();
    assert_eq!(verdict(&mut ConflictCheck::new(&ours), &theirs_stored), 'R');

    let mut check = ConflictCheck::new(&ours).with_affected_rows(&read, &rows);
    assert_eq!(verdict(&mut check, &theirs_stored), '?');
    assert!(check.rebase(&base, &BTreeMap::new()).is_err());
    let rebased = check.rebase(&base, &[(FragmentId(0), theirs.iter().collect())].into());
    let live = match live {
        Err(named) => return assert!(rebased.unwrap_err().to_string().contains(named)),
        Ok(live) => live,
    };
    let Rebased { transaction, deletion_files, superseded, .. } = rebased.unwrap();
    assert_eq!(
        (transaction.read_version, transaction.uuid(), superseded.len()),
        (2, ours.uuid(), 1)
    );
    let next = build_manifest(Some(&base), &transaction, &config()).unwrap();
    assert_eq!(next.fragment(FragmentId(0)).map(Fragment::live_rows), live);
    let written =
        deletion_files.iter().map(|file| file.record.decode(&file.content).unwrap().to_bitmap());
    assert!(written.eq(live.map(|_| RoaringBitmap::from([3, 4]))));
}

#[rstest]
fn an_overlay_cannot_land_on_a_moved_row(#[values(3, 4)] moved: u32) {
    let read = three_columns();
    let base = commit(&read, moving(&read.fragments()[0], &[moved], carrying(1, &[moved.into()])))
        .unwrap();
    let ours = Transaction::new(1, overlaying(0, 1, &[3]));
    let mut check = ConflictCheck::new(&ours);
    check.examine(2, base.transaction().unwrap().as_ref()).unwrap();
    assert_eq!(check.rebase(&base, &[(FragmentId(0), [moved].into())].into()).is_err(), moved == 3);
}

#[rstest]
#[case("int_key", 1)]
#[case("pair_key", 2)]
fn key_filters_are_those_of_pylance(#[case] name: &str, #[case] parts: usize) {
    let upsert = |numbers: &[i32]| {
        let texts = StringArray::from(vec!["a", "bc"]);
        let columns: [ArrayRef; 2] =
            [Arc::new(Int32Array::from(numbers.to_vec())), Arc::new(texts)];
        let mut keys = KeyFilter::new((0..parts as i32).map(FieldId).collect());
        keys.insert(&columns[..parts]);
        Transaction::new(1, update(|update| update.inserted_keys = Some(keys)))
    };
    let filter = |file: &[u8]| match pb::Transaction::decode(file).unwrap().operation {
        Some(pb::transaction::Operation::Update(update)) => update.inserted_rows.unwrap(),
        _ => panic!("expected an update"),
    };
    let theirs = zstd::decode_all(&fixture(&format!("{name}.txn.zst"))[..]).unwrap();
    assert!(filter(&upsert(&[-7, 8]).encode()) == filter(&theirs));

    let theirs = Committed::decode(&theirs).unwrap();
    let against = |numbers, theirs| verdict(&mut ConflictCheck::new(&upsert(numbers)), theirs);
    let (append, keyless) = (stored(Operation::append(Vec::new())), stored(update(|_| {})));
    assert_eq!([against(&[1, 8], &theirs), against(&[1, 2], &theirs)], ['R', '.']);
    assert_eq!([against(&[1, 2], &append), against(&[1, 2], &keyless)], ['R', 'R']);
}
