use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::numbers;
use crate::{Folder, PEOPLE};

fn flip(path: &Path, at: fn(usize) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let at = at(bytes.len());
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

/// Checks that there is damage, runs the one command that is suggested, and gives the report.
fn mend(folder: &Folder, line: &str) -> Value {
    let (json, said) = folder.expect(1, &format!("{line} --json"));
    assert!(said.contains("t: 1 file is damaged or missing"), "{said}");
    let report: Value = serde_json::from_str(&json).unwrap();
    let command = report["hints"][0]["command"].as_str().unwrap();
    let text = folder.expect(1, line).0;
    assert!(
        text.contains(command) && text.contains(report["damaged"][0]["path"].as_str().unwrap()),
        "{text}"
    );
    folder.ok(command.trim_start_matches("pennon ").trim_end_matches(" --dry-run"));
    assert_eq!(folder.json(line)["intact"], true);
    report
}

#[test]
fn damaged_rows_are_named_with_the_version_to_go_back_to() {
    let folder = Folder::with_table(PEOPLE);
    folder.write("a.csv", numbers(3000)).ok("import t a.csv --mode overwrite");
    assert!(folder.ok("verify t --all-versions").ends_with("of versions 1-2: no damage found.\n"));
    let file = folder.json("inspect t")[0]["location"].clone();
    flip(Path::new(file.as_str().unwrap()), |_| 200);
    assert!(folder.expect(1, "verify t").0.contains(" of fragment 1, in id\n"));
    folder.ok("verify t --version 1");

    let report = mend(&folder, "verify t");
    assert_eq!(report["hints"][0]["command"], "pennon restore t --version 1");
    assert_eq!(report["damaged"][0]["rows"][0]["columns"], json!(["id"]));
    assert_eq!(mend(&folder, "verify t --all-versions")["damaged"][0]["versions"], json!([2]));
}

#[test]
fn a_damaged_manifest_index_or_tag_has_a_way_out() {
    let folder = Folder::with_table(PEOPLE);
    folder.ok("index create t id --type btree");
    fs::remove_file(folder.files_in("_indices")[0].join("page_data.lance")).unwrap();
    let damage = &mend(&folder, "verify t")["damaged"][0];
    assert_eq!((&damage["index"], &damage["missing"]), (&json!("id_idx"), &json!(true)));

    folder.ok("tag create t good");
    folder.write("t/_refs/tags/good.json", "{");
    assert_eq!(mend(&folder, "verify t")["damaged"][0]["kind"], "tag");

    folder.ok("import t first.csv --mode append");
    flip(&folder.files_in("_versions")[0], |size| size / 2);
    assert_eq!(mend(&folder, "verify t")["newest_intact_version"], 3);
    assert_eq!(folder.ok("count t"), "3\n");
}

#[test]
fn files_without_checksums_are_listed() {
    // The fixture comes without its transaction files.
    insta::assert_snapshot!("pylance", Folder::with_foreign("evolved_2_2").expect(1, "verify t").0);
    Folder::new().fails("verify t", "no table");
}
