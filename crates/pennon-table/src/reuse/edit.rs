//! What commits do to a history and to the bitmaps that depend on it. Records that stay keep their
//! bytes.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bytes::Bytes;
use foldhash::HashSet;
use pennon_format::{Error, Result, crc32c};
use roaring::{MultiOps, RoaringBitmap};
use uuid::Uuid;

use super::codec::{self, TYPE_URL};
use super::coverage::reads_any;
use super::{FragReuseLedger, FragmentDigest, Transition};
use crate::manifest::FRAGMENT_REUSE;
use crate::{IndexEntry, Manifest, RewriteGroup, RowMoves, layout, wire};

/// Larger content goes to a file, as Lance's does, since each open reads the whole manifest.
const MAX_INLINE: usize = 200 << 10;
const FILE_NAME: &str = "details.binpb";

/// The entry for a changed history.
pub(crate) struct NewHistory {
    pub entry: IndexEntry,
    /// The path and the content of the file that it names, if it is too large for the manifest.
    pub file: Option<(String, Bytes)>,
}

impl FragReuseLedger {
    /// Whether stored bitmaps keep the ids of retired fragments.
    pub(crate) fn is_tagged(&self) -> bool {
        self.version > 0
    }

    /// Whether some transition has read or made the fragment.
    pub(crate) fn mentions(&self, id: u32) -> bool {
        let id = pennon_format::FragmentId(id);
        self.consumers.contains_key(&id) || self.producers.contains_key(&id)
    }

    pub(crate) fn require_complete(&self) -> Result<()> {
        match self.is_complete() {
            true => Ok(()),
            false => Err(Error::unsupported(
                "the fragment reuse history has records that pennon does not know, and this \
                 change could not keep them true; upgrade pennon",
            )),
        }
    }

    /// The `bitmap` of a segment from `version`, once its values in `stale` no longer count. All
    /// that gave rows to those fragments go too, or they would be covered again through them.
    pub(crate) fn withdrawn(
        &self,
        bitmap: &RoaringBitmap,
        version: u64,
        stale: &RoaringBitmap,
        live: &RoaringBitmap,
    ) -> RoaringBitmap {
        let gone = self.upstream(stale, |_| true);
        let rest = bitmap - &gone;
        // Lance would take what is left for a segment that never moved, and read all of its files.
        let exposed = self.is_tagged()
            && rest.is_subset(live)
            && !rest.iter().any(|id| self.mentions(id))
            && (self.undone(bitmap, version) & gone).iter().any(|id| self.is_consumed(id));
        if exposed { RoaringBitmap::new() } else { rest }
    }

    pub(crate) fn is_consumed(&self, id: u32) -> bool {
        self.consumers.contains_key(&pennon_format::FragmentId(id))
    }

    /// This history with a record of each of `groups`, whose new fragments have their ids, for a
    /// commit on `base`. `named` is the bitmap of the present entry.
    pub(crate) fn extended(
        &self,
        groups: &[&RewriteGroup],
        tagged: bool,
        mut named: RoaringBitmap,
        (base, time): (u64, SystemTime),
    ) -> Result<NewHistory> {
        let (mut content, mut legacy) = (self.records.concat(), Vec::new());
        wire::put_number(1, base, &mut legacy);
        for group in groups {
            let (sources, destinations) = group.digests();
            let (mut record, first) = (Vec::new(), if tagged { 1 } else { 2 });
            put_digests(first, &sources, &mut record);
            put_digests(first + 1, &destinations, &mut record);
            match &group.moves {
                Some(RowMoves::InOrder(deleted)) => {
                    let mut mapping = Vec::new();
                    wire::put(1, &codec::survivors(&sources, deleted), &mut mapping);
                    match tagged {
                        true => wire::put(3, &mapping, &mut record),
                        false => record.extend(mapping),
                    }
                }
                Some(RowMoves::Partitioned(map)) => wire::put(4, &codec::row_map(map), &mut record),
                None => return Err(Error::invalid("a recorded group must say how its rows moved")),
            }
            match tagged {
                true => wire::put(2, &record, &mut content),
                false => wire::put(3, &record, &mut legacy),
            }
            let sources = sources.iter().filter(|_| tagged);
            named.extend(sources.chain(&destinations).map(|digest| digest.id.0));
        }
        if !tagged {
            wire::put(1, &legacy, &mut content);
        }
        let content = Bytes::from(content);
        let (next, mut seen) = (Self::parse(&content, tagged.into()), HashSet::default());
        if let Some(map) = next.map_err(Error::invalid)?.row_maps().find(|m| !seen.insert(&m.id)) {
            return Err(Error::invalid(format_args!("two partitions have the row map {}", map.id)));
        }
        Ok(NewHistory::of(content, tagged.into(), &named, base, time))
    }

    /// How many of its transitions no index of `manifest` needs any more, and a
    /// [trim](crate::Operation::trim_history) would remove.
    pub fn obsolete(&self, manifest: &Manifest) -> Result<usize> {
        let needed = self.needed(manifest)?;
        Ok(self.transitions.iter().filter(|transition| !needed[transition.record]).count())
    }

    /// The segments of `manifest` that answer for no fragment, and may still hold on to the
    /// history. An index keeps its newest segment, and so its definition.
    pub fn superseded(&self, manifest: &Manifest) -> Result<Vec<IndexEntry>> {
        self.require_complete()?;
        let (live, mut superseded) = (manifest.fragment_ids(), Vec::new());
        for mut segments in by_name(manifest)?.into_values() {
            // One that nobody can read takes the place of none, and is not ours to judge.
            segments.retain(|each| each.domain().is_some() && each.has_bitmap());
            segments.sort_by_key(|each| (each.dataset_version(), each.id()));
            let stored = segments.iter().map(|each| self.bitmap_of(each));
            let owned = self.owned(&stored.collect::<Result<Vec<_>>>()?);
            let mut idle: Vec<_> = owned.iter().map(|owned| owned.is_disjoint(&live)).collect();
            if idle.iter().all(|&idle| idle) {
                idle.pop();
            }
            superseded.extend(segments.into_iter().zip(idle).filter(|s| s.1).map(|s| s.0));
        }
        Ok(superseded)
    }

    /// The settled bitmap of a segment, or an empty one.
    pub(crate) fn bitmap_of(&self, entry: &IndexEntry) -> Result<RoaringBitmap> {
        Ok(self.settled(entry.bitmap()?.unwrap_or_default()))
    }

    /// The records that the indexes of `base` need, unless there are none.
    pub(crate) fn trimmed(&self, base: &Manifest, time: SystemTime) -> Result<Option<NewHistory>> {
        let (needed, mut named) = (self.needed(base)?, RoaringBitmap::new());
        for transition in self.transitions.iter().filter(|transition| needed[transition.record]) {
            let sources = transition.source_ids().filter(|_| self.is_tagged());
            named.extend(sources.chain(transition.destination_ids()));
        }
        let kept = self.records.iter().zip(needed).filter(|(_, needed)| *needed);
        let content = kept.map(|(record, _)| &record[..]).collect::<Vec<_>>().concat();
        let history = |content| NewHistory::of(content, self.version, &named, base.version(), time);
        Ok((!content.is_empty()).then(|| history(content.into())))
    }

    /// For each record, whether the addresses of some segment pass through it, or through one that
    /// leads to it.
    fn needed(&self, manifest: &Manifest) -> Result<Vec<bool>> {
        self.require_complete()?;
        let (live, mut needed) = (manifest.fragment_ids(), vec![false; self.records.len()]);
        for segments in by_name(manifest)?.into_values() {
            let (mut held, mut stored) = (RoaringBitmap::new(), Vec::new());
            for entry in &segments {
                let Some(bitmap) = entry.bitmap()? else { return Ok(vec![true; needed.len()]) };
                held |= self.undone(&bitmap, entry.dataset_version());
                stored.extend(entry.domain().map(|_| bitmap));
            }
            let stored = stored.union();
            let awaited = |id| !stored.contains(id) && (live.contains(id) || self.is_consumed(id));
            // A bitmap may name the destinations of a group while the files hold its sources.
            let leads_on = |t: &Transition| t.stamp.is_some() || t.destination_ids().any(awaited);
            for transition in self.transitions.iter().filter(|t| reads_any(t, &held)) {
                needed[transition.record] |= leads_on(transition);
            }
        }
        // A record of version 0 is kept whole, so one pass may not reach all that follow from it.
        let mut grown = true;
        while std::mem::take(&mut grown) {
            for transition in &self.transitions {
                let producers = transition.sources().iter().filter_map(|s| self.producer(s.id));
                let follows = producers.into_iter().any(|at| needed[self.transitions[at].record]);
                grown |= follows && !std::mem::replace(&mut needed[transition.record], true);
            }
        }
        Ok(needed)
    }
}

impl NewHistory {
    fn of(content: Bytes, version: i32, named: &RoaringBitmap, base: u64, at: SystemTime) -> Self {
        let (id, mut envelope, mut file) = (Uuid::new_v4(), Vec::new(), None);
        if content.len() <= MAX_INLINE {
            wire::put(1, &content, &mut envelope);
        } else {
            let mut external = Vec::new();
            wire::put(1, FILE_NAME.as_bytes(), &mut external);
            wire::put_number(3, content.len() as u64, &mut external);
            wire::put(codec::CHECKSUM, &crc32c(&content).to_le_bytes(), &mut external);
            wire::put(2, &external, &mut envelope);
            file = Some((format!("{}/{FILE_NAME}", layout::index_folder(id)), content));
        }
        let entry = IndexEntry::on(id, FRAGMENT_REUSE.into(), Vec::new(), base);
        let entry = entry.with_fragments(named).with_details(TYPE_URL, &envelope, version);
        Self { entry: entry.with_created_at(at), file }
    }
}

fn put_digests(number: u32, digests: &[FragmentDigest], out: &mut Vec<u8>) {
    for digest in digests {
        let (mut message, FragmentDigest { id, physical_rows, deleted_rows }) =
            (Vec::new(), *digest);
        for (number, value) in (1..).zip([id.0, physical_rows, deleted_rows]) {
            wire::put_number(number, value.into(), &mut message);
        }
        wire::put(number, &message, out);
    }
}

fn by_name(manifest: &Manifest) -> Result<BTreeMap<String, Vec<IndexEntry>>> {
    let mut indexes = BTreeMap::<_, Vec<_>>::new();
    for entry in manifest.indices()?.into_iter().filter(|entry| !entry.is_system()) {
        indexes.entry(entry.name().to_owned()).or_default().push(entry);
    }
    Ok(indexes)
}
