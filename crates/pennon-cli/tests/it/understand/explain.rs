use serde_json::{Value, json};

use super::numbers;
use crate::Folder;

fn each(list: &Value, keys: &[&str]) -> Value {
    let pick = |item: &Value| Value::from_iter(keys.iter().map(|key| item[key].clone()));
    list.as_array().unwrap().iter().map(pick).collect()
}

fn flow(told: &Value) -> Value {
    each(&told["costs"], &["step", "rows_in", "rows_out"])
}

#[test]
fn taking_each_hint_makes_the_query_cheaper() {
    let folder = Folder::with_table(&numbers(20_000));
    let query = "explain t --where key=7 --columns word";
    let scanned = folder.json(query);
    let expected =
        json!([["statistics", 20_000, 20_000], ["filter", 20_000, 40], ["output", 40, 40]]);
    assert_eq!(flow(&scanned), expected);
    assert_eq!(each(&scanned["costs"][2]["columns"], &["name"]), json!([["word"]]));
    let commands = [
        "pennon index create t key --type btree",
        "pennon recluster t --by key --target-rows 4096",
    ];
    assert_eq!(each(&scanned["hints"], &["command"]), json!([[commands[0]], [commands[1]]]));
    let text = folder.ok(query);
    assert!(text.contains("\n  word ") && text.contains("Found 40 rows in "), "{text}");
    assert!(text.ends_with(&format!("\n      {}\n", commands[1])), "{text}");

    let mut read = scanned["data_bytes_read"].as_u64().unwrap();
    for (command, left) in commands.iter().zip([json!([["recluster"]]), json!([])]) {
        folder.ok(command.strip_prefix("pennon ").unwrap());
        let told = folder.json(query);
        assert_eq!(flow(&told), json!([["indexes", 20_000, 40], ["output", 40, 40]]));
        assert_eq!(each(&told["hints"], &["kind"]), left);
        let before = std::mem::replace(&mut read, told["data_bytes_read"].as_u64().unwrap());
        assert!(read < before && told["index_bytes_read"].as_u64() > Some(0), "{told}");
    }
}

#[test]
fn a_limit_and_statistics_spare_reading() {
    let folder = Folder::with_table(&numbers(20_000));
    let skipped = json!([["statistics", 20_000, 4096], ["filter", 4096, 10], ["output", 10, 10]]);
    assert_eq!(flow(&folder.json("explain t --where id<10")), skipped);
    assert_eq!(flow(&folder.json("explain t --limit 5")), json!([["output", 5, 5]]));
    let early = folder.json("explain t --where key=7 --limit 2");
    assert_eq!([&early["costs"][1]["rows_in"], &early["rows"]], [4096, 2]);
    assert_eq!(early["hints"], json!([]));
}

#[test]
fn a_plan_reads_no_column() {
    let folder = Folder::with_table(&numbers(3000));
    let path = folder.files_in("data").remove(0);
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[..2000].fill(0);
    std::fs::write(path, bytes).unwrap();
    assert_eq!(folder.json("explain t --where id=5 --plan")["rows"], json!(null));
    folder.fails("explain t --where id=5", "checksum");
    folder.fails("explain t --columns wrd --plan", "\"word\"");
}

#[test]
fn tables_of_pylance() {
    let told = Folder::with_foreign("indexed").json("explain t --where id=3");
    let expected =
        json!([["indexes", 20, 11], ["statistics", 10, 10], ["filter", 10, 1], ["output", 2, 2]]);
    assert_eq!((flow(&told), &told["indices"]), (expected, &json!(["by_id"])));
    let told =
        Folder::with_foreign("evolved_2_0").json("explain t --where point.x<5 --columns items");
    assert_eq!(
        (&told["rows"], &told["costs"][1]["columns"][0]["name"]),
        (&json!(4), &json!("point"))
    );
}
