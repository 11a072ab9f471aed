//! Rewrites that record their moves or bring remapped segments, and the upkeep of the history.

use pennon_format::Feature;
use rstest::rstest;

use crate::table::{Table, written};
use crate::*;

fn indexed(groups: &[&[u32]]) -> Table {
    let mut table = Table::new(4, false);
    table.index(groups);
    table
}

/// The history's index version, and whether bit 10 is set.
fn history(table: &Table) -> (Option<i32>, bool) {
    let entry = table.latest().indices().unwrap().into_iter().find(IndexEntry::is_fragment_reuse);
    (entry.map(|e| e.index_version()), table.latest().flags().has(Feature::TaggedFragmentReuse))
}

/// Compacts `sources` into the reserved fragment `id`, and remaps `old` to a segment on `after`.
fn remapping(
    table: &Table,
    sources: &[u32],
    id: u32,
    old: &[IndexEntry],
    after: &[u32],
) -> Operation {
    let mut group = table.group(sources, 1);
    group.new_fragments[0] = group.new_fragments[0].with_id(FragmentId(id));
    let remapped = Remapped::new(old.iter().map(IndexEntry::id).collect(), table.segment(after));
    Operation::rewrite_remapping(vec![group], vec![remapped])
}

#[test]
fn the_history_is_of_version_0_until_a_partition() {
    let mut table = indexed(&[&[0, 1, 2, 3]]);
    table.apply(table.compacting(&[0, 1], 1));
    assert_eq!((history(&table), table.covered()), ((Some(0), false), vec![vec![2, 3, 4]]));
    let fingerprint = table.ledger().transitions()[0].fingerprint();

    table.apply(table.partitioning(&[4, 2], 2));
    table.apply(table.compacting(&[3, 5], 1));
    assert_eq!((history(&table), table.covered()), ((Some(1), true), vec![vec![6, 7]]));
    let ledger = table.ledger();
    let stamps: Vec<_> = ledger.transitions().iter().map(Transition::dataset_version).collect();
    assert_eq!(stamps, [Some(2), None, None]);
    assert_eq!(ledger.transitions()[0].fingerprint(), fingerprint);
    table.refuses(5, overlaying(6, 1, &[0]), "cannot take overlays");

    table.apply(Operation::overwrite(columns(&[0, 1]), vec![written(4)]));
    assert_eq!(history(&table), (None, true));
    table.apply(table.compacting(&[8], 1));
    assert_eq!(history(&table), (Some(1), true));
}

#[test]
fn segments_share_what_is_made_of_their_sources() {
    let mut table = indexed(&[&[0], &[1], &[2]]);
    table.apply(table.partitioning(&[0, 1], 2));
    table.apply(table.partitioning(&[2, 3], 2));
    assert_eq!(table.covered(), [&[4, 5][..], &[4, 5], &[]]);
    assert!(table.coverage()[..2].iter().all(|each| each.lags && each.shared == each.fragments));
    let alone =
        Operation::replace_segments(table.segments()[..1].into(), vec![table.segment(&[4])]);
    table.refuses(4, alone, "has rows of fragment 4 too");

    table.index(&[&[5]]);
    assert_eq!(table.covered(), [[4], [4], [5]]);
    assert!(table.coverage()[0].cedes(FragmentId(5)) && !table.coverage()[2].lags);
}

#[test]
fn stale_entries_are_not_admitted_again() {
    let mut table = indexed(&[&[0, 1, 2, 3]]);
    table.apply(table.replacing(1, 0));
    table.index(&[&[1]]);
    table.apply(table.partitioning(&[0, 1, 2, 3], 2));
    let admitted = |each: &SegmentCoverage| [0, 1].map(|id| each.admits(FragmentId(id)));
    assert_eq!(
        Vec::from_iter(table.coverage().iter().map(admitted)),
        [[true, false], [false, true]]
    );
}

#[rstest]
#[case::other_transition_stays(&[&[0, 1, 2, 3][..]], true, &[&[6][..]])]
#[case::untouched_rest_goes(&[&[0, 1, 2, 3][..]], false, &[&[][..]])]
#[case::emptied_sibling_goes(&[&[0, 1][..], &[2, 3]], false, &[&[2, 3][..]])]
fn a_column_rewrite_uncovers_its_whole_transition(
    #[case] groups: &[&[u32]],
    #[case] second: bool,
    #[case] expected: &[&[u32]],
) {
    let mut table = indexed(groups);
    table.apply(table.partitioning(&[0, 1], 2));
    if second {
        table.apply(table.partitioning(&[2, 3], 1));
    }
    table.apply(table.replacing(4, 0));
    assert_eq!(table.covered(), expected);
}

#[test]
fn a_folded_overlay_leaves_the_output_uncovered() {
    let mut table = indexed(&[&[0, 1, 2, 3]]);
    table.apply(overlaying(0, 0, &[1]));
    table.apply(table.compacting(&[0, 1], 1));
    assert_eq!(table.covered(), [[2, 3]]);
}

#[test]
fn what_cannot_be_recorded_is_refused() {
    let mut table = Table::new(2, true);
    let group = RewriteGroup::new(vec![table.fragment(0)], vec![compacted(0..10)]);
    let group = group.with_moves(RowMoves::InOrder(Vec::new()), true);
    table.refuses(1, Operation::rewrite(vec![group]), "stable row ids");

    let mut table = Table::new(2, false);
    let wrong = table.group(&[0], 1).with_moves(RowMoves::InOrder(vec![[3].into()]), true);
    table.refuses(1, Operation::rewrite(vec![wrong]), "10 live rows and 9 survivors");
    let moves = RowMoves::Partitioned(RowMap::new(Uuid::new_v4(), 1));
    let twice = [0, 1].map(|id| table.group(&[id], 1).with_moves(moves.clone(), true));
    table.refuses(1, Operation::rewrite(twice.into()), "two partitions");
    table.apply(table.compacting(&[1], 1));
    table.refuses(2, remapping(&table, &[0], 1, &[], &[]), "used before");
}

/// Ours rewrites fragments 0 and 1.
#[rstest]
#[case::elsewhere(&[&[2][..]], [true, true, true])]
#[case::whole(&[&[0, 1, 2][..]], [false, true, true])]
#[case::split(&[&[0][..], &[1]], [false, false, true])]
#[case::part(&[&[1, 2][..]], [false, false, false])]
fn a_rewrite_beside_a_build(#[case] built: &[&[u32]], #[case] lands: [bool; 3]) {
    for (way, lands) in lands.into_iter().enumerate() {
        let mut table = Table::new(4, false);
        let plain = Operation::rewrite(vec![table.group(&[0, 1], 1)]);
        let ours = [plain, table.compacting(&[0, 1], 1), table.partitioning(&[0, 1], 1)];
        table.index(built);
        assert_eq!(table.land(1, ours[way].clone()).is_ok(), lands, "way {way}");
        assert_eq!(table.covered()[0].contains(&4), lands && built[0] != [2]);
    }
}

#[test]
fn a_record_joins_the_history_that_is_there_and_takes_the_next_ids() {
    let mut table = indexed(&[&[0, 1, 2, 3]]);
    let (ours, rival) = (table.compacting(&[0, 1], 1), table.partitioning(&[1], 1));
    table.apply(table.partitioning(&[2, 3], 2));
    table.apply(Operation::append(vec![written(1)]));
    table.land(2, ours).unwrap();
    assert_eq!((history(&table), table.covered()), ((Some(1), true), vec![vec![4, 5, 7]]));
    table.refuses(2, rival, "rewrote fragment 1");
}

#[rstest]
#[case::alone(|_: &Table| Operation::append(vec![]), &[2, 3, 4])]
#[case::replaced(|t: &Table| t.replacing(2, 0), &[3, 4])]
#[case::compacted(|t: &Table| t.compacting(&[2, 3], 1), &[4, 5])]
#[case::partitioned(|t: &Table| t.partitioning(&[2, 3], 2), &[4, 5, 6])]
fn a_remapped_segment_keeps_what_the_old_one_still_has(
    #[case] theirs: fn(&Table) -> Operation,
    #[case] expected: &[u32],
) {
    let mut table = indexed(&[&[0], &[1, 2, 3]]);
    table.apply(Operation::reserve_fragments(1));
    let ours = remapping(&table, &[0, 1], 4, &table.segments(), &[2, 3, 4]);
    table.apply(theirs(&table));
    table.land(3, ours).unwrap();
    assert_eq!(table.covered(), [expected]);
}

#[test]
fn two_remaps_of_one_segment_conflict() {
    let mut table = indexed(&[&[0, 1, 2, 3]]);
    table.apply(Operation::reserve_fragments(2));
    let ours = remapping(&table, &[0, 1], 4, &table.segments(), &[2, 3, 4]);
    table.apply(remapping(&table, &[2, 3], 5, &table.segments(), &[0, 1, 5]));
    table.refuses(3, ours, "replaced a segment");
}

#[rstest]
fn a_remap_after_a_deferred_round_frees_the_history(#[values(false, true)] tagged: bool) {
    let mut table = indexed(&[&[0, 1, 2, 3]]);
    table.apply(if tagged { table.partitioning(&[0, 1], 1) } else { table.compacting(&[0, 1], 1) });
    table.apply(Operation::reserve_fragments(1));
    assert_eq!(table.ledger().obsolete(table.latest()), Ok(0));
    table.apply(remapping(&table, &[2, 4], 5, &table.segments(), &[3, 5]));
    assert_eq!(table.ledger().obsolete(table.latest()), Ok(1));
    table.apply(Operation::trim_history());
    assert_eq!((history(&table), table.covered()), ((None, tagged), vec![vec![3, 5]]));
}

#[test]
fn a_trim_keeps_what_the_indexes_of_its_base_need() {
    let mut table = Table::new(4, false);
    let late = Operation::add_segments(vec![table.segment(&[0, 1])]);
    table.apply(table.partitioning(&[0, 1], 2));
    table.apply(table.partitioning(&[2, 3], 1));
    table.apply(table.compacting(&[4], 1));
    assert_eq!(table.ledger().obsolete(table.latest()), Ok(3));
    table.land(1, late).unwrap();
    table.land(4, Operation::trim_history()).unwrap();
    assert_eq!((table.ledger().transitions().len(), table.covered()), (2, vec![vec![5, 7]]));
}

#[test]
fn a_segment_that_answers_for_nothing_is_superseded() {
    let mut table = indexed(&[&[0], &[1], &[2]]);
    table.apply(table.partitioning(&[2, 3], 1));
    assert_eq!(table.ledger().superseded(table.latest()).unwrap(), table.segments()[2..]);
    table.apply(Operation::delete(Vec::new(), vec![FragmentId(0), FragmentId(1)], ""));
    assert_eq!(table.ledger().superseded(table.latest()).unwrap().len(), 2);
}

#[test]
fn a_large_history_goes_to_a_file() {
    let mut table = Table::new(0, false);
    table.apply(Operation::append(vec![written(2_000_000), written(10)]));
    table.index(&[&[0, 1]]);
    let deleted = Vec::from_iter((0..2_000_000).step_by(13));
    table.apply(Operation::delete(vec![deleting(&table.fragment(0), &deleted)], Vec::new(), ""));
    let moves = RowMoves::InOrder(vec![deleted.iter().collect()]);
    table.apply(Operation::rewrite(vec![table.group(&[0], 1).with_moves(moves, true)]));
    table.apply(table.partitioning(&[1], 2));
    table.apply(Operation::trim_history());
    assert!(table.latest().encode().len() < 4096 && table.external.is_some());
    assert_eq!(table.covered(), [[2, 3, 4]]);
}
