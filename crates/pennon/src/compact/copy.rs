//! Joins fragments by copying their pages.

use std::sync::Arc;

use arrow_schema::DataType;
use futures::TryStreamExt;
use futures::future::join;
use pennon_file::{PageCopier, StoredPage};
use pennon_format::{Field, FieldId, FileVersion, Schema};
use pennon_io::{Sink, unblock};
use pennon_table::layout::{DATA_DIR, new_data_file_name};
use pennon_table::{DataFile, FileColumns, Fragment};

use crate::commit::{Change, Litter};
use crate::file::write_error;
use crate::progress::Stage;
use crate::read::quote;
use crate::{Dataset, Error, Result, Scan};

/// Pages are read until they have this many bytes, and written while the next are read.
const ROUND_BYTES: u64 = 8 << 20;

/// Why the pages of `fragments` cannot make a file of `version`, if they cannot.
pub(super) fn obstacle(
    schema: &Schema,
    fragments: &[Fragment],
    version: FileVersion,
) -> Option<String> {
    // pylance fails on a file that has more values than the keys can tell apart.
    let has_few_keys = |field: &&Field| {
        let is_byte = |key: &DataType| key.primitive_width() == Some(1);
        matches!(field.data_type(), Ok(DataType::Dictionary(key, _)) if is_byte(&key))
    };
    if let Some(field) = schema.walk().find(has_few_keys).filter(|_| fragments.len() > 1) {
        return Some(format!("{:?} is a dictionary with 8-bit keys", field.name));
    }
    let owners = Vec::from_iter(schema.fields.iter().map(|field| owners(field, version)));
    fragments.iter().find_map(|fragment| {
        let lacks = |(_, own): &(_, &Vec<_>)| holder(fragment, own, version).is_none();
        let fault = if fragment.live_rows() < fragment.physical_rows() {
            "has deleted rows".into()
        } else if !fragment.overlays().is_empty() {
            "has overlays".into()
        } else {
            let (field, _) = schema.fields.iter().zip(&owners).find(lacks)?;
            format!("has no file of version {version} with the column {:?}", field.name)
        };
        Some(format!("fragment {} {fault}", fragment.id()))
    })
}

fn owners(field: &Field, version: FileVersion) -> Vec<FieldId> {
    Schema { fields: vec![field.clone()], ..Schema::default() }.column_owners(version)
}

/// The place of the file that has the columns of all `owners`, and their numbers there.
fn holder(
    fragment: &Fragment,
    owners: &[FieldId],
    version: FileVersion,
) -> Option<(usize, Vec<u32>)> {
    let files = fragment.files().iter().map(DataFile::columns).enumerate();
    files.filter(|(_, columns)| columns.version() == version).find_map(|(place, columns)| {
        Some((place, owners.iter().map(|&id| columns.column_of(id)).collect::<Option<_>>()?))
    })
}

/// The file being written. Whatever may still finish it holds the litter.
struct Output {
    copier: PageCopier<Sink>,
    name: String,
    litter: Arc<Litter>,
}

/// One fragment, without lineage, with the rows of `fragments`, which have no [`obstacle`].
pub(super) async fn join_fragments(
    change: &Change,
    fragments: &[Fragment],
    stage: &Stage,
) -> Result<Fragment> {
    let (base, version) = (change.base(), change.files.options.version);
    let (schema, litter) = (base.manifest().schema().clone(), change.litter.clone());
    let mut output = unblock(move || Output::start(litter, &schema, version)).await?;
    let (mut waiting, mut rows) = (Vec::new(), 0);
    for fragment in fragments {
        let (index, mut first) = (base.index_of(fragment.id())?, 0);
        for (place, field) in base.manifest().schema().fields.iter().enumerate() {
            let (file, columns) = holder(fragment, &owners(field, version), version)
                .ok_or_else(|| Error::invalid("the task's pages cannot be copied"))?;
            let open = base.open_file(index, file, None).await?;
            let (file, reader) = (&open.file, &open.reader);

            let leaves = output.copier.summarized_columns(place)?;
            let reads = leaves.iter().map(|(to, of)| reader.statistics(columns[to - first], of));
            let stored = file.run_all(Vec::from_iter(reads), None).await?;
            let stored = Vec::from_iter(stored.iter().map(Option::as_deref));
            if !output.copier.add_statistics(place, reader.num_rows(), &stored)? {
                summarize(base, index, place, &mut output.copier).await?;
            }

            for (to, &from) in (first..).zip(&columns) {
                let sizes = reader.page_sizes(from).map_err(|error| error.within(file.path()))?;
                for (number, size) in sizes.into_iter().enumerate() {
                    let read = file.run(reader.stored_page(from, number), None);
                    let held: u64 = waiting.last().map_or(0, |&(_, _, held)| held);
                    if held < ROUND_BYTES {
                        waiting.push((to, read.await?, held.saturating_add(size)));
                        continue;
                    }
                    let full = std::mem::take(&mut waiting);
                    let (written, page) = join(unblock(move || output.write(full)), read).await;
                    (output, waiting) = (written?, vec![(to, page?, size)]);
                }
            }
            first += columns.len();
            base.session().keep_file(&open);
        }
        rows += u64::from(fragment.physical_rows());
        stage.advance(fragment.physical_rows().into());
    }
    unblock(move || output.write(waiting)?.finish(version, rows)).await
}

/// Makes the statistics of one field of the fragment at `index` from its values.
async fn summarize(
    base: &Dataset,
    index: usize,
    place: usize,
    copier: &mut PageCopier<Sink>,
) -> Result<()> {
    let scan = Scan::new(base.clone(), base.0.starts[index]..base.0.starts[index + 1]);
    let scan = scan.nested_columns([quote(&base.manifest().schema().fields[place].name)]);
    let mut batches = scan.stream().await?;
    while let Some(batch) = batches.try_next().await? {
        copier.add_values(place, batch.column(0))?;
    }
    Ok(())
}

impl Output {
    fn start(litter: Arc<Litter>, schema: &Schema, version: FileVersion) -> Result<Box<Self>> {
        let name = new_data_file_name();
        let sink = litter.store.create(&format!("{DATA_DIR}/{name}"))?;
        let copier = PageCopier::new(sink, schema, version).map_err(|e| write_error(&name, e))?;
        Ok(Box::new(Self { copier, name, litter }))
    }

    /// Each page comes after its column, and before the bytes of all up to it.
    fn write(mut self: Box<Self>, pages: Vec<(usize, StoredPage, u64)>) -> Result<Box<Self>> {
        for (column, page, _) in pages {
            self.copier.add_page(column, page).map_err(|error| write_error(&self.name, error))?;
        }
        Ok(self)
    }

    fn finish(self, version: FileVersion, rows: u64) -> Result<Fragment> {
        let Self { copier, name, litter } = self;
        // Noted first, since a store that reports a failure may have made the file all the same.
        litter.add([format!("{DATA_DIR}/{name}")]);
        let (sink, summary) = copier.finish(rows).map_err(|error| write_error(&name, error))?;
        sink.finish()?;
        let columns = Arc::new(FileColumns::in_order(version, &summary.fields));
        Ok(Fragment::new(vec![DataFile::new(name, columns, summary.size)], rows)?)
    }
}
