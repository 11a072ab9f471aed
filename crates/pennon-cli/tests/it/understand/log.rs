use insta::assert_snapshot;
use serde_json::json;

use crate::{Folder, PEOPLE};

#[test]
fn tables_of_pylance() {
    assert_snapshot!("spilled", Folder::with_foreign("spilled").ok("log t --oneline"));
    assert_snapshot!("evolved", Folder::with_foreign("evolved_2_2").ok("log t --version 5 -n 2"));
}

#[test]
fn each_version_says_what_it_changed() {
    let folder = Folder::with_table(PEOPLE);
    for line in [
        "tag create t first",
        "import t first.csv --mode append",
        "update t --set score=0 --where id=1 -m zeroed\n\nfor~the~audit",
        "index create t id --type btree",
        "column rename t name who",
        "column alter t score --type float32",
        "config t --set a=1 --set b=2",
        "restore t --version 1",
    ] {
        folder.ok(line);
    }
    let text = folder.ok("log t --oneline");
    let dateless = text.lines().map(|line| format!("{}{}\n", &line[..1], &line[18..]));
    assert_snapshot!("own", String::from_iter(dateless));
    assert!(folder.ok("log t --version 3 -n 1").ends_with("\n\n    zeroed\n\n    for the audit\n"));
    let renamed = &folder.json("log t")[3]["changes"]["renamed_columns"];
    assert_eq!(renamed, &json!([{"from": "name", "to": "who"}]));

    folder.ok("cleanup t --keep 2");
    let log = folder.json("log t");
    assert_eq!([&log[1]["changes"]["since"], &log[2]["version"]], [1, 1]);
    assert!(folder.ok("log t").contains(" since version 1\n"));
}

#[test]
fn only_the_versions_that_are_printed_are_needed() {
    let folder = Folder::with_table(PEOPLE);
    (0..3).for_each(|_| drop(folder.ok("import t first.csv --mode append")));
    std::fs::write(folder.path("t/_versions/18446744073709551614.manifest"), "junk").unwrap();
    assert_eq!(folder.json("log t --limit 2")[1]["changes"]["rows_added"], 3);
    assert_eq!(folder.json("log t --limit 3")[2]["changes"], json!(null));
    let (printed, said) = folder.expect(1, "log t --oneline");
    assert!(printed.lines().count() == 3 && said.contains("551614.manifest"), "{printed}{said}");
}
