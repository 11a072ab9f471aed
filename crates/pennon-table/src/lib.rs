//! The table layer of the Lance format: manifests, deletion vectors, transactions, conflict rules
//! and file names. Nothing here does I/O; bytes come in and bytes go out.
//!
//! A commit describes its work as a [`Transaction`], tests it with a [`ConflictCheck`] against
//! what others committed meanwhile, calls [`build_manifest`] on the latest version, and creates
//! the new manifest file only if it is absent.
//!
//! ```
//! use std::sync::Arc;
//! use std::time::SystemTime;
//!
//! use arrow_schema::{DataType, Field};
//! use pennon_format::{FileVersion, Schema};
//! use pennon_table::*;
//!
//! let arrow = arrow_schema::Schema::new(vec![Field::new("n", DataType::Int64, true)]);
//! let schema = Schema::from_arrow(&arrow)?;
//! let version = FileVersion::default();
//! let columns = Arc::new(FileColumns::in_order(version, &schema.column_owners(version)));
//! let file = DataFile::new(layout::new_data_file_name(), columns, 4096);
//! let fragment = Fragment::new(vec![file], 500)?;
//!
//! let create = Transaction::new(0, Operation::overwrite(schema, vec![fragment]));
//! let manifest = build_manifest(None, &create, &ManifestBuildConfig::new(SystemTime::now()))?;
//! let path = layout::Naming::V2.manifest_path(manifest.version());
//! assert_eq!(path, "_versions/18446744073709551614.manifest");
//!
//! let stored = Manifest::decode(manifest.encode().into())?;
//! assert_eq!(stored.live_rows(), 500);
//! # Ok::<(), pennon_format::Error>(())
//! ```

mod checksum;
mod deletion;
mod index_kind;
pub mod layout;
mod lineage;
mod manifest;
mod reuse;
mod transaction;
mod wire;

pub use deletion::{DeletionFile, DeletionVector, NewDeletionFile};
pub use index_kind::{IdDomain, IndexKind};
pub use lineage::{LineageColumn, Placement, Sequence, SpillPolicy, SpilledRowLineage};
pub use manifest::{
    BasePath, DataFile, FileColumns, Fragment, IndexEntry, Manifest, ManifestBuildConfig, Overlay,
    build_manifest,
};
pub use reuse::{
    FragReuseLedger, FragmentDigest, Mapping, RowAddrRemap, RowMap, SegmentCoverage, Transition,
};
pub use roaring::RoaringBitmap;
pub use transaction::{
    Committed, ConfigUpdate, Conflict, ConflictCheck, CreateIndex, IndexCheck, KeyFilter,
    MapUpdate, Operation, Rebased, Remapped, RewriteGroup, RowMoves, Transaction, Update,
    UpdateMode,
};
pub use uuid::Uuid;
