//! A text file gives the values that it means, or a message that names the cause.

use rstest::rstest;

use crate::*;

#[rstest]
#[case::bom_and_crlf("\u{feff}id,name,score\r\n1,Ada,1.5\r\n2,\"Bo, Jr\",\r\n3,Cy,-2", "")]
#[case::cr("id,name,score\r1,Ada,1.5\r2,\"Bo, Jr\",NA\r3,Cy,-2\r", "")]
#[case::semicolons("id;name;score\n1;Ada;1.5\n2;Bo, Jr;null\n3;Cy;-2\n", "")]
#[case::tabs("id\tname\tscore\n1\tAda\t1.5\n2\tBo, Jr\t\n3\tCy\t-2\n", "")]
#[case::pipes("id|name|score\n1|Ada|1.5\n2|Bo, Jr|\n3|Cy|-2\n", "")]
#[case::sep_line("sep=:\nid:name:score\n1:Ada:1.5\n2:Bo, Jr:\n3:Cy:-2\n", "")]
#[case::padded("id, name, score\n1, Ada, 1.5\n2, \"Bo, Jr\" , \n3, Cy, -2\n", "")]
#[case::blanks("\nid,name,score,\n1,Ada,1.5,\n  \n2,\"Bo, Jr\",,\n,,,\n3,Cy,-2,\n\n", "")]
#[case::title(
    "\"My\" title\r\nid,name,score\n1,Ada,1.5\n2,\"Bo, Jr\",\n3,Cy,-2",
    " --skip-lines 1"
)]
fn a_spelling_gives_the_same_table(#[case] content: &str, #[case] flags: &str) {
    let folder = Folder::new();
    folder.write("a.csv", content).ok(&format!("import t a.csv{flags}"));
    assert_eq!(folder.ok("scan t"), PEOPLE);
    assert_eq!(folder.types(), ["Int64", "Utf8", "Float64"]);
}

#[rstest]
#[case(
    "a.csv",
    b"a,b\r\n\r\n\"x\r\ny\",1\r\n1,2,3\r\n",
    "a.csv: line 5 has 3 cells, and line 1 has 2"
)]
#[case("a.csv", b"a,b\n1,\"x\n2,y\n", "opens on line 2 is never closed")]
#[case("a.csv", b"a,b\n1,\"x\n2,\"y\n", "opens on line 2 has text after")]
#[case("a.tsv", b"a\tb\n1\t\"Big\" Joe\n", "opens on line 2 has text after")]
#[case("a.csv", b"a,b\n1,x\n2,caf\xe9\n", "line 3 is not UTF-8")]
#[case("a.csv", b"\xff\xfea\0,\0b\0", "UTF-16")]
#[case("a.csv", b"\x1f\x8b\x08", "compressed")]
#[case("a.csv", b"", "empty")]
#[case("a.csv", b"Report\na;b\n1;2\n3;4\n", "--skip-lines")]
#[case("a.csv", b"Report,,\na,b,c\n1,2,3\n", "--skip-lines")]
#[case("a.csv", b"1,Ada\n2,Bo\n", "--no-header")]
#[case("a.csv", b"a,b,a\n1,2,3\n", "two columns are named \"a\"")]
#[case("a.csv", b"a;b\nx;12\ny;1.234\n", "line 3 has \"1.234\", where the point")]
#[case("a.jsonl", b"{\"a\":1}\n\n{\"a\":", "a.jsonl: line 3: EOF")]
#[case("a.jsonl", b"{\"a\":1,\"a\":2}", "the key \"a\" twice")]
#[case("a.json", b"[{\"a\":1}]", "one whole JSON object")]
#[case("a.parquet", b"a,b\n1,2\n3,4\n", "a.parquet: ")]
fn a_doubtful_file_is_refused(#[case] name: &str, #[case] content: &[u8], #[case] message: &str) {
    let folder = Folder::new();
    folder.write(name, content).fails(&format!("import t {name}"), message);
    assert!(!folder.path("t").exists());
}

#[test]
fn no_value_is_changed_to_fit_a_type() {
    let csv = "zip,code,big,huge,when,day,ok\n\
        00501,NA,18446744073709551615,123456789012345678901234567890,2013-01-01T10:00:00Z,2024-02-29,true\n\
        10001,x,1,-1,2013-01-01T11:00:00Z,,false\n";
    let folder = Folder::with_table(csv);
    assert_eq!(folder.ok("scan t"), csv);
    let instant = "Timestamp(s, \"UTC\")";
    let types = ["Utf8", "Utf8", "UInt64", "Decimal128(38, 0)", instant, "Date32", "Boolean"];
    assert_eq!(folder.types(), types);
}

#[test]
fn the_last_line_can_widen_a_column() {
    let folder = Folder::new();
    folder.write("a.csv", format!("a,b\n{}0.5,007\n", "1,NA\n2,2\n".repeat(10_000)));
    let (_, said) = folder.expect(0, "import t a.csv");
    assert!(
        said.contains(r#"column "b" is kept as text: line 20002 of a.csv has "007""#),
        "{said}"
    );
    assert_eq!(folder.ok("take t 0 20000"), "a,b\n1.0,NA\n0.5,007\n");
}

#[test]
fn flags_settle_what_is_doubtful() {
    let folder = Folder::new();
    folder.write("a.csv", "1;1.234\n2;5.678\n");
    folder.ok("import t a.csv --no-header --type column_1=int8 --type column_2=Decimal128(5,3)");
    assert_eq!(folder.ok("scan t"), "column_1,column_2\n1,1.234\n2,5.678\n");
    assert_eq!(folder.types(), ["Int8", "Decimal128(5, 3)"]);

    folder.write("b.csv", "land,2023\nNO,5\n").ok("import t b.csv --header --mode overwrite");
    assert_eq!(folder.ok("scan t"), "land,2023\nNO,5\n");
}

#[test]
fn json_keeps_its_nesting_and_its_digits() {
    let folder = Folder::new();
    let first = r#"{"id":9007199254740993,"p":{"x":1,"tags":["a",null]},"mixed":1,"s":"12"}"#;
    let second = r#"{"p":{"x":0.5},"id":null,"mixed":{"k":[1]},"day":"2024-01-02","s":"\u00e9\n"}"#;
    folder.write("a.jsonl", format!("\u{feff}{first}\r\n\n{second}")).ok("import t a.jsonl");
    let first = r#"{"id":9007199254740993,"p":{"x":1.0,"tags":["a",null]},"mixed":"1","s":"12","day":null}"#;
    let second = r#"{"id":null,"p":{"x":0.5,"tags":null},"mixed":"{\"k\":[1]}","s":"é\n","day":"2024-01-02"}"#;
    assert_eq!(folder.ok("scan t --format jsonl"), format!("{first}\n{second}\n"));
    assert_eq!(folder.types()[4], "Date32");
}

#[test]
fn json_nested_without_end_is_refused() {
    let folder = Folder::new();
    folder.write("a.jsonl", format!("{{\"a\":{}{}}}", "[".repeat(5000), "]".repeat(5000)));
    folder.fails("import t a.jsonl", "line 1: values are nested");
}
