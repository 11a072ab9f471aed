//! Applies a transaction to a version, giving the next version.
//!
//! The next version starts as a copy of its base, so whatever an operation does not change is
//! carried. Each operation is one method, and `finish` then derives what follows from the content.
//!
//! Engines assemble operations themselves, so each method refuses what would leave the table
//! unreadable or wrong, as far as the manifest can tell.

mod add;
mod columns;
mod coverage;
mod rewrite;
mod rows;
mod schema;

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use foldhash::HashSet;
use pennon_format::pb::table::{self as pb, manifest};
use pennon_format::{Error, Feature, FeatureFlags, FieldId, FileVersion, FragmentId, Result};

use super::{Fragment, Manifest};
use crate::{IndexCheck, Operation, SpilledRowLineage, Transaction, checksum, layout};

/// Returns [`Error::InvalidInput`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(pennon_format::Error::invalid(format_args!($($message)+)));
        }
    };
}
use require;

/// pennon's version as a manifest spells it: three numbers and no suffix.
const VERSION: &str = concat!(
    env!("CARGO_PKG_VERSION_MAJOR"),
    ".",
    env!("CARGO_PKG_VERSION_MINOR"),
    ".",
    env!("CARGO_PKG_VERSION_PATCH")
);
/// A larger transaction is left to its `.txn` file, since each open reads the whole manifest.
const MAX_INLINE_TRANSACTION: usize = 20 << 20;
/// The features that every later version has too.
const STICKY: [Feature; 6] = [
    Feature::TaggedFragmentReuse,
    Feature::StableRowIds,
    Feature::MixedFileVersions,
    Feature::ManagedBlobs,
    Feature::PermanentFieldIds,
    Feature::ZoneSeeds,
];
/// The features that last as long as the index entries that need them.
const OF_INDEXES: [Feature; 4] = [
    Feature::CoveringIndexes,
    Feature::IndependentCoveringFields,
    Feature::Clustering,
    Feature::AddressKeyedIndexes,
];

/// All that [`build_manifest`] needs besides the base and the transaction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ManifestBuildConfig {
    /// The time of the commit.
    pub timestamp: SystemTime,
    /// Whether a new table gets stable row ids. A table that exists stays as it is.
    pub stable_row_ids: bool,
    /// The table's file version after an overwrite. By default that of the new files, or else the
    /// one it had.
    pub file_version: Option<FileVersion>,
    /// The base's spilled sequences that an `Update` or a `DataOverlay` needs. If one is missing
    /// the build fails with [`Error::Unsupported`].
    pub spilled_row_lineage: SpilledRowLineage,
    /// The version that a `Restore` names.
    pub restored: Option<Arc<Manifest>>,
    /// The base's [`external_file`](crate::FragReuseLedger::external_file), for an operation that
    /// [needs the history](Operation::needs_history).
    pub external_history: Option<Bytes>,
}

impl ManifestBuildConfig {
    /// The defaults, for a commit at `timestamp`.
    pub fn new(timestamp: SystemTime) -> Self {
        let (stable_row_ids, file_version, spilled_row_lineage, restored) = Default::default();
        Self {
            timestamp,
            stable_row_ids,
            file_version,
            spilled_row_lineage,
            restored,
            external_history: None,
        }
    }
}

/// The version after `base`, or version 1 without one.
///
/// `base` is the latest version, and the transaction has passed a
/// [`ConflictCheck`](crate::ConflictCheck) up to it. The result names
/// [`Transaction::path`] and perhaps a [new file](Manifest::take_new_file), so write those first.
pub fn build_manifest(
    base: Option<&Manifest>,
    transaction: &Transaction,
    config: &ManifestBuildConfig,
) -> Result<Manifest> {
    let created;
    let base = match (base, &transaction.operation) {
        (Some(base), _) => base,
        (None, Operation::Overwrite { .. }) => {
            created = Manifest::before_creation(config);
            &created
        }
        (None, _) => return Err(Error::invalid("the table does not exist")),
    };
    base.check_writable()?;
    if let Some(check) = IndexCheck::new(transaction).filter(|_| !transaction.fits(base)) {
        let mut fitted = transaction.clone();
        fitted.operation = check.fit(base, config)?.map_err(Error::invalid)?;
        return build_manifest(Some(base), &fitted, config);
    }
    let mut next = match transaction.operation {
        Operation::Restore { version } => base.restore(version, config)?,
        _ => base.clone(),
    };
    next.unwritten = None;
    next.header.max_fragment_id = next.max_fragment_id().max(base.max_fragment_id()).map(|id| id.0);
    next.header.version = (base.version().checked_add(1))
        .filter(|&version| !layout::is_detached(version))
        .ok_or_else(|| Error::unsupported("pennon cannot commit onto a detached version"))?;

    let mut builder = Builder {
        fields: next.schema.walk().map(|field| field.id).collect(),
        overtaken: transaction.rebased || transaction.read_version < base.version(),
        spilled: &config.spilled_row_lineage,
        config,
        base,
        next,
    };
    builder.apply(transaction)?;
    builder.next.finish(transaction, config)
}

/// The version being built.
struct Builder<'a> {
    base: &'a Manifest,
    next: Manifest,
    /// The ids in the schema of `next`.
    fields: HashSet<FieldId>,
    /// Whether others have committed since the work began, and may have dropped columns.
    overtaken: bool,
    spilled: &'a SpilledRowLineage,
    config: &'a ManifestBuildConfig,
}

impl Builder<'_> {
    fn apply(&mut self, transaction: &Transaction) -> Result<()> {
        match &transaction.operation {
            Operation::Append { fragments } => self.append(fragments),
            Operation::Overwrite { schema, fragments, config: upserts } => {
                self.base.check_overwritable()?;
                let first_file = fragments.iter().flat_map(Fragment::files).next();
                let of_files = first_file.map(|file| file.columns().version());
                let next = &mut self.next;
                next.file_version =
                    self.config.file_version.or(of_files).unwrap_or(next.file_version);
                next.fragments.clear();
                next.index_section = None;
                next.header.config.extend(upserts.clone());
                self.overwrite_schema(schema)?;
                self.append(fragments)
            }
            Operation::Delete { updated_fragments, removed_fragments, .. } => {
                self.delete(updated_fragments, removed_fragments)
            }
            Operation::Update(update) => self.update(update),
            Operation::CreateIndex(change) => self.create_index(change),
            Operation::Rewrite { groups, remapped } => {
                self.rewrite(groups, remapped, transaction.fits(self.base))
            }
            Operation::ReserveFragments { count } => self.reserve(*count),
            Operation::Merge { schema, fragments, preserves_nullability } => {
                self.merge(schema, fragments, *preserves_nullability)
            }
            Operation::Project { schema, preserves_nullability } => {
                self.project(schema, *preserves_nullability)
            }
            Operation::Restore { .. } => Ok(()),
            Operation::UpdateConfig(update) => self.update_config(update),
            Operation::DataReplacement { replacements, data_change } => {
                self.replace_data(replacements, data_change.then_some(transaction.read_version))
            }
            Operation::DataOverlay { overlays } => self.overlay(overlays),
        }
    }

    /// Puts a changed fragment in the place of the one with its id.
    fn put(&mut self, fragment: Fragment) -> Result<()> {
        let place = self.next.place_of(fragment.id())?;
        self.next.fragments[place] = fragment;
        Ok(())
    }
}

impl Manifest {
    fn before_creation(config: &ManifestBuildConfig) -> Self {
        let flags = if config.stable_row_ids { Feature::StableRowIds.mask() } else { 0 };
        Self {
            header: pb::Manifest {
                reader_feature_flags: flags,
                writer_feature_flags: flags,
                ..Default::default()
            },
            schema: Arc::default(),
            stored_schema: Bytes::new(),
            fragments: Vec::new(),
            file_version: FileVersion::default(),
            base_paths: Vec::new(),
            carried: Bytes::new(),
            index_section: None,
            transaction: None,
            unwritten: None,
        }
    }

    /// An older version's content, under the marks and sticky flags that this one has reached.
    fn restore(&self, version: u64, config: &ManifestBuildConfig) -> Result<Self> {
        let old = config.restored.as_deref().filter(|old| old.version() == version);
        let missing =
            || Error::invalid(format_args!("version {version} was not loaded to restore"));
        let mut old = old.ok_or_else(missing)?.clone();
        old.check_writable()?;
        self.refuse_with_mem_wal("restore a version of")?;
        old.refuse_with_mem_wal("restore a version of")?;
        let kind = |m: &Self| (m.has_stable_row_ids(), m.flags().has(Feature::PermanentFieldIds));
        require!(
            kind(&old) == kind(self),
            "version {version} is from before the table had stable row ids or permanent field ids"
        );
        let sticky = STICKY.into_iter().fold(0, |all, feature| all | feature.mask());
        let (ours, header) = (&self.header, &mut old.header);
        header.reader_feature_flags |= ours.reader_feature_flags & sticky;
        header.writer_feature_flags |=
            ours.writer_feature_flags & (sticky | Feature::DeletionPaths.mask());
        header.next_row_id = header.next_row_id.max(ours.next_row_id);
        header.max_allocated_field_id =
            header.max_allocated_field_id.max(ours.max_allocated_field_id);
        header.max_clustering_id = header.max_clustering_id.max(ours.max_clustering_id);
        header.branch.clone_from(&ours.branch);
        Ok(old)
    }

    fn derived_flags(&self) -> FeatureFlags {
        let (before, mut flags) = (self.flags(), self.fragment_flags());
        let of_indexes = OF_INDEXES.into_iter().filter(|_| self.index_section.is_some());
        for feature in STICKY.into_iter().chain(of_indexes) {
            // The reader's bit alone turns stable row ids on.
            let on = feature != Feature::StableRowIds || self.has_stable_row_ids();
            if on && before.has(feature) {
                flags.set(feature);
            }
        }
        flags.writer |= before.writer & Feature::DeletionPaths.mask();
        let header = &self.header;
        for (feature, used) in [
            (Feature::Config, !header.config.is_empty()),
            (Feature::BasePaths, !self.base_paths.is_empty()),
            (Feature::Clustering, !header.clustering.is_empty() || header.max_clustering_id != 0),
        ] {
            if used {
                flags.set(feature);
            }
        }
        flags
    }

    /// Sets all that belongs to one commit.
    fn finish(mut self, transaction: &Transaction, config: &ManifestBuildConfig) -> Result<Self> {
        let time = config.timestamp.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.header = pb::Manifest {
            timestamp: Some(pb::Timestamp {
                seconds: time.as_secs() as i64,
                nanos: time.subsec_nanos() as i32,
            }),
            tag: String::new(),
            transaction_file: transaction.file_name(),
            writer_version: Some(manifest::WriterVersion {
                library: "pennon".into(),
                version: VERSION.into(),
                ..Default::default()
            }),
            data_format: Some(manifest::DataStorageFormat {
                file_format: "lance".into(),
                version: self.file_version.to_string(),
            }),
            checksum_version: checksum::VERSION,
            ..self.header
        };
        self.seal(transaction)?;
        Ok(self)
    }

    fn existing(&self, id: FragmentId) -> Result<&Fragment> {
        self.place_of(id).map(|place| &self.fragments[place])
    }

    fn place_of(&self, id: FragmentId) -> Result<usize> {
        let place = self.fragments.binary_search_by_key(&id, Fragment::id);
        place.map_err(|_| Error::invalid(format_args!("the table has no fragment {id}")))
    }

    /// Sets what follows from the fragments and the transaction.
    fn seal(&mut self, transaction: &Transaction) -> Result<()> {
        self.fragments.iter().try_for_each(Fragment::check_carriers)?;
        let flags = self.derived_flags();
        self.header.reader_feature_flags = flags.reader;
        self.header.writer_feature_flags = flags.writer;
        let stored = transaction.encode_message();
        self.transaction = (stored.len() <= MAX_INLINE_TRANSACTION).then(|| stored.into());
        if self.size_bound() > u32::MAX as usize {
            return Err(Error::unsupported("the manifest would be over 4 GiB"));
        }
        Ok(())
    }
}
