//! The verbs that describe a table.

mod explain;
mod history;
mod info;
mod inspect;
mod log;
mod verify;

use std::fs;
use std::path::{Path, PathBuf};

use rstest::rstest;
use unicode_width::UnicodeWidthStr;

use crate::Folder;

fn fixtures(of_crate: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(of_crate).join("tests/fixtures")
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        return fs::copy(from, to).map(drop).unwrap();
    }
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        copy(&entry.path(), &to.join(entry.file_name()));
    }
}

impl Folder {
    /// A folder whose table is a copy of one that pylance wrote.
    fn with_foreign(name: &str) -> Self {
        let folder = Self::new();
        copy(&fixtures("pennon").join(name), &folder.path("t"));
        folder
    }

    /// A command's output, without this folder's own name.
    fn shown(&self, line: &str) -> String {
        let (text, root) = (self.ok(line), self.path(""));
        let real = format!("{}/", root.canonicalize().unwrap().display());
        text.replace(&real, "").replace(root.to_str().unwrap(), "")
    }

    /// The files directly in a folder of the table, sorted.
    fn files_in(&self, name: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("t").join(name)).unwrap();
        let mut files = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
        files.sort();
        files
    }
}

/// `id`, a `key` that repeats every 500 rows, and a `word` for it.
fn numbers(rows: u64) -> String {
    let row = |id: u64| format!("{id},{0},word {0}\n", id % 500);
    format!("id,key,word\n{}", String::from_iter((0..rows).map(row)))
}

const VERBS: [&str; 8] = [
    "info t",
    "log t",
    "log t --oneline",
    "inspect t --pages",
    "explain t",
    "explain t --where id=1",
    "history t",
    "verify t",
];

#[test]
fn reports_fit_the_terminal_and_keep_control_characters_from_it() {
    let name = "日本語のとても長い名前の列です\x1b[2J\u{202e}".repeat(3);
    let folder = Folder::with_table(&format!("id,{name}\n1,a\n2,b\n"));
    let long = "a~long\x07~message,~".repeat(9);
    folder.ok("import t first.csv --mode append");
    folder.ok(&format!("index create t id --type btree --name {name} -m {long}\nsecond\rline"));
    folder.ok(&format!("config t --set {name}={long}"));
    folder.ok(&format!("metadata t --schema --set {name}={long}"));
    folder.ok("compact t --defer-remap");
    for line in VERBS {
        let json = folder.ok(&format!("{} --json", line.trim_end_matches(" --oneline")));
        for columns in [50, 80] {
            let output = folder.command(line).env("COLUMNS", columns.to_string()).output().unwrap();
            let text = String::from_utf8(output.stdout).unwrap();
            assert!(output.status.success() && !text.is_empty(), "{line}");
            let is_path = |line: &str| line.starts_with("table ") || line.starts_with("file ");
            assert!(text.lines().all(|it| it.width() <= columns || is_path(it)), "{line}:\n{text}");
            let is_raw = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
            assert!(!text.contains(is_raw) && !json.contains(is_raw), "{line}: {text:?}");
        }
    }
    assert!(folder.ok("log t --color always").contains("\x1b[33mversion 1\x1b[0m"));
}

#[rstest]
fn an_empty_table_is_described(#[values("import", "delete")] how: &str) {
    let folder = Folder::with_table(if how == "import" { "id\n" } else { "id\n1\n" });
    folder.ok("delete t --all");
    assert!(folder.ok("info t").contains("0 rows in 0 fragments\n"));
    assert!(folder.ok("log t -n 1").contains("0 rows in 0 fragments\n"));
    assert!(folder.ok("explain t").contains("Found 0 rows"));
    assert!(folder.ok("verify t").contains("no damage found"));
    assert_eq!(folder.ok("history t"), "");
    folder.fails("inspect t", "the table is empty");
}
