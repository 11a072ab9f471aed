//! A table's versions, newest first, each compared with the one before it.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;

use futures::stream::{self, BoxStream, Peekable};
use futures::{StreamExt, TryStreamExt};
use pennon_format::Field;
use pennon_table::{IndexEntry, Manifest};

use super::VersionInfo;
use crate::history::{History, Version};
use crate::{Dataset, Result};

/// Manifests that are read ahead. Each may take megabytes.
const READ_AHEAD: usize = 4;

/// One version, as [`Dataset::log`] gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogEntry {
    /// Its number, time, rows, operation and message.
    pub info: VersionInfo,
    /// Its fragments.
    pub fragments: u64,
    /// The library that committed it, and that library's version.
    pub writer: Option<(String, String)>,
    /// What it changed, unless no earlier version is left or can be read.
    pub changes: Option<VersionChanges>,
}

/// How a version differs from an earlier one, as far as their manifests tell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VersionChanges {
    /// The earlier one: the newest that has not been cleaned up, or 0 for the empty table.
    pub since: u64,
    /// The rows of new fragments, and those that are no longer deleted. A row that was updated or
    /// moved is both added and removed.
    pub rows_added: u64,
    /// The rows of fragments that are gone, and those that were deleted.
    pub rows_removed: u64,
    /// The fragments that are new.
    pub fragments_added: u64,
    /// Those that are gone.
    pub fragments_removed: u64,
    /// Those that stayed, with other data files or overlays.
    pub fragments_changed: u64,
    /// Top-level columns. One has changed if its type, members, nullability or metadata has.
    pub columns: NamesChanged,
    /// The old and the new name of each column that was renamed.
    pub renamed_columns: Vec<(String, String)>,
    /// Indexes. One has changed if it has other segments.
    pub indexes: NamesChanged,
    /// The keys of the table's settings.
    pub config: NamesChanged,
    /// The keys of the table's and the schema's metadata.
    pub metadata: NamesChanged,
}

/// What has become of some named things. Each list is sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamesChanged {
    /// Those that are new.
    pub added: Vec<String>,
    /// Those that are gone.
    pub removed: Vec<String>,
    /// Those that differ.
    pub changed: Vec<String>,
}

type Versions = Pin<Box<Peekable<BoxStream<'static, Result<Version>>>>>;

impl Dataset {
    /// This version and those before it, newest first, and at most `limit` of them. It reads their
    /// manifests as the stream is polled, and one more to compare the last with.
    pub async fn log(&self, limit: usize) -> Result<BoxStream<'static, Result<LogEntry>>> {
        let History { naming, mut versions } = History::require(self.store()).await?;
        versions.retain(|&number| number < self.version());
        let store = self.store().clone();
        let load = move |number| {
            let store = store.clone();
            async move { Version::load(&store, naming, number).await }
        };
        // A version may be cleaned up after the listing.
        let earlier = stream::iter(versions.into_iter().rev().take(limit)).map(load);
        let earlier = earlier.buffered(READ_AHEAD).try_filter_map(|it| std::future::ready(Ok(it)));
        let all = stream::iter([Ok(self.0.version.clone())]).chain(earlier).boxed();

        let next = |(table, mut all): (Self, Versions)| async move {
            let Some(version) = all.try_next().await? else { return Ok(None) };
            let info = VersionInfo::of(&version, table.store()).await?;
            let (manifest, anew) = (&version.manifest, info.operation == Some("Overwrite"));
            let changes = match all.as_mut().peek().await {
                Some(Ok(old)) => Some(VersionChanges::of(Some(&old.manifest), manifest, anew)),
                None if info.version == 1 => Some(VersionChanges::of(None, manifest, anew)),
                _ => None,
            };
            let entry = LogEntry {
                info,
                fragments: manifest.fragments().len() as u64,
                writer: manifest.writer().map(|(library, number)| (library.into(), number.into())),
                changes: changes.transpose().map_err(|e| e.within(version.path(table.store())))?,
            };
            Ok(Some((entry, (table, all))))
        };
        Ok(stream::try_unfold((self.clone(), Box::pin(all.peekable())), next).take(limit).boxed())
    }
}

impl VersionChanges {
    /// After an overwrite, `anew`, an id may have come to mean another fragment or field.
    fn of(old: Option<&Manifest>, new: &Manifest, anew: bool) -> pennon_format::Result<Self> {
        let mut changes = Self {
            since: old.map_or(0, Manifest::version),
            rows_removed: old.map_or(0, Manifest::live_rows),
            fragments_removed: old.map_or(0, |old| old.fragments().len() as u64),
            columns: NamesChanged::of(&old.map(columns).unwrap_or_default(), &columns(new)),
            indexes: NamesChanged::of(
                &old.map(indexes).transpose()?.unwrap_or_default(),
                &indexes(new)?,
            ),
            config: NamesChanged::of(old.map_or(&BTreeMap::new(), Manifest::config), new.config()),
            metadata: NamesChanged::of(&old.map(metadata).unwrap_or_default(), &metadata(new)),
            ..Self::default()
        };
        let kept = old.filter(|_| !anew);
        for fragment in new.fragments() {
            let before = kept.and_then(|old| old.fragment(fragment.id()));
            let stayed = before.map_or(0, |old| old.live_rows().min(fragment.live_rows()));
            changes.rows_added += u64::from(fragment.live_rows() - stayed);
            changes.rows_removed -= u64::from(stayed);
            match before {
                None => changes.fragments_added += 1,
                Some(before) => {
                    changes.fragments_removed -= 1;
                    let (old, new) = (before.all_files(), fragment.all_files());
                    let is_same = old.map(|file| file.path()).eq(new.map(|file| file.path()));
                    changes.fragments_changed += u64::from(!is_same);
                }
            }
        }
        if let Some(old) = kept {
            changes.find_renames(old, new);
        }
        Ok(changes)
    }

    fn find_renames(&mut self, old: &Manifest, new: &Manifest) {
        let names = BTreeMap::from_iter(old.schema().fields.iter().map(|it| (it.id, &it.name)));
        let NamesChanged { added, removed, .. } = &mut self.columns;
        for field in &new.schema().fields {
            if let Ok(new) = added.binary_search(&field.name)
                && let Some(Ok(old)) = names.get(&field.id).map(|name| removed.binary_search(name))
            {
                self.renamed_columns.push((removed.remove(old), added.remove(new)));
            }
        }
    }
}

/// What each column is, whatever its fields' ids.
fn columns(manifest: &Manifest) -> BTreeMap<&str, Vec<impl PartialEq>> {
    fn outline(field: &Field) -> impl PartialEq {
        (&field.name, &field.logical_type, field.nullable, &field.metadata)
    }
    let fields = manifest.schema().fields.iter();
    fields.map(|field| (field.name.as_str(), field.walk().map(outline).collect())).collect()
}

/// The segments of each index.
fn indexes(manifest: &Manifest) -> pennon_format::Result<BTreeMap<String, BTreeSet<String>>> {
    let mut indexes = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in manifest.indices()?.iter().filter(|entry| !IndexEntry::is_system(entry)) {
        indexes.entry(entry.name().into()).or_default().insert(entry.uuid());
    }
    Ok(indexes)
}

/// The value of each key in the table's metadata, and in the schema's.
fn metadata(manifest: &Manifest) -> BTreeMap<&str, impl PartialEq> {
    let (table, schema) = (manifest.table_metadata(), &manifest.schema().metadata);
    let keys = table.keys().chain(schema.keys());
    keys.map(|key| (key.as_str(), (table.get(key), schema.get(key)))).collect()
}

impl NamesChanged {
    fn of<K: Ord + ToString, V: PartialEq>(old: &BTreeMap<K, V>, new: &BTreeMap<K, V>) -> Self {
        let only = |ours: &BTreeMap<K, V>, theirs: &BTreeMap<K, V>| {
            ours.keys().filter(|key| !theirs.contains_key(key)).map(K::to_string).collect()
        };
        let differs = |key: &&K| old.get(key).is_some_and(|value| *value != new[*key]);
        let changed = new.keys().filter(differs).map(K::to_string).collect();
        Self { added: only(new, old), removed: only(old, new), changed }
    }
}
