//! What reads keep of a column: its pages' layouts, their dictionaries, and one unframed page.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use deepsize::DeepSizeOf;
use pennon_encoding::v20::{ArrayLayout, Resident};
use pennon_format::{Error, Result};

use crate::FileReader;
use crate::column::Column;

pub(crate) struct ArrayColumn {
    pub(super) pages: Vec<ArrayPage>,
    /// The items of all pages, in a column of lists.
    pub(super) items: u64,
    /// A framed page is as large as its data, so only the latest one stays. That lets a scan
    /// decompress each page once.
    latest: Mutex<Latest>,
}

pub(super) struct ArrayPage {
    pub(super) layout: ArrayLayout,
    /// In a column of lists, where the page's items start in the column below.
    pub(super) first_item: u64,
    resident: OnceLock<Arc<Resident>>,
}

#[derive(Default)]
struct Latest {
    page: Option<(usize, Arc<Resident>)>,
    /// The size of the largest so far, which is what the reader counts.
    counted: usize,
}

impl ArrayColumn {
    pub(super) fn of<'a>(reader: &FileReader, column: &'a Column) -> Result<&'a Self> {
        let size = |parsed: &Self| {
            parsed
                .pages
                .iter()
                .map(|page| size_of::<ArrayPage>() + page.layout.deep_size_of())
                .sum()
        };
        reader.keep(&column.arrays, size, || Self::parse(column))
    }

    fn parse(column: &Column) -> Result<Self> {
        let (mut pages, mut items) = (Vec::with_capacity(column.pages.len()), 0u64);
        for page in &column.pages {
            let entries = page.rows.end - page.rows.start;
            let layout = ArrayLayout::parse(&page.description, entries, &page.buffer_sizes())
                .map_err(|error| page.blame(error))?;
            let first_item = items;
            items = items
                .checked_add(layout.list_items().unwrap_or(0))
                .ok_or_else(|| page.blame(Error::corrupt("its number of items is impossible")))?;
            pages.push(ArrayPage { layout, first_item, resident: OnceLock::new() });
        }
        Ok(Self { pages, items, latest: Mutex::default() })
    }

    pub(super) fn resident(&self, page: usize) -> Option<Arc<Resident>> {
        if !self.pages[page].layout.is_framed() {
            return self.pages[page].resident.get().cloned();
        }
        let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.page.as_ref().filter(|(number, _)| *number == page).map(|(_, kept)| kept.clone())
    }

    pub(super) fn keep(&self, reader: &FileReader, page: usize, resident: &Arc<Resident>) {
        let size = Resident::deep_size_of(resident);
        if self.pages[page].layout.is_framed() {
            let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
            reader.grow(size.saturating_sub(latest.counted));
            *latest =
                Latest { page: Some((page, resident.clone())), counted: latest.counted.max(size) };
        } else if self.pages[page].resident.set(resident.clone()).is_ok() {
            reader.grow(size);
        }
    }
}
