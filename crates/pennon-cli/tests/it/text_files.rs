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
#[case::found_title("\"My\" title, 2024\r\rid;name;score\r1;Ada;1,5\r2;Bo, Jr;\r3;Cy;-2", "")]
#[case::spreadsheet_title("Staff,,\n,,\nid,name,score\n1,Ada,1.5\n2,\"Bo, Jr\",\n3,Cy,-2", "")]
#[case::details("By,me\nOn,today\n\nid,name,score\n1,Ada,1.5\n2,\"Bo, Jr\",\n3,Cy,-2", "")]
#[case::comments("# a, b, c\n# d\nid,name,score\n1,Ada,1.5\n2,\"Bo, Jr\",\n3,Cy,-2", "")]
#[case::aligned("id | name   | score\n 1 |  Ada   |   1.5\n 2 | Bo, Jr |\n 3 | Cy     |  −2", "")]
#[case::only_rows_end_in_one("id|name|score\n1|Ada|1.5|\n2|Bo, Jr||\n3|Cy|-2|\n", "")]
#[case::own_null("id,name,score\n1,Ada,1.5\n2,\"Bo, Jr\",-\n3,Cy,-2", " --null -")]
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
#[case("a.csv", b"a,b\n1,\xc3\xa9\n2,caf\xe9\n", "line 3 is not UTF-8, though line 2")]
#[case("a.csv", b"a,b\n1,\xcc\xee\xf1\xea\xe2\xe0\n", "--encoding")]
#[case("a.csv", b"\xff\xfea\0\n\0\0\xd8b\0", "line 2 is not UTF-16LE")]
#[case("a.csv", b"\xff\xfe\0\0a\0\0\0", "UTF-32")]
#[case("a.csv", b"\x1f\x8b\x08", "compressed data is cut short")]
#[case("a.csv", b"PK\x03\x04", "workbook")]
#[case("a.csv", b"", "empty")]
#[case("a.csv", b"name\nSmith, Jo\nDoe, Al\n", "--skip-lines")]
#[case("a.csv", b"Report,,\na,b,c\nx,y,z\n", "--skip-lines")]
#[case("a.csv", b"a,b,c\n1,x,\n2,Bo, Jr,\n3,y,\n", "line 3 has 4 cells")]
#[case("a.csv", b"a,b\nx,1,2\ny,3,4\n", "line 2 has 3 cells")]
#[case("a.csv", b"a,b\nx,01/01/2024\ny,01/02/2024\n", "line 3 has \"01/02/2024\", where the day")]
#[case("a.csv", b"a,b\nx,01.02.2024 10:00\n", "--date-order")]
#[case("a.csv", b"a,b\nx,\"1,234\"\ny,5\n", "--decimal")]
#[case("a.csv", b"a;b\n1.5;1,234\n", "--decimal")]
#[case("a.tsv", b"a\tb\n1,5\t1.234\n", "--decimal")]
#[case("a.csv", b"a.b,a_b\n1,2\n", "would both be named \"a_b\"")]
#[case("a.csv", b"1,Ada\n2,Bo\n", "--no-header")]
#[case("a.csv", b"a,b,a\n1,2,3\n", "two columns are named \"a\"")]
#[case("a.csv", b"a;b\nx;12\ny;1.234\n", "line 3 has \"1.234\", where the mark")]
#[case("a.jsonl", b"{\"a\":1}\n\n{\"a\":", "a.jsonl: line 3: the object is not valid JSON: EOF")]
#[case("a.jsonl", b"{\"a\":1,}", "no comma may stand before }")]
#[case("a.jsonl", b"{\"a\":1,\"a\":2}", "the key \"a\" twice")]
#[case("a.json", b"[{\"a\":1},\n{\"a\":2}", "the array that opens on line 1 is never closed")]
#[case("a.json", b"[{\"a\":1},\n[2]]", "line 2 has \"[2]]\", which is not a JSON object")]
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
    folder.write("a.csv", format!("a,b\n{}0.5,007\n", "1,NA\n2,2\n".repeat(70_000)));
    let (_, said) = folder.expect(0, "import t a.csv");
    assert!(
        said.contains(r#"column "b" is kept as text: line 140002 of a.csv has "007""#),
        "{said}"
    );
    assert_eq!(folder.ok("take t 0 140000"), "a,b\n1.0,NA\n0.5,007\n");
    assert_eq!(fs::read_dir(folder.path("t/data")).unwrap().count(), 1);
}

#[test]
fn flags_settle_what_is_doubtful() {
    let folder = Folder::new();
    let types = "--type column_1=int8 --type column_2=Decimal128(5,3)";
    folder.write("a.csv", "1;1.234\n2;5.678\n");
    folder.ok(&format!("import t a.csv --no-header --decimal point {types}"));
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

#[rstest]
#[case::day_first(
    b"a,b\n01/02/2024,x\n31/01/2024,y\n",
    "",
    "2024-02-01,x\n2024-01-31,y",
    "day first in a"
)]
#[case::month_first(
    b"a,b\n1/2/2024,1/31/2024\n",
    "",
    "2024-01-02,2024-01-31",
    "month first in a, b"
)]
#[case::told_order(b"a,b\n1/2/2024,x\n", " --date-order dmy", "2024-02-01,x", "day first in a")]
#[case::both_orders(b"a\n13/1/2024\n1/13/2024\n", "", "13/1/2024\n1/13/2024", "text: line 3")]
#[case::short_year(b"a\n13/01/24\n", "", "13/01/24", "for dates, say --years-from")]
#[case::told_years(
    b"a,b,c\n1/31/49,31-Jan-50,1.2.10\n",
    " --years-from 1950",
    "2049-01-31,1950-01-31,1.2.10",
    "month first in a"
)]
#[case::clock(b"a,b\n9:05 PM,13:05\n", "", "21:05:00,13:05:00", "a Time32(s)")]
#[case::commas(b"a;b\n1.234,5;12.000\n", "", "1234.5,12000", "decimal commas in a")]
#[case::thousands(b"a,b\n\"1,234.5\",\"12,000\"\n", "", "1234.5,12000", "thousands in a, b")]
#[case::told_mark(b"a;b\n1.234;1,234\n", " --decimal comma", "1234,1.234", "decimal commas in b")]
#[case::three_places(b"a,b\n1.234,x\n", "", "1.234,x", "a Float64")]
#[case::address(b"a,b\n192.168.100.200,1\n", "", "192.168.100.200,1", "text: line 2")]
#[case::telephone(b"a,b\n555 123 456,1\n", "", "555 123 456,1", "text: line 2")]
#[case::booleans(b"a,b\nYes,NO\nno,NO\n", "", "true,NO\nfalse,NO", "a Boolean, b Utf8")]
#[case::western(b"a,b\ncaf\xe9 \x80,1\n", "", "café €,1", "windows-1252")]
#[case::told_encoding(b"a\n\xcc\xe8\xf0\n", " --encoding cp1251", "Мир", "windows-1251")]
#[case::unmarked_utf16(b"a\0\n\0\xe9\0", "", "é", "UTF-16LE")]
#[case::no_quotes(b"a\tb\n1\t\"Big\" Joe\n", " --no-quotes", "1,\"\"\"Big\"\" Joe\"", "tabs")]
#[case::title(b"Report\na;b\n1;2\n", "", "1,2", "left out 1 line above the names")]
#[case::hash_in_names(b"#id,n\nx,none\ny,1\n", "", "x,none\ny,1", "#id Utf8")]
#[case::index(b",a\n0,x\n1,y\n", "", "0,x\n1,y", "column_1 Int64")]
#[case::commas_in_names(b"a, kg;b, m\n1,5;2,5\n", "", "1.5,2.5", "semicolons")]
#[case::units(b"a,b\nkg,m\n1,2\n", "", "kg,m\n1,2", "text: line 2")]
#[case::totals(b"a,b\nx,1\nTotal,1\n", "", "x,1\nTotal,1", "line 3 of a.csv looks like totals")]
#[case::dots(b"a.b,c\n1,2\n", " --type a.b=float32", "1.0,2", "renamed \"a.b\" to \"a_b\"")]
fn it_says_how_it_read_a_file(
    #[case] content: &[u8],
    #[case] flags: &str,
    #[case] rows: &str,
    #[case] expected: &str,
) {
    let folder = Folder::new();
    let (_, said) = folder.write("a.csv", content).expect(0, &format!("import t a.csv{flags}"));
    assert!(said.contains(expected), "{said}");
    assert_eq!(folder.ok("scan t").split_once('\n').unwrap().1.trim_end(), rows);
}

#[rstest]
#[case("", r#"{"a":"x","b":" y "}"#)]
#[case(" --keep-spaces", r#"{"a":" x ","b":" y "}"#)]
fn spaces_are_padding_outside_quotes(#[case] flags: &str, #[case] row: &str) {
    let folder = Folder::new();
    folder.write("a.csv", "a,b\n x ,\" y \"\n").ok(&format!("import t a.csv{flags}"));
    assert_eq!(folder.ok("scan t --format jsonl").trim_end(), row);
}

#[test]
fn the_last_byte_can_show_the_encoding() {
    let folder = Folder::new();
    let start = format!("a\n{}", format!("{}\n", "x".repeat(99)).repeat(12_000));
    folder.write("a.csv", [start.as_bytes(), b"caf\xe9"].concat()).ok("import t a.csv");
    assert_eq!(folder.ok("take t 12000"), "a\ncafé\n");
}

#[test]
fn each_file_has_its_own_spelling() {
    let folder = Folder::new();
    folder.write("us.csv", "n,day\n\"1,234\",1/2/2024\n0.5,1/31/2024\n");
    folder.write("de.csv", "n;day\n1,234;1.2.2024\n0,5;31.1.2024\n").ok("import t us.csv de.csv");
    let rows = "n,day\n1234.0,2024-01-02\n0.5,2024-01-31\n1.234,2024-02-01\n0.5,2024-01-31\n";
    assert_eq!(folder.ok("scan t"), rows);
    folder
        .write("x.csv", "n;day\n1,234;\n")
        .fails("import t us.csv x.csv --mode append", "--decimal");
}

#[test]
fn a_json_array_is_rows() {
    let folder = Folder::new();
    let json = "[\n {\"id\": 1,\n  \"name\": \"Ada\", \"score\": 1.5},\n {\"id\": 2, \"name\": \"Bo, Jr\"},\
        {\"score\": -2, \"name\": \"Cy\", \"\\u0069d\": 3}\n]";
    folder.write("a", json).ok("import t a");
    assert_eq!(folder.ok("scan t"), PEOPLE);
}

#[test]
fn json_from_python_has_bare_words_for_floats() {
    let folder = Folder::new();
    folder.write("a.jsonl", r#"{"a":NaN,"s":"\\"} {"s":"\" NaN","a":Infinity} {"a":1,"s":"x"}"#);
    folder.ok("import t a.jsonl");
    assert_eq!(folder.ok("scan t"), "a,s\nNaN,\\\ninf,\"\"\" NaN\"\n1.0,x\n");
    assert_eq!(folder.types(), ["Float64", "Utf8"]);
}

#[test]
fn short_years_need_a_century_and_an_order() {
    let folder = Folder::with_table("day\n2024-01-01\n");
    folder.write("a.csv", "day\n01.02.24\n").fails("import t a.csv --mode append", "--years-from");
    folder.fails("import t a.csv --mode append --years-from 2000", "--date-order");
    folder.write("b.jsonl", r#"{"day":"03/04/99"}"#);
    folder.ok("import t a.csv b.jsonl --mode append --years-from 1970 --date-order dmy");
    assert_eq!(folder.ok("scan t"), "day\n2024-01-01\n2024-02-01\n1999-04-03\n");
}

#[test]
fn json_dates_in_local_order_need_the_flag() {
    let folder = Folder::new();
    let (_, said) = folder.write("a.json", r#"{"a":"01/02/2024"}"#).expect(0, "import t a.json");
    assert!(said.contains(r#"has "01/02/2024"; for dates, say --date-order"#), "{said}");
    folder.ok("import t a.json --mode overwrite --date-order dmy");
    assert_eq!(folder.ok("scan t"), "a\n2024-02-01\n");
}
