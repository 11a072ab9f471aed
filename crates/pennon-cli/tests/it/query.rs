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
    let told = folder.ok("explain t --where id~>~9");
    assert_eq!(told, "The table has no index.\nScans fragment 0: 3 rows. Statistics rule out 3.\n");
    assert!(folder.ok("explain t --json").contains(r#""fragments_scanned":[0]"#));
    folder.fails("explain t --where nme~=~1", "\"name\"");
}

#[test]
fn a_table_is_aligned_and_shows_control_characters_harmlessly() {
    let folder = Folder::with_table("n,te\x07xt,x\n1,日本,\n200,\"\x1b[2J\n\u{9b}\",0.5\n");
    let expected = r"  n  te\u{7}xt             x
───  ─────────────────  ────
  1  日本               NULL
200  \u{1b}[2J\n\u{9b}   0.5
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
#[case("import u first.csv --type age=int8")]
#[case("import u first.csv --type id=number")]
#[case("import u first.csv --file-version 0.1")]
fn wrong_usage_exits_with_2(#[case] line: &str) {
    assert!(Folder::with_table(PEOPLE).expect(2, line).1.starts_with("error: "));
}

#[rstest]
fn help_has_an_example(#[values("import", "export", "scan", "take", "count", "info")] verb: &str) {
    let help = Folder::new().ok(&format!("{verb} --help"));
    assert!(help.contains(&format!("Example:\n  pennon {verb} ")), "{help}");
}
