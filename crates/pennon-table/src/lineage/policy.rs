//! When a sequence leaves the manifest.

use std::collections::BTreeMap;

use pennon_format::{Error, Result};

/// The inline lineage of a whole manifest, unless the user sets a budget.
const MANIFEST_BUDGET: usize = 8 << 10;
/// About what a carrier's entry takes in the manifest: spilling less than this gains nothing.
const CARRIER_ENTRY: usize = 96;

/// What a table's settings say about spilling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpillPolicy {
    /// New lineage stays inline at any size.
    Never,
    /// A sequence spills if its inline form has more bytes than this.
    PerSequence(usize),
    /// Sequences spill, longest first, while the manifest's inline lineage has more bytes than this.
    PerManifest(usize),
}

impl SpillPolicy {
    /// The setting that turns spilling on.
    pub(crate) const SPILL_KEY: &str = "lance.row_lineage.spill";
    /// The setting that gives each sequence a budget in bytes.
    pub(crate) const BUDGET_KEY: &str = "lance.row_lineage.inline_max_bytes";

    /// The policy of a table with these settings.
    pub fn of(config: &BTreeMap<String, String>) -> Result<Self> {
        if !config.get(Self::SPILL_KEY).is_some_and(|on| on.eq_ignore_ascii_case("true")) {
            return Ok(Self::Never);
        }
        let Some(budget) = config.get(Self::BUDGET_KEY) else {
            return Ok(Self::PerManifest(MANIFEST_BUDGET));
        };
        budget.parse().map(Self::PerSequence).map_err(|_| {
            let key = Self::BUDGET_KEY;
            Error::invalid(format_args!("{key} must be a number of bytes, not {budget:?}"))
        })
    }

    /// Whether a sequence of this many inline bytes is worth a hidden column in a data file that
    /// is being written anyway, as in a compaction.
    pub fn spills(self, inline_bytes: usize) -> bool {
        match self {
            Self::Never => false,
            Self::PerSequence(budget) => inline_bytes > budget,
            Self::PerManifest(_) => inline_bytes > CARRIER_ENTRY,
        }
    }
}
