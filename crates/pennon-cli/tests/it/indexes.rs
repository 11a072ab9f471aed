//! The verbs of `index`.

use rstest::rstest;
use serde_json::{Value, json};

use crate::{Folder, PEOPLE};

impl Folder {
    /// A table of this many fragments, each with the three people.
    fn with_fragments(count: usize, flags: &str) -> Self {
        let folder = Self::new();
        folder.write("in.csv", PEOPLE).ok(format!("import t in.csv {flags}").trim_end());
        (1..count).for_each(|_| drop(folder.ok("import t in.csv --mode append")));
        folder
    }

    /// One key of each segment.
    fn segments(&self, key: &str) -> Value {
        let segments = self.json("index list t --segments");
        segments.as_array().unwrap().iter().map(|segment| segment[key].clone()).collect()
    }
}

#[rstest]
fn an_index_is_built_in_parts_refreshed_and_dropped(
    #[values("btree", "BITMAP", "zonemap")] kind: &str,
) {
    let folder = Folder::with_fragments(5, "");
    let create = format!("index create t name --type {kind} --group-size 2 --fragments");
    let mut planned = folder.json(&format!("{create} 0,2-3 --dry-run"));
    assert_eq!(folder.json("index list t"), json!([]));
    (planned["version"], planned["dry_run"]) = (json!(6), json!(false));
    assert_eq!(folder.json(&format!("{create} 0,2-3 -m first")), planned);
    assert_eq!(planned["indexes"][0]["fragments_indexed"], json!([0, 2, 3]));
    assert_eq!(folder.json("log t")[0]["message"], "first");
    assert_eq!(folder.ok("count t --where name='Cy'"), "5\n");
    assert!(folder.ok("explain t --where name='Cy'").contains("name_idx"));

    let (listing, kind) = (folder.ok("index list t"), kind.to_uppercase());
    let words: Vec<_> = listing.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(words[..6], ["name_idx", &kind, "name", "2", "0,2-3", "1,4"]);
    let coverage = format!("name_idx  {kind} on name  ███████░░░░░   60%");
    assert!(
        folder.ok("info t").lines().any(|it| it.starts_with(&coverage) && it.ends_with("3 of 5"))
    );
    assert_eq!(folder.info()["indexes"][0]["type"], kind);

    let (_, said) = folder.expect(0, &format!("{create} 0,0"));
    assert!(said.contains("warning") && said.contains("nothing; still version 6"), "{said}");
    folder.ok(&format!("{create} 0-3"));
    assert_eq!(folder.segments("rows"), json!([6, 3, 3]));
    assert_eq!(folder.json("index refresh t --dry-run")["indexes"][0]["rows_indexed"], 3);
    assert_eq!(folder.json("index refresh t name_idx --merge 3")["version"], 8);
    assert_eq!(folder.segments("fragments"), json!([[0, 1, 2, 3, 4]]));
    assert_eq!(folder.json("index refresh t")["version"], 8);
    assert_eq!(folder.ok("count t --where name='Cy'"), "5\n");

    assert!(folder.expect(0, "index drop t name_idx --dry-run").1.contains("would drop"));
    folder.ok("index drop t name_idx");
    assert_eq!(folder.json("index list t"), json!([]));
    assert_eq!(folder.json("index list t --version 8")[0]["rows"], 15);
}

#[test]
fn settings_reach_the_index() {
    let folder = Folder::with_fragments(2, "--stable-row-ids");
    folder.ok("index create t id --type btree --zone-rows 2 --memory 1 --spill-folder .");
    folder.ok("index create t id --type bitmap --name shared --addresses");
    assert_eq!(folder.segments("ids"), json!(["row ids", "addresses"]));
    let before = folder.segments("segment");
    folder.ok("index refresh t shared --rebuild");
    let after = folder.segments("segment");
    assert!(before[0] == after[0] && before[1] != after[1]);

    let text = "--text lower_case=false --text stem=false --text base_tokenizer=whitespace";
    folder.ok(&format!("index create t name --type fts {text}"));
    let hits = |query: &str| folder.rows(&format!("search t {query}")).len();
    assert_eq!(["Bo,", "Bo", "bo,"].map(hits), [2, 0, 0]);
}

#[test]
fn a_build_that_is_refused_makes_no_version() {
    let folder = Folder::with_fragments(2, "");
    folder.ok("index create t id --type btree --fragments 0");
    folder.fails("index create t nmae --type btree", "nmae");
    folder.fails("index create t score --type inverted", "INVERTED");
    folder.fails("index create t id --type btree --no-replace", "id_idx");
    folder.fails("index create t name --type btree --name id_idx", "id_idx");
    folder.fails("index create t id --type bitmap --fragments 1", "id_idx");
    folder.fails("index create t id --type btree --fragments 1,77", "77");
    folder.fails("index create t id --type btree --fragments 0-4294967295", "2");
    folder.fails("index create t score --type btree --text stem=false", "no text settings");
    folder.fails("index refresh t absent", "absent");
    folder.fails("index drop t absent", "absent");
    for wrong in [
        "id",
        "id --type hash",
        "id --type btree --fragments 3-1",
        "id --type btree --fragments 1,",
        "id --type btree --group-size 0",
        "name --type inverted --text stem=often",
    ] {
        folder.expect(2, &format!("index create t {wrong}"));
    }
    assert_eq!(folder.info()["version"], 3);
}

#[test]
fn a_name_cannot_act_on_the_terminal() {
    let folder = Folder::with_fragments(1, "");
    let (_, said) = folder.expect(0, "index create t id --type btree --name \x1b[2J");
    for text in [said, folder.ok("index list t"), folder.ok("info t")] {
        assert!(text.contains(r"\u{1b}[2J") && !text.contains('\x1b'), "{text}");
    }
}
