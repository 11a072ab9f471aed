//! A compaction's settings: the caller's, or else the table's, or else the defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use pennon_format::{FileVersion, FragmentId};

use crate::write::Limits;
use crate::{Dataset, Error, Result};

/// How a compaction makes its files. As text, these have pylance's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompactionMode {
    /// `reencode`: decodes the rows and encodes them again, in full pages.
    #[default]
    Reencode,
    /// `try_binary_copy`: copies pages as they are in each task that allows it.
    TryBinaryCopy,
    /// `force_binary_copy`: copies pages, and refuses a plan with a task that does not allow it.
    ForceBinaryCopy,
}

impl FromStr for CompactionMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_ascii_lowercase() {
            "reencode" => Ok(Self::Reencode),
            "try_binary_copy" => Ok(Self::TryBinaryCopy),
            "force_binary_copy" => Ok(Self::ForceBinaryCopy),
            _ => Err(Error::invalid(format_args!(
                "compaction_mode must be reencode, try_binary_copy or force_binary_copy, not \
                 {name:?}"
            ))),
        }
    }
}

/// What the caller set, under the names of the table's settings.
#[derive(Clone, Debug, Default)]
pub(super) struct Options {
    pub(super) target_rows_per_fragment: Option<u64>,
    pub(super) max_bytes_per_file: Option<u64>,
    pub(super) min_bytes_per_file: Option<u64>,
    pub(super) materialize_deletions: Option<bool>,
    pub(super) materialize_deletions_threshold: Option<f64>,
    pub(super) max_overlays_per_fragment: Option<usize>,
    pub(super) max_source_fragments: Option<u64>,
    pub(super) max_source_rows: Option<u64>,
    pub(super) max_source_bytes: Option<u64>,
    pub(super) data_storage_version: Option<FileVersion>,
    pub(super) defer_index_remap: Option<bool>,
    pub(super) compaction_mode: Option<CompactionMode>,
    pub(super) soft_budget: Option<bool>,
    pub(super) excluded: BTreeSet<FragmentId>,
}

pub(super) struct Settings {
    pub(super) target_rows: u64,
    pub(super) max_bytes: u64,
    pub(super) min_bytes: u64,
    /// The share of deleted rows that a fragment may have.
    pub(super) tolerated_deletions: f64,
    pub(super) max_overlays: usize,
    /// The fragments, rows and bytes that one plan may read.
    pub(super) budget: [u64; 3],
    /// Whether the first task may exceed it.
    pub(super) soft_budget: bool,
    pub(super) file_version: FileVersion,
    pub(super) defer_remap: bool,
    pub(super) mode: CompactionMode,
}

impl Options {
    pub(super) fn settle(&self, table: &Dataset) -> Result<Settings> {
        macro_rules! setting {
            ($name:ident, $default:expr) => {
                setting(self.$name, table.config(), stringify!($name))?.unwrap_or($default)
            };
        }
        macro_rules! positive {
            ($name:ident, $default:expr) => {
                match setting!($name, $default) {
                    0 => {
                        return Err(Error::invalid(concat!(
                            stringify!($name),
                            " must be at least 1"
                        )))
                    }
                    value => value,
                }
            };
        }
        let max_bytes = positive!(max_bytes_per_file, Limits::default().bytes);
        let min_bytes = positive!(min_bytes_per_file, max_bytes - max_bytes / 20);
        if min_bytes > max_bytes {
            return Err(Error::invalid("min_bytes_per_file must not be over max_bytes_per_file"));
        }
        let threshold = setting!(materialize_deletions_threshold, 0.1);
        if threshold.is_nan() || threshold < 0.0 {
            return Err(Error::invalid("materialize_deletions_threshold must be 0 or more"));
        }
        let given = self.soft_budget.map(|soft| String::from(if soft { "soft" } else { "hard" }));
        let soft_budget = match setting(given, table.config(), "source_budget_mode")?.as_deref() {
            None | Some("hard") => false,
            Some("soft") => true,
            Some(_) => return Err(Error::invalid("source_budget_mode must be hard or soft")),
        };
        Ok(Settings {
            target_rows: positive!(target_rows_per_fragment, Limits::default().rows),
            max_bytes,
            min_bytes,
            tolerated_deletions: if setting!(materialize_deletions, true) {
                threshold
            } else {
                1.0
            },
            max_overlays: setting!(max_overlays_per_fragment, 10),
            budget: [
                positive!(max_source_fragments, u64::MAX),
                positive!(max_source_rows, u64::MAX),
                positive!(max_source_bytes, u64::MAX),
            ],
            file_version: setting!(data_storage_version, table.file_version()),
            soft_budget,
            defer_remap: setting!(defer_index_remap, false),
            mode: setting!(compaction_mode, CompactionMode::default()),
        })
    }
}

fn setting<T: FromStr>(
    given: Option<T>,
    config: &BTreeMap<String, String>,
    name: &str,
) -> Result<Option<T>> {
    let key = format!("lance.compaction.{name}");
    let Some(text) = config.get(&key).filter(|_| given.is_none()) else { return Ok(given) };
    let wrong = |_| Error::invalid(format_args!("the table's setting {key} cannot be {text:?}"));
    text.to_ascii_lowercase().parse().map(Some).map_err(wrong)
}
