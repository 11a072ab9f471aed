use insta::assert_snapshot;
use serde_json::json;

use super::numbers;
use crate::Folder;

#[test]
fn tables_of_pylance() {
    for name in ["deleted", "evolved_2_0", "indexed", "spilled", "overlaid_2_2"] {
        assert_snapshot!(name, Folder::with_foreign(name).shown("info t"));
    }
}

#[test]
fn the_json_follows_changes() {
    let folder = Folder::new();
    folder.write("a.csv", numbers(1000)).ok("import t a.csv --stable-row-ids");
    folder.ok("index create t key --type bitmap");
    folder.write("b.csv", numbers(10)).ok("import t b.csv --mode append");
    folder.ok("delete t --where id>=900");
    let before = folder.info();
    assert_eq!(before["fragment_rows"], json!({"min": 10, "median": 900, "max": 900}));
    let index = &before["indexes"][0];
    assert_eq!([&before["deleted_rows"], &index["rows"], &index["unindexed_rows"]], [100, 900, 10]);
    assert_eq!(before["lineage"]["inline_fragments"], 2);
    assert_eq!(before["maintain"]["steps"], folder.json("maintain t --dry-run")["steps"]);
    assert_eq!(folder.json("info t --version 1")["maintain"], json!(null));

    folder.ok("column drop t word");
    assert_eq!(folder.info()["unused_bytes"], before["columns"][2]["bytes"]);
    folder.ok("maintain t");
    assert!(folder.info()["folder"]["bytes_of_others"].as_u64() >= before["file_bytes"].as_u64());
    assert!(folder.ok("info t").contains("pennon cleanup t --keep 1 --dry-run"));
    folder.ok("cleanup t --keep 1 --delete-unverified");
    assert_eq!(folder.info()["folder"]["bytes_of_others"], 0);
    assert!(folder.ok("info t").ends_with("maintain has nothing to do.\n"));
}

#[test]
fn a_wide_table_shows_its_largest_columns() {
    let line = |cell: &dyn Fn(u32) -> String| Vec::from_iter((0..1000).map(cell)).join(",");
    let cells =
        |row| line(&|at| if at == 777 { format!("{row}{}", "x".repeat(200)) } else { "1".into() });
    let folder = Folder::with_table(&[line(&|at| format!("c{at}")), cells(0), cells(1)].join("\n"));
    let text = folder.ok("info t");
    let first = text.lines().find(|line| line.contains("Utf8") || line.contains("Int64"));
    assert!(first.unwrap().starts_with("c777") && text.contains("985 more"), "{text}");
    assert!(text.lines().count() < 32 && folder.ok("info t --all").lines().count() > 1000);
}

#[test]
fn many_fragments_are_sampled() {
    let folder = Folder::with_table(&numbers(600));
    folder.ok("recluster t --by id --target-rows 2");
    let (sampled, exact) = (folder.info(), folder.json("info t --exact"));
    assert_eq!([&sampled["bytes_estimated"], &exact["bytes_estimated"]], [true, false]);
    let [sampled, exact] = [sampled, exact].map(|info| info["bytes"].as_u64().unwrap());
    assert!(sampled.abs_diff(exact) < exact / 20, "{sampled} {exact}");
    assert!(folder.ok("info t").contains("estimated from 256 fragments"));
}
