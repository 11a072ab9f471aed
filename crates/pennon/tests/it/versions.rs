//! Tags, time travel, restore, and config.

use std::time::{Duration, SystemTime};

use pennon::{Alteration, Dataset, Error, Store};

use crate::{files_under, ids, memory, rows};

/// Version n has the ids up to 10 n.
async fn history(store: &Store, versions: i64) -> Vec<Dataset> {
    let mut all = vec![Dataset::write(store, rows(0..10)).await.unwrap()];
    for n in 1..versions {
        all.push(all[all.len() - 1].append(rows(10 * n..10 * n + 10)).await.unwrap());
    }
    all
}

#[tokio::test]
async fn tags_name_versions() {
    let folder = tempfile::tempdir().unwrap();
    for store in [memory(), Store::local(folder.path()).unwrap()] {
        let table = history(&store, 3).await.remove(2);
        let tags = table.tags();
        tags.create("v1.0-rc_1", 1).await.unwrap();
        tags.create("moving", 1).await.unwrap();
        let created = tags.get("moving").await.unwrap();
        assert!(matches!(tags.create("moving", 2).await, Err(Error::AlreadyExists { .. })));
        assert!(matches!(tags.create("future", 9).await, Err(Error::NotFound { .. })));
        assert!(matches!(tags.update("moving", 9).await, Err(Error::NotFound { .. })));
        assert!(matches!(tags.update("absent", 1).await, Err(Error::NotFound { .. })));

        tags.replace_metadata("moving", [("by", "a \"quoted\" name")]).await.unwrap();
        tags.update("moving", 2).await.unwrap();
        let moved = tags.get("moving").await.unwrap();
        assert_eq!(
            (moved.created_at, &*moved.metadata["by"]),
            (created.created_at, "a \"quoted\" name")
        );
        let size = store.size("_versions/18446744073709551613.manifest").await.unwrap();
        assert_eq!((moved.version, moved.manifest_size), (2, size));
        assert_eq!(table.checkout_tag("moving").await.unwrap().count_rows(), 20);

        tags.delete("moving").await.unwrap();
        assert!(matches!(tags.delete("moving").await, Err(Error::NotFound { .. })));
        assert!(matches!(Dataset::open(&store).tag("moving").await, Err(Error::NotFound { .. })));
        let names: Vec<_> = tags.list().await.unwrap().into_iter().map(|tag| tag.name).collect();
        assert_eq!(names, ["v1.0-rc_1"]);
        assert_eq!(store.list("_versions").await.unwrap().len(), 4, "three manifests and the hint");
    }
}

#[tokio::test]
async fn a_bad_tag_name_touches_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let table = Dataset::write(folder.path().join("t"), rows(0..3)).await.unwrap();
    let (tags, before, long) = (table.tags(), files_under(folder.path()), "x".repeat(251));
    for name in ["", "../x", "a/b", "a\\b", ".a", "a.", "a..b", "a.lock", "a b", "é", "a\0", &long]
    {
        for refused in
            [tags.create(name, 1).await, tags.update(name, 1).await, tags.delete(name).await]
        {
            assert!(matches!(refused, Err(Error::InvalidInput { .. })), "{name:?}");
        }
        assert!(matches!(table.checkout_tag(name).await, Err(Error::InvalidInput { .. })));
    }
    assert_eq!(files_under(folder.path()), before);
}

#[tokio::test]
async fn a_tag_on_a_branch_is_not_taken_for_a_main_version() {
    let table = Dataset::write(memory(), rows(0..3)).await.unwrap();
    let tag = r#"{"branch": "dev", "version": 1, "manifestSize": 7}"#;
    table.store().put("_refs/tags/t.json", tag.into()).await.unwrap();
    assert!(matches!(table.checkout_tag("t").await, Err(Error::Unsupported { .. })));
}

#[tokio::test]
async fn a_time_finds_the_version_of_that_time() {
    let store = memory();
    let all = history(&store, 3).await;
    let at = |time| Dataset::open(&store).as_of(time).into_future();
    for version in &all {
        let micros =
            version.timestamp().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_micros();
        let cut = SystemTime::UNIX_EPOCH + Duration::from_micros(micros as u64);
        assert_eq!(at(version.timestamp()).await.unwrap().version(), version.version());
        assert_eq!(at(cut).await.unwrap().version(), version.version());
        match at(cut - Duration::from_micros(1)).await {
            Ok(earlier) => assert_eq!(earlier.version(), version.version() - 1),
            Err(error) => {
                assert!(version.version() == 1 && matches!(error, Error::NotFound { .. }))
            }
        }
    }
    assert_eq!(at(SystemTime::now() + Duration::from_secs(1 << 30)).await.unwrap().version(), 3);
}

#[tokio::test]
async fn restore_commits_an_old_version_again() {
    let all = history(&memory(), 2).await;
    all[1].drop_columns(["text"]).await.unwrap();
    let restored = all[0].restore().commit_message("undo").await.unwrap();
    assert_eq!((restored.version(), restored.schema().unwrap()), (4, all[0].schema().unwrap()));
    let grown = restored.append(rows(50..52)).await.unwrap();
    assert_eq!(ids(grown.scan()).await, Vec::from_iter((0..10).chain(50..52)));
    assert_eq!(grown.fragments().map(|each| each.id().0).collect::<Vec<_>>(), [0, 2]);
    assert_eq!(grown.versions().await.unwrap()[3].message.as_deref(), Some("undo"));

    grown.cleanup().retain_versions(1).await.unwrap();
    assert!(matches!(all[1].restore().await, Err(Error::NotFound { .. })));
    assert_eq!(grown.latest_version().await.unwrap(), 5);
}

#[tokio::test]
async fn config_and_metadata_are_edited_by_key() {
    let table = Dataset::write(memory(), rows(0..3)).await.unwrap();
    let table = table.update_config([("a", Some("1")), ("b", Some("2"))]).await.unwrap();
    let table = table.update_config([("a", None), ("c", Some(""))]).await.unwrap();
    assert_eq!(format!("{:?}", table.config()), r#"{"b": "2", "c": ""}"#);
    let table = table.update_metadata([("x", Some("1"))]).await.unwrap();
    let table = table.update_metadata([("y", Some("2"))]).replace(true).await.unwrap();
    assert_eq!(format!("{:?}", table.metadata()), r#"{"y": "2"}"#);
    let table = table.update_schema_metadata([("s", Some("旗"))]).await.unwrap();
    let table = table.update_field_metadata([("text", [("unit", Some("none"))])]).await.unwrap();

    let schema = table.checkout_latest().await.unwrap().schema().unwrap();
    assert_eq!((&*schema.metadata()["s"], &*schema.field(2).metadata()["unit"]), ("旗", "none"));
    for (path, key) in [("absent", "unit"), ("text", "lance-encoding:blob")] {
        let refused = table.update_field_metadata([(path, [(key, Some("true"))])]).await;
        assert!(matches!(refused, Err(Error::InvalidInput { .. })), "{path}");
    }
}

#[tokio::test]
async fn a_primary_key_is_declared_once() {
    let key = |table: &Dataset, path, value: Option<&str>| {
        table.update_field_metadata([(path, [("lance-schema:unenforced-primary-key", value)])])
    };
    let table = Dataset::write(memory(), rows(0..3)).await.unwrap();
    assert!(key(&table, "id", Some("true")).await.is_err(), "it is nullable");
    let strict = ["id", "bucket"].map(|path| Alteration::new(path).nullable(false));
    let table = table.alter_columns(strict).await.unwrap().dataset;
    let table = key(&table, "id", Some("true")).await.unwrap();
    assert!(key(&table, "id", None).await.is_err());
    assert!(key(&table, "bucket", Some("true")).await.is_err());
    assert!(table.alter_columns([Alteration::new("id").nullable(true)]).await.is_err());
    assert!(
        table.alter_columns([Alteration::new("id").nullable(true)]).dry_run(true).await.is_err()
    );
    assert_eq!(table.latest_version().await.unwrap(), 3);
}
