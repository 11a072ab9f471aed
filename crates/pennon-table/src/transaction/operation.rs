//! The changes that a commit can make.

use std::collections::BTreeMap;

use pennon_format::{FieldId, FragmentId, Schema};
use roaring::RoaringBitmap;

use crate::{CreateIndex, DataFile, Fragment, KeyFilter, Overlay, Remapped, RewriteGroup};

/// A change to a table. [`build_manifest`](crate::build_manifest) refuses one that does not fit
/// the table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Operation {
    /// Adds rows.
    #[non_exhaustive]
    Append {
        /// The new rows. Their files may leave out nullable columns.
        fragments: Vec<Fragment>,
    },
    /// Replaces the schema and all rows and drops the indexes, or creates the table.
    #[non_exhaustive]
    Overwrite {
        /// The new schema.
        schema: Schema,
        /// The new rows.
        fragments: Vec<Fragment>,
        /// Config entries to set. The others stay.
        config: BTreeMap<String, String>,
    },
    /// Deletes rows.
    #[non_exhaustive]
    Delete {
        /// Fragments with a new deletion file. Nothing else is taken from them.
        updated_fragments: Vec<Fragment>,
        /// Fragments with no row left.
        removed_fragments: Vec<FragmentId>,
        /// The condition, for the record.
        predicate: String,
    },
    /// Changes rows, and may delete and insert some.
    Update(Update),
    /// Adds, replaces or drops index segments.
    CreateIndex(CreateIndex),
    /// Stores the same rows in other fragments, as a compaction does.
    #[non_exhaustive]
    Rewrite {
        /// What replaces what.
        groups: Vec<RewriteGroup>,
        /// Index segments that have been rewritten for the new addresses.
        remapped: Vec<Remapped>,
    },
    /// Takes fragment ids for a later [`Rewrite`](Self::Rewrite): the highest `count` up to the
    /// resulting version's [`max_fragment_id`](crate::Manifest::max_fragment_id).
    #[non_exhaustive]
    ReserveFragments {
        /// How many.
        count: u32,
    },
    /// Adds columns, or stores some under another type.
    #[non_exhaustive]
    Merge {
        /// The new schema. New and recast fields have ids from
        /// [`next_field_id`](crate::Manifest::next_field_id) on.
        schema: Schema,
        /// Every fragment of the table with its new files, and then any to append.
        fragments: Vec<Fragment>,
        /// Whether rows written for the old schema are valid under the new one.
        preserves_nullability: bool,
    },
    /// Drops or renames columns, or changes whether they take nulls.
    #[non_exhaustive]
    Project {
        /// The new schema, whose fields are among the old one's.
        schema: Schema,
        /// False if a column stops taking nulls. The caller has checked that it holds none.
        preserves_nullability: bool,
    },
    /// Makes an older version the latest again. It needs
    /// [`ManifestBuildConfig::restored`](crate::ManifestBuildConfig::restored).
    #[non_exhaustive]
    Restore {
        /// That version.
        version: u64,
    },
    /// Edits the config, or the metadata of the table, its schema or its fields.
    UpdateConfig(ConfigUpdate),
    /// Gives whole columns of some fragments a new file.
    #[non_exhaustive]
    DataReplacement {
        /// The files, which all list the same fields.
        replacements: Vec<(FragmentId, DataFile)>,
        /// False if they hold the very values that the files they replace hold.
        data_change: bool,
    },
    /// Gives some cells new values without rewriting their columns. Lance opens a table with
    /// overlays only behind a switch.
    #[non_exhaustive]
    DataOverlay {
        /// The overlays, oldest first.
        overlays: Vec<(FragmentId, Overlay)>,
    },
}

/// The content of an [`Operation::Update`]. Start from the default and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Update {
    /// Whether changed rows move or stay.
    pub mode: UpdateMode,
    /// Fragments with no row left.
    pub removed_fragments: Vec<FragmentId>,
    /// Fragments with a new deletion file or new data files. Their lineage and overlays come from
    /// the version that the commit builds on.
    pub updated_fragments: Vec<Fragment>,
    /// Moved rows, and then inserted ones. With stable row ids a fragment lists the ids of its
    /// moved rows inline, and the commit gives the rest of its rows new ones.
    pub new_fragments: Vec<Fragment>,
    /// The fields whose columns were rewritten in place.
    pub fields_modified: Vec<FieldId>,
    /// The physical offsets whose values changed in place. The commit stamps these as updated.
    pub patched_offsets: BTreeMap<FragmentId, RoaringBitmap>,
    /// The fields in which moved rows may have new values, or none if that is unknown. An index
    /// on other fields that stores row ids goes on covering those rows.
    pub fields_assigned: Vec<FieldId>,
    /// The primary keys of the inserted rows.
    pub inserted_keys: Option<KeyFilter>,
}

/// How an [`Update`] stores changed rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum UpdateMode {
    /// They are deleted, and written whole to new fragments.
    #[default]
    RewriteRows,
    /// They stay, and their fragments get new files for the changed columns.
    RewriteColumns,
}

/// The content of an [`Operation::UpdateConfig`]. Start from the default and set fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigUpdate {
    /// Edits to the table's settings.
    pub config: MapUpdate,
    /// Edits to the table's own metadata.
    pub table_metadata: MapUpdate,
    /// Edits to the schema's metadata.
    pub schema_metadata: MapUpdate,
    /// Edits to the metadata of fields.
    pub field_metadata: BTreeMap<FieldId, MapUpdate>,
}

/// Edits to a map of text. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MapUpdate {
    /// Keys to set, or with `None` to remove, in order.
    pub entries: Vec<(String, Option<String>)>,
    /// Whether the map is emptied first.
    pub replace: bool,
}

impl MapUpdate {
    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && !self.replace
    }

    pub(crate) fn apply<V: From<String>>(&self, map: &mut BTreeMap<String, V>) {
        if self.replace {
            map.clear();
        }
        for (key, value) in &self.entries {
            match value {
                Some(value) => map.insert(key.clone(), value.clone().into()),
                None => map.remove(key),
            };
        }
    }
}

impl Operation {
    /// An [`Operation::Append`].
    pub fn append(fragments: Vec<Fragment>) -> Self {
        Self::Append { fragments }
    }

    /// An [`Operation::Overwrite`] that leaves the config alone.
    pub fn overwrite(schema: Schema, fragments: Vec<Fragment>) -> Self {
        Self::Overwrite { schema, fragments, config: BTreeMap::new() }
    }

    /// An [`Operation::Delete`].
    pub fn delete(
        updated_fragments: Vec<Fragment>,
        removed_fragments: Vec<FragmentId>,
        predicate: impl Into<String>,
    ) -> Self {
        Self::Delete { updated_fragments, removed_fragments, predicate: predicate.into() }
    }

    /// An [`Operation::ReserveFragments`].
    pub fn reserve_fragments(count: u32) -> Self {
        Self::ReserveFragments { count }
    }

    /// An [`Operation::Merge`].
    pub fn merge(schema: Schema, fragments: Vec<Fragment>, preserves_nullability: bool) -> Self {
        Self::Merge { schema, fragments, preserves_nullability }
    }

    /// An [`Operation::Project`].
    pub fn project(schema: Schema, preserves_nullability: bool) -> Self {
        Self::Project { schema, preserves_nullability }
    }

    /// An [`Operation::Restore`].
    pub fn restore(version: u64) -> Self {
        Self::Restore { version }
    }

    /// An [`Operation::DataReplacement`] that changes values.
    pub fn data_replacement(replacements: Vec<(FragmentId, DataFile)>) -> Self {
        Self::DataReplacement { replacements, data_change: true }
    }

    /// An [`Operation::DataOverlay`].
    pub fn data_overlay(overlays: Vec<(FragmentId, Overlay)>) -> Self {
        Self::DataOverlay { overlays }
    }

    /// Whether building it may take the [reuse history](crate::FragReuseLedger).
    pub fn needs_history(&self) -> bool {
        match self {
            Self::Rewrite { .. } | Self::Merge { .. } | Self::DataReplacement { .. } => true,
            Self::Update(update) => !update.fields_modified.is_empty(),
            Self::CreateIndex(change) => change.needs_history(),
            _ => false,
        }
    }

    /// Its name in the format, such as `Append`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Append { .. } => "Append",
            Self::Overwrite { .. } => "Overwrite",
            Self::Delete { .. } => "Delete",
            Self::Update(_) => "Update",
            Self::CreateIndex(_) => "CreateIndex",
            Self::Rewrite { .. } => "Rewrite",
            Self::ReserveFragments { .. } => "ReserveFragments",
            Self::Merge { .. } => "Merge",
            Self::Project { .. } => "Project",
            Self::Restore { .. } => "Restore",
            Self::UpdateConfig(_) => "UpdateConfig",
            Self::DataReplacement { .. } => "DataReplacement",
            Self::DataOverlay { .. } => "DataOverlay",
        }
    }
}
