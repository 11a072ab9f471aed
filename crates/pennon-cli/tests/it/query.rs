use std::io::Read;
use std::process::Stdio;

use rstest::rstest;

use crate::*;

#[test]
fn scan_take_and_count() {
    let folder = Folder::with_table(PEOPLE);
    assert_eq!(
        folder.ok("scan t --where score~<~2 --columns name,id --offset 1"),
        "name,id\nCy,3\n"
    );
    assert_eq!(folder.ok("scan t --limit 0"), "id,name,score\n");
    assert_eq!(folder.ok("take t 2 0,2 --columns id"), "id\n3\n1\n3\n");
    assert_eq!(folder.ok("count t"), "3\n");
    assert_eq!(folder.ok("count t --where score~IS~NULL"), "1\n");
    folder.fails("take t 3", "there are 3 rows");
    folder.fails("scan t --columns nme", "\"name\"");
    folder.fails("count absent", "absent");
}

#[test]
fn explain_says_how_rows_are_found() {
    let folder = Folder::with_table(PEOPLE);
    let told = folder.ok("explain t --where id~>~9 --plan");
    assert_eq!(told, "The table has no index.\nScans fragment 0: 3 rows. Statistics rule out 3.\n");
    assert!(folder.ok("explain t --json").contains(r#""fragments_scanned":[0]"#));
    folder.fails("explain t --where nme~=~1", "\"name\"");
}

#[test]
fn a_table_is_aligned_and_shows_control_characters_harmlessly() {
    let folder = Folder::with_table("n,te\x07xt,x\n1,日本,\n200,\"\x1b[2J\n\u{9b}\",0.5\n");
    let expected = r"    n  te\u{7}xt                x
int64  string             float64
─────  ─────────────────  ───────
    1  日本                  NULL
  200  \u{1b}[2J\n\u{9b}      0.5
";
    assert_eq!(folder.ok("scan t --format table"), expected);
    let unknown = folder.expect(1, "scan t --columns \x1b").1;
    for output in [folder.ok("scan t --format jsonl"), folder.ok("info t"), unknown] {
        assert!(!output.contains(|c: char| c.is_control() && c != '\n'), "{output:?}");
    }
}

#[test]
fn info_describes_the_table() {
    let folder = Folder::with_table(PEOPLE);
    let text = folder.ok("info t");
    assert!(text.contains("3 rows in 1 fragment") && text.contains("score   Float64"), "{text}");
    let info = folder.info();
    assert_eq!((&info["rows"], &info["columns"][1]["name"]), (&3.into(), &"name".into()));
    assert!(info["bytes"].as_u64().unwrap() > 0);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::with_table(&format!("text\n{}", "some words in a row\n".repeat(20_000)));
    for format in ["table", "csv", "jsonl"] {
        let mut command = folder.command(&format!("scan t --format {format}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 1]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{format}");
    }
}

#[rstest]
#[case("scan")]
#[case("take t -1")]
#[case("export t out.xlsx")]
#[case("export t out.parquet.gz")]
#[case("scan t --all --limit 1")]
#[case("import u first.csv --type age=int8")]
#[case("import u first.csv --type id=number")]
#[case("import u first.csv --file-version 0.1")]
fn wrong_usage_exits_with_2(#[case] line: &str) {
    assert!(Folder::with_table(PEOPLE).expect(2, line).1.starts_with("error: "));
}

const WIDE: &str = "id,story,a,b,c,when\n\
    1,once upon a time there was a very long story,10,20,30,2024-01-02\n\
    2,👩‍👩‍👧 e\u{301}e\u{301} 日本語の長い長い長い長い長い物語です,1,2,3,2024-01-03\n";

/// What a scan prints and says where the output has so many columns.
fn scan_within(folder: &Folder, columns: usize, flags: &str) -> (String, String) {
    let mut command = folder.command(&format!("scan t {flags}"));
    let output = command.env("COLUMNS", columns.to_string()).output().unwrap();
    assert!(output.status.success());
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_table_shrinks_text_and_then_leaves_out_the_middle() {
    let folder = Folder::with_table(WIDE);
    let expected = "   id  story              …  when
int64  string             …  date
─────  ─────────────────  ─  ──────────
    1  once upon a time…  …  2024-01-02
    2  👩‍👩‍👧 e\u{301}e\u{301} 日本語の長…  …  2024-01-03
";
    let note = "note: 3 of 6 columns fit; see --columns and --wide\n";
    assert_eq!(scan_within(&folder, 39, "--format table"), (expected.into(), note.into()));
    assert!(scan_within(&folder, 39, "--wide").0.contains("very long story     10     20"));
    for columns in (4..90).step_by(5) {
        let (table, said) = scan_within(&folder, columns, "--format table");
        let widest = table.lines().map(unicode_width::UnicodeWidthStr::width).max();
        assert!(widest <= Some(columns), "{columns}: {table}");
        assert_eq!(said.is_empty(), columns >= 56, "{columns}: {table}");
    }
}

#[test]
fn a_late_long_number_is_shown_whole_under_a_new_header() {
    let folder = Folder::with_table(&format!("n\n{}1234567890\n", "1\n".repeat(2500)));
    let table = folder.ok("scan t --format table");
    assert!(table.ends_with("\n1234567890\n") && table.matches("int64").count() == 2);
}
