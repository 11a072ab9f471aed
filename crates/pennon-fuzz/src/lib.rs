//! Fuzz targets. Checksums are ignored, so that changed bytes reach the parsers behind them.
//!
//! Any input may give an error. A panic, an invalid array and a huge allocation are faults.

mod memory;
mod mutate;
mod tables;
mod targets;

pub use mutate::Mutator;
use targets::{file, filter, ledger, lineage, stored};

/// One kind of input, and all that is done with it.
pub struct Target {
    /// Also the name of its folder of regression inputs.
    pub name: &'static str,
    /// Inputs that are sound.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Changes an input in a way that keeps most of its structure.
    pub mutate: fn(&mut Mutator<'_>, &mut Vec<u8>),
    /// Whether the input was accepted.
    run: fn(&[u8]) -> bool,
}

/// All targets.
pub const TARGETS: [Target; 7] = [
    file::TARGET,
    stored::MANIFEST,
    lineage::TARGET,
    ledger::TARGET,
    stored::ROW_MAP,
    stored::INDEX,
    filter::TARGET,
];

impl Target {
    /// The target of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    /// Tries one input, and tells whether it was accepted.
    pub fn run(&self, input: &[u8]) -> bool {
        pennon_format::probe::ignore_checksums();
        (self.run)(input)
    }
}
