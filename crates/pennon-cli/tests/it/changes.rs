//! The verbs that change a table, and those that look at its history.

use rstest::rstest;
use serde_json::{Value, json};

use crate::{Folder, PEOPLE};

impl Folder {
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// The rows of a command's CSV, sorted.
    pub(crate) fn rows(&self, line: &str) -> Vec<String> {
        let mut rows: Vec<_> = self.ok(line).lines().skip(1).map(String::from).collect();
        rows.sort();
        rows
    }
}

#[rstest]
#[case("delete t --where id~>~1", "1,1.5")]
#[case("delete t --all", "")]
#[case("update t --set score~=~id~*~2 --set id=id+10 --where id<>2", "11,2.0 13,6.0 2,")]
#[case("upsert t new.csv --on id", "1,1.0 2, 3,7.0 4,8.0")]
#[case("upsert t new.csv --on id --insert-only", "1,1.5 2, 3,-2.0 4,8.0")]
#[case("upsert t new.csv --on id --update-only --write-mode columns", "1,1.0 2, 3,7.0")]
#[case("upsert t new.csv --on id --update-if source.score>target.score", "1,1.5 2, 3,7.0 4,8.0")]
#[case("upsert t new.csv --on id --delete-missing", "1,1.0 3,7.0 4,8.0")]
#[case("upsert t new.csv --on id --delete-missing-if id>2", "1,1.0 2, 3,7.0 4,8.0")]
fn rows_change_as_the_dry_run_said(#[case] line: &str, #[case] expected: &str) {
    let folder = Folder::with_table(PEOPLE);
    folder.write("new.csv", "score,id\n1,1\n7,3\n8,4\n");
    let mut planned = folder.json(&format!("{line} --dry-run"));
    assert_eq!(folder.info()["version"], 1);
    (planned["version"], planned["dry_run"]) = (json!(2), json!(false));
    assert_eq!(folder.json(line), planned);
    assert_eq!(folder.rows("scan t --columns id,score").join(" "), expected);
}

#[test]
fn a_change_that_fails_makes_no_version() {
    let folder = Folder::with_table(PEOPLE);
    folder.write("twice.csv", "id,name\n1,a\n1,b\n").write("bad.csv", "id,score\n1,2\n2,high\n");
    folder.fails("upsert t twice.csv --on id", "ambiguous");
    folder.fails("upsert t bad.csv --on id", "line 3");
    folder.fails("update t --set id=1.5", "id");
    folder.fails("delete t --where nmae='Cy'", "name");
    folder.fails("column alter t score --not-null", "null");
    folder.fails("changes t", "--stable-row-ids");
    for wrong in [
        "delete t",
        "delete t --all --where true",
        "upsert t twice.csv",
        "restore t",
        "count t --version 1 --tag a",
        "count t --as-of noon",
        "cleanup t --older-than 7",
        "config t --set a=b --version 1",
        "column alter t id",
    ] {
        folder.expect(2, wrong);
    }
    assert_eq!(folder.info()["version"], 1);
}

#[test]
fn columns_are_added_altered_renamed_and_dropped() {
    let folder = Folder::with_table(PEOPLE);
    folder.ok("column add t twice --value id*2");
    folder.ok("column add t note --type string");
    folder.ok("column alter t id --type int8 --not-null");
    folder.ok("column rename t twice double");
    assert!(folder.expect(0, "column drop t id --dry-run").1.contains("would drop \"id\""));
    folder.ok("column drop t name score");
    assert_eq!(folder.types(), ["Int8", "Int64", "Utf8"]);
    assert_eq!(folder.ok("scan t --limit 1"), "id,double,note\n1,2,\n");
}

#[test]
fn versions_are_found_by_number_tag_and_time_until_a_cleanup() {
    let folder = Folder::new();
    folder.write("in.csv", PEOPLE).ok("import t in.csv --stable-row-ids");
    folder.ok("tag create t first");
    folder.ok("delete t --where id=1 -m gone");
    folder.ok("update t --set score=9 --where id=3");
    assert_eq!(folder.ok("take t 2 1 --row-ids --columns id"), "id\n3\n2\n");
    folder.fails("take t 0 --row-ids", "0");
    let kinds = folder.rows("changes t --from first --columns id");
    let kinds: Vec<_> =
        kinds.iter().map(|row| (&row[..1], row.rsplit(',').next().unwrap())).collect();
    assert_eq!(kinds, [("1", "delete"), ("3", "update_preimage"), ("3", "update_postimage")]);

    let log = folder.json("log t");
    assert_eq!((&log[1]["message"], &log[2]["tags"]), (&json!("gone"), &json!(["first"])));
    assert!(folder.ok("log t --limit 2").ends_with("\n    gone\n"));
    let time = log[2]["committed"].as_str().unwrap();
    assert_eq!(folder.ok(&format!("count t --as-of {time}")), "3\n");
    assert_eq!(folder.json("restore t --tag first --dry-run")["version"], 3);

    assert_eq!(folder.json("compact t")["fragments_removed"], 2);
    assert_eq!(folder.json("cleanup t")["versions_removed"], 0);
    assert_eq!(folder.json("cleanup t --keep 1 --dry-run")["versions_removed"], 2);
    assert_eq!(folder.json("cleanup t --older-than 0s")["versions_removed"], 2);
    folder.fails("count t --version 2", "2");
    folder.ok("restore t --tag first");
    assert_eq!(folder.ok("scan t"), PEOPLE);
    folder.ok("tag move t first");
    folder.ok("tag delete t first --dry-run");
    assert_eq!(folder.json("tag list t")[0]["version"], 5);
    folder.ok("tag delete t first");
    assert_eq!(folder.json("tag list t"), json!([]));
}

#[test]
fn each_map_is_edited_apart() {
    let folder = Folder::with_table(PEOPLE);
    for map in ["config t", "metadata t", "metadata t --schema", "metadata t --column name"] {
        assert_eq!(folder.json(map), json!({}));
        folder.ok(&format!("{map} --set a=b=c --set old=1"));
        folder.ok(&format!("{map} --unset a --dry-run"));
        folder.ok(&format!("{map} --unset old"));
        assert_eq!(folder.ok(map), "a=b=c\n");
    }
    assert_eq!(folder.json("config t --version 2"), json!({"a": "b=c", "old": "1"}));
}

#[test]
fn every_verb_has_an_example() {
    let folder = Folder::new();
    let verbs = "delete,update,upsert,column,column add,column alter,column rename,column drop,\
                 restore,tag,tag list,tag create,tag move,tag delete,config,metadata,compact,\
                 cleanup,changes,log,index,index create,index list,index refresh,index drop";
    for verb in verbs.split(',') {
        let help = folder.ok(&format!("{verb} --help"));
        assert!(help.contains(&format!("Example:\n  pennon {verb} ")), "{help}");
    }
}

#[test]
fn a_compaction_remaps_defers_and_copies() {
    let folder = Folder::new();
    folder.write("people.csv", PEOPLE);
    folder.ok("import t people.csv");
    let grow = || {
        folder.ok("import t people.csv --mode append");
        folder.ok("index create t id --type btree");
    };
    grow();
    let eager = folder.json("compact t --copy-pages always");
    assert_eq!(eager["indexes_remapped"][0], "id_idx");
    assert_eq!(eager["recorded"], false);

    grow();
    folder.ok("delete t --where id=1");
    folder.fails("compact t --copy-pages always", "has deleted rows");
    assert_eq!(folder.json("compact t --copy-pages auto --defer-remap")["recorded"], true);
    assert_eq!(folder.ok("count t --where id=2"), "3\n");
}
