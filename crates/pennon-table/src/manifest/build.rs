//! Applies a transaction to a version, giving the next version.
//!
//! The next version starts as a copy of its base, so whatever an operation does not change is
//! carried. Each operation is one method, and `finish` then derives what follows from the content.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use pennon_format::pb::table::{self as pb, manifest};
use pennon_format::{Error, Feature, FeatureFlags, FileVersion, FragmentId, Result, Schema};
use prost::Message;

use super::{Fragment, Manifest};
use crate::{
    LineageColumn, Operation, Placement, Sequence, SpilledRowLineage, Transaction, checksum, layout,
};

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
const STICKY: [Feature; 5] = [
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
}

impl ManifestBuildConfig {
    /// The defaults, for a commit at `timestamp`.
    pub fn new(timestamp: SystemTime) -> Self {
        let (stable_row_ids, file_version, spilled_row_lineage, restored) = Default::default();
        Self { timestamp, stable_row_ids, file_version, spilled_row_lineage, restored }
    }
}

/// The version after `base`, or version 1 without one.
///
/// `base` is the latest version, and the transaction has passed a
/// [`ConflictCheck`](crate::ConflictCheck) up to it. The result names
/// [`Transaction::path`], so write that file first.
pub fn build_manifest(
    base: Option<&Manifest>,
    transaction: &Transaction,
    config: &ManifestBuildConfig,
) -> Result<Manifest> {
    let mut next = match (base, &transaction.operation) {
        (Some(base), _) => {
            base.check_writable()?;
            base.clone()
        }
        (None, Operation::Overwrite { .. }) => Manifest::before_creation(config),
        (None, _) => return Err(Error::invalid("the table does not exist")),
    };
    next.header.max_fragment_id = next.max_fragment_id().map(|id| id.0);
    next.header.version = (next.version().checked_add(1))
        .filter(|&version| !layout::is_detached(version))
        .ok_or_else(|| Error::unsupported("pennon cannot commit onto a detached version"))?;

    match &transaction.operation {
        Operation::Append { fragments } => next.add(fragments)?,
        Operation::Overwrite { schema, fragments, config: upserts } => {
            next.check_overwritable()?;
            let first_file = fragments.iter().flat_map(Fragment::files).next();
            let of_files = first_file.map(|file| file.columns().version());
            next.file_version = config.file_version.or(of_files).unwrap_or(next.file_version);
            next.replace_schema(schema)?;
            next.fragments.clear();
            next.index_section = None;
            next.header.config.extend(upserts.clone());
            next.add(fragments)?;
        }
        other => return Err(Error::unsupported(format_args!("cannot commit {}", other.name()))),
    }
    next.finish(transaction, config)
}

/// Puts `fragments` in the place of those with the same ids in a manifest that was just built
/// from `transaction`, and in the transaction too, so that it stays true. They may differ only
/// in where their lineage is. This is how a commit spills what [`build_manifest`] left inline.
pub fn amend_manifest(
    manifest: &mut Manifest,
    transaction: &mut Transaction,
    fragments: Vec<Fragment>,
) -> Result<()> {
    let mut by_first_file = foldhash::HashMap::default();
    for fragment in &fragments {
        fragment.check_carriers().map_err(Error::invalid)?;
        let place = manifest.place_of(fragment.id())?;
        let before = std::mem::replace(&mut manifest.fragments[place], fragment.clone());
        if let Some(file) = before.files().first() {
            by_first_file.insert(file.path().to_owned(), fragment);
        }
    }
    let by_id: foldhash::HashMap<_, _> = fragments.iter().map(|each| (each.id(), each)).collect();
    let existing = |listed: &mut Fragment| {
        if let Some(&amended) = by_id.get(&listed.id()) {
            *listed = amended.clone();
        }
    };
    // A new fragment is listed without its id.
    let new = |listed: &mut Fragment| {
        if let Some(amended) = listed.files().first().and_then(|f| by_first_file.get(f.path())) {
            *listed = amended.with_id(listed.id());
        }
    };
    match &mut transaction.operation {
        Operation::Delete { updated_fragments, .. } => {
            updated_fragments.iter_mut().for_each(existing)
        }
        Operation::Update(update) => {
            update.updated_fragments.iter_mut().for_each(existing);
            update.new_fragments.iter_mut().for_each(new);
        }
        Operation::Rewrite { groups } => {
            groups.iter_mut().flat_map(|group| &mut group.new_fragments).for_each(new);
        }
        Operation::Append { fragments }
        | Operation::Overwrite { fragments, .. }
        | Operation::Merge { fragments, .. } => fragments.iter_mut().for_each(new),
        _ => {}
    }
    manifest.seal(transaction)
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
        }
    }

    fn replace_schema(&mut self, schema: &Schema) -> Result<()> {
        let first = self.first_field_id_for_overwrite();
        if let Some(field) = schema.walk().find(|field| field.id.0 < first) {
            return Err(Error::invalid(format_args!(
                "column {:?} has field id {}, and this table's new ids start at {first}",
                field.name, field.id
            )));
        }
        if let Some(mark) = &mut self.header.max_allocated_field_id {
            *mark = schema.walk().map(|field| field.id.0).fold(*mark, i32::max);
        }
        let message = pb::Manifest {
            fields: schema.to_messages(),
            schema_metadata: schema.metadata.clone(),
            ..Default::default()
        };
        self.stored_schema = message.encode_to_vec().into();
        // Going through the reader's checks keeps out a schema that could not be opened again.
        let checked = Schema::from_messages(message.fields, message.schema_metadata);
        self.schema = Arc::new(checked.map_err(Error::invalid)?);
        Ok(())
    }

    /// Adds fragments at the end, giving them ids, and row ids if those are stable.
    fn add(&mut self, fragments: &[Fragment]) -> Result<()> {
        let used_up = |what| Error::unsupported(format_args!("the table has used up its {what}"));
        for fragment in fragments {
            if fragment.deletion_file().is_some() {
                return Err(Error::invalid("a new fragment cannot have deleted rows"));
            }
            for file in fragment.files() {
                self.locate(file).map_err(Error::invalid)?;
                if file.columns().version() != self.file_version {
                    self.header.reader_feature_flags |= Feature::MixedFileVersions.mask();
                }
            }
            let id = self.header.max_fragment_id.map_or(Some(0), |id| id.checked_add(1));
            let id = id.ok_or_else(|| used_up("fragment ids"))?;
            self.header.max_fragment_id = Some(id);
            let mut placed = fragment.with_id(FragmentId(id));
            if self.has_stable_row_ids() {
                let start = self.header.next_row_id;
                let end = start.checked_add(fragment.physical_rows().into());
                self.header.next_row_id = end.ok_or_else(|| used_up("row ids"))?;
                let ids = Sequence::range(start..self.header.next_row_id);
                let now = Sequence::constant(self.version(), fragment.physical_rows());
                for (column, values) in LineageColumn::ALL.into_iter().zip([&ids, &now, &now]) {
                    placed = placed.with_lineage(column, Placement::Inline(values.encode(column)));
                }
            }
            self.fragments.push(placed);
        }
        Ok(())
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

    fn place_of(&self, id: FragmentId) -> Result<usize> {
        let place = self.fragments.binary_search_by_key(&id, Fragment::id);
        place.map_err(|_| Error::invalid(format_args!("the table has no fragment {id}")))
    }

    /// Sets what follows from the fragments and the transaction.
    fn seal(&mut self, transaction: &Transaction) -> Result<()> {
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
