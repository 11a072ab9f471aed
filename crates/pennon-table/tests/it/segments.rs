//! Committing index segments: which old ones stay, what is refused, and what others did meanwhile.

use pennon_format::Feature;
use rstest::rstest;

use crate::table::{Table, written};
use crate::*;

fn of_kind(segment: IndexEntry, kind: IndexKind, details: &[u8], version: i32) -> IndexEntry {
    segment.with_details(kind.type_url(), details, version)
}

fn on_field(table: &Table, field: i32, version: u64) -> IndexEntry {
    let segment = IndexEntry::new(Uuid::new_v4(), "i", FieldId(field), version);
    of_kind(segment, IndexKind::BTree, &[], 0).with_fragments(&table.latest().fragment_ids())
}

/// Four fragments, of which one segment covers 0 and 1.
fn half_indexed() -> Table {
    let mut table = Table::new(4, false);
    table.index(&[&[0, 1]]);
    table
}

fn removing(id: u32) -> Operation {
    Operation::delete(Vec::new(), vec![FragmentId(id)], "")
}

#[test]
fn an_entry_travels_as_bytes_and_gets_the_time_of_its_commit() {
    let mut table = Table::new(1, false);
    let segment = table.segment(&[0]).with_files([("a.lance".into(), 7)]).with_name("other");
    let sent = IndexEntry::from_bytes(segment.to_bytes()).unwrap();
    assert_eq!(sent, segment);
    table.apply(Operation::add_segments(vec![sent]));
    let stored = table.segments().remove(0);
    assert_eq!((stored.name(), Vec::from_iter(stored.files())), ("other", vec![("a.lance", 7)]));
    assert_eq!(
        stored.created_at(),
        Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000))
    );
}

#[rstest]
#[case::disjoint(&[2], &[&[0, 1][..], &[2]])]
#[case::superset(&[0, 1, 2], &[&[0, 1, 2][..]])]
fn an_old_segment_stays_or_goes_whole(#[case] new: &[u32], #[case] expected: &[&[u32]]) {
    let mut table = half_indexed();
    table.index(&[new]);
    assert_eq!(table.covered(), expected);
}

#[rstest]
#[case("at least one", |_: &Table| vec![])]
#[case("orphan fragments [0]", |t: &Table| vec![t.segment(&[1, 2])])]
#[case("overlapping", |t: &Table| vec![t.segment(&[2, 3]), t.segment(&[3])])]
#[case("duplicate segment uuid", |t: &Table| vec![t.segment(&[2]); 2])]
#[case("duplicate segment uuid", |t: &Table| t.segments())]
#[case("conflicts", |t: &Table| vec![t.segment(&[2, 9])])]
#[case("reserved", |t: &Table| vec![t.segment(&[2]).with_name("__lance_frag_reuse")])]
#[case("needs a name", |t: &Table| vec![t.segment(&[2]).with_name("")])]
#[case("lacks its details", |_: &Table| vec![IndexEntry::new(Uuid::new_v4(), "i", FieldId(0), 2)])]
#[case("different fields", |t: &Table| vec![on_field(t, 1, 2)])]
#[case("table lacks", |t: &Table| vec![on_field(t, 5, 2)])]
#[case("future", |t: &Table| vec![on_field(t, 0, 3)])]
#[case("lack fragments [0, 1]", |t: &Table| vec![of_kind(t.segment(&[2, 3]), IndexKind::Bitmap, &[], 0)])]
#[case("row-address", |t: &Table| vec![of_kind(t.segment(&[2]), IndexKind::BTree, &[], 1)])]
#[case("detail types", |t: &Table| vec![t.segment(&[2]), of_kind(t.segment(&[3]), IndexKind::Bitmap, &[], 0)])]
#[case("inconsistent inverted", |t: &Table| {
    let text = |id: u8| of_kind(t.segment(&[id.into()]), IndexKind::Inverted, &[8, id], 2);
    vec![text(2).with_name("text"), text(3).with_name("text")]
})]
fn segments_that_do_not_fit(#[case] expected: &str, #[case] new: fn(&Table) -> Vec<IndexEntry>) {
    let mut table = half_indexed();
    table.refuses(2, Operation::add_segments(new(&table)), expected);
}

#[test]
fn a_rebuild_changes_the_kind_despite_an_append() {
    let mut table = half_indexed();
    let new = of_kind(table.segment(&[0, 1, 2, 3]), IndexKind::Bitmap, &[], 0);
    table.apply(Operation::append(vec![written(1)]));
    table.land(2, Operation::rebuild_index(vec![new])).unwrap();
    let kinds: Vec<_> = table.segments().iter().map(IndexEntry::kind).collect();
    assert_eq!(kinds, [Some(IndexKind::Bitmap)]);
}

/// Ours is a backfill of fragments 2 and 3. Theirs lands after it was built, and either before or
/// after the committer read the table.
#[rstest]
#[case::append(|_: &Table| Operation::append(vec![written(1)]), Ok(&[2, 3][..]))]
#[case::delete(|t: &Table| Operation::delete(vec![deleting(&t.fragment(2), &[1])], vec![], ""), Ok(&[2, 3][..]))]
#[case::other_column(|t: &Table| t.replacing(2, 1), Ok(&[2, 3][..]))]
#[case::replaced(|t: &Table| t.replacing(2, 0), Ok(&[3][..]))]
#[case::patched(|t: &Table| patching(&t.fragment(3), 0, &[1]), Ok(&[2][..]))]
#[case::overlaid(|_: &Table| overlaying(3, 0, &[1]), Ok(&[2][..]))]
#[case::recorded(|t: &Table| t.compacting(&[2, 3], 1), Ok(&[4][..]))]
#[case::partitioned(|t: &Table| t.partitioning(&[0, 1, 2, 3], 2), Ok(&[4, 5][..]))]
#[case::unrecorded(|t: &Table| Operation::rewrite(vec![t.group(&[2], 1)]), Err("no longer has fragment 2"))]
#[case::removed(|_: &Table| removing(3), Err("no longer has fragment 3"))]
#[case::dropped(|_: &Table| Operation::project(columns(&[1]), true), Err("dropped or cast"))]
#[case::overwritten(|_: &Table| Operation::overwrite(columns(&[0]), vec![]), Err("conflicts"))]
fn a_build_beside_other_work(
    #[case] theirs: fn(&Table) -> Operation,
    #[case] expected: Result<&[u32], &str>,
    #[values(2, 3)] read: u64,
) {
    let mut table = half_indexed();
    let ours = Operation::add_segments(vec![table.segment(&[2, 3])]);
    table.apply(theirs(&table));
    match expected {
        Err(expected) => table.refuses(read, ours, expected),
        Ok(expected) => {
            table.land(read, ours).unwrap();
            assert_eq!(table.covered().last().unwrap(), expected);
        }
    }
}

#[rstest]
#[case::then_replaced(|t: &Table| t.partitioning(&[2, 3], 2), |t: &Table| t.replacing(5, 0))]
#[case::first_replaced(|t: &Table| t.replacing(2, 0), |t: &Table| t.partitioning(&[2, 3], 2))]
#[case::overlay_folded(|_: &Table| overlaying(2, 0, &[1]), |t: &Table| t.compacting(&[2, 3], 1))]
fn a_move_does_not_hide_new_values_from_a_build(
    #[case] first: fn(&Table) -> Operation,
    #[case] second: fn(&Table) -> Operation,
) {
    let mut table = Table::new(4, false);
    let ours = Operation::add_segments(vec![table.segment(&[2, 3])]);
    table.apply(first(&table));
    table.apply(second(&table));
    table.land(1, ours).unwrap();
    assert_eq!(table.covered(), [[0; 0]]);
}

#[test]
fn backfills_under_one_name_commit_if_they_are_disjoint() {
    let mut table = half_indexed();
    let [two, three, both] = [&[2][..], &[3], &[2, 3]].map(|ids| vec![table.segment(ids)]);
    table.apply(Operation::add_segments(two));
    table.refuses(2, Operation::add_segments(both), "also built");
    table.land(2, Operation::add_segments(three)).unwrap();
    assert_eq!(table.covered(), [&[0, 1][..], &[2], &[3]]);
}

#[test]
fn a_drop_and_a_change_of_the_same_index_conflict() {
    let mut table = half_indexed();
    let drop = Operation::replace_segments(table.segments(), Vec::new());
    let backfill = Operation::add_segments(vec![table.segment(&[2])]);
    table.apply(backfill.clone());
    table.refuses(2, drop, "added segments");
    let drop = Operation::replace_segments(table.segments(), Vec::new());
    table.apply(drop.clone());
    table.refuses(3, drop, "no longer has segment");
    table.refuses(3, backfill, "dropped the index");
    assert_eq!(table.latest().indices(), Ok(Vec::new()));
}

#[test]
fn a_backfill_takes_over_an_overlaid_fragment() {
    let mut table = half_indexed();
    table.apply(overlaying(1, 0, &[1]));
    table.index(&[&[1, 2]]);
    let stored =
        table.segments().iter().map(|s| s.bitmap().unwrap().unwrap().len()).collect::<Vec<_>>();
    assert_eq!((table.covered(), stored), (vec![vec![0], vec![1, 2]], vec![1, 2]));
}

#[test]
fn bit_18_lasts_as_long_as_an_index_of_addresses() {
    let mut table = Table::new(1, true);
    let flagged = |table: &Table| table.latest().flags().has(Feature::AddressKeyedIndexes);
    table.index(&[&[0]]);
    assert!(!flagged(&table));
    let zones = of_kind(table.segment(&[0]), IndexKind::ZoneMap, &[], 1).with_name("zones");
    table.apply(Operation::add_segments(vec![zones.clone()]));
    table.apply(Operation::append(vec![written(1)]));
    assert!(flagged(&table));
    table.apply(Operation::replace_segments(vec![zones], Vec::new()));
    table.apply(rewriting(&[table.fragment(0)], compacted(0..10)));
    assert_eq!((flagged(&table), table.covered()), (false, vec![vec![2]]));
}
