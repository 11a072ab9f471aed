//! Sequences of row ids and of versions. An input is a byte for the column, and the message.

use pennon_table::{LineageColumn, Manifest, Placement, Sequence};
use pennon_testkit::Rng;

use crate::tables::TABLES;
use crate::{Mutator, Target};

pub(crate) const TARGET: Target = Target { name: "lineage", seeds, mutate, run };

fn seeds() -> Vec<Vec<u8>> {
    let (rng, mut seeds) = (&mut Rng::with_seed(1), Vec::new());
    for (tag, column) in (0..).zip(LineageColumn::ALL) {
        for step in [1, 2, 9, 300, 1 << 20, 1 << 40] {
            let rise =
                |value: &u64| Some(value + if rng.u8(..4) > 0 { 1 } else { rng.u64(1..=step) });
            let mut values = Vec::from_iter(std::iter::successors(Some(7), rise).take(90));
            for shuffled in [0, 20] {
                rng.shuffle(&mut values[..shuffled]);
                seeds.push([&[tag], &Sequence::from_values(&values).encode(column)[..]].concat());
            }
        }
        for table in &*TABLES {
            for fragment in Manifest::decode(table.manifest().1.clone()).unwrap().fragments() {
                if let Placement::Inline(stored) = fragment.lineage(column) {
                    seeds.push([&[tag], &stored[..]].concat());
                }
            }
        }
    }
    seeds
}

fn mutate(mutator: &mut Mutator<'_>, input: &mut Vec<u8>) {
    let mut message = input.split_off(input.len().min(1));
    mutator.message(&mut message);
    input.extend(message);
}

fn run(input: &[u8]) -> bool {
    let Some((&tag, stored)) = input.split_first() else { return false };
    let column = LineageColumn::ALL[usize::from(tag) % 3];
    let Ok(sequence) = Sequence::decode(column, stored) else { return false };
    let (len, mut values) = (sequence.len(), Vec::new());
    let last = len.saturating_sub(300)..len;
    sequence.read(last.clone(), &mut values);
    assert_eq!(values, Vec::from_iter(last.clone().map(|offset| sequence.get(offset).unwrap())));
    assert_eq!(sequence.get(len), None);
    if let Some((least, most)) = sequence.bounds(last) {
        assert!(values.iter().all(|value| (least..=most).contains(value)));
    }
    // A few bytes may stand for billions of rows.
    if len < 20_000 {
        let all = sequence.to_vec();
        assert!(sequence.iter().eq(all.iter().copied()));
        assert_eq!(Sequence::decode(column, &sequence.encode(column)).unwrap().to_vec(), all);
        values.sort_unstable();
        values.dedup();
        let mut found = 0;
        sequence.find(&values, |wanted, offset| {
            assert_eq!(values[wanted], all[offset as usize]);
            found += 1;
        });
        assert_eq!(found, all.iter().filter(|value| values.binary_search(value).is_ok()).count());
        assert_eq!(sequence.with_value_at((0..len).step_by(7), 3).len(), len);
    }
    true
}
