//! `CREATE EXTERNAL TABLE`.

use pennon::{Dataset, Error};

use crate::{answer, cause, engine, refused};

#[tokio::test]
async fn a_statement_creates_or_opens_a_table() {
    let (folder, db) = (tempfile::tempdir().unwrap(), engine());
    let place = format!("STORED AS LANCE LOCATION '{}'", folder.path().display());
    let create = |head: &str, tail: &str| format!("CREATE EXTERNAL TABLE {head} {place} {tail}");
    let error = refused(&db, &create("t", ""), &folder.path().display().to_string()).await;
    assert!(matches!(cause(&error), Error::NotFound { .. }));

    answer(&db, &create("t (id BIGINT NOT NULL, name VARCHAR)", "")).await;
    answer(&db, "INSERT INTO t VALUES (1, 'a')").await;
    answer(&db, "INSERT INTO t VALUES (2, 'b')").await;
    answer(&db, &create("again (id BIGINT, name VARCHAR)", "")).await;
    assert_eq!(answer(&db, "SELECT * FROM again ORDER BY id").await, "1,a;2,b");

    Dataset::open(folder.path()).await.unwrap().tags().create("first", 2).await.unwrap();
    answer(&db, &create("old", "OPTIONS (version 2, row_id true, row_address true)")).await;
    answer(&db, &create("tagged", "OPTIONS (tag 'first', 'storage.region' 'none')")).await;
    assert_eq!(answer(&db, "SELECT * FROM old").await, "1,a,0,0");
    assert_eq!(answer(&db, "SELECT * FROM tagged").await, "1,a");
    refused(&db, "INSERT OVERWRITE tagged VALUES (3, 'c')", "for reading only").await;

    for (head, tail, words) in [
        ("u (id INT, name VARCHAR)", "", "other columns than those listed: id Int64, name Utf8"),
        ("u", "OPTIONS (verison 2)", "no option \"verison\""),
        ("u", "OPTIONS (version 'x')", "must be a number"),
        ("u", "OPTIONS (version 2, tag 'first')", "not both"),
        ("u (id BIGINT, name VARCHAR)", "PARTITIONED BY (name)", "PARTITIONED BY"),
    ] {
        refused(&db, &create(head, tail), words).await;
    }
}
