//! One version of a table.
//!
//! A `Manifest` is one that pennon can read: its flags and file versions are supported, and its
//! fragments ascend by id.

mod build;
mod codec;
mod data_file;
mod fragment;
mod index_entry;
mod indexes;
mod overlay;
mod spill;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use deepsize::{Context, DeepSizeOf};
use pennon_format::{Error, Feature, FeatureFlags, FileVersion, FragmentId, Result, Schema, pb};

pub use self::build::{ManifestBuildConfig, build_manifest};
pub use self::data_file::{DataFile, FileColumns};
pub use self::fragment::Fragment;
pub use self::index_entry::IndexEntry;
pub(crate) use self::index_entry::{FRAGMENT_REUSE, MEM_WAL, is_translated};
pub(crate) use self::indexes::{is_overlaid, related};
pub use self::overlay::Overlay;
use crate::layout::{self, Location};
use crate::{Committed, DeletionFile};

/// One version of a table: its schema, its fragments and all else that a manifest file holds.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// The stored message, less the fields that have a place below.
    header: pb::table::Manifest,
    schema: Arc<Schema>,
    /// The schema's fields and metadata as stored, with whatever `Schema` has no place for.
    stored_schema: Bytes,
    fragments: Vec<Fragment>,
    file_version: FileVersion,
    base_paths: Vec<BasePath>,
    /// Fields that pass from version to version as stored: base paths, clustering, unknown ones.
    carried: Bytes,
    index_section: Option<Bytes>,
    transaction: Option<Bytes>,
    /// A file that the build has made and its index section names.
    unwritten: Option<(String, Bytes)>,
}

/// A place outside the table's root that holds some of its files.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BasePath {
    /// What a file's entry refers to it by.
    pub id: u32,
    /// What users call it.
    pub name: Option<String>,
    /// Whether it is laid out as a table.
    pub is_table_root: bool,
    /// An absolute path or a URL.
    pub path: String,
}

impl Manifest {
    /// The version's number.
    pub fn version(&self) -> u64 {
        self.header.version
    }

    /// This version under the number of a later one whose manifest is lost, as the base of the
    /// restore that follows it. It must not be stored.
    #[must_use]
    pub fn standing_in_for(mut self, version: u64) -> Self {
        self.header.version = version;
        self
    }

    /// The table's schema.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// The fragments, in ascending order of id, which is the order of a scan.
    pub fn fragments(&self) -> &[Fragment] {
        &self.fragments
    }

    /// The fragment with this id.
    pub fn fragment(&self, id: FragmentId) -> Option<&Fragment> {
        self.fragments.binary_search_by_key(&id, Fragment::id).ok().map(|at| &self.fragments[at])
    }

    /// The rows that are not deleted. This adds up the fragments.
    pub fn live_rows(&self) -> u64 {
        self.fragments.iter().map(|fragment| u64::from(fragment.live_rows())).sum()
    }

    /// When it was committed. The start of 1970 if the writer did not say.
    pub fn timestamp(&self) -> SystemTime {
        let pb::table::Timestamp { seconds, nanos } = self.header.timestamp.unwrap_or_default();
        // From 1970 to the end of the year 9999, which every platform's clock type holds.
        let (seconds, nanos) = (seconds.clamp(0, 253_402_300_799), nanos.clamp(0, 999_999_999));
        SystemTime::UNIX_EPOCH + Duration::new(seconds as u64, nanos as u32)
    }

    /// The library that committed it, and that library's version.
    pub fn writer(&self) -> Option<(&str, &str)> {
        self.header.writer_version.as_ref().map(|writer| (&*writer.library, &*writer.version))
    }

    /// The version in which data files are added unless the caller asks for another.
    pub fn file_version(&self) -> FileVersion {
        self.file_version
    }

    /// What its readers and writers must understand.
    pub fn flags(&self) -> FeatureFlags {
        let header = &self.header;
        FeatureFlags { reader: header.reader_feature_flags, writer: header.writer_feature_flags }
    }

    /// Whether rows keep their ids for life.
    pub fn has_stable_row_ids(&self) -> bool {
        self.flags().reader & Feature::StableRowIds.mask() != 0
    }

    /// Whether the manifest file has a checksum, as those that pennon writes do.
    pub fn has_checksum(&self) -> bool {
        self.header.checksum_version != 0
    }

    /// The highest fragment id ever taken.
    pub fn max_fragment_id(&self) -> Option<FragmentId> {
        self.header.max_fragment_id.map(FragmentId).max(self.fragments.last().map(Fragment::id))
    }

    /// The lowest stable row id never taken.
    pub fn next_row_id(&self) -> u64 {
        self.header.next_row_id
    }

    /// Where an overwrite starts to number its fields: see [`Schema::number_from`]. It is 0
    /// unless the table never reuses a field id.
    pub fn first_field_id_for_overwrite(&self) -> i32 {
        self.header.max_allocated_field_id.map_or(0, |id| id.saturating_add(1).max(0))
    }

    /// The id for a new column: above every id in the schema or in any file, where the values of
    /// a dropped column may still lie.
    pub fn next_field_id(&self) -> i32 {
        let files = self.fragments.iter().flat_map(Fragment::all_files);
        let in_files = files.flat_map(|file| file.columns().fields()).copied();
        let ids = self.schema.walk().map(|field| field.id).chain(in_files);
        ids.map(|id| id.0.saturating_add(1)).fold(self.first_field_id_for_overwrite(), i32::max)
    }

    /// The table's settings.
    pub fn config(&self) -> &BTreeMap<String, String> {
        &self.header.config
    }

    /// The table's own metadata, as opposed to the schema's.
    pub fn table_metadata(&self) -> &BTreeMap<String, String> {
        &self.header.table_metadata
    }

    /// The branch that it is on, if not the main one.
    pub fn branch(&self) -> Option<&str> {
        self.header.branch.as_deref()
    }

    /// The places outside the root that may hold its files.
    pub fn base_paths(&self) -> &[BasePath] {
        &self.base_paths
    }

    /// Decodes its index entries.
    pub fn indices(&self) -> Result<Vec<IndexEntry>> {
        self.index_section.as_ref().map_or(Ok(Vec::new()), IndexEntry::decode_all)
    }

    /// Decodes the transaction that made it, if that is in the manifest file. If not, try
    /// [`transaction_path`](Self::transaction_path).
    pub fn transaction(&self) -> Result<Option<Committed>> {
        self.transaction.as_deref().map(Committed::decode).transpose()
    }

    /// The path of its `.txn` file, if it has one.
    pub fn transaction_path(&self) -> Result<Option<String>> {
        let name = &self.header.transaction_file;
        (!name.is_empty()).then(|| layout::below(layout::TRANSACTIONS_DIR, name)).transpose()
    }

    /// Where a data file is. A path that could leave the root or its base is refused.
    pub fn locate(&self, file: &DataFile) -> Result<Location<'_>> {
        let base = self.base(file.base_id)?;
        let directory = if base.is_none_or(|b| b.is_table_root) { layout::DATA_DIR } else { "" };
        let path = layout::below(directory, file.path())?;
        Ok(Location { base: base.map(|base| &*base.path), path })
    }

    /// Where a deletion file is, or `None` if it is [inline](DeletionFile::inline).
    pub fn locate_deletions(&self, file: &DeletionFile) -> Result<Option<Location<'_>>> {
        let Some(path) = file.path()? else { return Ok(None) };
        let base = self.base(file.base_id())?;
        if base.is_some_and(|base| !base.is_table_root) {
            return Err(Error::corrupt("a deletion file is under a base path that is no table"));
        }
        Ok(Some(Location { base: base.map(|base| &*base.path), path }))
    }

    fn base(&self, id: Option<u32>) -> Result<Option<&BasePath>> {
        let find = |id| {
            self.base_paths.iter().find(|base| base.id == id).ok_or_else(|| {
                Error::corrupt(format_args!("a file is under base path {id}, which is undeclared"))
            })
        };
        id.map(find).transpose()
    }

    /// Refuses a version that pennon cannot commit onto. [`build_manifest`] checks this too, but
    /// a writer wants to know before it writes its files.
    pub fn check_writable(&self) -> Result<()> {
        self.flags().check_writable()
    }

    /// As [`check_writable`](Self::check_writable), for an overwrite.
    pub fn check_overwritable(&self) -> Result<()> {
        self.check_writable()?;
        self.refuse_with_mem_wal("overwrite")?;
        if !self.header.clustering.is_empty() {
            return Err(refusal("overwrite", "a clustering, which refers to its present columns"));
        }
        Ok(())
    }

    /// As [`check_writable`](Self::check_writable), for adding, altering or dropping columns.
    pub(crate) fn check_schema_changeable(&self) -> Result<()> {
        self.check_writable()?;
        self.refuse_with_mem_wal("change the columns of")
    }

    /// As [`check_writable`](Self::check_writable), for what copies rows to other fragments.
    pub fn check_rows_movable(&self) -> Result<()> {
        self.check_writable()?;
        match self.schema.walk().find(|field| field.is_blob()) {
            Some(blob) => Err(refusal("move rows of", &format!("the blob column {:?}", blob.name))),
            None => Ok(()),
        }
    }

    fn refuse_with_mem_wal(&self, verb: &str) -> Result<()> {
        if self.indices()?.iter().any(IndexEntry::is_mem_wal) {
            return Err(refusal(verb, "a write-ahead log (MemWAL), whose rows would be lost"));
        }
        Ok(())
    }
}

fn refusal(verb: &str, what: &str) -> Error {
    Error::unsupported(format_args!("pennon cannot {verb} this table: it has {what}"))
}

impl DeepSizeOf for Manifest {
    fn deep_size_of_children(&self, context: &mut Context) -> usize {
        // A fragment is held as stored and as parsed, which is about as much again plus its structs.
        let fragments: usize = self.fragments.iter().map(|f| 2 * f.stored().len() + 256).sum();
        let sections = self.index_section.iter().chain(&self.transaction).map(Bytes::len);
        fragments
            + sections.sum::<usize>()
            + self.stored_schema.len()
            + self.carried.len()
            + prost::Message::encoded_len(&self.header)
            + self.schema.deep_size_of_children(context)
    }
}
