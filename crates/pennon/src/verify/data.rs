//! Checks the columns that a version reads from a data or overlay file, each once for all versions.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use pennon_format::{Field, FieldShape, Schema, ensure_intact};
use pennon_table::{FileColumns, Fragment, LineageColumn, Overlay};
use roaring::RoaringBitmap;

use super::inspector::{Inspector, Subject};
use super::sweep::Part;
use super::{Damage, DamagedRows, FileKind};
use crate::progress::Stage;
use crate::read::{lineage_field, part_with};
use crate::tasks::lock;
use crate::{Dataset, Result};

/// What one schema reads from the files that have the same columns.
pub(super) struct Layout {
    parts: Vec<Part>,
    signatures: HashSet<u64>,
    /// In an overlay, the offsets at which each part gives values.
    coverage: Vec<RoaringBitmap>,
}

impl Layout {
    pub(super) fn of_file(schema: &Schema, columns: &FileColumns) -> Self {
        let listed = || columns.fields().iter().zip(columns.column_indices());
        let hidden = listed().filter_map(|(&id, &column)| {
            let (field, column) = (lineage_field(LineageColumn::of_field(id)?), column.try_into());
            Some(Part::new(&field, columns.version(), &|_| column.ok(), None))
        });
        let is_held = |id| columns.column_of(id).is_some();
        let held = schema.fields.iter().filter_map(|field| part_with(field, &is_held));
        let part = |field| Part::new(&field, columns.version(), &|id| columns.column_of(id), None);
        Self::new(held.map(part).chain(hidden).collect(), Vec::new())
    }

    /// Each leaf of an overlay may cover other rows.
    pub(super) fn of_overlay(
        schema: &Schema,
        fragment: &Fragment,
        overlay: &Overlay,
    ) -> pennon_format::Result<Self> {
        let (columns, mut parts, mut coverage) = (overlay.file().columns(), Vec::new(), Vec::new());
        let is_held = |leaf: &&Field| {
            leaf.shape() == FieldShape::Leaf && columns.column_of(leaf.id).is_some()
        };
        for field in &schema.fields {
            for leaf in field.walk().filter(is_held) {
                let part = part_with(field, &|id| id == leaf.id);
                let Some((part, offsets)) = part.zip(overlay.coverage(leaf.id)?) else { continue };
                ensure_intact!(
                    offsets.max() < Some(fragment.physical_rows()),
                    "an overlay covers rows beyond the end of fragment {}",
                    fragment.id()
                );
                let column_of = |id| columns.column_of(id);
                parts.push(Part::new(&part, columns.version(), &column_of, Some(offsets.len())));
                coverage.push(offsets);
            }
        }
        Ok(Self::new(parts, coverage))
    }

    fn new(parts: Vec<Part>, coverage: Vec<RoaringBitmap>) -> Self {
        Self { signatures: parts.iter().map(|part| part.signature).collect(), parts, coverage }
    }

    /// The cells of the fragment that some `rows` of the part at `place` are for.
    fn cells(&self, fragment: &Fragment, place: usize, rows: Range<u64>) -> Option<DamagedRows> {
        let offset = |row: u64| match self.coverage.get(place) {
            Some(covered) => covered.select(row.try_into().ok()?).or(covered.max()).map(u64::from),
            None => Some(row.min(u64::from(fragment.physical_rows()) - 1)),
        };
        let last = rows.clone().next_back()?;
        let (columns, fragment) = (vec![self.parts[place].name.clone()], fragment.id());
        Some(DamagedRows { fragment, columns, offsets: offset(rows.start)?..offset(last)? + 1 })
    }
}

/// What is known of the files that have been checked, each by its path and what the manifest says
/// of its size and rows.
#[derive(Default)]
pub(super) struct DataFiles(Mutex<HashMap<Claim, Shared>>);

/// A path, with the size and the rows that a manifest gives its file.
type Claim = (String, Option<u64>, u32);

type Shared = Arc<tokio::sync::Mutex<Known>>;

#[derive(Default)]
struct Known {
    /// Why it cannot be opened.
    unreadable: Option<Damage>,
    checked: Vec<Arc<Layout>>,
    /// By the signature of the part.
    faults: HashMap<u64, Vec<(Range<u64>, Damage)>>,
}

/// File number `file` of the fragment at `index`, overlays last.
pub(super) struct DataFile<'a> {
    pub(super) table: &'a Dataset,
    pub(super) index: usize,
    pub(super) file: usize,
    pub(super) entry: &'a pennon_table::DataFile,
    pub(super) layout: Arc<Layout>,
}

impl DataFiles {
    /// Advances `stage` by the fragment's rows.
    pub(super) async fn check(
        &self,
        inspector: &Arc<Inspector>,
        file: DataFile<'_>,
        stage: &Stage,
    ) -> Result<Vec<Damage>> {
        let (manifest, layout) = (file.table.manifest(), &file.layout);
        let fragment = &manifest.fragments()[file.index];
        let location = manifest.locate(file.entry).map_err(|error| file.table.blame(error));
        let mut meter = Meter { stage, left: fragment.physical_rows().into() };
        let subject = match location {
            Ok(location) => inspector.subject(file.table, location, FileKind::Data),
            Err(error) => {
                let damage = inspector.judge(&Subject::manifest_of(file.table), error)?;
                return Ok(Vec::from_iter(damage));
            }
        };
        let Some(subject) = subject else { return Ok(Vec::new()) };
        let key = (subject.shown.clone(), file.entry.size(), fragment.physical_rows());
        let known = lock(&self.0).entry(key).or_default().clone();
        let mut known = known.lock().await;
        if known.unreadable.is_none()
            && let Err(error) = known.extend(inspector, &subject, &file, &mut meter).await
        {
            known.unreadable = inspector.judge(&subject, error)?;
        }

        if let Some(damage) = &known.unreadable {
            let all = |place| layout.cells(fragment, place, 0..u64::MAX);
            let rows = (0..layout.parts.len()).filter_map(all).collect();
            return Ok(vec![Damage { rows, ..damage.clone() }]);
        }
        let mut found = Vec::new();
        for (place, part) in layout.parts.iter().enumerate() {
            for (rows, damage) in known.faults.get(&part.signature).into_iter().flatten() {
                let rows = Vec::from_iter(layout.cells(fragment, place, rows.clone()));
                found.push(Damage { rows, ..damage.clone() });
            }
        }
        Ok(found)
    }
}

impl Known {
    /// Checks the parts that no earlier version has read. An error concerns the whole file.
    async fn extend(
        &mut self,
        inspector: &Arc<Inspector>,
        subject: &Subject,
        file: &DataFile<'_>,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let parts = &file.layout.parts;
        let is_new = |place: &usize| {
            !self.checked.iter().any(|old| old.signatures.contains(&parts[*place].signature))
        };
        let new: Vec<_> = (0..parts.len()).filter(is_new).collect();
        if new.is_empty() {
            return Ok(());
        }
        self.checked.push(file.layout.clone());
        let size = subject.size(file.entry.size()).await?;
        inspector.count(subject, size, true);
        let open = file.table.open_file(file.index, file.file, None).await?;
        inspector.count(subject, size, open.reader.has_checksums());

        let sweep = |at: usize| {
            let (layout, open, inspector) = (file.layout.clone(), open.clone(), inspector.clone());
            let place = new[at];
            async move { Ok((place, layout.parts[place].sweep(&open, &inspector).await)) }
        };
        let (mut swept, share) = (inspector.in_parallel(new.len(), sweep), meter.left);
        while let Some((place, faults)) = swept.try_next().await? {
            meter.advance(share / new.len() as u64);
            let Part { name, signature, .. } = &parts[place];
            let faults = match faults {
                Ok(faults) => faults,
                Err(error) => {
                    self.unreadable = self.unreadable.take().or(inspector.judge(subject, error)?);
                    continue;
                }
            };
            for fault in faults {
                let cause = format!("in {name:?}: {}", subject.cause(&fault.error));
                self.faults
                    .entry(*signature)
                    .or_default()
                    .push((fault.rows, subject.damage(cause)));
            }
        }
        Ok(())
    }
}

/// One file's share of a stage. What is left of it is reported when this is dropped.
struct Meter<'a> {
    stage: &'a Stage,
    left: u64,
}

impl Meter<'_> {
    fn advance(&mut self, rows: u64) {
        self.left -= rows;
        self.stage.advance(rows);
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.stage.advance(self.left);
    }
}
