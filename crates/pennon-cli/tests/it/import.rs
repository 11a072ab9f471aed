use std::io::Write;
use std::process::Stdio;
use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, FixedSizeListArray, Float64Array, Int32Array};
use parquet::data_type::Int96Type;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rstest::rstest;

use crate::*;

fn batch(name: &str, array: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([(name, array)]).unwrap()
}

#[test]
fn modes() {
    let folder = Folder::with_table(PEOPLE);
    folder.fails("import t first.csv", "--mode append");
    folder.fails("import t first.csv --mode append --stable-row-ids", "only a new table");
    folder.write("more.csv", "name,id\n007,4\n");
    let (_, said) = folder.expect(0, "import t more.csv --mode append");
    assert!(said.contains("null in the new rows: score\n"), "{said}");
    assert_eq!(folder.ok("scan t"), format!("{PEOPLE}4,007,\n"));
    folder.ok("import t more.csv --mode overwrite");
    assert_eq!(folder.ok("scan t"), "name,id\n007,4\n");
    assert_eq!(folder.ok("scan t --version 1"), PEOPLE);
}

#[test]
fn a_new_table_takes_options() {
    let folder = Folder::new();
    folder
        .write("a.csv", PEOPLE)
        .ok("import t a.csv --mode append --stable-row-ids --file-version 2.1");
    let info = folder.info();
    assert_eq!((&info["stable_row_ids"], &info["file_version"]), (&true.into(), &"2.1".into()));
}

#[test]
fn several_files_are_matched_by_name_in_one_commit() {
    let folder = Folder::new();
    folder.write_arrow("a.arrow", &batch("id", Arc::new(Int32Array::from(vec![1]))));
    folder.write("b.csv", "x,id\n1,2\n").write("c.jsonl", "{\"x\":2.5}\n");
    folder.ok("import t a.arrow b.csv c.jsonl");
    assert_eq!(folder.ok("scan t"), "id,x\n1,\n2,1.0\n,2.5\n");
    assert_eq!(folder.types(), ["Int32", "Float64"]);
    assert_eq!(folder.info()["version"], 1);
}

#[test]
fn an_append_converts_without_loss_or_commits_nothing() {
    let folder = Folder::with_table(PEOPLE);
    folder.write("late.csv", format!("id\n{}4.5\n", "4\n".repeat(20_000)));
    let message = r#"error: late.csv: column "id": line 20002 has "4.5""#;
    folder.fails("import t first.csv late.csv --mode append", message);
    folder.fails("import t late.csv --mode append", "`pennon column alter`");
    folder.write_arrow("a.arrow", &batch("id", Arc::new(Float64Array::from(vec![4.5]))));
    folder.fails("import t a.arrow --mode append", "a value would change");
    folder.write("extra.csv", "id,age\n4,40\n").fails("import t extra.csv --mode append", "age");
    assert_eq!(folder.info()["version"], 1);
    assert_eq!(fs::read_dir(folder.path("t/data")).unwrap().count(), 1);

    folder.write_arrow("a.arrow", &batch("id", Arc::new(Int32Array::from(vec![4]))));
    folder.ok("import t a.arrow --mode append");
    assert_eq!(folder.ok("take t 3"), "id,name,score\n4,,\n");
}

#[rstest]
#[case("a.csv", "id\n01067\n")]
#[case("a.jsonl", r#"{"id":"01067"}"#)]
fn a_code_becomes_a_number_only_on_request(#[case] name: &str, #[case] content: &str) {
    let folder = Folder::with_table(PEOPLE);
    let message =
        "has \"01067\", which does not fit the type Int64\nhint: as a number it would lose";
    folder.write(name, content).fails(&format!("import t {name} --mode append"), message);
    folder.fails(&format!("upsert t {name} --on id"), message);
    folder.ok(&format!("import t {name} --mode append --type id=int64"));
    assert_eq!(folder.ok("scan t"), format!("{PEOPLE}1067,,\n"));
}

#[test]
fn json_lists_fill_a_vector_column() {
    let folder = Folder::new();
    let vectors = [Some([Some(1.0), Some(2.0)])];
    let vectors = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 2);
    folder.write_arrow("a.arrow", &batch("v", Arc::new(vectors))).ok("import t a.arrow");
    folder.write("b.jsonl", "{\"v\":[3,0.1]}\n").ok("import t b.jsonl --mode append");
    assert_eq!(folder.ok("scan t --format jsonl"), "{\"v\":[1.0,2.0]}\n{\"v\":[3.0,0.1]}\n");
    folder
        .write("c.jsonl", "{\"v\":[3]}\n")
        .fails("import t c.jsonl --mode append", "line 1 has \"[3]\"");
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn standard_input_is_a_file_of_any_format_and_compression() {
    let folder = Folder::with_table(PEOPLE);
    folder.ok("export t a.parquet");
    let parquet = fs::read(folder.path("a.parquet")).unwrap();
    let (first, second) = PEOPLE.as_bytes().split_at(20);
    let members = [gzip(first), gzip(second)].concat();
    let zstd = zstd::encode_all(folder.ok("scan t --format jsonl").as_bytes(), 1).unwrap();
    for content in [PEOPLE.into(), members, zstd, gzip(&parquet), parquet] {
        let mut command = folder.command("import t - --mode overwrite");
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&content).unwrap();
        assert!(child.wait().unwrap().success());
        assert_eq!(folder.ok("scan t"), PEOPLE);
    }
}

#[test]
fn compressed_text_that_is_cut_short_commits_nothing() {
    let folder = Folder::new();
    let text = format!("a\n{}", "1234567\n".repeat(100_000));
    for content in [gzip(text.as_bytes()), zstd::encode_all(text.as_bytes(), 1).unwrap()] {
        folder.write("a.csv", &content[..content.len() - 2]).fails("import t a.csv", "cut short");
        folder.expect(1, "count t");
    }
}

#[test]
fn a_folder_is_its_files_in_order() {
    let folder = Folder::new();
    fs::create_dir_all(folder.path("in/b=1")).unwrap();
    folder.fails("import t in", "in has no files to import");
    folder.write("in/c.csv", "n\n3\n").write("in/b=1/x.jsonl", "{\"n\":2}");
    folder.write("in/a.csv.gz", gzip(b"n\n1\n")).write("in/_x.csv", "?").write("in/README", "?");
    let (_, said) = folder.expect(0, "import t in");
    assert!(said.contains("left out 1 file") && said.contains("such as b=1 do not"), "{said}");
    assert_eq!(folder.ok("scan t"), "n\n1\n2\n3\n");
    folder.fails("import u t", "t is a table");
}

#[test]
fn a_dry_run_finds_what_the_import_would_and_writes_nothing() {
    let folder = Folder::with_table(PEOPLE);
    let (_, said) = folder.expect(0, "import u first.csv --dry-run");
    assert!(said.contains("score Float64\nwould create u: 3 rows of 3 columns"), "{said}");
    assert!(!folder.path("u").exists());
    folder.write("a.csv", "id\n4.5\n").fails("import t a.csv --mode append --dry-run", "line 2");
    folder.write("a.csv", "age\n4\n").fails("import t a.csv --mode append --dry-run", "age");

    let facts = folder.ok("import t first.csv --mode append --message again --json");
    let facts: Value = serde_json::from_str(&facts).unwrap();
    assert_eq!((&facts["rows"], &facts["version"]), (&3.into(), &2.into()));
    assert!(folder.ok("log t --json").contains("again"));
}

#[test]
fn a_renamed_column_takes_an_append_and_an_upsert() {
    let folder = Folder::with_table("id,Sepal.Length\n1,5.1\n");
    folder.write_arrow("a.arrow", &batch("Sepal.Length", Arc::new(Int32Array::from(vec![4]))));
    folder.ok("import t a.arrow --mode append");
    folder.write("b.csv", "id;Sepal.Length\n1;4,9\n").ok("upsert t b.csv --on id");
    assert_eq!(folder.ok("scan t --where id=1"), "id,Sepal_Length\n1,4.9\n");
    assert_eq!(folder.ok("count t --where Sepal_Length=4"), "1\n");
}

#[test]
fn a_file_that_is_cut_short_commits_nothing() {
    let folder = Folder::with_table(PEOPLE);
    for name in ["a.parquet", "a.arrow", "a.arrows"] {
        folder.ok(&format!("export t {name}"));
        let content = fs::read(folder.path(name)).unwrap();
        folder.write(name, &content[..content.len() - 40]);
        folder.fails(&format!("import t {name} --mode overwrite"), name);
    }
    folder.fails("import t absent.csv --mode overwrite", "absent.csv");
    assert_eq!(folder.info()["version"], 1);
}

/// A Parquet file with a column `at`, of these Julian days and nanoseconds into them.
fn int96_file(values: &[(u32, u32)]) -> Vec<u8> {
    let schema = parse_message_type("message m { required int96 at; }").unwrap();
    let mut writer =
        SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    for &(day, nanos) in values {
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int96Type>().write_batch(&[vec![nanos, 0, day].into()], None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn far_dates_from_spark_do_not_wrap_around() {
    let (folder, epoch, last_day) = (Folder::new(), 2_440_588, 5_373_484);
    folder.write("a.parquet", int96_file(&[(epoch, 1)])).ok("import near a.parquet");
    assert_eq!(folder.ok("scan near"), "at\n1970-01-01T00:00:00.000000001\n");
    folder.write("a.parquet", int96_file(&[(epoch, 1000), (last_day, 0)])).ok("import t a.parquet");
    assert_eq!(folder.ok("scan t"), "at\n1970-01-01T00:00:00.000001\n9999-12-31T00:00:00\n");
    folder.write("a.parquet", int96_file(&[(epoch, 1), (last_day, 0)]));
    folder.fails("import u a.parquet", "a.parquet: column \"at\" has INT96 timestamps outside");
}
