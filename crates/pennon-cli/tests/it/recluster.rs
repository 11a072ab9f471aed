//! `recluster`, and `explain --analyze`, which shows what it gains.

use serde_json::{Value, json};

use crate::Folder;

#[test]
fn a_filter_reads_less_afterwards_and_a_second_run_does_nothing() {
    let row =
        |id: u64| format!("{id},k{},{}\n", id % 20, id.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 1);
    let folder =
        Folder::with_table(&format!("id,key,n\n{}", String::from_iter((0..20_000).map(row))));
    let json = |line: &str| serde_json::from_str::<Value>(&folder.ok(line)).unwrap();
    folder.ok("index create t id --type btree");
    folder.ok("import t first.csv --mode append");
    let analyze = "explain t --where key='k7' --analyze --json";
    let before = json(analyze);

    let line = "recluster t --by key,n --target-rows 4000";
    let (_, said) = folder.expect(0, &format!("{line} --dry-run"));
    assert!(said.contains("would first be backfilled with 20000 rows"), "{said}");
    assert!(said.contains("would regroup 40,000 rows from 2 fragments into 10"), "{said}");
    let done = json(&format!("{line} --passes 2 --memory 1 --json"));
    assert_eq!((&done["version"], &done["indexes_prepared"]), (&json!(5), &json!(["id_idx"])));

    let after = json(analyze);
    assert_eq!((&before["rows"], &after["rows"]), (&json!(2000), &json!(2000)));
    let read = |told: &Value| told["data_bytes_read"].as_u64().unwrap();
    assert!(2 * read(&after) < read(&before), "{before} {after}");
    assert_eq!(folder.ok("count t --where id=77").trim(), "2");
    let (_, said) = folder.expect(0, line);
    assert!(said.contains("nothing, leaving 10 clustered fragments; still version 5"), "{said}");
    folder.fails("recluster t --by absent", "absent");
    folder.expect(2, "recluster t");
    folder.expect(2, "recluster t --by key --target-rows 0");
}
