//! Which fragments an index covers after each operation. The fixtures have two fragments of five
//! rows, and the fields `n` (0) and `point` (1) with `x` (2) and `y` (3).

use pennon_format::{Error, Feature};
use rstest::rstest;

use crate::*;

const VECTOR: &str = "/lance.index.pb.VectorIndexDetails";

/// A fixture with its index entries edited.
pub fn with_indices(name: &str, edit: impl FnOnce(&mut Vec<pb::IndexMetadata>)) -> Manifest {
    let file = open(name).encode();
    let (sections, stored) = split(&file);
    let length = u32::from_le_bytes(sections[..4].try_into().unwrap()) as usize;
    let mut section = pb::IndexSection::decode(&sections[4..][..length]).unwrap();
    edit(&mut section.indices);
    let mut message = pb::Manifest::decode(stored).unwrap();
    (message.transaction_section, message.checksum_version) = (None, 0);
    let block = |bytes: Vec<u8>| [&(bytes.len() as u32).to_le_bytes()[..], &bytes].concat();
    let (section, message) = (block(section.encode_to_vec()), block(message.encode_to_vec()));
    let start = (section.len() as u64).to_le_bytes();
    Manifest::decode([&section, &message, &start[..], &file[file.len() - 8..]].concat().into())
        .unwrap()
}

fn indexed(kind: Option<&str>, field: i32) -> Manifest {
    with_indices("indexed", |indices| {
        indices[0].fields = vec![field];
        if let Some(kind) = kind {
            indices[0].index_details.as_mut().unwrap().type_url = kind.into();
        }
    })
}

fn covered(manifest: &Manifest) -> Vec<u32> {
    let index = manifest.indices().unwrap().into_iter().find(|index| !index.is_system()).unwrap();
    index.fragments().unwrap().unwrap().map(|id| id.0).collect()
}

fn assigning(from: &Fragment, rows: u64, fields: &[i32]) -> Operation {
    let mut operation = moving(from, &[1], carrying(rows, &[1]));
    if let Operation::Update(update) = &mut operation {
        update.fields_assigned = fields.iter().copied().map(FieldId).collect();
    }
    operation
}

/// The index is on `point`.
#[rstest]
#[case::other_column(|f: &[Fragment]| patching(&f[0], 0, &[1]), &[0, 1], &[0, 1])]
#[case::member(|f: &[Fragment]| patching(&f[0], 2, &[1]), &[1], &[1])]
#[case::replaced(|_: &[Fragment]| replacing(1, 3), &[0], &[0])]
#[case::overlaid(|_: &[Fragment]| overlaying(1, 3, &[1]), &[0, 1], &[0, 1])]
#[case::moved(|f: &[Fragment]| assigning(&f[0], 1, &[0]), &[0, 1], &[0, 1, 2])]
#[case::moved_and_changed(|f: &[Fragment]| assigning(&f[0], 1, &[3]), &[0, 1], &[0, 1])]
#[case::moved_and_unknown(|f: &[Fragment]| assigning(&f[0], 1, &[]), &[0, 1], &[0, 1])]
#[case::moved_and_inserted(|f: &[Fragment]| assigning(&f[0], 2, &[0]), &[0, 1], &[0, 1])]
#[case::compacted(|f: &[Fragment]| rewriting(&f[..1], compacted(0..5)), &[1], &[1, 2])]
fn coverage_stays_true(
    #[case] operation: fn(&[Fragment]) -> Operation,
    #[case] by_address: &[u32],
    #[case] by_id: &[u32],
) {
    for (kind, expected) in [(None, by_address), (Some(VECTOR), by_id)] {
        let base = indexed(kind, 1);
        assert_eq!(covered(&commit(&base, operation(base.fragments())).unwrap()), expected);
    }
}

#[rstest]
#[case::stale_overlay(overlaying(0, 2, &[1]), &[])]
#[case::overlay_elsewhere(overlaying(0, 0, &[1]), &[2])]
#[case::partly_covered(Operation::append(vec![fragment(1)]), &[])]
fn a_compaction_follows_only_current_entries(#[case] first: Operation, #[case] expected: &[u32]) {
    let base = commit(&indexed(Some(VECTOR), 1), first).unwrap();
    let next = commit(&base, rewriting(base.fragments(), compacted(0..base.live_rows()))).unwrap();
    assert_eq!(covered(&next), expected);
}

#[test]
fn an_index_goes_with_its_column() {
    let base = indexed(None, 2);
    let next = commit(&base, Operation::project(columns(&[0]), true)).unwrap();
    assert!(next.indices().unwrap().is_empty() && !next.flags().has(Feature::AddressKeyedIndexes));
}

#[test]
fn a_deferred_remap_cannot_give_back_rewritten_rows() {
    let base = open("reused");
    assert_eq!((covered(&base), base.fragments()[0].id().0), (vec![0, 1], 2));
    let next = commit(&base, patching(&base.fragments()[0], 0, &[1])).unwrap();
    assert!(covered(&next).is_empty() && next.indices().unwrap().len() == 2);

    let unreadable = with_indices("reused", |indices| {
        let entry = indices.iter_mut().find(|index| index.fields.is_empty()).unwrap();
        entry.index_details.as_mut().unwrap().value = vec![0x12, 0];
    });
    let patch = |field| commit(&unreadable, patching(&base.fragments()[0], field, &[1]));
    assert!(matches!(patch(0), Err(Error::Unsupported { .. })) && patch(2).is_ok());
}

#[rstest]
#[case("MemWAL", |indices: &mut Vec<pb::IndexMetadata>| {
    let (name, uuid) = ("__lance_mem_wal".into(), indices[0].uuid.clone());
    indices.push(pb::IndexMetadata { name, uuid, ..Default::default() });
})]
#[case("does not say", |indices: &mut Vec<pb::IndexMetadata>| indices[0].fragment_bitmap.clear())]
fn coverage_that_cannot_shrink_is_a_refusal(
    #[case] named: &str,
    #[case] edit: fn(&mut Vec<pb::IndexMetadata>),
) {
    let base = with_indices("indexed", edit);
    let first = &base.fragments()[0];
    for operation in [patching(first, 0, &[1]), rewriting(&base.fragments()[..1], compacted(0..5))]
    {
        let error = commit(&base, operation).unwrap_err();
        assert!(
            matches!(&error, Error::Unsupported { message } if message.contains(named)),
            "{error}"
        );
    }
    assert_eq!(commit(&base, patching(first, 2, &[1])).unwrap().indices(), base.indices());
    let dropped = commit(&base, Operation::project(columns(&[0]), true));
    assert_eq!(dropped.is_err(), named == "MemWAL");
}
