//! What each operation makes of a version.

use LineageColumn::{CreatedAt, RowId, UpdatedAt};
use pennon_format::{Error, Feature};
use rstest::rstest;

use crate::*;

fn values(fragment: &Fragment, column: LineageColumn) -> Vec<u64> {
    SpilledRowLineage::default().sequence(fragment, column).unwrap().to_vec()
}

fn listing(fragment: &Fragment) -> Vec<(&str, Vec<i32>)> {
    let ids = |file: &DataFile| file.columns().fields().iter().map(|id| id.0).collect();
    fragment.all_files().map(|file| (file.path(), ids(file))).collect()
}

fn ids(manifest: &Manifest) -> Vec<u32> {
    manifest.fragments().iter().map(|fragment| fragment.id().0).collect()
}

/// [`three_columns`] at version 2, compacted into fragment 2 with `columns` in a carrier.
fn spilled(columns: &[LineageColumn]) -> Manifest {
    let base = three_columns();
    let reserved: Vec<_> = columns.iter().map(|column| column.field_id().0).collect();
    let new = compacted(0..20).with_spilled(file("carrier", &reserved), columns);
    commit(&base, rewriting(base.fragments(), new)).unwrap()
}

#[test]
fn a_delete_takes_only_deletions_and_removes_empty_fragments() {
    let base = three_columns();
    let [first, second] = base.fragments() else { unreachable!() };
    let stray = deleting(first, &[4]).with_file(file("stray", &[1]));
    let all = deleting(second, &Vec::from_iter(0..10));
    let next = commit(&base, Operation::delete(vec![stray, all], Vec::new(), "x")).unwrap();
    assert_eq!((ids(&next), next.live_rows()), (vec![0], 9));
    assert_eq!(next.fragments()[0].files(), first.files());
    assert!(next.flags().has(Feature::Deletions) && next.max_fragment_id() == Some(FragmentId(1)));
}

#[test]
fn moved_rows_keep_their_ids_and_creation() {
    let base = commit(&three_columns(), Operation::append(vec![fragment(2)])).unwrap();
    let operation = update(|update| {
        update.updated_fragments = vec![deleting(&base.fragments()[0], &[3])];
        update.removed_fragments = vec![FragmentId(2)];
        update.new_fragments = vec![carrying(4, &[21, 3, 20])];
    });
    let next = commit(&base, operation).unwrap();
    assert_eq!((ids(&next), next.next_row_id()), (vec![0, 1, 3], 23));
    let lineage = LineageColumn::ALL.map(|column| values(&next.fragments()[2], column));
    assert_eq!(lineage, [[21, 3, 20, 22], [2, 1, 2, 3], [3; 4]]);
}

#[test]
fn a_stale_post_image_keeps_newer_overlays_and_their_stamps() {
    let read = three_columns();
    let base = commit(&read, overlaying(0, 1, &[7])).unwrap();
    assert!(base.flags().has(Feature::Overlays));
    let next = commit(&base, moving(&read.fragments()[0], &[2], carrying(1, &[2]))).unwrap();
    let [overlay] = next.fragments()[0].overlays() else { panic!("expected one overlay") };
    assert_eq!(overlay.committed_version(), 2);
    assert_eq!(overlay.coverage(FieldId(1)).unwrap(), Some([7].into()));
    assert_eq!(values(&next.fragments()[0], UpdatedAt), [1, 1, 1, 1, 1, 1, 1, 2, 1, 1]);
}

#[test]
fn a_column_rewrite_stamps_its_offsets_and_supersedes_overlays() {
    let base = commit(&three_columns(), overlaying(0, 1, &[7])).unwrap();
    let base = commit(&base, overlaying(0, 2, &[8])).unwrap();
    let next = commit(&base, patching(&base.fragments()[0], 1, &[0, 7])).unwrap();
    let fragment = &next.fragments()[0];
    assert_eq!(
        listing(fragment),
        [("0", vec![0, -2, 2]), ("patch", vec![1]), ("overlay", vec![2])]
    );
    assert_eq!(values(fragment, UpdatedAt), [4, 1, 1, 1, 1, 1, 1, 4, 3, 1]);
    assert_eq!(next.fragments()[1], base.fragments()[1]);
}

#[rstest]
#[case(RowId, |f: &Fragment| moving(f, &[5], carrying(1, &[5])))]
#[case(CreatedAt, |f: &Fragment| moving(f, &[5], carrying(1, &[5])))]
#[case(UpdatedAt, |f: &Fragment| patching(f, 0, &[5]))]
#[case(UpdatedAt, |_: &Fragment| overlaying(2, 0, &[5]))]
fn a_spilled_sequence_that_is_needed_must_be_loaded(
    #[case] column: LineageColumn,
    #[case] operation: fn(&Fragment) -> Operation,
) {
    let base = spilled(&[column]);
    let transaction = Transaction::new(2, operation(&base.fragments()[0]));
    let error = build_manifest(Some(&base), &transaction, &config()).unwrap_err();
    let named = format!("{} of fragment 2", column.name());
    assert!(
        matches!(&error, Error::Unsupported { message } if message.contains(&named)),
        "{error}"
    );

    let mut config = config();
    let loaded = if column == RowId { Sequence::range(0..20) } else { Sequence::constant(2, 20) };
    config.spilled_row_lineage.insert(FragmentId(2), column, loaded.into());
    let next = build_manifest(Some(&base), &transaction, &config).unwrap();
    let last = next.fragments().last().unwrap();
    match column {
        RowId => assert_eq!(values(last, CreatedAt), [1]),
        CreatedAt => assert_eq!(values(last, CreatedAt), [2]),
        UpdatedAt => assert_eq!(values(last, UpdatedAt)[4..7], [2, 3, 2]),
    }
    assert_eq!(next.flags().has(Feature::SpilledLineage), column != UpdatedAt);
}

#[test]
fn a_carrier_outlives_its_columns_and_gives_way_to_the_next() {
    let base = three_columns();
    let data = compacted(0..20).with_spilled(file("both", &[1, -3, -5]), &[RowId, UpdatedAt]);
    let base = commit(&base, rewriting(base.fragments(), data)).unwrap();
    let next = commit(&base, Operation::project(columns(&[0, 2]), true)).unwrap();
    assert_eq!(next.fragments(), base.fragments());

    let again = next.fragments()[0].with_spilled(file("later", &[-5]), &[UpdatedAt]);
    assert_eq!(listing(&again)[1..], [("both", vec![1, -3, -2]), ("later", vec![-5])]);
    assert_eq!(again.carrier(RowId).unwrap().1, 1);
    assert_eq!(Fragment::from_bytes(again.to_bytes()).unwrap(), again);
}

#[test]
fn an_amended_fragment_is_amended_in_the_transaction() {
    let base = three_columns();
    let mut transaction =
        Transaction::new(1, moving(&base.fragments()[0], &[5], carrying(1, &[5])));
    let next = build_manifest(Some(&base), &transaction, &config()).unwrap();
    let spilled = next.fragments()[2].with_spilled(file("carrier", &[-3]), &[RowId]);
    let next = next.with_spilled_lineage(vec![spilled.clone()], &mut transaction).unwrap();
    assert!(next.flags().has(Feature::SpilledLineage) && next.fragments()[2] == spilled);
    let Operation::Update(update) = &transaction.operation else { unreachable!() };
    assert_eq!(update.new_fragments, [spilled.with_id(FragmentId(0))]);
}

#[test]
fn columns_come_and_go() {
    let base = three_columns();
    let fragments =
        vec![base.fragments()[0].with_file(file("d", &[3])), base.fragments()[1].clone()];
    let added = commit(&base, Operation::merge(columns(&[0, 1, 2, 3]), fragments, true)).unwrap();
    assert_eq!(
        added.fragments().iter().map(|f| values(f, UpdatedAt)[0]).collect::<Vec<_>>(),
        [2, 1]
    );

    let dropped = commit(&added, Operation::project(columns(&[0]), true)).unwrap();
    assert_eq!(listing(&dropped.fragments()[0]), [("0", vec![0, 1, 2])]);
    assert_eq!((added.next_field_id(), dropped.next_field_id()), (4, 3));
}

#[rstest]
fn a_replacement_supersedes_the_overlays_that_it_read(#[values(1, 2)] read_version: u64) {
    let base = commit(&three_columns(), overlaying(0, 1, &[7])).unwrap();
    let transaction = Transaction::new(read_version, replacing(0, 1));
    let next = build_manifest(Some(&base), &transaction, &config()).unwrap();
    let fragment = &next.fragments()[0];
    assert_eq!(listing(fragment)[..2], [("0", vec![0, -2, 2]), ("replacement", vec![1])]);
    assert_eq!(fragment.overlays().len(), usize::from(read_version == 1));
    assert_eq!(values(fragment, UpdatedAt), [3; 10]);
}

#[test]
fn a_rewrite_takes_reserved_ids_or_the_next() {
    let base = commit(&three_columns(), Operation::reserve_fragments(2)).unwrap();
    let base = commit(&base, Operation::append(vec![fragment(1)])).unwrap();
    let new = vec![compacted(0..5).with_id(FragmentId(3)), compacted(5..10)];
    let group = RewriteGroup::new(base.fragments()[..1].into(), new);
    let next = commit(&base, Operation::rewrite(vec![group])).unwrap();
    assert_eq!((ids(&next), next.next_row_id()), (vec![1, 3, 4, 5], 21));
}

#[test]
fn a_restore_keeps_the_marks() {
    let old = three_columns();
    let base = commit(&old, Operation::append(vec![fragment_of(FileVersion::V2_0, 5)])).unwrap();
    let base = commit(&base, editing(|edits| edits.config = setting("a", "b"))).unwrap();
    let mut config = config();
    config.restored = Some(old.clone().into());
    let transaction = Transaction::new(3, Operation::restore(1));
    let next = build_manifest(Some(&base), &transaction, &config).unwrap();
    assert_eq!((next.version(), next.fragments(), next.config().len()), (4, old.fragments(), 0));
    assert_eq!((next.max_fragment_id(), next.next_row_id()), (Some(FragmentId(2)), 25));
    assert!(next.flags().has(Feature::MixedFileVersions) && !next.flags().has(Feature::Config));
}

#[rstest]
fn a_primary_key_is_set_once_and_in_both_forms(
    #[values("true", "1", "On", "yes", "y")] yes: &'static str,
) {
    let key = |id| {
        let key = setting("lance-schema:unenforced-primary-key", yes);
        editing(|edits| edits.field_metadata = [(FieldId(id), key)].into())
    };
    assert!(commit(&three_columns(), key(1)).unwrap_err().to_string().contains("nullable"));
    let mut required = columns(&[0, 1, 2]);
    required.fields.iter_mut().for_each(|field| field.nullable = false);
    let base = commit(&three_columns(), Operation::project(required, false)).unwrap();
    let next = commit(&base, key(1)).unwrap();
    assert!(
        message(&next).fields.iter().map(|f| f.unenforced_primary_key).eq([false, true, false])
    );
    assert!(commit(&next, key(0)).unwrap_err().to_string().contains("cannot change"));
}

#[test]
fn edits_keep_unknown_fields() {
    let unknown = [0xa0, 0x06, 42];
    let stored = [&three_columns().fragments()[0].to_bytes()[..], &unknown].concat();
    let fragment = Fragment::from_bytes(stored).unwrap().with_id(FragmentId(9));
    let fragment = inline(&deleting(&fragment, &[1]).with_file(file("x", &[1])), RowId, &[7; 10]);
    assert!(fragment.to_bytes().windows(3).any(|bytes| bytes == unknown));
    assert_eq!(Fragment::from_bytes(fragment.to_bytes()).unwrap(), fragment);
}
