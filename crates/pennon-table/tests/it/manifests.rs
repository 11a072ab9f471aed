use pennon_format::{Error, FragmentId};
use rstest::rstest;

use crate::*;

#[test]
fn reads_what_pylance_wrote() {
    let manifest = open("indexed");
    assert_eq!((manifest.version(), manifest.live_rows(), manifest.next_row_id()), (3, 10, 10));
    assert!(manifest.has_stable_row_ids() && !manifest.has_checksum());
    assert_eq!(manifest.config()["owner"], "ada");
    assert_eq!(manifest.writer().unwrap().0, "lance");
    assert_eq!(manifest.transaction().unwrap().unwrap().operation_name(), "CreateIndex");

    let [first, second] = manifest.fragments() else { panic!("expected two fragments") };
    let columns = first.files()[0].columns();
    assert!(Arc::ptr_eq(columns, second.files()[0].columns()));
    let owned = [0, 1, 2, 3].map(|id| columns.column_of(FieldId(id)));
    assert_eq!(owned, [Some(0), None, Some(1), Some(2)]);

    let [index] = &manifest.indices().unwrap()[..] else { panic!("expected one index") };
    assert_eq!((index.name(), index.type_url()), ("n_idx", Some("/lance.table.BTreeIndexDetails")));
    assert!(index.fragments().unwrap().unwrap().eq([FragmentId(0), FragmentId(1)]));

    let create = Committed::decode(&fixture("create.txn")).unwrap();
    assert_eq!((create.operation_name(), create.read_version()), ("Overwrite", 0));
}

#[test]
fn a_legacy_table_is_refused_by_its_version() {
    let error = Manifest::decode(fixture("legacy.manifest").into()).unwrap_err();
    assert!(matches!(error, Error::Unsupported { message } if message.contains("0.1")));
}

#[rstest]
#[case("bit 22", |m: &mut pb::Manifest| m.reader_feature_flags |= 1 << 22)]
#[case("overlay", |m: &mut pb::Manifest| m.fragments[0].overlays.push(Default::default()))]
#[case("fragment tree", |m: &mut pb::Manifest| m.fragment_tree = vec![1])]
#[case("2.3", |m: &mut pb::Manifest| m.fragments[0].files[0].file_minor_version = 3)]
#[case("row count", |m: &mut pb::Manifest| m.fragments[0].physical_rows = 0)]
#[case("too large", |m: &mut pb::Manifest| m.fragments[1].id = 1 << 32)]
#[case("ascend", |m: &mut pb::Manifest| m.fragments[1].id = 0)]
#[case("has none", |m: &mut pb::Manifest| m.fragments[1].row_ids = None)]
#[case("twice", |m: &mut pb::Manifest| m.fragments[0].files[0].fields[1] = 0)]
#[case("same field", |m: &mut pb::Manifest| m.fragments[0].files.extend_from_within(..))]
#[case("out of bounds", |m: &mut pb::Manifest| m.index_section = Some(u64::MAX))]
fn what_would_be_misread_is_refused(#[case] named: &str, #[case] edit: fn(&mut pb::Manifest)) {
    let error = edited("indexed", &[], edit).unwrap_err().to_string();
    assert!(error.contains(named), "{error}");
}

#[rstest]
#[case(None, "a.lance", Some((None, "data/a.lance")))]
#[case(Some(0), "a.lance", Some((Some("/origin"), "data/a.lance")))]
#[case(Some(7), "a.lance", Some((Some("s3://bucket"), "a.lance")))]
#[case(Some(1), "a.lance", None)]
#[case(None, "../../a.lance", None)]
#[case(Some(7), "/a.lance", None)]
fn files_lie_under_the_root_or_a_declared_base(
    #[case] base_id: Option<u32>,
    #[case] path: &str,
    #[case] expected: Option<(Option<&str>, &str)>,
) {
    let manifest = edited("indexed", &[], |message| {
        let base = |id, path: &str| pb::BasePath {
            id,
            name: None,
            is_dataset_root: id == 0,
            path: path.into(),
        };
        message.base_paths = vec![base(7, "s3://bucket"), base(0, "/origin")];
        let file = &mut message.fragments[0].files[0];
        (file.base_id, file.path) = (base_id, path.into());
    });
    let manifest = manifest.unwrap();
    let found = manifest.locate(&manifest.fragments()[0].files()[0]).ok();
    assert_eq!(found.as_ref().map(|found| (found.base, &*found.path)), expected);
}

#[test]
fn any_damage_to_our_files_is_noticed() {
    let transaction = Transaction::new(3, Operation::append(vec![fragment(3)]));
    let manifest = build_manifest(Some(&open("indexed")), &transaction, &config()).unwrap();
    let file = manifest.encode();
    assert!(Manifest::decode(file.clone().into()).unwrap().has_checksum());
    for copy in damaged(&file) {
        assert!(matches!(Manifest::decode(copy.into()), Err(Error::Corrupt { .. })));
    }

    let file = transaction.encode();
    assert_eq!(Committed::decode(&file).unwrap().uuid(), transaction.uuid());
    for copy in damaged(&file) {
        assert!(matches!(Committed::decode(&copy), Err(Error::Corrupt { .. })));
    }
}

#[test]
fn a_damaged_manifest_without_a_checksum_is_refused_or_usable() {
    let mut refused = 0;
    for copy in damaged(&fixture("indexed.manifest")) {
        let used = Manifest::decode(copy.into()).and_then(|manifest| {
            manifest.transaction()?;
            manifest.indices()?.iter().try_for_each(|index| index.fragments().map(drop))?;
            assert!(manifest.timestamp() >= SystemTime::UNIX_EPOCH);
            commit(&manifest, Operation::append(vec![fragment(1)]))
        });
        refused += usize::from(used.is_err());
    }
    assert!(refused > 1000);
}
