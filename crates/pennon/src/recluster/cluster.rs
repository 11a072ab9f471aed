//! How a table remembers a clustering: each fragment has a mark in its own metadata.
//!
//! The mark commits together with the fragment, and every writer carries it along. It names the
//! files that held the key, so it lapses by itself once anyone gives the key new values in place.
//! It only steers maintenance: no answer depends on it, and one that cannot be read is no mark.

use pennon_format::FieldId;
use pennon_table::{DataFile, Fragment, Manifest};
use twox_hash::XxHash64;

const KEY: &str = "pennon:cluster";

/// The key ranges that a fragment holds, of those that one recluster made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cluster {
    pub(super) key: Vec<FieldId>,
    /// The rows that the recluster aimed to give a fragment. A merge to more would undo its work.
    pub(crate) target_rows: u64,
    /// The version that the recluster read, and which of its groups this is.
    pub(super) run: (u64, u64),
    /// The first and the last of the fragment's ranges, in key order, and how many the group has.
    pub(super) ranges: (u64, u64, u64),
}

impl Cluster {
    /// The place of `fragment` in a clustering that is worth keeping. A fragment that holds all
    /// the ranges of its group has none.
    pub(crate) fn of(manifest: &Manifest, fragment: &Fragment) -> Option<Self> {
        Self::read(manifest, fragment).filter(|Self { ranges: (first, last, all), .. }| {
            *first > 0 || last.saturating_add(1) < *all
        })
    }

    /// The mark of `fragment`, unless it has lapsed.
    pub(super) fn read(manifest: &Manifest, fragment: &Fragment) -> Option<Self> {
        let mut parts = fragment.metadata(KEY)?.split(' ');
        let mut numbers = |name: &str| -> Option<Vec<u64>> {
            let list = parts.next()?.strip_prefix(name)?;
            list.split(',').map(|number| number.parse().ok()).collect()
        };
        let key = numbers("by=")?.into_iter().map(|id| id.try_into().ok().map(FieldId));
        let key: Vec<_> = key.collect::<Option<_>>()?;
        let [target_rows] = numbers("rows=")?.try_into().ok()?;
        let run = <[u64; 2]>::try_from(numbers("run=")?).ok()?.into();
        let ranges = <[u64; 3]>::try_from(numbers("ranges=")?).ok()?.into();
        let exists = |id: &FieldId| manifest.schema().walk().any(|field| field.id == *id);
        let holds = numbers("files=")? == [files_of(fragment, &key)] && key.iter().all(exists);
        holds.then_some(Self { key, target_rows, run, ranges })
    }

    /// The place of a fragment with the rows of both, if their ranges are neighbours.
    pub(crate) fn join(&self, other: &Self) -> Option<Self> {
        let ((first, last, all), (next, end, _)) = (self.ranges, other.ranges);
        let touch = next <= last.saturating_add(1) && first <= end.saturating_add(1);
        (touch && (&self.key, self.run) == (&other.key, other.run))
            .then(|| Self { ranges: (first.min(next), last.max(end), all), ..self.clone() })
    }

    /// `fragment` with this mark. It must have its files by now.
    pub(crate) fn mark(&self, fragment: &Fragment) -> Fragment {
        let Self { key, target_rows, run: (version, group), ranges: (first, last, all) } = self;
        let by = Vec::from_iter(key.iter().map(|id| id.0.to_string())).join(",");
        let files = files_of(fragment, key);
        let mark = format!(
            "by={by} rows={target_rows} run={version},{group} ranges={first},{last},{all} \
             files={files}"
        );
        fragment.with_metadata(KEY, &mark)
    }
}

/// A hash of the names of the files and overlays that hold any of `fields`.
pub(super) fn files_of(fragment: &Fragment, fields: &[FieldId]) -> u64 {
    let holds = |file: &&DataFile| fields.iter().any(|id| file.columns().fields().contains(id));
    let files = fragment.all_files().filter(holds);
    files.fold(0, |hash, file| XxHash64::oneshot(hash, file.path().as_bytes())) >> 32
}
