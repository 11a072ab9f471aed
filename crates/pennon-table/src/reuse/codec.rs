//! The stored form of the history: an envelope, and content that is in it or in a file.

use std::ops::Range;

use bytes::Bytes;
use pennon_format::{Error, FragmentId, Result, crc32c, ensure_checksum, ensure_intact};
use prost::encoding::{WireType, encode_key, encode_varint};
use roaring::RoaringBitmap;

use super::{FragReuseLedger, FragmentDigest, RowMap, Transition, Unknown, part};
use crate::{IndexEntry, wire};

pub(super) const TYPE_URL: &str = "/lance.table.FragmentReuseIndexDetails";
/// pennon's field of `ExternalFile`: the CRC-32C of the content, as four bytes.
pub(super) const CHECKSUM: u32 = 1000;

pub(super) enum Envelope<'a> {
    Inline(&'a [u8]),
    /// A file in the entry's folder, the part of it, and that part's checksum.
    External(&'a str, Range<u64>, Option<&'a [u8]>),
}

pub(super) fn envelope(entry: &IndexEntry) -> Result<Envelope<'_>> {
    let version = entry.index_version();
    if !(0..=1).contains(&version) {
        return Err(Error::unsupported(format_args!(
            "index version {version} is not supported; upgrade pennon"
        )));
    }
    let url = entry.type_url().unwrap_or_default();
    ensure_intact!(url.rsplit('/').next() == Some(&TYPE_URL[1..]), "it has the type {url:?}");
    let (mut rest, mut found) = (entry.details(), None);
    while let Some(field) = wire::next(&mut rest)? {
        let form = match field.number {
            1 => Envelope::Inline(field.bytes()?),
            2 => external(field.bytes()?)?,
            _ => continue,
        };
        ensure_intact!(found.replace(form).is_none(), "it has more than one content");
    }
    found.ok_or_else(|| Error::corrupt("it has no content"))
}

fn external(mut message: &[u8]) -> Result<Envelope<'_>> {
    let (mut path, mut offset, mut size, mut checksum) = ("", 0u64, 0, None);
    while let Some(field) = wire::next(&mut message)? {
        match field.number {
            1 => path = field.text()?,
            2 => offset = field.varint()?,
            3 => size = field.varint()?,
            number if number == u64::from(CHECKSUM) => checksum = Some(field.bytes()?),
            _ => {}
        }
    }
    let end = offset.checked_add(size).ok_or_else(|| Error::corrupt("its size overflows"))?;
    Ok(Envelope::External(path, offset..end, checksum))
}

pub(super) fn content(entry: &IndexEntry, file: Option<&Bytes>) -> Result<Bytes> {
    match (envelope(entry)?, file) {
        (Envelope::Inline(content), _) => Ok(Bytes::copy_from_slice(content)),
        (Envelope::External(_, range, checksum), Some(file)) => {
            let content = part(file, range)?;
            let fits = |stored: &[u8]| stored == crc32c(&content).to_le_bytes();
            ensure_checksum!(checksum.is_none_or(fits), "its file fails its checksum");
            Ok(content)
        }
        (Envelope::External(path, ..), None) => {
            Err(Error::unsupported(format_args!("its file {path:?} was not loaded")))
        }
    }
}

impl FragReuseLedger {
    pub(super) fn parse(content: &Bytes, version: i32) -> Result<Self> {
        let (mut ledger, mut rest) = (Self { version, ..Self::default() }, &content[..]);
        while let Some(field) = wire::next(&mut rest)? {
            let first = ledger.transitions.len();
            match field.number {
                1 => ledger.add_groups(field.bytes()?)?,
                2 => {
                    ensure_intact!(version > 0, "it is of version 0 and has a transition");
                    ledger.add_transition(field.bytes()?)?;
                }
                _ => ledger.unknown = Some(Unknown::Anything),
            }
            let record = ledger.records.len();
            ledger.transitions[first..].iter_mut().for_each(|each| each.record = record);
            ledger.records.push(content.slice_ref(field.stored));
        }
        ledger.link()?;
        Ok(ledger)
    }

    fn add_groups(&mut self, mut message: &[u8]) -> Result<()> {
        let (first, mut stamp) = (self.transitions.len(), 0);
        while let Some(field) = wire::next(&mut message)? {
            match field.number {
                1 => stamp = field.varint()?,
                3 => self.transitions.push(group(field.bytes()?)?),
                _ => {}
            }
        }
        self.transitions[first..].iter_mut().for_each(|each| each.stamp = Some(stamp));
        Ok(())
    }

    fn add_transition(&mut self, mut message: &[u8]) -> Result<()> {
        let (mut sources, mut destinations, mut mappings) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_known = true;
        while let Some(field) = wire::next(&mut message)? {
            match field.number {
                1 => sources.push(digest(field.bytes()?)?),
                2 => destinations.push(digest(field.bytes()?)?),
                3 | 4 => mappings.push((field.number, field.bytes()?)),
                _ => is_known = false,
            }
        }
        if !is_known {
            let unknown = self.unknown.get_or_insert(Unknown::Fragments(RoaringBitmap::new()));
            if let Unknown::Fragments(ids) = unknown {
                ids.extend(sources.iter().chain(&destinations).map(|digest| digest.id.0));
            }
            return Ok(());
        }
        self.transitions.push(match mappings[..] {
            [(3, mapping)] => Transition::compacted(sources, destinations, compaction(mapping)?)?,
            [(_, mapping)] => Transition::partitioned(sources, destinations, partition(mapping)?)?,
            _ => {
                let count = mappings.len();
                return Err(Error::corrupt(format_args!("a transition has {count} mappings")));
            }
        });
        Ok(())
    }
}

fn group(mut message: &[u8]) -> Result<Transition> {
    let (mut survivors, mut sources, mut destinations) = (&[][..], Vec::new(), Vec::new());
    while let Some(field) = wire::next(&mut message)? {
        match field.number {
            1 => survivors = field.bytes()?,
            2 => sources.push(digest(field.bytes()?)?),
            3 => destinations.push(digest(field.bytes()?)?),
            _ => {}
        }
    }
    Transition::compacted(sources, destinations, survivors)
}

fn digest(mut message: &[u8]) -> Result<FragmentDigest> {
    let mut digest = FragmentDigest { id: FragmentId(0), physical_rows: 0, deleted_rows: 0 };
    while let Some(field) = wire::next(&mut message)? {
        match field.number {
            1 => digest.id.0 = field.varint()?,
            2 => digest.physical_rows = field.varint()?,
            3 => digest.deleted_rows = field.varint()?,
            _ => {}
        }
    }
    Ok(digest)
}

fn compaction(mut message: &[u8]) -> Result<&[u8]> {
    let mut survivors = &[][..];
    while let Some(field) = wire::next(&mut message)? {
        if field.number == 1 {
            survivors = field.bytes()?;
        }
    }
    Ok(survivors)
}

fn partition(mut message: &[u8]) -> Result<RowMap> {
    let mut map = RowMap { id: String::new(), size: 0, base_id: None };
    while let Some(field) = wire::next(&mut message)? {
        match field.number {
            1 => map.id = field.text()?.into(),
            2 => map.size = field.varint()?,
            3 => map.base_id = Some(field.varint()?),
            _ => {}
        }
    }
    Ok(map)
}

pub(super) fn row_map(map: &RowMap) -> Vec<u8> {
    let mut message = Vec::new();
    wire::put(1, map.id.as_bytes(), &mut message);
    wire::put_number(2, map.size, &mut message);
    // 0 is a base path like any other.
    if let Some(id) = map.base_id {
        encode_key(3, WireType::Varint, &mut message);
        encode_varint(id.into(), &mut message);
    }
    message
}

/// The addresses of the sources' rows, less the `deleted` offsets of each.
pub(super) fn survivors(sources: &[FragmentDigest], deleted: &[RoaringBitmap]) -> Vec<u8> {
    let mut buckets: Vec<_> = sources.iter().zip(0..).filter(|(s, _)| s.live_rows() > 0).collect();
    buckets.sort_unstable_by_key(|(source, _)| source.id);
    let mut stored = (buckets.len() as u64).to_le_bytes().to_vec();
    for (source, place) in buckets {
        let mut offsets = RoaringBitmap::new();
        offsets.insert_range(0..source.physical_rows);
        deleted.get(place).into_iter().for_each(|deleted: &RoaringBitmap| offsets -= deleted);
        stored.extend_from_slice(&source.id.0.to_le_bytes());
        stored.extend_from_slice(&wire::encode_bitmap(&offsets));
    }
    stored
}
