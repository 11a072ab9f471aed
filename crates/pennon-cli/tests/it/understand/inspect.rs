use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{copy, fixtures, numbers};
use crate::Folder;

#[test]
fn files_of_pylance() {
    for (name, rest) in [
        ("evolved_2_0", "--fragment 0"),
        ("evolved_2_2", "--fragment 0 --columns items,id --pages"),
        ("blob", "--version 1"),
        ("spilled", "--version 5 --fragment 4"),
    ] {
        assert_snapshot!(name, Folder::with_foreign(name).shown(&format!("inspect t {rest}")));
    }
    let overlaid = Folder::with_foreign("overlaid_2_0").json("inspect t");
    let columns =
        overlaid.as_array().unwrap().iter().flat_map(|it| it["columns"].as_array().unwrap());
    assert!(
        columns.clone().count() > 7 && columns.clone().all(|it| it["problem"].is_null()),
        "{overlaid}"
    );
}

#[test]
fn index_files_of_pylance() {
    let folder = Folder::new();
    copy(&fixtures("pennon-index"), &folder.path("i"));
    assert_snapshot!("btree", folder.shown("inspect i/scalar/btree-word/page_data.lance"));
    for file in ["text/format_2/part_0_invert", "scalar/labellist-tags/bitmap_page_lookup"] {
        let text = folder.ok(&format!("inspect i/{file}.lance --pages"));
        assert!(!text.contains("unknown") && !text.contains("not read"), "{text}");
    }
}

#[test]
fn our_own_files_in_each_version() {
    let folder = Folder::new();
    folder.write("a.csv", numbers(10_000));
    for (version, id) in [("2.0", "plain"), ("2.1", "bit-packed"), ("2.2", "bit-packed")] {
        folder.ok(&format!("import {version} a.csv --file-version {version}"));
        let file = &folder.json(&format!("inspect {version} --pages"))[0];
        let by_path =
            folder.json(&format!("inspect {} --pages", file["location"].as_str().unwrap()));
        assert_eq!((&by_path[0], &file["checksums"]), (file, &json!(true)));
        let (first, word) = (&file["columns"][0], &file["columns"][2]);
        assert_eq!((&first["encodings"], &first["arrow_bytes"]), (&json!([id]), &json!(80_000)));
        assert_eq!([&first["statistics"], &word["arrow_bytes_estimated"]], [true, true]);
        let sizes = |columns: &Value| Vec::from_iter((0..3).map(|at| columns[at]["bytes"].clone()));
        assert_eq!(
            sizes(&file["columns"]),
            sizes(&folder.json(&format!("info {version}"))["columns"])
        );
    }
    folder.ok("column rename 2.2 id number");
    folder.ok("column drop 2.2 key");
    let text = folder.shown("inspect 2.2 --pages");
    assert_snapshot!("own", text.split_once('\n').unwrap().1);
}

#[test]
fn mistakes_and_damage_are_named() {
    let folder = Folder::with_table(&numbers(3000));
    let path = folder.files_in("data").remove(0);
    folder.ok("import t first.csv --mode append");
    assert!(
        folder.expect(2, "inspect t").1.contains("fragments 0-1\nhint: choose one with --fragment")
    );
    folder.fails("inspect t --fragment 9", "no fragment 9; the table has fragments 0-1");
    folder.fails("inspect t --fragment 0 --columns wrd", "id, key, word");
    folder.write("notes", "no Lance file").fails("inspect notes", "does not end like a Lance file");
    folder.fails("inspect absent", "absent");

    let word = &folder.json("inspect t --fragment 0 --pages")[0]["columns"][2];
    let at = word["pages"][0]["buffers"][1]["offset"].as_u64().unwrap() as usize;
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[at + 20] ^= 1;
    std::fs::write(&path, &bytes).unwrap();
    let text = folder.ok("inspect t --fragment 0");
    assert!(
        text.contains("The values of word were not read") && text.contains("checksum"),
        "{text}"
    );
    std::fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    folder.fails(&format!("inspect {}", path.display()), "cut short");
}
