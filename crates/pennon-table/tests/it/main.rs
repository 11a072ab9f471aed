//! Tests of the public interface. `fixtures/generate.py` writes the fixtures with pylance.

mod commits;
mod conflicts;
mod deletions;
mod indexes;
mod ledger;
mod manifests;
mod model;
mod operations;
mod rebases;
mod refusals;
mod rewrites;
mod segments;
mod table;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_schema::{DataType, Field};
use pennon_format::pb::table as pb;
use pennon_format::{FieldId, FileVersion, FragmentId, Result, Schema};
use pennon_table::*;
use prost::Message;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn open(name: &str) -> Manifest {
    Manifest::decode(fixture(&format!("{name}.manifest")).into()).unwrap()
}

fn schema() -> Schema {
    let fields = vec![Field::new("n", DataType::Int64, true)];
    Schema::from_arrow(&arrow_schema::Schema::new(fields)).unwrap()
}

fn fragment_of(version: FileVersion, rows: u64) -> Fragment {
    let columns = Arc::new(FileColumns::in_order(version, &[FieldId(0)]));
    Fragment::new(vec![DataFile::new("new.lance", columns, 100)], rows).unwrap()
}

fn fragment(rows: u64) -> Fragment {
    fragment_of(FileVersion::V2_2, rows)
}

fn config() -> ManifestBuildConfig {
    ManifestBuildConfig::new(SystemTime::UNIX_EPOCH + Duration::new(1_700_000_000, 123))
}

/// The next version, as read back from its file.
fn commit(base: &Manifest, operation: Operation) -> Result<Manifest> {
    let transaction = Transaction::new(base.version(), operation);
    Manifest::decode(build_manifest(Some(base), &transaction, &config())?.encode().into())
}

/// The manifest block of a file, and what lies before it.
fn split(file: &[u8]) -> (&[u8], &[u8]) {
    let (body, footer) = file.split_at(file.len() - 16);
    let start = u64::from_le_bytes(footer[..8].try_into().unwrap()) as usize;
    (&body[..start], &body[start + 4..])
}

/// A manifest as the generated decoder sees it.
fn message(manifest: &Manifest) -> pb::Manifest {
    pb::Manifest::decode(split(&manifest.encode()).1).unwrap()
}

/// A fixture whose message is edited and then extended by `extra`.
fn edited(name: &str, extra: &[u8], edit: impl FnOnce(&mut pb::Manifest)) -> Result<Manifest> {
    let file = fixture(&format!("{name}.manifest"));
    let (sections, stored) = split(&file);
    let mut message = pb::Manifest::decode(stored).unwrap();
    edit(&mut message);
    let stored = [&message.encode_to_vec(), extra].concat();
    let length = (stored.len() as u32).to_le_bytes();
    Manifest::decode([sections, &length, &stored, &file[file.len() - 16..]].concat().into())
}

/// Copies of `bytes` with one bit flipped, or with the end cut off.
fn damaged(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let flipped = (0..bytes.len() * 8).map(|bit| {
        let mut copy = bytes.to_vec();
        copy[bit / 8] ^= 1 << (bit % 8);
        copy
    });
    flipped.chain((0..bytes.len()).map(|length| bytes[..length].to_vec()))
}

/// Two fragments of 10 rows with stable ids, and the columns `a`, `b` and `c`.
fn three_columns() -> Manifest {
    let fragments = ["0", "1"].map(|name| Fragment::new(vec![file(name, &[0, 1, 2])], 10).unwrap());
    let create = Transaction::new(0, Operation::overwrite(columns(&[0, 1, 2]), fragments.into()));
    let mut config = config();
    config.stable_row_ids = true;
    build_manifest(None, &create, &config).unwrap()
}

/// Nullable integers with these ids, named from `a` for id 0.
fn columns(ids: &[i32]) -> Schema {
    let mut schema = schema();
    let column = |&id: &i32| {
        let mut field = schema.fields[0].clone();
        (field.id, field.name) = (FieldId(id), char::from(b'a' + id as u8).into());
        field
    };
    schema.fields = ids.iter().map(column).collect();
    schema
}

fn file(name: &str, fields: &[i32]) -> DataFile {
    let fields: Vec<_> = fields.iter().copied().map(FieldId).collect();
    DataFile::new(name, Arc::new(FileColumns::in_order(FileVersion::V2_2, &fields)), 100)
}

fn deleting(fragment: &Fragment, offsets: &[u32]) -> Fragment {
    let new = DeletionFile::create(fragment, 1, &offsets.iter().collect()).unwrap();
    fragment.with_deletion_file(new.record).unwrap()
}

fn inline(fragment: &Fragment, column: LineageColumn, values: &[u64]) -> Fragment {
    fragment.with_lineage(column, Placement::Inline(Sequence::from_values(values).encode(column)))
}

/// A new fragment with column 0 only, whose first rows have the row ids `ids`.
fn carrying(rows: u64, ids: &[u64]) -> Fragment {
    inline(&fragment(rows), LineageColumn::RowId, ids)
}

/// The same, with all three sequences, as a compaction writes it.
fn compacted(ids: std::ops::Range<u64>) -> Fragment {
    let (ones, ids) = (vec![1; ids.clone().count()], Vec::from_iter(ids));
    let fragment = inline(&carrying(ids.len() as u64, &ids), LineageColumn::CreatedAt, &ones);
    inline(&fragment, LineageColumn::UpdatedAt, &ones)
}

fn update(edit: impl FnOnce(&mut Update)) -> Operation {
    let mut update = Update::default();
    edit(&mut update);
    Operation::Update(update)
}

/// Moves `offsets` of `from` to `to`.
fn moving(from: &Fragment, offsets: &[u32], to: Fragment) -> Operation {
    update(|u| (u.updated_fragments, u.new_fragments) = (vec![deleting(from, offsets)], vec![to]))
}

/// Rewrites one column of a fragment, with new values at `offsets`.
fn patching(fragment: &Fragment, field: i32, offsets: &[u32]) -> Operation {
    update(|update| {
        update.mode = UpdateMode::RewriteColumns;
        update.updated_fragments = vec![fragment.with_file(file("patch", &[field]))];
        update.fields_modified = vec![FieldId(field)];
        update.patched_offsets.insert(fragment.id(), offsets.iter().collect());
    })
}

fn overlaying(fragment: u32, field: i32, offsets: &[u32]) -> Operation {
    let overlay = Overlay::dense(file("overlay", &[field]), &offsets.iter().collect()).unwrap();
    Operation::data_overlay(vec![(FragmentId(fragment), overlay)])
}

fn replacing(fragment: u32, field: i32) -> Operation {
    Operation::data_replacement(vec![(FragmentId(fragment), file("replacement", &[field]))])
}

fn rewriting(old: &[Fragment], new: Fragment) -> Operation {
    Operation::rewrite(vec![RewriteGroup::new(old.into(), vec![new])])
}

fn editing(edit: impl FnOnce(&mut ConfigUpdate)) -> Operation {
    let mut update = ConfigUpdate::default();
    edit(&mut update);
    Operation::UpdateConfig(update)
}

fn setting(key: &str, value: &str) -> MapUpdate {
    MapUpdate { entries: vec![(key.into(), Some(value.into()))], replace: false }
}
