//! Sets of ids, and their stored form.

use std::collections::BTreeSet;

use fastrand::Rng;
use pennon_index::RowSet;

/// The stored set of every row of each of `fragments`.
pub fn whole(fragments: std::ops::Range<u32>) -> Vec<u8> {
    let count = [fragments.len() as u32].into_iter();
    count.chain(fragments.flat_map(|high| [high, 0])).flat_map(u32::to_le_bytes).collect()
}

#[test]
fn sets_behave_like_plain_ones() {
    let mut rng = Rng::with_seed(1);
    let mut draw = || {
        let (len, spread) = (rng.usize(..400), 1u32 << rng.u32(..32));
        let base = [0, u32::MAX - spread][rng.usize(..2)];
        let id = |_| rng.u64(..3) << 32 | u64::from(base + rng.u32(..=spread));
        let ids: Vec<_> = (0..len).map(id).collect();
        (RowSet::from(ids.clone()), BTreeSet::from_iter(ids))
    };
    for _ in 0..60 {
        let ((a, plain_a), (b, plain_b)) = (draw(), draw());
        for (set, plain) in [
            (&a | &b, &plain_a | &plain_b),
            (&a & &b, &plain_a & &plain_b),
            (&a - &b, &plain_a - &plain_b),
            (RowSet::union([&a, &b]), &plain_a | &plain_b),
            (RowSet::decode(&a.encode()).unwrap(), plain_a.clone()),
        ] {
            assert_eq!((set.len(), set.is_empty()), (plain.len() as u64, plain.is_empty()));
            assert!(set.iter().eq(plain));
        }
    }
}

/// As bitmaps of their own, these would take hundreds of gigabytes.
#[test]
fn a_length_of_zero_is_every_row_and_takes_no_memory() {
    let stored = whole(0..100_000);
    let (all, some) = (RowSet::decode(&stored).unwrap(), RowSet::from(vec![5, 9 << 32]));
    assert_eq!(all.len(), 100_000 << 32);
    assert!(all.contains(7 << 32 | 0xffff_ffff) && !all.contains(100_000 << 32));
    assert_eq!(&all & &some, some);
    assert!((&some - &all).is_empty());
    assert_eq!((&all - &some).len(), all.len() - 2);
    assert_eq!((&some | &all).encode(), stored);
    assert_eq!(RowSet::union([&some, &all]).encode(), stored);
}

#[test]
fn damaged_sets_are_errors() {
    let stored = RowSet::from(vec![1, 2, 70_000, 3 << 32]).encode();
    for len in 0..stored.len() {
        assert!(RowSet::decode(&stored[..len]).is_err(), "{len} bytes");
    }
    assert!(RowSet::decode(&[&stored[..], &[0]].concat()).is_err());
    assert!(RowSet::decode(&[0xff; 4]).is_err());
    for at in 0..stored.len() {
        let mut damaged = stored.clone();
        damaged[at] ^= 0xff;
        assert!(RowSet::decode(&damaged).ok().is_none_or(|set| set.len() == 4), "byte {at}");
    }
}
