//! `maintain` and `history`.

use serde_json::{Value, json};

use crate::{Folder, PEOPLE};

/// Two fragments with an index, and then a third.
fn table(index: &str) -> Folder {
    let folder = Folder::with_table(PEOPLE);
    folder.ok("import t first.csv --mode append");
    folder.ok(&format!("index create t name --type btree --name {index}"));
    folder.ok("import t first.csv --mode append");
    folder
}

fn kinds(report: &Value) -> Value {
    report["steps"].as_array().unwrap().iter().map(|step| step["kind"].clone()).collect()
}

#[test]
fn maintain_explains_itself_and_does_nothing_the_second_time() {
    let folder = table("names");
    let (plan, said) = folder.expect(0, "maintain t --dry-run");
    assert!(plan.starts_with("Add fragment 2 (3 rows) to the index \"names\""), "{plan}");
    assert_eq!((plan.lines().count(), &*said), (4, "t: would take 4 steps\n"));

    let done = folder.json("maintain t -m nightly");
    assert_eq!(kinds(&done), json!(["backfill", "compact", "remap", "trim"]));
    let log = folder.json("log t");
    assert!((0..4).all(|at| log[at]["message"] == "nightly") && done["version"] == 8, "{log}");
    assert_eq!(folder.ok("count t --where name='Cy'"), "3\n");
    assert_eq!(
        folder.expect(0, "maintain t"),
        ("".into(), "t: did nothing; still version 8\n".into())
    );
    folder.expect(2, "maintain t --target-rows 0");
    folder.expect(2, "compact t --target-rows 0");
    folder.expect(2, "compact t --max-fragments 0");
    folder.expect(2, "maintain t --only trim --target-rows 5");
}

#[test]
fn history_shows_the_rewrites_until_they_are_trimmed() {
    let folder = table("a\"\\\u{1b}b");
    assert_eq!(folder.expect(0, "history t"), ("".into(), "t: no rewrite is recorded\n".into()));
    folder.ok("config t --set lance.compaction.defer_index_remap=true");
    folder.ok("compact t");

    let text = folder.ok("history t");
    assert!(text.starts_with("● #1 compaction: fragments 0-1 → fragment 3\n"), "{text}");
    assert!(text.contains("moved 6 rows in version 6") && !text.contains('\x1b'), "{text}");
    let rewrite = &folder.json("history t")["rewrites"][0];
    assert_eq!(rewrite["sources"][1], json!({"id": 1, "physical_rows": 3, "deleted_rows": 0}));
    assert_eq!((&rewrite["version"], &rewrite["indexes"]), (&json!(6), &json!(["a\"\\\u{1b}b"])));
    let graph = r#"digraph rewrites {
  rankdir=LR;
  node [shape=box, style=dashed];
  r0 [shape=ellipse, style=solid, label="compaction\n6 rows\na\"\\\\u{1b}b"];
  0 -> r0;
  1 -> r0;
  r0 -> 3;
  3 [style=solid];
}
"#;
    assert_eq!(folder.ok("history t --dot"), graph);

    for (part, expected) in
        [("trim", json!([])), ("remap", json!(["remap"])), ("trim", json!(["trim"]))]
    {
        assert_eq!(kinds(&folder.json(&format!("maintain t --only {part}"))), expected);
    }
    assert_eq!(folder.json("history t")["rewrites"], json!([]));
    assert_eq!(folder.ok("history t --version 6 --dot"), graph);
}
