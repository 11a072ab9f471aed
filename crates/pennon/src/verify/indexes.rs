//! Checks index segments, the reuse history and row maps, each once for all versions.
//!
//! Every file is decoded by its own schema. Where one has no checksums, the index is loaded too,
//! which checks its structure.

use std::sync::Arc;

use foldhash::HashMap;
use futures::TryStreamExt;
use pennon_format::RowAddress;
use pennon_index::text::SegmentReader;
use pennon_index::{Cache, Folder, IndexKind, StoredFile, mapping, scalar};
use pennon_table::{FragReuseLedger, IndexEntry, Mapping, Transition, Uuid};

use super::inspector::{Inspector, Subject};
use super::sweep::Part;
use super::{Damage, FileKind};
use crate::session::OpenFile;
use crate::{Dataset, Error, Result};

/// What the check of one segment or row map may keep in memory.
const CACHE_BYTES: u64 = 16 << 20;
/// The rows of a row map that are translated at a time.
const STEP: u32 = 1 << 18;

/// What has been found, by the id of an entry or the fingerprint of a transition.
pub(super) struct Indexes {
    inspector: Arc<Inspector>,
    known: HashMap<Uuid, Vec<Damage>>,
}

impl Indexes {
    pub(super) fn new(inspector: Arc<Inspector>) -> Self {
        Self { inspector, known: HashMap::default() }
    }

    pub(super) async fn check(&mut self, table: &Dataset) -> Result<Vec<Damage>> {
        let inspector = self.inspector.clone();
        let in_manifest = |error| inspector.judge(&Subject::manifest_of(table), error);
        let entries = match table.manifest().indices() {
            Ok(entries) => entries,
            Err(error) => return Ok(Vec::from_iter(in_manifest(error.into())?)),
        };
        let is_new = |entry: &&IndexEntry| !self.known.contains_key(&entry.id());
        let (system, new): (Vec<_>, Vec<_>) =
            entries.iter().filter(is_new).cloned().partition(IndexEntry::is_system);
        if !new.is_empty() {
            let rows = Vec::from_iter(new.iter().map(|entry| rows_of(table, entry)));
            let stage = inspector.reporter.start("verifying indexes", rows.iter().sum());
            let check = |at: usize| {
                let (inspector, table, entry) = (inspector.clone(), table.clone(), new[at].clone());
                async move { Ok((at, segment(&inspector, &table, &entry).await?)) }
            };
            let mut checked = inspector.in_parallel(new.len(), check);
            while let Some((at, damage)) = checked.try_next().await? {
                self.known.insert(new[at].id(), damage);
                stage.advance(rows[at]);
            }
        }
        for entry in system.into_iter().filter(IndexEntry::is_fragment_reuse).collect::<Vec<_>>() {
            let damage = self.history(table, &entry).await?;
            self.known.insert(entry.id(), damage);
        }

        let mut found = Vec::new();
        for entry in &entries {
            let index = (!entry.is_system()).then(|| entry.name().to_owned());
            let damage = self.known.get(&entry.id()).into_iter().flatten().cloned();
            found.extend(damage.map(|damage| Damage { index: index.clone(), ..damage }));
        }
        if found.iter().all(|damage| damage.kind != FileKind::ReuseHistory)
            && let Err(error) = table.catalog().await
        {
            found.extend(in_manifest(error)?);
        }
        Ok(found)
    }

    /// A fault in the manifest's own part of the history is left for the catalog to meet.
    async fn history(&mut self, table: &Dataset, entry: &IndexEntry) -> Result<Vec<Damage>> {
        let (inspector, manifest) = (&self.inspector, table.manifest());
        let ledger = match FragReuseLedger::external_file(manifest) {
            Ok(Some(location)) => {
                let Some(file) = inspector.subject(table, location, FileKind::ReuseHistory) else {
                    return Ok(Vec::new());
                };
                let content = file.store.read(&file.path).await.map_err(Error::from);
                let ledger = content.and_then(|content| {
                    let size = content.len() as u64;
                    inspector.count(&file, size, FragReuseLedger::has_checksum(entry));
                    Ok(FragReuseLedger::decode(entry, Some(&content))?)
                });
                match ledger {
                    Ok(ledger) => ledger,
                    Err(error) => return Ok(Vec::from_iter(inspector.judge(&file, error)?)),
                }
            }
            _ => FragReuseLedger::decode(entry, None).unwrap_or_default(),
        };
        let mut found = Vec::new();
        for transition in ledger.transitions() {
            let Mapping::StablePartition(map) = transition.mapping() else { continue };
            let id = Uuid::from_u128(transition.fingerprint());
            if !self.known.contains_key(&id)
                && let Ok(location) = manifest.locate_row_map(map)
                && let Some(file) = inspector.subject(table, location, FileKind::RowMap)
            {
                let checked = row_map(inspector, &file, map.size, transition).await;
                let damage = checked.map_or_else(|it| inspector.judge(&file, it), |()| Ok(None))?;
                self.known.insert(id, Vec::from_iter(damage));
            }
            found.extend(self.known.get(&id).into_iter().flatten().cloned());
        }
        Ok(found)
    }
}

/// The rows of the fragments that a segment names and that are still there, for progress.
fn rows_of(table: &Dataset, entry: &IndexEntry) -> u64 {
    let named = entry.bitmap().ok().flatten().unwrap_or_default();
    let held = table.manifest().fragments().iter().filter(|each| named.contains(each.id().0));
    held.map(|fragment| u64::from(fragment.physical_rows())).sum::<u64>().max(1)
}

async fn segment(
    inspector: &Arc<Inspector>,
    table: &Dataset,
    entry: &IndexEntry,
) -> Result<Vec<Damage>> {
    let location = table.manifest().locate_index(entry).ok();
    let Some(folder) = location.and_then(|at| inspector.subject(table, at, FileKind::Index)) else {
        return Ok(Vec::new());
    };
    let mut files =
        Vec::from_iter(entry.files().map(|(name, size)| StoredFile { name: name.into(), size }));
    if files.is_empty() {
        let names = folder.store.list(&folder.path).await?.into_iter();
        let names = names.filter(|name| !name.starts_with('.'));
        files.extend(names.map(|name| StoredFile { name, size: 0 }));
    }
    let kind = entry.kind().filter(|_| entry.domain().is_some());
    if kind.is_none() {
        inspector.skip(&folder.shown, "pennon does not read this type or version of index");
    }
    let (mut found, mut has_checksums) = (Vec::new(), !files.is_empty());
    for StoredFile { name, size } in &files {
        let (file, size) = (folder.child(name), Some(*size).filter(|size| *size > 0));
        let checked = match kind.is_some() && name.ends_with(".lance") {
            true => lance_file(inspector, &file, size).await,
            false => file.size(size).await.map(|_| false),
        };
        match checked {
            Ok(is_sealed) => has_checksums &= is_sealed,
            Err(error) => found.extend(inspector.judge(&file, error)?),
        }
    }
    if let Some(kind) = kind.filter(|_| found.is_empty() && !has_checksums) {
        let opened = Folder::new(folder.store.clone(), &folder.path, Cache::new(CACHE_BYTES));
        if let Err(error) = load(kind, opened.with_files(files)).await {
            let (message, start) = (error.to_string(), folder.store.locate(&folder.path) + "/");
            let name = message.strip_prefix(&start).and_then(|rest| rest.split_once(": "));
            let file = name.map_or_else(|| folder.clone(), |(name, _)| folder.child(name));
            found.extend(inspector.judge(&file, error.into())?);
        }
    }
    Ok(found)
}

async fn load(kind: IndexKind, folder: Folder) -> pennon_index::Result<()> {
    match kind {
        IndexKind::Inverted => SegmentReader::open(folder).await?.prewarm(true).await,
        _ => scalar::prewarm(kind, &folder).await,
    }
}

async fn row_map(
    inspector: &Arc<Inspector>,
    file: &Subject,
    size: u64,
    transition: &Transition,
) -> Result<()> {
    let has_checksums = lance_file(inspector, file, Some(size)).await?;
    let folder = file.path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let folder = Folder::new(file.store.clone(), folder, Cache::new(CACHE_BYTES));
    let reader = mapping::reader(transition, |_| Ok(folder))?;
    for source in transition.sources() {
        for start in (0..source.physical_rows).step_by(STEP as usize) {
            let offsets = start..start.saturating_add(STEP).min(source.physical_rows);
            let mut rows = Vec::from_iter(offsets.map(|at| RowAddress::new(source.id, at).0));
            reader.translate_batch(&mut rows).await?;
            // One translation shows that the map is that of this transition.
            if has_checksums {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Reads all of a file, up to its first fault. Gives whether it has checksums.
async fn lance_file(inspector: &Arc<Inspector>, file: &Subject, size: Option<u64>) -> Result<bool> {
    let size = file.size(size).await?;
    inspector.count(file, size, true);
    let open = OpenFile::uncached(&file.store, &file.path, Some(size)).await?;
    let (reader, version) = (&open.reader, open.reader.version());
    inspector.count(file, size, reader.has_checksums());

    let (schema, owners) = reader.schema().map(|it| (it, it.column_owners(version)))?;
    let column_of = |id| owners.iter().position(|owner| *owner == id).map(|at| at as u32);
    let sweep = |at: usize| {
        let part = Part::new(&schema.fields[at], version, &column_of, None);
        let (open, inspector) = (open.clone(), inspector.clone());
        async move {
            let first = part.sweep(&open, &inspector).await?.into_iter().next();
            first.map_or(Ok(()), |fault| Err(fault.error))
        }
    };
    inspector.in_parallel(schema.fields.len(), sweep).try_collect::<()>().await?;
    for number in 1..reader.global_buffers()?.len() {
        open.file.run(reader.global_buffer(number as u32), None).await?;
    }
    Ok(reader.has_checksums())
}
