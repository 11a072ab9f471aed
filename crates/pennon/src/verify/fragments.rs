//! Checks the rows of a version: each fragment's files, deletions and lineage, and that no two
//! live rows have one id.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use foldhash::HashMap;
use futures::TryStreamExt;
use pennon_format::ensure_intact;
use pennon_table::{
    DeletionFile, DeletionVector, FileColumns, Fragment, LineageColumn, Placement, Sequence,
};
use roaring::RoaringTreemap;

use super::data::{DataFile, DataFiles, Layout};
use super::inspector::{Inspector, Subject};
use super::{Damage, DamagedRows, FileKind};
use crate::progress::Stage;
use crate::read::part_with;
use crate::tasks::lock;
use crate::{Dataset, Error, Result};

/// The row ids that are decoded at a time.
const STEP: u32 = 1 << 16;

/// Checks one version after another, and carries over what they share.
pub(super) struct Fragments {
    shared: Arc<Shared>,
    /// Whether the verdicts on one version are kept for the next. They hold its row ids.
    remembers: bool,
    last: Option<Dataset>,
    /// By the fragment's stored message, for the schema and the base paths of `last`.
    verdicts: HashMap<Bytes, Arc<Verdict>>,
}

struct Shared {
    inspector: Arc<Inspector>,
    files: DataFiles,
    /// For the schema of the version in hand.
    layouts: Mutex<HashMap<Arc<FileColumns>, Arc<Layout>>>,
}

#[derive(Default)]
struct Verdict {
    damage: Vec<Damage>,
    /// The stable ids of the live rows, if they can be read.
    ids: RoaringTreemap,
}

impl Fragments {
    pub(super) fn new(inspector: Arc<Inspector>, remembers: bool) -> Self {
        let (files, layouts, last, verdicts) = Default::default();
        Self { shared: Arc::new(Shared { inspector, files, layouts }), remembers, last, verdicts }
    }

    /// Checks the fragments at these `places` in the manifest.
    pub(super) async fn check(&mut self, table: &Dataset, places: &[usize]) -> Result<Vec<Damage>> {
        let (manifest, mut earlier) = (table.manifest(), std::mem::take(&mut self.verdicts));
        let is_alike = self.last.replace(table.clone()).is_some_and(|last| {
            let last = last.manifest();
            (last.schema(), last.base_paths()) == (manifest.schema(), manifest.base_paths())
        });
        if !is_alike {
            earlier.clear();
            lock(&self.shared.layouts).clear();
        }
        let (mut ids, mut found, mut new) = (RoaringTreemap::new(), Vec::new(), Vec::new());
        let mut note = |fragment: &Fragment, verdict: Arc<Verdict>| {
            found.extend(verdict.damage.iter().cloned());
            if let Err(error) = add_ids(&mut ids, &verdict.ids, manifest.next_row_id()) {
                found.push(in_row_ids(table, fragment, error));
            }
            if self.remembers {
                self.verdicts.insert(fragment.to_bytes(), verdict);
            }
        };
        let (all, mut rows) = (manifest.fragments(), 0);
        for &place in places {
            let fragment = &all[place];
            if let Some(verdict) = earlier.remove(&fragment.to_bytes()) {
                note(fragment, verdict);
            } else {
                rows += u64::from(fragment.physical_rows()) * fragment.all_files().count() as u64;
                new.push(place);
            }
        }
        if !new.is_empty() {
            let (shared, inspector) = (&self.shared, &self.shared.inspector);
            let stage = inspector.reporter.start("verifying data", rows);
            let check = |at: usize| {
                let (shared, table, stage) = (shared.clone(), table.clone(), stage.clone());
                let index = new[at];
                async move { Ok((index, shared.check(&table, index, &stage).await?)) }
            };
            let mut verdicts = inspector.in_parallel(new.len(), check);
            while let Some((index, verdict)) = verdicts.try_next().await? {
                note(&all[index], Arc::new(verdict));
            }
        }
        Ok(found)
    }
}

impl Shared {
    async fn check(&self, table: &Dataset, index: usize, stage: &Stage) -> Result<Verdict> {
        let (fragment, schema) = (&table.manifest().fragments()[index], table.manifest().schema());
        let in_manifest = |error| self.inspector.judge(&Subject::manifest_of(table), error);
        let mut verdict = Verdict::default();
        let layout_of = |columns: &Arc<FileColumns>| {
            let new = || Arc::new(Layout::of_file(schema, columns));
            lock(&self.layouts).entry(columns.clone()).or_insert_with(new).clone()
        };
        for (file, entry) in Vec::from_iter(fragment.all_files().enumerate()) {
            let layout = match file.checked_sub(fragment.files().len()) {
                None => Ok(layout_of(entry.columns())),
                Some(at) => {
                    Layout::of_overlay(schema, fragment, &fragment.overlays()[at]).map(Arc::new)
                }
            };
            match layout {
                Ok(layout) => {
                    let file = DataFile { table, index, file, entry, layout };
                    verdict.damage.extend(self.files.check(&self.inspector, file, stage).await?);
                }
                Err(error) => verdict.damage.extend(in_manifest(error.into())?),
            }
        }
        if let Err(error) = has_required_columns(table, fragment) {
            verdict.damage.extend(in_manifest(error.into())?);
        }
        let deleted = match fragment.deletion_file() {
            Some(file) => self.deletions(table, fragment, file, &mut verdict.damage).await?,
            None => None,
        };
        let knows_live_rows = deleted.is_some() == fragment.deletion_file().is_some();
        for column in LineageColumn::ALL {
            if !table.has_stable_row_ids() {
                break;
            }
            let sequence = self.lineage(table, index, column, &mut verdict.damage).await?;
            if let (Some(ids), LineageColumn::RowId, true) = (sequence, column, knows_live_rows) {
                match live_ids(&ids, deleted.as_ref()) {
                    Ok(ids) => verdict.ids = ids,
                    Err(error) => verdict.damage.push(in_row_ids(table, fragment, error)),
                }
            }
        }
        Ok(verdict)
    }

    /// The deleted rows, if they can be read.
    async fn deletions(
        &self,
        table: &Dataset,
        fragment: &Fragment,
        file: &DeletionFile,
        found: &mut Vec<Damage>,
    ) -> Result<Option<DeletionVector>> {
        let (inspector, in_manifest) = (&self.inspector, Subject::manifest_of(table));
        let (subject, decoded) = match table.manifest().locate_deletions(file) {
            Err(error) => (in_manifest, Err(error.into())),
            Ok(None) => {
                (in_manifest, file.decode(file.inline().unwrap_or_default()).map_err(Error::from))
            }
            Ok(Some(location)) => {
                let Some(subject) = inspector.subject(table, location, FileKind::Deletions) else {
                    return Ok(None);
                };
                let decoded = subject.store.read(&subject.path).await.map_err(Error::from);
                let decoded = decoded.and_then(|content| {
                    let decoded = file.decode(&content);
                    let is_checked = decoded.is_err() || DeletionFile::has_checksum(&content);
                    inspector.count(&subject, content.len() as u64, is_checked);
                    Ok(decoded?)
                });
                (subject, decoded)
            }
        };
        decoded.map(Some).or_else(|error| {
            let damage = inspector.judge(&subject, error)?;
            found.extend(damage.map(|damage| in_all_rows(damage, fragment, None)));
            Ok(None)
        })
    }

    /// A sequence, if it can be read. Damage to its carrier has been `found` already.
    async fn lineage(
        &self,
        table: &Dataset,
        index: usize,
        column: LineageColumn,
        found: &mut Vec<Damage>,
    ) -> Result<Option<Arc<Sequence>>> {
        let (manifest, mut subject) = (table.manifest(), Subject::manifest_of(table));
        let fragment = &manifest.fragments()[index];
        if fragment.lineage(column) == Placement::Spilled
            && let Ok(location) = fragment.carrier(column).and_then(|it| manifest.locate(it.0))
        {
            match self.inspector.subject(table, location, FileKind::Data) {
                Some(carrier) if found.iter().all(|it| it.path != carrier.shown) => {
                    subject = carrier
                }
                _ => return Ok(None),
            }
        }
        table.lineage(index, column, None).await.map(Some).or_else(|error| {
            let damage = self.inspector.judge(&subject, error)?;
            found.extend(damage.map(|damage| in_all_rows(damage, fragment, Some(column))));
            Ok(None)
        })
    }
}

/// A column that no file holds reads as null, so it must be nullable.
fn has_required_columns(table: &Dataset, fragment: &Fragment) -> pennon_format::Result<()> {
    let is_held = |id| fragment.files().iter().any(|file| file.columns().column_of(id).is_some());
    for field in table.manifest().schema().fields.iter().filter(|field| !field.nullable) {
        ensure_intact!(
            is_held(field.id) || part_with(field, &is_held).is_some(),
            "fragment {} has no values for {:?}, which cannot be null",
            fragment.id(),
            field.name
        );
    }
    Ok(())
}

fn live_ids(
    sequence: &Sequence,
    deleted: Option<&DeletionVector>,
) -> pennon_format::Result<RoaringTreemap> {
    let (mut ids, mut values) = (RoaringTreemap::new(), Vec::new());
    for start in (0..sequence.len()).step_by(STEP as usize) {
        let step = u64::from(start)..start.saturating_add(STEP).min(sequence.len()).into();
        values.clear();
        for live in deleted.map_or_else(|| vec![step.clone()], |it| it.live_ranges(step.clone())) {
            sequence.read(live.start as u32..live.end as u32, &mut values);
        }
        for run in values.chunk_by(|a, b| a.checked_add(1) == Some(*b)) {
            let added = match run {
                [only] => ids.insert(*only).into(),
                _ => ids.insert_range(run[0]..=run[run.len() - 1]),
            };
            let first = run[0];
            ensure_intact!(added == run.len() as u64, "an id from {first} on is there twice");
        }
    }
    Ok(ids)
}

fn add_ids(all: &mut RoaringTreemap, own: &RoaringTreemap, next: u64) -> pennon_format::Result<()> {
    let shared = (!all.is_disjoint(own)).then(|| (&*all & own).min()).flatten();
    *all |= own;
    let fault = match (shared, own.max().filter(|&last| last >= next)) {
        (Some(id), _) => format!("{id} is the id of a row in another fragment too"),
        (_, Some(id)) => format!("{id} is in use, but new rows get ids from {next} on"),
        _ => return Ok(()),
    };
    Err(pennon_format::Error::corrupt(fault))
}

fn in_row_ids(table: &Dataset, fragment: &Fragment, error: pennon_format::Error) -> Damage {
    let cause = format!("the row ids of fragment {}: {error}", fragment.id());
    in_all_rows(Subject::manifest_of(table).damage(cause), fragment, Some(LineageColumn::RowId))
}

fn in_all_rows(damage: Damage, fragment: &Fragment, column: Option<LineageColumn>) -> Damage {
    let columns = Vec::from_iter(column.map(|column| column.name().to_owned()));
    let offsets = 0..fragment.physical_rows().into();
    Damage { rows: vec![DamagedRows { fragment: fragment.id(), columns, offsets }], ..damage }
}
