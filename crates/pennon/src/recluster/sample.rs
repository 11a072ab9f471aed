//! Reads the key of one row from each of many equal stretches of the rows to move.

use std::ops::Range;

use twox_hash::XxHash64;

use super::key::Key;
use super::ranges::Point;
use crate::{Dataset, Result};

/// The rows read for each range. With the most, a range's size is typically off by 4%; the least
/// keep it under twice the target all the same.
const ROWS_PER_RANGE: Range<u64> = 48..512;
const FEWEST_ROWS: u64 = 8192;
/// The rows that tell how wide the key is.
const TRIAL_ROWS: u64 = 64;
/// What a point takes beside its key.
const POINT_BYTES: u64 = 48;

/// At least one point for each of `ranges`, from the table's live rows in `spans`, which have at
/// least as many. The same rows always give the same sample.
pub(super) async fn sample(
    table: &Dataset,
    key: &Key,
    spans: &[Range<u64>],
    ranges: u64,
    budget: u64,
) -> Result<Vec<Point>> {
    let read = |rows: &[u64]| table.take(rows).columns(&key.paths).batches();
    let trial = read(&positions(spans, TRIAL_ROWS)).await?;
    let bytes = trial.iter().map(|batch| batch.get_array_memory_size() as u64).sum::<u64>();
    let width = bytes / TRIAL_ROWS + POINT_BYTES;
    let wanted = (ROWS_PER_RANGE.end * ranges).max(FEWEST_ROWS);
    let positions =
        positions(spans, wanted.min(budget / 2 / width).max(ROWS_PER_RANGE.start * ranges));

    let mut sample = Vec::with_capacity(positions.len());
    for chunk in positions.chunks((budget / 4 / width).max(TRIAL_ROWS) as usize) {
        for batch in read(chunk).await? {
            let (keys, positions) = (key.of(&batch)?, &positions[sample.len()..]);
            let point = |(key, &position): (&[u8], _)| Point { key: key.into(), position };
            sample.extend(keys.iter().zip(positions).map(point));
        }
    }
    Ok(sample)
}

/// `count` rows, or all if there are fewer. Each is at a scattered place in its stretch, since
/// keys often repeat with a period.
fn positions(spans: &[Range<u64>], count: u64) -> Vec<u64> {
    let rows: u64 = spans.iter().map(|span| span.end - span.start).sum();
    let (count, mut span, mut passed) = (count.min(rows), 0, 0);
    let start = |stretch: u64| (u128::from(stretch) * u128::from(rows) / u128::from(count)) as u64;
    let position = |stretch: u64| {
        let (first, scatter) = (start(stretch), XxHash64::oneshot(0, &stretch.to_le_bytes()));
        let row = first + scatter % (start(stretch + 1) - first);
        while row - passed >= spans[span].end - spans[span].start {
            (passed, span) = (passed + spans[span].end - spans[span].start, span + 1);
        }
        spans[span].start + row - passed
    };
    (0..count).map(position).collect()
}
