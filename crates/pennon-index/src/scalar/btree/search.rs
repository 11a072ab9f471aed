//! Answers lookups from the pages of a BTREE.
//!
//! Of a page that matches throughout, only the ids are read. A page that a bound falls into is
//! decoded and cached, and then searched by bisection.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::types::UInt64Type;
use futures::future::try_join;

use super::Directory;
use crate::scalar::files::{self, coalesce, compute};
use crate::scalar::lookup::Spans;
use crate::scalar::values::Entries;
use crate::{Folder, Result, RowSet, scalar::Lookup};

/// About the rows that one round of reads asks for.
const ROWS_PER_READ: u64 = 1 << 18;

struct Page {
    entries: Entries,
    nulls: Vec<u64>,
}

struct Nulls(RowSet);

/// The pages that a lookup needs.
#[derive(Default)]
struct Plan {
    whole: Vec<usize>,
    /// Each with the spans that meet it.
    partial: BTreeMap<usize, Vec<usize>>,
}

impl Plan {
    fn new(directory: &Directory, spans: &Spans) -> Self {
        let mut plan = Self::default();
        for (n, span) in spans.iter().enumerate() {
            for (page, is_within) in directory.bounds.meeting(span) {
                match is_within {
                    true => plan.whole.push(page),
                    false => plan.partial.entry(page).or_default().push(n),
                }
            }
        }
        plan.whole.sort_unstable();
        plan.whole.dedup();
        plan.partial.retain(|page, _| plan.whole.binary_search(page).is_err());
        plan
    }

    fn of_nulls(directory: &Directory) -> Self {
        let mut plan = Self::default();
        for (n, page) in directory.pages.iter().enumerate() {
            if page.nulls == page.len() {
                plan.whole.push(n);
            } else if page.nulls > 0 {
                plan.partial.insert(n, Vec::new());
            }
        }
        plan
    }

    /// The ids of the whole pages, and those that `pick` takes from the others.
    async fn run(
        &self,
        folder: &Folder,
        directory: &Directory,
        pick: impl Fn(&Page, &[usize], &mut Vec<u64>),
    ) -> Result<RowSet> {
        let whole = async {
            let mut rows = RowSet::new();
            for pages in rounds(directory, &self.whole) {
                let cached = pages.iter().map(|page| folder.get::<Page>(*page as u64));
                if let Some(cached) = cached.collect::<Option<Vec<_>>>() {
                    let mut ids: Vec<u64> = Vec::new();
                    for page in cached {
                        ids.extend(page.entries.values.words().iter().chain(&page.nulls));
                    }
                    rows |= compute(ids.len(), || RowSet::from(ids)).await;
                    continue;
                }
                let file = folder.open(&directory.files[directory.pages[pages[0]].file]).await?;
                let ranges = pages.iter().map(|page| directory.pages[*page].rows.clone()).collect();
                let ids = file.read(1, &coalesce(ranges)).await?;
                let ids = files::numbers::<UInt64Type>(&file, &ids)?.to_vec();
                rows |= compute(ids.len(), || RowSet::from(ids)).await;
            }
            Ok(rows)
        };
        let partial = async {
            let (mut rows, numbers) = (RowSet::new(), Vec::from_iter(self.partial.keys().copied()));
            for numbers in rounds(directory, &numbers) {
                let mut ids = Vec::new();
                for (number, page) in numbers.iter().zip(load(folder, directory, numbers).await?) {
                    pick(&page, &self.partial[number], &mut ids);
                }
                rows |= compute(ids.len(), || RowSet::from(ids)).await;
            }
            Result::<_>::Ok(rows)
        };
        let (mut rows, more) = try_join(whole, partial).await?;
        rows |= more;
        Ok(rows)
    }
}

/// Cuts ascending `pages` into those that are read together, which are of one file.
fn rounds<'a>(directory: &Directory, pages: &'a [usize]) -> Vec<&'a [usize]> {
    let per_read = (ROWS_PER_READ / directory.page_rows).max(1) as usize;
    let files = pages.chunk_by(|a, b| directory.pages[*a].file == directory.pages[*b].file);
    files.flat_map(|pages| pages.chunks(per_read)).collect()
}

/// The pages of one round, from the cache if they are there.
async fn load(folder: &Folder, directory: &Directory, numbers: &[usize]) -> Result<Vec<Arc<Page>>> {
    let mut pages: Vec<_> = numbers.iter().map(|n| folder.get::<Page>(*n as u64)).collect();
    let missing: Vec<_> = numbers.iter().zip(&mut pages).filter(|(_, p)| p.is_none()).collect();
    if !missing.is_empty() {
        let file = folder.open(&directory.files[directory.pages[numbers[0]].file]).await?;
        let ranges = missing.iter().map(|(n, _)| directory.pages[**n].rows.clone()).collect();
        let columns = files::read(&file, &[0, 1], &coalesce(ranges)).await?;
        let (ids, mut start) = (files::numbers::<UInt64Type>(&file, &columns[1])?, 0);
        for (&number, slot) in missing {
            let place = &directory.pages[number];
            let len = place.len() as usize;
            let (keys, ids) = (columns[0].slice(start, len), ids[start..start + len].to_vec());
            let (entries, nulls) = directory.key_type.entries(&keys, ids)?;
            if nulls.len() as u64 != place.nulls || !entries.keys.is_sorted() {
                return Err(file.corrupt(format_args!("page {number} is not in order")));
            }
            let bytes = entries.memory() + size_of_val(&*nulls);
            *slot = Some(folder.keep(number as u64, Page { entries, nulls }, bytes));
            start += len;
        }
    }
    Ok(pages.into_iter().flatten().collect())
}

pub(in crate::scalar) async fn search(folder: &Folder, lookup: &Lookup) -> Result<RowSet> {
    let directory = Directory::of(folder).await?;
    let spans = lookup.spans(&directory.key_type)?;
    let pick = |page: &Page, meeting: &[usize], ids: &mut Vec<u64>| {
        let rows = meeting.iter().map(|span| spans.get(*span).within(&page.entries.keys));
        for rows in coalesce(rows.collect()) {
            ids.extend(&page.entries.values.words()[rows]);
        }
    };
    Plan::new(&directory, &spans).run(folder, &directory, pick).await
}

pub(in crate::scalar) async fn nulls(folder: &Folder) -> Result<RowSet> {
    if let Some(nulls) = folder.get::<Nulls>(0) {
        return Ok(nulls.0.clone());
    }
    let directory = Directory::of(folder).await?;
    let pick = |page: &Page, _: &[usize], ids: &mut Vec<u64>| ids.extend(&page.nulls);
    let rows = Plan::of_nulls(&directory).run(folder, &directory, pick).await?;
    folder.keep(0, Nulls(rows.clone()), rows.memory());
    Ok(rows)
}

pub(in crate::scalar) async fn estimate(folder: &Folder, lookup: &Lookup) -> Result<u64> {
    let directory = Directory::of(folder).await?;
    if matches!(lookup, Lookup::IsNull) {
        return Ok(directory.pages.iter().map(|page| page.nulls).sum());
    }
    let plan = Plan::new(&directory, &lookup.spans(&directory.key_type)?);
    let pages = plan.whole.iter().chain(plan.partial.keys()).map(|n| &directory.pages[*n]);
    Ok(pages.map(|page| page.len() - page.nulls).sum())
}

pub(in crate::scalar) async fn prewarm(folder: &Folder) -> Result<()> {
    let directory = Directory::of(folder).await?;
    for numbers in rounds(&directory, &Vec::from_iter(0..directory.pages.len())) {
        load(folder, &directory, numbers).await?;
    }
    Ok(())
}
