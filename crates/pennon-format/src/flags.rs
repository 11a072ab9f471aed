//! The two words in which a manifest says what its readers and writers must understand.

use crate::{Error, Result, ensure_intact};

/// One bit of the feature flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// A fragment has deleted rows.
    Deletions = 0,
    /// Rows keep their ids for life.
    StableRowIds = 1,
    /// An obsolete way to say that the files are of version 2.
    V2Files = 2,
    /// The table has config entries.
    Config = 3,
    /// Some files lie outside the root.
    BasePaths = 4,
    /// This commit wrote no `.txn` file.
    NoTransactionFile = 5,
    /// A fragment has overlay files.
    Overlays = 6,
    /// An index holds covering fields.
    CoveringIndexes = 7,
    /// The data files differ in version.
    MixedFileVersions = 8,
    /// Stable row ids together with a fragment reuse index.
    FragmentReuseWithStableRowIds = 9,
    /// The fragment reuse history is tagged.
    TaggedFragmentReuse = 10,
    /// A fragment keeps row lineage in hidden columns.
    SpilledLineage = 11,
    /// The fragments are in a tree, not in the manifest.
    FragmentTree = 12,
    /// An index lists its key and covering fields apart.
    IndependentCoveringFields = 13,
    /// Blob values lie in `_blobs/`.
    ManagedBlobs = 14,
    /// Field ids are never reused.
    PermanentFieldIds = 15,
    /// Data files hold seeds for zone statistics.
    ZoneSeeds = 16,
    /// Clustering, or metadata on fragments or indexes.
    Clustering = 17,
    /// A table with stable row ids has an index that stores addresses.
    AddressKeyedIndexes = 18,
    /// A deletion bitmap lies in the manifest.
    InlineDeletions = 19,
    /// An index has fragment aliases of its own.
    FragmentAliases = 20,
    /// A deletion file has an explicit path.
    DeletionPaths = 21,
}

/// The features that pennon knows and can neither read nor write.
const UNSUPPORTED: [(Feature, &str); 3] = [
    (Feature::FragmentReuseWithStableRowIds, "fragment reuse with stable row ids"),
    (Feature::FragmentTree, "a fragment tree"),
    (Feature::FragmentAliases, "index-local fragment aliases"),
];
/// The features that are set in both words or in neither.
const PAIRED: [Feature; 4] = [
    Feature::MixedFileVersions,
    Feature::TaggedFragmentReuse,
    Feature::ManagedBlobs,
    Feature::ZoneSeeds,
];
const KNOWN: u64 = (Feature::DeletionPaths.mask() << 1) - 1;

impl Feature {
    /// The word in which only this bit is set.
    pub const fn mask(self) -> u64 {
        1 << self as u32
    }
}

/// A manifest's feature flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FeatureFlags {
    /// What a reader must understand.
    pub reader: u64,
    /// What a writer must understand besides.
    pub writer: u64,
}

impl FeatureFlags {
    /// Whether either word has `feature`.
    pub fn has(self, feature: Feature) -> bool {
        (self.reader | self.writer) & feature.mask() != 0
    }

    /// Sets `feature` in the words in which it belongs.
    pub fn set(&mut self, feature: Feature) {
        use Feature::*;
        self.writer |= feature.mask();
        if !matches!(
            feature,
            Config | NoTransactionFile | PermanentFieldIds | Clustering | AddressKeyedIndexes
        ) {
            self.reader |= feature.mask();
        }
    }

    /// Refuses, naming the bit, a version that pennon would read wrongly.
    pub fn check_readable(self) -> Result<()> {
        refuse(self.reader, "reader", "read")?;
        for feature in PAIRED {
            ensure_intact!(
                (self.reader ^ self.writer) & feature.mask() == 0,
                "feature flag bit {} is set for only one of readers and writers",
                feature as u32
            );
        }
        Ok(())
    }

    /// Refuses, naming the bit, a version that pennon cannot commit onto.
    pub fn check_writable(self) -> Result<()> {
        self.check_readable()?;
        refuse(self.writer, "writer", "write to")
    }
}

fn refuse(word: u64, whose: &str, verb: &str) -> Result<()> {
    let named = UNSUPPORTED.iter().find(|(feature, _)| word & feature.mask() != 0);
    let (bit, what) = match named {
        Some(&(feature, what)) => (feature as u32, what),
        None if word & !KNOWN != 0 => ((word & !KNOWN).trailing_zeros(), "an unknown feature"),
        None => return Ok(()),
    };
    Err(Error::unsupported(format_args!(
        "pennon cannot {verb} this table: it uses {what}, which is not supported \
         ({whose} feature flag {}, bit {bit})",
        1u64 << bit
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_name_the_bit() {
        for bit in 0..64 {
            let both = FeatureFlags { reader: 1 << bit, writer: 1 << bit };
            let unreadable = matches!(bit, 9 | 12 | 20 | 22..);
            assert_eq!(both.check_readable().is_err(), unreadable, "bit {bit}");
            assert_eq!(both.check_writable().is_err(), unreadable, "bit {bit}");
            if let Err(error) = both.check_writable() {
                assert!(matches!(error, Error::Unsupported { .. }));
                assert!(error.to_string().contains(&format!("{}, bit {bit})", 1u64 << bit)));
            }
        }
    }

    #[test]
    fn an_unknown_writer_bit_leaves_the_table_readable() {
        let flags = FeatureFlags { reader: 0, writer: 1 << 40 };
        assert!(flags.check_readable().is_ok() && flags.check_writable().is_err());
    }

    #[test]
    fn half_a_pair_is_damage() {
        let flags = FeatureFlags { reader: 0, writer: Feature::MixedFileVersions.mask() };
        assert!(matches!(flags.check_readable(), Err(Error::Corrupt { .. })));
    }
}
