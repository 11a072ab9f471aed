//! The fragment reuse history: where rewrites put rows, so that old row addresses stay usable.
//!
//! In a ledger a fragment has at most one producer and one consumer, which agree on its size, and
//! each transition comes after those that produced its sources.

mod codec;
mod coverage;
mod edit;
mod remap;
mod transition;

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use deepsize::{Context, DeepSizeOf};
use foldhash::HashMap;
use pennon_format::{FragmentId, Result, ensure_intact};
use roaring::RoaringBitmap;

pub use self::coverage::SegmentCoverage;
pub use self::remap::RowAddrRemap;
pub use self::transition::{FragmentDigest, Mapping, RowMap, Transition};
use crate::layout::{self, Location};
use crate::{IndexEntry, Manifest};

/// All the transitions of a table's reuse history. The default is that of a table without one.
#[derive(Clone, Debug, Default)]
pub struct FragReuseLedger {
    /// The entry's `index_version`. From 1 on, stored bitmaps do not follow rewrites.
    version: i32,
    transitions: Vec<Transition>,
    /// The fields of the content, as stored. One of version 0 may hold several transitions.
    records: Vec<Bytes>,
    /// The place of the transition that made each fragment, and the fragment's size there.
    producers: HashMap<FragmentId, (usize, u32)>,
    consumers: HashMap<FragmentId, (usize, u32)>,
    /// If some content was left out, the fragments that it may concern.
    unknown: Option<Unknown>,
}

#[derive(Clone, Debug)]
enum Unknown {
    Fragments(RoaringBitmap),
    Anything,
}

impl FragReuseLedger {
    /// The file that [`of`](Self::of) needs, if the history is too large for the manifest.
    pub fn external_file(manifest: &Manifest) -> Result<Option<Location<'_>>> {
        let Some(entry) = entry_of(manifest)? else { return Ok(None) };
        let codec::Envelope::External(path, ..) = codec::envelope(&entry)? else { return Ok(None) };
        let folder = manifest.locate_index(&entry)?;
        Ok(Some(Location { path: layout::below(&folder.path, path)?, ..folder }))
    }

    /// Whether the history of `entry` is in a file that has a checksum.
    pub fn has_checksum(entry: &IndexEntry) -> bool {
        matches!(codec::envelope(entry), Ok(codec::Envelope::External(.., Some(_))))
    }

    /// The history of a version. `external` is the whole of its
    /// [`external_file`](Self::external_file), if it has one. No row map is opened.
    pub fn of(manifest: &Manifest, external: Option<&Bytes>) -> Result<Self> {
        let Some(entry) = entry_of(manifest)? else { return Ok(Self::default()) };
        let ledger = Self::decode(&entry, external)?;
        ledger.row_maps().try_for_each(|map| manifest.locate_row_map(map).map(drop))?;
        Ok(ledger)
    }

    /// As [`of`](Self::of), from the entry alone.
    pub fn decode(entry: &IndexEntry, external: Option<&Bytes>) -> Result<Self> {
        let content = codec::content(entry, external);
        let ledger = content.and_then(|content| Self::parse(&content, entry.index_version()));
        ledger.map_err(|error| error.within("the fragment reuse history"))
    }

    /// Its transitions, each after those that produced its sources.
    pub fn transitions(&self) -> &[Transition] {
        &self.transitions
    }

    /// The place among the [transitions](Self::transitions) of the one that made `fragment`.
    pub fn producer(&self, fragment: FragmentId) -> Option<usize> {
        self.producers.get(&fragment).map(|&(place, _)| place)
    }

    /// The place of the transition that took the rows of `fragment`.
    pub fn consumer(&self, fragment: FragmentId) -> Option<usize> {
        self.consumers.get(&fragment).map(|&(place, _)| place)
    }

    /// The row maps of its stable partitions.
    pub fn row_maps(&self) -> impl Iterator<Item = &RowMap> {
        self.transitions.iter().filter_map(|transition| match transition.mapping() {
            Mapping::StablePartition(map) => Some(map),
            Mapping::OrderedCompaction(_) => None,
        })
    }

    /// False if it leaves out content that pennon does not know. No segment then covers the
    /// fragments concerned, and commits that would have to edit the history are refused.
    pub fn is_complete(&self) -> bool {
        self.unknown.is_none()
    }

    /// Builds the lookups, checks the lineage and sorts it: first come, first placed.
    fn link(&mut self) -> Result<()> {
        self.index()?;
        let made = |source: &&FragmentDigest| self.producers.contains_key(&source.id);
        let mut waiting: Vec<usize> =
            self.transitions.iter().map(|t| t.sources().iter().filter(made).count()).collect();
        let mut ready: VecDeque<_> = (0..waiting.len()).filter(|&at| waiting[at] == 0).collect();
        let (mut ranks, mut placed) = (vec![0; waiting.len()], 0);
        while let Some(at) = ready.pop_front() {
            (ranks[at], placed) = (placed, placed + 1);
            for made in self.transitions[at].destinations() {
                let Some(&(next, rows)) = self.consumers.get(&made.id) else { continue };
                ensure_intact!(
                    rows == made.physical_rows,
                    "fragment {} is produced with {} rows and consumed with {rows}",
                    made.id,
                    made.physical_rows
                );
                waiting[next] -= 1;
                ready.extend((waiting[next] == 0).then_some(next));
            }
        }
        ensure_intact!(placed == ranks.len(), "its transitions form a cycle");
        let places = self.producers.values_mut().chain(self.consumers.values_mut());
        places.for_each(|(place, _)| *place = ranks[*place]);
        let mut ranked: Vec<_> = ranks.into_iter().zip(self.transitions.drain(..)).collect();
        ranked.sort_unstable_by_key(|&(rank, _)| rank);
        self.transitions.extend(ranked.into_iter().map(|(_, transition)| transition));
        Ok(())
    }

    fn index(&mut self) -> Result<()> {
        for (place, transition) in self.transitions.iter().enumerate() {
            for (digests, lookup, done) in [
                (transition.sources(), &mut self.consumers, "consumed"),
                (transition.destinations(), &mut self.producers, "produced"),
            ] {
                for &FragmentDigest { id, physical_rows, .. } in digests {
                    let first = lookup.insert(id, (place, physical_rows)).is_none();
                    ensure_intact!(first, "fragment {id} is {done} twice");
                }
            }
        }
        Ok(())
    }
}

fn entry_of(manifest: &Manifest) -> Result<Option<IndexEntry>> {
    let mut entries = manifest.indices()?.into_iter().filter(IndexEntry::is_fragment_reuse);
    let entry = entries.next();
    ensure_intact!(entries.next().is_none(), "the table has two fragment reuse histories");
    Ok(entry)
}

/// The part of `file` that an envelope names.
fn part(file: &Bytes, range: Range<u64>) -> Result<Bytes> {
    let size = file.len();
    ensure_intact!(range.end <= size as u64, "its file has {size} bytes, not {}", range.end);
    Ok(file.slice(range.start as usize..range.end as usize))
}

impl DeepSizeOf for FragReuseLedger {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        // Bitmaps are held as stored and as parsed, and a fragment as a digest and in a lookup.
        let stored: usize = self.records.iter().map(Bytes::len).sum();
        let fragments = self.producers.len() + self.consumers.len();
        2 * stored + 96 * fragments + self.transitions.len() * size_of::<Transition>()
    }
}
