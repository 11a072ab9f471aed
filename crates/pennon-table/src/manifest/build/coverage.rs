//! Keeps true which fragments each index segment answers for.
//!
//! Taking a fragment from a segment is always safe, since readers scan what no segment covers.
//! Giving it one takes proof that the segment's entries for those rows are current.

use std::collections::BTreeSet;
use std::sync::Arc;

use pennon_format::{Error, FieldId, FragmentId, Result, Schema};
use roaring::RoaringBitmap;

use super::schema::with_parents;
use crate::{Fragment, IndexEntry, Manifest, wire};

/// The kinds that store row ids in every revision. Others store addresses, or may.
const ID_KEYED: [&str; 2] = [".InvertedIndexDetails", ".VectorIndexDetails"];

/// The index entries of a version being built.
pub(super) struct Coverage {
    segments: Vec<Segment>,
    schema: Arc<Schema>,
    /// Whether the bitmaps may name fragments that a compaction has replaced since.
    untranslated: bool,
}

struct Segment {
    entry: IndexEntry,
    /// `None` for an entry that records no fragments.
    covered: Option<RoaringBitmap>,
    /// Whether its entries stay valid when rows move.
    id_keyed: bool,
    shrunk: bool,
}

impl Coverage {
    pub(super) fn of(manifest: &Manifest) -> Result<Self> {
        let segment = |entry: IndexEntry| {
            let kind = entry.type_url().unwrap_or_default();
            let id_keyed =
                manifest.has_stable_row_ids() && ID_KEYED.iter().any(|k| kind.ends_with(k));
            Ok(Segment { covered: entry.bitmap()?, entry, id_keyed, shrunk: false })
        };
        let segments: Vec<_> =
            manifest.indices()?.into_iter().map(segment).collect::<Result<_>>()?;
        let untranslated = segments.iter().any(|segment| segment.entry.is_fragment_reuse());
        Ok(Self { segments, schema: manifest.schema.clone(), untranslated })
    }

    /// `fields` have new values in place in `fragments`.
    pub(super) fn withdraw(
        &mut self,
        fragments: &BTreeSet<FragmentId>,
        fields: &[FieldId],
    ) -> Result<()> {
        let related = related(&self.schema, fields.iter().copied());
        if fragments.is_empty() || !self.indexes().any(|segment| segment.is_on(&related)) {
            return Ok(());
        }
        self.translate()?;
        let mut affected = self.indexes().filter(|segment| segment.is_on(&related));
        affected.try_for_each(|segment| segment.remove(fragments.iter().copied()))
    }

    /// The rows of `targets` all come from `sources`, with new values for `fields` at most.
    pub(super) fn follow(
        &mut self,
        sources: &[Fragment],
        targets: &[FragmentId],
        fields: &[FieldId],
    ) {
        let (schema, related) =
            (self.schema.clone(), related(&self.schema, fields.iter().copied()));
        for segment in
            self.indexes().filter(|s| !s.is_on(&related) && s.is_current(sources, &schema))
        {
            segment.add(targets);
        }
    }

    /// `new` have taken the place of `old`, with the same rows.
    pub(super) fn replace(&mut self, old: &[Fragment], new: &[FragmentId]) -> Result<()> {
        if self.indexes().next().is_some() {
            self.translate()?;
        }
        let schema = self.schema.clone();
        for segment in self.indexes() {
            let (follows, shrunk) = (segment.is_current(old, &schema), segment.shrunk);
            segment.remove(old.iter().map(Fragment::id).chain(new.iter().copied()))?;
            if follows {
                segment.add(new);
                segment.shrunk = shrunk;
            }
        }
        Ok(())
    }

    /// Writes the entries to `manifest`, less those on a field that it no longer has.
    pub(super) fn store(self, manifest: &mut Manifest) -> Result<()> {
        if self.segments.is_empty() {
            return Ok(());
        }
        let fields: BTreeSet<_> = self.schema.walk().map(|field| field.id).collect();
        let logged = self.segments.iter().any(|segment| segment.entry.is_mem_wal());
        let mut section = Vec::new();
        for Segment { entry, covered, shrunk, .. } in self.segments {
            let dropped = !entry.is_system() && !entry.fields().all(|id| fields.contains(&id));
            if logged && (shrunk || dropped) {
                return Err(Error::unsupported(format_args!(
                    "pennon cannot take rows out of the index {:?}: the table's write-ahead log \
                     (MemWAL) counts on them",
                    entry.name()
                )));
            }
            match covered {
                _ if dropped => {}
                Some(covered) if Some(&covered) != entry.bitmap()?.as_ref() => {
                    let mut field = Vec::new();
                    wire::put(5, &wire::encode_bitmap(&covered), &mut field);
                    wire::put(1, &wire::replace(&entry.stored, &[5], &field), &mut section);
                }
                _ => wire::put(1, &entry.stored, &mut section),
            }
        }
        manifest.index_section = (!section.is_empty()).then(|| section.into());
        Ok(())
    }

    fn indexes(&mut self) -> impl Iterator<Item = &mut Segment> {
        self.segments.iter_mut().filter(|segment| !segment.entry.is_system())
    }

    /// Brings the bitmaps up to date with the compactions that put off remapping the indexes, as
    /// Lance does when it loads them. Otherwise it would give back what we take away.
    fn translate(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.untranslated) {
            return Ok(());
        }
        let entries = self.segments.iter().map(|segment| &segment.entry);
        let groups = entries.filter(|entry| entry.is_fragment_reuse()).map(reuse_groups);
        for [old, new] in groups.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            for covered in self.indexes().filter_map(|segment| segment.covered.as_mut()) {
                let whole = !old.is_empty() && old.is_subset(covered);
                *covered -= &old;
                if whole {
                    *covered |= &new;
                }
            }
        }
        Ok(())
    }
}

impl Segment {
    fn is_on(&self, fields: &BTreeSet<FieldId>) -> bool {
        self.entry.fields().any(|id| fields.contains(&id))
    }

    /// Whether it has the present values of all the rows of `fragments`, by row id.
    fn is_current(&self, fragments: &[Fragment], schema: &Schema) -> bool {
        let covers = |id: FragmentId| self.covered.as_ref().is_some_and(|ids| ids.contains(id.0));
        let overlays = fragments.iter().flat_map(Fragment::overlays);
        let newer = overlays.filter(|each| each.committed_version() > self.entry.dataset_version());
        self.id_keyed
            && fragments.iter().map(Fragment::id).all(covers)
            && !self.is_on(&related(schema, newer.flat_map(|each| each.file().columns().held())))
    }

    fn add(&mut self, fragments: &[FragmentId]) {
        self.covered.iter_mut().for_each(|covered| covered.extend(fragments.iter().map(|id| id.0)));
    }

    fn remove(&mut self, fragments: impl Iterator<Item = FragmentId>) -> Result<()> {
        let Some(covered) = &mut self.covered else {
            return Err(Error::unsupported(format_args!(
                "the index {:?} does not say which fragments it covers; build it again",
                self.entry.name()
            )));
        };
        fragments.for_each(|id| self.shrunk |= covered.remove(id.0));
        Ok(())
    }
}

/// `fields`, with all that contain them and all that they contain.
fn related(schema: &Schema, fields: impl Iterator<Item = FieldId>) -> BTreeSet<FieldId> {
    let given: BTreeSet<_> = fields.collect();
    let mut all = given.clone();
    for (_, field) in with_parents(schema).filter(|_| !given.is_empty()) {
        if given.contains(&field.id) {
            all.extend(field.walk().map(|part| part.id));
        } else if field.walk().any(|part| given.contains(&part.id)) {
            all.insert(field.id);
        }
    }
    all
}

/// The old and the new fragments of each group in a fragment reuse entry, oldest first.
fn reuse_groups(entry: &IndexEntry) -> Result<Vec<[RoaringBitmap; 2]>> {
    let details = entry.message.index_details.as_ref().map_or(&[][..], |any| &any.value);
    let content = messages(details, 1)?;
    let (&[content], 0) = (&content[..], entry.message.index_version()) else {
        return Err(Error::unsupported(
            "pennon cannot read the table's record of compactions whose indexes are yet to be \
             remapped; have Lance remap them first",
        ));
    };
    let ids = |group, number| {
        let id = |mut digest| {
            while let Some(entry) = wire::next(&mut digest)? {
                if entry.number == 1 {
                    return entry.varint::<u32>();
                }
            }
            Ok(0)
        };
        messages(group, number)?.into_iter().map(id).collect::<Result<RoaringBitmap>>()
    };
    let mut groups = Vec::new();
    for version in messages(content, 1)? {
        for group in messages(version, 3)? {
            groups.push([ids(group, 2)?, ids(group, 3)?]);
        }
    }
    Ok(groups)
}

/// The messages in one field of `message`.
fn messages(mut message: &[u8], number: u64) -> Result<Vec<&[u8]>> {
    let mut found = Vec::new();
    while let Some(entry) = wire::next(&mut message)? {
        if entry.number == number {
            found.push(entry.bytes()?);
        }
    }
    Ok(found)
}
