//! Thins old history out to one version in each interval of time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

/// Of the versions that are older than `older_than`, one in each `interval` stays.
#[derive(Clone, Copy, Debug)]
pub(super) struct Band {
    pub(super) interval: Duration,
    pub(super) older_than: Duration,
}

/// The versions that are not the newest of their interval, in the oldest band that they fall in.
pub(super) fn surplus(
    bands: &[Band],
    now: SystemTime,
    versions: impl IntoIterator<Item = (SystemTime, u64)>,
) -> BTreeSet<u64> {
    let (mut newest, mut surplus) = (BTreeMap::new(), BTreeSet::new());
    for version @ (time, _) in versions {
        let age = now.duration_since(time).unwrap_or_default();
        let reached = bands.iter().filter(|band| age > band.older_than);
        let Some(band) = reached.max_by_key(|band| band.older_than) else { continue };
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let interval = (band.older_than, since_1970.as_nanos() / band.interval.as_nanos());
        let kept = newest.entry(interval).or_insert(version);
        if *kept != version {
            surplus.insert(version.min(*kept).1);
            *kept = version.max(*kept);
        }
    }
    surplus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_of_each_interval_stays_in_each_band() {
        let seconds = Duration::from_secs;
        let at = |second| SystemTime::UNIX_EPOCH + seconds(second);
        let band = |interval, age| Band { interval: seconds(interval), older_than: seconds(age) };
        // Version 3 has a clock that is behind, and 6 and 7 tie. The last two are in no band.
        let times = [10, 90, 50, 110, 795, 805, 805, 812, 900, 901];
        let versions = times.into_iter().map(at).zip(1..);
        let gone = surplus(&[band(10, 100), band(100, 500)], at(1000), versions);
        assert_eq!(gone, [1, 3, 6].into());
    }
}
