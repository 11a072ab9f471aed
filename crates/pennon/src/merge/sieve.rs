//! Rules out most words that are not in a set, at a fraction of a hash table's cost.

/// A set whose words lie no farther apart than this on average gets a bit for each in its range,
/// as far as those stay in the processor's cache. Ids mostly do (`upsert` in `benches/compare`).
const MOST_SPACING: u64 = 1 << 10;
const MOST_RANGE: u64 = 1 << 24;

pub(super) struct Sieve {
    bits: Vec<u64>,
    /// The word of the first bit, if bits stand for neighbouring words. Otherwise they are hashed,
    /// with 16 to 32 for each word of the set.
    lowest: Option<u64>,
}

impl Sieve {
    pub(super) fn of(set: impl ExactSizeIterator<Item = u64> + Clone) -> Self {
        let lowest = set.clone().min().unwrap_or(0);
        let range = set.clone().max().unwrap_or(0) - lowest;
        let lowest = (range < MOST_RANGE.min(MOST_SPACING * set.len() as u64)).then_some(lowest);
        let len = lowest.map_or((set.len() / 4).next_power_of_two(), |_| range as usize / 64 + 1);
        let mut bits = vec![0; len];
        for word in set {
            let bit = lowest.map_or_else(|| hashed(word, len), |lowest| word - lowest);
            bits[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        Self { bits, lowest }
    }

    /// The places of the `words` that may be in the set.
    pub(super) fn passing(&self, words: &[u64]) -> Vec<u32> {
        let (bits, numbered) = (&self.bits[..], (0..).zip(words));
        if let Some(lowest) = self.lowest {
            let is_set = |bit: u64| {
                let at = usize::try_from(bit / 64).unwrap_or(usize::MAX);
                bits.get(at).is_some_and(|bits| bits >> (bit % 64) & 1 == 1)
            };
            let found = numbered.filter(|(_, word)| is_set(word.wrapping_sub(lowest)));
            return found.map(|(number, _)| number).collect();
        }
        // Words pass by chance, so no branch depends on one.
        let (mut passed, mut count) = (vec![0; words.len()], 0);
        for (number, &word) in numbered {
            let bit = hashed(word, bits.len());
            passed[count] = number;
            count += (bits[(bit / 64) as usize] >> (bit % 64) & 1) as usize;
        }
        passed.truncate(count);
        passed
    }
}

/// One of the bits in `len` words, which is a power of two.
fn hashed(word: u64, len: usize) -> u64 {
    let hash = word.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (hash >> 32 & (len as u64 - 1)) << 6 | hash >> 58
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_of_a_set_passes_and_little_else() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (range, most_others) in [(1 << 16, 0), (1 << 40, 400)] {
            for lowest in [0, 1 << 50, u64::MAX - 2 * range] {
                let mut draw = |odd| lowest.wrapping_add(2 * rng.u64(..range) + odd);
                let set = Vec::from_iter((0..1000).map(|_| draw(0)));
                let mut others = Vec::from_iter((0..4000).map(|_| draw(1)));
                others.extend([lowest.wrapping_sub(1), lowest + 2 * range]);
                let sieve = Sieve::of(set.iter().copied());
                assert_eq!(sieve.passing(&set), Vec::from_iter(0..1000));
                assert!(sieve.passing(&others).len() <= most_others, "{range} from {lowest}");
            }
        }
        assert!(Sieve::of([].into_iter()).passing(&[0, 1]).is_empty());
    }
}
