//! Where a version's bytes go, measured in all its fragments or estimated from a sample.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::{Field, FieldId};
use pennon_table::{Fragment, LineageColumn, Placement};

use super::{CONCURRENT_FILES, ColumnSize};
use crate::{Dataset, Result};

/// The room that a version takes, its indexes aside. Made by [`Dataset::footprint`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// The fragments whose files were opened. Unless that is all of them, the sizes of pages are
    /// estimates.
    pub fragments_read: u64,
    /// The pages of each column, in the schema's order, overlays included.
    pub columns: Vec<ColumnSize>,
    /// The bytes in pages that nothing reads any more: those of dropped and replaced columns.
    pub unused_bytes: u64,
    /// The data files, overlays included.
    pub files: u64,
    /// Their bytes. It is exact if their writers recorded them.
    pub file_bytes: u64,
    /// The overlays among them.
    pub overlays: u64,
    /// The bytes of the manifest.
    pub manifest_bytes: u64,
    /// The fragments that have some of their row lineage in the manifest.
    pub inline_lineage_fragments: u64,
    /// The bytes that it takes there.
    pub inline_lineage_bytes: u64,
    /// The fragments that have some of it in data files.
    pub spilled_lineage_fragments: u64,
    /// The bytes in its pages.
    pub spilled_lineage_bytes: u64,
}

/// What one file holds.
struct Measured {
    /// The files that it stands for.
    weight: f64,
    /// The bytes of each column, and the field that it is listed for.
    columns: Vec<(Option<FieldId>, u64)>,
    /// Its length, if the manifest lacks that.
    unrecorded: u64,
}

impl Dataset {
    /// Where this version's bytes go. It opens the files of at most `most_fragments` fragments,
    /// spread evenly over the rows, and scales what it finds to the table.
    pub async fn footprint(&self, most_fragments: usize) -> Result<Footprint> {
        let (schema, fragments) = (self.manifest().schema(), self.manifest().fragments());
        let sample = sample(fragments, most_fragments);
        let mut all = Footprint {
            fragments_read: sample.len() as u64,
            manifest_bytes: self.0.version.bytes.len() as u64,
            ..Footprint::default()
        };
        fragments.iter().for_each(|fragment| all.add(fragment));

        let mut files = Vec::new();
        for (index, weight) in sample {
            let places = 0..fragments[index].all_files().count();
            files.extend(places.map(|place| (index, place, weight)));
        }
        let measure = |(index, place, weight)| self.measure(index, place, weight);
        let mut files = std::pin::pin!(stream::iter(files).map(measure).buffered(CONCURRENT_FILES));
        let mut fields = BTreeMap::from_iter(schema.walk().map(|field| (field.id, 0.0)));
        let (mut lineage, mut unused, mut unrecorded) = (0.0, 0.0, 0.0);
        while let Some(file) = files.try_next().await? {
            unrecorded += file.weight * file.unrecorded as f64;
            for (id, bytes) in file.columns {
                *match id.and_then(|id| fields.get_mut(&id)) {
                    Some(total) => total,
                    None if id.and_then(LineageColumn::of_field).is_some() => &mut lineage,
                    None => &mut unused,
                } += file.weight * bytes as f64;
            }
        }
        let column = |field: &Field| ColumnSize {
            name: field.name.clone(),
            bytes: field.walk().map(|below| fields[&below.id]).sum::<f64>().round() as u64,
        };
        all.columns = schema.fields.iter().map(column).collect();
        (all.spilled_lineage_bytes, all.unused_bytes) = (lineage as u64, unused as u64);
        all.file_bytes = all.file_bytes.saturating_add(unrecorded as u64);
        Ok(all)
    }

    async fn measure(&self, index: usize, place: usize, weight: f64) -> Result<Measured> {
        let open = self.open_file(index, place, None).await?;
        let entry = self.manifest().fragments()[index].all_files().nth(place);
        let listed =
            entry.map(|entry| super::fields_by_column(entry.columns())).unwrap_or_default();
        let column = |number: u32| {
            let pages = open.reader.page_sizes(number).map_err(|e| e.within(open.file.path()))?;
            Ok((listed.get(&number).copied(), pages.into_iter().fold(0, u64::saturating_add)))
        };
        let columns = (0..open.reader.num_columns()).map(column).collect::<Result<_>>()?;
        self.session().keep_file(&open);
        let is_recorded = entry.is_some_and(|entry| entry.size().is_some());
        Ok(Measured { weight, columns, unrecorded: if is_recorded { 0 } else { open.file.size() } })
    }
}

impl Footprint {
    /// Adds what the manifest says of a fragment.
    fn add(&mut self, fragment: &Fragment) {
        for file in fragment.all_files() {
            self.files += 1;
            self.file_bytes = self.file_bytes.saturating_add(file.size().unwrap_or(0));
        }
        self.overlays += fragment.overlays().len() as u64;
        let (mut inline, mut spilled) = (false, false);
        for column in LineageColumn::ALL {
            match fragment.lineage(column) {
                Placement::Inline(bytes) => {
                    inline = true;
                    self.inline_lineage_bytes += bytes.len() as u64;
                }
                Placement::Spilled => spilled = true,
                Placement::Absent => {}
            }
        }
        self.inline_lineage_fragments += u64::from(inline);
        self.spilled_lineage_fragments += u64::from(spilled);
    }
}

/// The places of at most `most` fragments, each with the number that it stands for. One that has
/// its share of the rows stands for itself, and the others are picked at even steps through theirs.
fn sample(fragments: &[Fragment], most: usize) -> Vec<(usize, f64)> {
    if fragments.len() <= most {
        return (0..fragments.len()).map(|index| (index, 1.0)).collect();
    }
    let rows = || fragments.iter().map(|each| f64::from(each.physical_rows())).enumerate();
    let share = rows().map(|(_, rows)| rows).sum::<f64>() / most as f64;
    let (large, small): (Vec<_>, Vec<_>) = rows().partition(|(_, rows)| *rows > share);
    let step = small.iter().map(|(_, rows)| rows).sum::<f64>() / (most - large.len()) as f64;
    let (mut picked, mut end) = (Vec::from_iter(large.iter().map(|(at, _)| (*at, 1.0))), 0.0);
    for (index, rows) in small {
        let hits = ((end + rows) / step).round() - (end / step).round();
        picked.extend((hits > 0.0).then_some((index, hits * step / rows)));
        end += rows;
    }
    picked
}
