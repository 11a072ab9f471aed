use pennon_format::{Error, FragmentId};
use rstest::rstest;

use super::LineageColumn::{CreatedAt, RowId, UpdatedAt};
use super::*;
use crate::Fragment;

/// Stretches of every pattern, some of them at the top of the number range.
fn mixed(rng: &mut fastrand::Rng) -> Vec<u64> {
    let mut values = Vec::new();
    for _ in 0..rng.usize(0..6) {
        let base = [0, 70_000, 1 << 40, u64::MAX - 399][rng.usize(..4)];
        let slots = base..=base + [0, 5, 399][rng.usize(..3)];
        match rng.u8(..6) {
            0 => values.extend(slots),
            1 => values.extend(slots.filter(|_| rng.u8(..50) != 0)),
            2 => values.extend(slots.filter(|_| rng.bool())),
            3 => values.extend(slots.map(|_| base)),
            4 => values.extend(slots.map(|slot| (slot - base) * 1000)),
            _ => values.extend(slots.map(|_| rng.u64(..=base))),
        }
    }
    values
}

#[test]
fn a_sequence_behaves_as_its_values_do() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let values = mixed(&mut rng);
        let built = Sequence::from_values(&values);
        for column in [RowId, CreatedAt] {
            let stored = built.encode(column);
            assert_eq!(stored.len(), built.encoded_len(column));
            let sequence = Sequence::decode(column, &stored).unwrap();
            assert_eq!(sequence.to_vec(), values);
            assert_eq!(sequence, built);
            let start = rng.usize(..=values.len());
            let end = rng.usize(start..=values.len());
            let mut read = Vec::new();
            sequence.read(start as u32..end as u32, &mut read);
            assert_eq!(read, values[start..end]);
            let (low, high) = built.bounds(start as u32..end as u32).unwrap_or((1, 0));
            assert!(read.iter().all(|value| (low..=high).contains(value)));
            assert_eq!(sequence.get(start as u32), values.get(start).copied());

            let mut wanted: Vec<u64> = read.iter().take(9).flat_map(|&v| [v, v ^ 1]).collect();
            wanted.sort_unstable();
            let mut found = vec![Vec::new(); wanted.len()];
            sequence.find(&wanted, |i, offset| found[i].push(offset as usize));
            for (value, found) in wanted.iter().zip(found) {
                assert!((0..values.len()).filter(|&at| values[at] == *value).eq(found));
            }
        }
        let offsets: Vec<u32> = (0..built.len()).filter(|_| rng.u8(..9) == 0).collect();
        let mut stamped = values;
        offsets.iter().for_each(|&offset| stamped[offset as usize] = 7);
        assert_eq!(built.with_value_at(offsets, 7).to_vec(), stamped);
    }
}

#[test]
fn fresh_lineage_has_the_bytes_that_pylance_writes() {
    assert_eq!(Sequence::range(0..10_000).encode(RowId), b"\x0a\x05\x0a\x03\x10\x90\x4e"[..]);
    assert_eq!(
        Sequence::constant(1, 10_000).encode(CreatedAt),
        b"\x0a\x09\x0a\x05\x0a\x03\x10\x90\x4e\x10\x01"[..]
    );
}

#[rstest]
#[case::all(|_| true, 10)]
#[case::a_few_holes(|v| v % 1000 != 1, 4 * 200 + 30)]
#[case::a_bit_each(|v| v % 3 != 0, 200_000 / 8 + 30)]
#[case::two_bytes_each(|v| v % 200 == 0, 2 * 1000 + 100)]
#[case::two_ranges(|v| !(1000..150_000).contains(&v), 20)]
fn row_ids_take_the_cheapest_form(#[case] keep: fn(u64) -> bool, #[case] at_most: usize) {
    let values: Vec<u64> = (0..200_000).filter(|&value| keep(value)).collect();
    let bytes = Sequence::from_values(&values).encoded_len(RowId);
    assert!(bytes <= at_most, "{bytes}");
}

#[rstest]
#[case::unknown_field(b"\x12\x00")]
#[case::no_kind(b"\x0a\x00")]
#[case::backwards(b"\x0a\x04\x0a\x02\x08\x05")]
#[case::too_long(b"\x0a\x08\x0a\x06\x10\x80\x80\x80\x80\x10")]
#[case::no_holes(b"\x0a\x04\x12\x02\x10\x05")]
#[case::hole_outside(b"\x0a\x0c\x12\x0a\x10\x05\x1a\x06\x0a\x04\x12\x02\x05\x00")]
#[case::short_bitmap(b"\x0a\x07\x1a\x05\x10\x09\x1a\x01\x01")]
#[case::padding_set(b"\x0a\x07\x1a\x05\x10\x03\x1a\x01\x09")]
#[case::unsorted(b"\x0a\x0a\x22\x08\x0a\x06\x12\x04\x02\x00\x01\x00")]
#[case::half_a_value(b"\x0a\x07\x2a\x05\x0a\x03\x12\x01\x02")]
fn malformed_row_ids_are_corrupt(#[case] stored: &[u8]) {
    assert!(matches!(Sequence::decode(RowId, stored), Err(Error::Corrupt { .. })));
}

#[test]
fn damaged_bytes_never_panic() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut decoded = 0;
    for _ in 0..2000 {
        let column = [RowId, CreatedAt][rng.usize(..2)];
        let mut stored = Sequence::from_values(&mixed(&mut rng)).encode(column).to_vec();
        let at = rng.usize(..40);
        stored.get_mut(at).into_iter().for_each(|byte| *byte = rng.u8(..));
        let Ok(sequence) = Sequence::decode(column, &stored) else { continue };
        let mut tail = Vec::new();
        sequence.read(sequence.len().saturating_sub(500)..u32::MAX, &mut tail);
        assert_eq!(tail.len() as u32, sequence.len().min(500));
        decoded += 1;
    }
    assert!(decoded > 200);
}

#[rstest]
#[case(&[], Some(SpillPolicy::Never))]
#[case(&["yes", "0"], Some(SpillPolicy::Never))]
#[case(&["TRUE"], Some(SpillPolicy::PerManifest(8192)))]
#[case(&["true", "0"], Some(SpillPolicy::PerSequence(0)))]
#[case(&["true", "1kB"], None)]
fn the_policy_follows_the_settings(#[case] values: &[&str], #[case] policy: Option<SpillPolicy>) {
    let keys = [SpillPolicy::SPILL_KEY, SpillPolicy::BUDGET_KEY];
    let config = keys.iter().zip(values).map(|(k, v)| (k.to_string(), v.to_string())).collect();
    assert_eq!(SpillPolicy::of(&config).ok(), policy);
}

/// Fragments 0 and 1 hold the ids 0 to 3 and 2 to 5, created at versions 10 to 13 and 20 to 23.
fn fragments(spilled: Option<LineageColumn>) -> Vec<Fragment> {
    let fragment = |id: u32| {
        let (first, created) = (u64::from(id) * 2, u64::from(id + 1) * 10);
        let bare = Fragment::new(Vec::new(), 4).unwrap().with_id(FragmentId(id));
        LineageColumn::ALL.into_iter().fold(bare, |fragment, column| {
            let start = if column == RowId { first } else { created };
            let inline = Placement::Inline(Sequence::range(start..start + 4).encode(column));
            let is_spilled = id == 1 && spilled == Some(column);
            fragment.with_lineage(column, if is_spilled { Placement::Spilled } else { inline })
        })
    };
    vec![fragment(0), fragment(1)]
}

#[rstest]
fn a_sequence_that_is_needed_has_to_be_loaded(
    #[values(RowId, CreatedAt, UpdatedAt)] column: LineageColumn,
) {
    let base = fragments(Some(column));
    let steps = |loaded: &SpilledRowLineage| {
        let carried = [Sequence::from_values(&[5, 3]), Sequence::from_values(&[9, 0])];
        let mut all = loaded.resolve_created_at(&base, &carried, 99)?;
        all.push(loaded.stamp(&base[1], [2, 0], 99)?);
        Ok(all.iter().map(Sequence::to_vec).collect::<Vec<_>>())
    };
    let mut loaded = SpilledRowLineage::default();
    assert!(matches!(steps(&loaded), Err(Error::Unsupported { .. })));
    loaded.insert(FragmentId(1), column, loaded.sequence(&fragments(None)[1], column).unwrap());
    assert_eq!(steps(&loaded), Ok(vec![vec![23, 13], vec![99, 10], vec![99, 21, 99, 23]]));
    assert!(matches!(loaded.stamp(&base[1], [4], 99), Err(Error::InvalidInput { .. })));
}
