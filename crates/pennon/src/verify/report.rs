//! What a verification has found.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use pennon_format::FragmentId;

use crate::FileKind;

/// The result of a [`Verify`](super::Verify). Paths start at the table's root, and are whole for
/// files under another base.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// The versions that were checked, ascending.
    pub versions: Vec<u64>,
    /// The newest version, up to those checked, whose manifest, data and deletions are all intact.
    /// Its indexes may be damaged, since they can be built again.
    pub newest_intact_version: Option<u64>,
    /// One entry for each damaged or missing file, by path.
    pub damaged: Vec<Damage>,
    /// The files from other writers. They were decoded, but a changed value in one goes unnoticed.
    pub without_checksums: Vec<String>,
    /// What pennon cannot read, each as a path and the reason.
    pub unchecked: Vec<String>,
    /// The files that were checked.
    pub files: u64,
    /// The size of those files.
    pub bytes: u64,
}

impl Verification {
    /// Whether no damage was found.
    pub fn is_intact(&self) -> bool {
        self.damaged.is_empty()
    }
}

/// A file that is damaged or missing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: String,
    /// What it holds.
    pub kind: FileKind,
    /// Whether it is not there at all.
    pub missing: bool,
    /// The place of its first fault, and what is wrong there.
    pub cause: String,
    /// The checked versions that the damage affects, ascending.
    pub versions: Vec<u64>,
    /// The index that it belongs to.
    pub index: Option<String>,
    /// The cells that cannot be read. There are none if no value is lost, or if a manifest is.
    pub rows: Vec<DamagedRows>,
}

/// Some rows of some columns. The first and the last row cannot be read, and perhaps those between.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DamagedRows {
    /// The fragment.
    pub fragment: FragmentId,
    /// The top-level columns, or none if it concerns whole rows.
    pub columns: Vec<String>,
    /// The physical offsets in the fragment, which count deleted rows too.
    pub offsets: Range<u64>,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.cause)
    }
}

impl Damage {
    /// Whether a version that has this damage is not intact.
    pub(super) fn harms_rows(&self) -> bool {
        matches!(self.kind, FileKind::Manifest | FileKind::Data | FileKind::Deletions)
    }
}

/// Gathers damage by file.
#[derive(Default)]
pub(super) struct Findings(BTreeMap<String, Damage>);

impl Findings {
    /// Versions come newest first.
    pub(super) fn add(&mut self, version: Option<u64>, found: Vec<Damage>) {
        for mut damage in found {
            let rows = std::mem::take(&mut damage.rows);
            let known = self.0.entry(damage.path.clone()).or_insert(damage);
            let version = version.filter(|version| known.versions.last() != Some(version));
            known.versions.extend(version);
            rows.into_iter().for_each(|rows| merge(&mut known.rows, rows));
        }
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub(super) fn into_vec(self) -> Vec<Damage> {
        let in_order = |mut damage: Damage| {
            damage.versions.reverse();
            damage.rows.sort_by_key(|rows| (rows.fragment, rows.offsets.start, rows.offsets.end));
            damage
        };
        self.0.into_values().map(in_order).collect()
    }
}

/// Columns that have lost the same rows share an entry.
fn merge(all: &mut Vec<DamagedRows>, new: DamagedRows) {
    let place = (new.fragment, &new.offsets);
    let Some(known) = all.iter_mut().find(|known| (known.fragment, &known.offsets) == place) else {
        return all.push(new);
    };
    for column in new.columns {
        if !known.columns.contains(&column) {
            known.columns.push(column);
        }
    }
}
