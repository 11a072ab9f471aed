use pennon_format::{Feature, FragmentId};
use prost::encoding::{bytes, message as nested};

use crate::*;

#[test]
fn stable_row_ids_are_stored_as_pylance_stores_them() {
    let mut config = config();
    config.stable_row_ids = true;
    let create = Operation::overwrite(schema(), vec![fragment(5), fragment(5)]);
    let manifest = build_manifest(None, &Transaction::new(0, create), &config).unwrap();
    assert_eq!((manifest.version(), manifest.timestamp()), (1, config.timestamp));
    let without_files = |manifest: &Manifest| {
        let fragments = message(manifest).fragments.into_iter();
        fragments.map(|f| pb::DataFragment { files: Vec::new(), ..f }).collect::<Vec<_>>()
    };
    assert_eq!(without_files(&manifest), without_files(&open("indexed")));
}

#[test]
fn ids_continue_through_appends_and_overwrites() {
    let appended = commit(&open("indexed"), Operation::append(vec![fragment(3)])).unwrap();
    let emptied = commit(&appended, Operation::overwrite(schema(), Vec::new())).unwrap();
    let filled = commit(&emptied, Operation::overwrite(schema(), vec![fragment(2)])).unwrap();
    assert_eq!((filled.fragments()[0].id(), filled.next_row_id()), (FragmentId(3), 15));

    use pb::data_fragment::{CreatedAtVersions::*, LastUpdatedAtVersions::*, RowIds::*};
    let stored = message(&filled).fragments.remove(0);
    let version_6 = vec![0x0a, 8, 0x0a, 4, 0x0a, 2, 0x10, 2, 0x10, 6];
    assert_eq!(stored.row_ids, Some(InlineRowIds(vec![0x0a, 6, 0x0a, 4, 0x08, 13, 0x10, 15])));
    assert_eq!(stored.created_at_versions, Some(InlineCreatedAtVersions(version_6.clone())));
    assert_eq!(stored.last_updated_at_versions, Some(InlineLastUpdatedAtVersions(version_6)));
}

#[test]
fn an_append_keeps_indexes_and_an_overwrite_drops_them() {
    let base = open("indexed");
    assert!(base.flags().has(Feature::AddressKeyedIndexes));
    let appended = commit(&base, Operation::append(vec![fragment(3)])).unwrap();
    assert_eq!((appended.indices(), appended.flags()), (base.indices(), base.flags()));
    assert_eq!(appended.fragments()[..2], *base.fragments());

    let replaced = commit(&appended, Operation::overwrite(schema(), Vec::new())).unwrap();
    assert_eq!((replaced.indices(), &**replaced.schema()), (Ok(Vec::new()), &schema()));
    assert_eq!((replaced.flags().reader, replaced.flags().writer), (2, 2 | 8));
    assert_eq!(replaced.config(), base.config());
}

#[test]
fn flags_follow_the_content() {
    for name in ["few_deleted", "inline_deleted"] {
        let base = open(name);
        let appended = commit(&base, Operation::append(vec![fragment(1)])).unwrap();
        assert_eq!(appended.flags(), base.flags());
        let replaced = commit(&base, Operation::overwrite(schema(), Vec::new())).unwrap();
        assert_eq!(replaced.flags().reader, 0);
    }
    let old = vec![fragment_of(FileVersion::V2_0, 1)];
    let mixed = commit(&open("few_deleted"), Operation::append(old.clone())).unwrap();
    assert_eq!((mixed.flags().reader, mixed.file_version()), (1 | 256, FileVersion::V2_2));
    let replaced = commit(&mixed, Operation::overwrite(schema(), old)).unwrap();
    assert_eq!((replaced.flags().reader, replaced.file_version()), (256, FileVersion::V2_0));
}

#[test]
fn unknown_fields_survive_an_append() {
    let with_unknown = |number, mut message: Vec<u8>, text: &str, out: &mut Vec<u8>| {
        bytes::encode(900, &text.as_bytes().to_vec(), &mut message);
        bytes::encode(number, &message, out);
    };
    let stored = message(&open("few_deleted"));
    let mut extra = Vec::new();
    let field = pennon_format::pb::file::Field { id: 9, ..stored.fields[0].clone() };
    with_unknown(1, field.encode_to_vec(), "in a field", &mut extra);
    let more = pb::DataFragment { id: 5, ..stored.fragments[0].clone() };
    with_unknown(2, more.encode_to_vec(), "in a fragment", &mut extra);
    with_unknown(18, Vec::new(), "in a base path", &mut extra);
    with_unknown(901, Vec::new(), "in the manifest", &mut extra);
    nested::encode(25, &pb::Clustering { id: 1, ..Default::default() }, &mut extra);

    let base = edited("few_deleted", &extra, |_| {}).unwrap();
    let next = commit(&base, Operation::append(vec![fragment(1)])).unwrap();
    let text = String::from_utf8_lossy(&next.encode()).into_owned();
    for kept in ["in a field", "in a fragment", "in a base path", "in the manifest"] {
        assert_eq!(text.matches(kept).count(), 1, "{kept}");
    }
    assert_eq!(next.max_fragment_id(), Some(FragmentId(6)));
    assert_eq!(message(&next).clustering.len(), 1);
    let error = commit(&next, Operation::overwrite(schema(), Vec::new())).unwrap_err();
    assert!(error.to_string().contains("clustering"));
}

#[test]
fn permanent_field_ids_are_not_reused() {
    let base = edited("few_deleted", &[], |message| {
        message.writer_feature_flags |= Feature::PermanentFieldIds.mask();
        message.max_allocated_field_id = Some(8);
    });
    let (base, mut schema) = (base.unwrap(), schema());
    assert!(commit(&base, Operation::overwrite(schema.clone(), Vec::new())).is_err());
    schema.number_from(base.first_field_id_for_overwrite());
    let next = commit(&base, Operation::overwrite(schema, Vec::new())).unwrap();
    assert_eq!((next.first_field_id_for_overwrite(), next.flags().writer), (10, 1 << 15));
}

#[test]
fn refused_commits_say_why() {
    type Edit = fn(&mut pb::Manifest);
    let cases: [(&str, Edit); 4] = [
        ("bit 30", |message| message.writer_feature_flags |= 1 << 30),
        ("fragment ids", |message| message.max_fragment_id = Some(u32::MAX)),
        ("row ids", |message| message.next_row_id = u64::MAX),
        ("detached", |message| message.version = 1 << 63),
    ];
    for (named, edit) in cases {
        let base = edited("indexed", &[], edit).unwrap();
        let error = commit(&base, Operation::append(vec![fragment(1)])).unwrap_err();
        assert!(error.to_string().contains(named), "{error}");
    }
}
