//! Counts the occurrences of one label.

/// Labels that are counted in 16-bit lanes before the lanes are summed.
const STRETCH: usize = 1 << 15;

/// How many of `labels` are `label`, with AVX2 where the processor has it.
#[inline]
pub(super) fn count(labels: &[u16], label: u16) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor was just found to have AVX2.
        return unsafe { count_avx2(labels, label) };
    }
    count_portable(labels, label)
}

/// Like [`count`], with only the instructions that the build may assume. Sums of 16 bits let the
/// compiler fill whatever vectors those have.
fn count_portable(labels: &[u16], label: u16) -> u32 {
    let within =
        |stretch: &[u16]| stretch.iter().map(|&each| u16::from(each == label)).sum::<u16>();
    labels.chunks(STRETCH).map(|stretch| u32::from(within(stretch))).sum()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn count_avx2(labels: &[u16], label: u16) -> u32 {
    use std::arch::x86_64::*;

    let wanted = _mm256_set1_epi16(label as i16);
    let equal = |lanes: &[u16]| {
        let lanes: &[u16; 16] = lanes.first_chunk().expect("a group has two vectors");
        // SAFETY: `lanes` is 32 bytes long, and the load needs no alignment.
        _mm256_cmpeq_epi16(unsafe { _mm256_loadu_si256(lanes.as_ptr().cast()) }, wanted)
    };
    let (groups, rest) = labels.as_chunks::<32>();
    let mut total = count_portable(rest, label);
    for stretch in groups.chunks(STRETCH / 32) {
        let mut sums = _mm256_setzero_si256();
        for group in stretch {
            // A lane that matches is -1.
            sums = _mm256_sub_epi16(sums, _mm256_add_epi16(equal(group), equal(&group[16..])));
        }
        let mut lanes = [0u16; 16];
        // SAFETY: `lanes` is 32 bytes long, and the store needs no alignment.
        unsafe { _mm256_storeu_si256(lanes.as_mut_ptr().cast(), sums) };
        total += u32::from(lanes.iter().sum::<u16>());
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_counts_agree_with_a_filter() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mixed: Vec<u16> = (0..70_000).map(|_| [0, 1, 256, u16::MAX][rng.usize(..4)]).collect();
        for labels in [mixed, vec![u16::MAX; 70_000]] {
            for len in (0..100).chain([STRETCH - 1, STRETCH, STRETCH + 33, 65_536, 69_990]) {
                let labels = &labels[len % 7..][..len];
                for label in [0, 1, 2, u16::MAX] {
                    let expected = labels.iter().filter(|&&each| each == label).count() as u32;
                    assert_eq!(count(labels, label), expected, "{label} in {len}");
                    assert_eq!(count_portable(labels, label), expected, "{label} in {len}");
                }
            }
        }
    }
}
