//! Tests of the public interface. `fixtures/generate.py` writes the fixtures with pylance.

mod commits;
mod conflicts;
mod deletions;
mod manifests;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_schema::{DataType, Field};
use pennon_format::pb::table as pb;
use pennon_format::{FieldId, FileVersion, Result, Schema};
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
