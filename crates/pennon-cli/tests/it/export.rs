use std::io::{Read, read_to_string};
use std::process::Stdio;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use rstest::rstest;

use crate::*;

#[rstest]
fn what_is_exported_imports_again(
    #[values("parquet", "arrow", "arrows", "csv", "tsv", "jsonl", "json", "csv.gz", "json.zst")]
    extension: &str,
) {
    let csv = "n,text,x,at,time\n\
        1,\"a,\t\"\"b\"\"\nc\",NaN,2024-01-02T03:04:05Z,10:00:00\n\
        ,é,-inf,,\n\
        3,NA,1e300,1900-01-01T00:00:00Z,23:59:59\n";
    let folder = Folder::with_table(csv);
    folder.ok(&format!("export t out.{extension}"));
    folder.ok(&format!("import again out.{extension}"));
    assert_eq!(folder.ok("scan again"), csv);
}

#[test]
fn an_existing_file_is_replaced_only_on_request_and_only_by_a_whole_one() {
    let folder = Folder::with_table(PEOPLE);
    folder.write("out.csv", "precious").fails("export t out.csv", "--force");
    folder.ok("export t some.csv --where id~>~1 --columns name --limit 1");
    assert_eq!(folder.read("some.csv"), "name\n\"Bo, Jr\"\n");
    folder.ok("export t some.csv --force");
    assert_eq!(folder.read("some.csv"), PEOPLE);

    fs::remove_dir_all(folder.path("t/data")).unwrap();
    folder.fails("export t out.csv --force", ".lance");
    folder.fails("export t new.parquet", ".lance");
    assert_eq!(folder.read("out.csv"), "precious");
    let mut names: Vec<_> =
        fs::read_dir(&folder.0).unwrap().map(|e| e.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["first.csv", "out.csv", "some.csv", "t"]);
}

#[test]
fn text_stays_text_in_a_spreadsheet() {
    let csv = "@name,n\n=1+1,-1\n-5,-2\n+cmd,3\n";
    let folder = Folder::with_table(csv);
    let (_, said) = folder.expect(0, "export t safe.csv");
    assert!(said.contains("3 cells") && said.contains("--raw"), "{said}");
    assert_eq!(folder.read("safe.csv"), "'@name,n\n'=1+1,-1\n-5,-2\n'+cmd,3\n");
    folder.ok("export t raw.csv --raw");
    assert_eq!(folder.read("raw.csv"), csv);
}

fn texts(values: &[Option<&str>]) -> Folder {
    let (folder, column) =
        (Folder::new(), Arc::new(StringArray::from(values.to_vec())) as ArrayRef);
    let batch = RecordBatch::try_from_iter([("a", column.clone()), ("b", column)]).unwrap();
    folder.write_arrow("in.arrow", &batch).ok("import t in.arrow");
    folder
}

#[test]
fn a_formula_is_found_behind_what_does_not_show() {
    let hidden = [" =1", "\t@a", "\r+a", "\n-a", "\0=1", "\u{feff}=1", "\u{a0}=1", "＝1", "-1+1"];
    let folder = texts(&hidden.map(Some));
    for format in ["csv", "tsv"] {
        let (printed, said) = folder.expect(0, &format!("export t - --format {format}"));
        assert!(hidden.iter().all(|text| printed.contains(&format!("'{text}"))), "{printed:?}");
        assert!(said.contains("18 cells"), "{said}");
    }
}

#[test]
fn a_formula_behind_another_delimiter_is_quoted() {
    let folder = texts(&[Some("x;=1+1"), Some("x\t@a"), Some("x,=1"), Some("x;y")]);
    for format in ["csv", "tsv"] {
        let printed = folder.ok(&format!("export t - --columns a --format {format}"));
        assert_eq!(printed, "a\n\"x;=1+1\"\n\"x\t@a\"\n\"x,=1\"\nx;y\n");
    }
}

#[test]
fn csv_tells_null_from_empty_text() {
    let folder = texts(&[None, Some("")]);
    assert_eq!(folder.ok("export t -"), "a,b\n,\n\"\",\"\"\n");
    assert_eq!(folder.ok("export t - --columns a"), "a\n\"\"\n\"\"\n");
}

#[test]
fn json_is_one_array() {
    let folder = Folder::with_table(PEOPLE);
    folder.ok("export t out.json --columns id --limit 2");
    assert_eq!(folder.read("out.json"), "[\n{\"id\":1},\n{\"id\":2}\n]\n");
    assert_eq!(folder.ok("export t - --format json --limit 0"), "[]\n");
}

#[test]
fn text_is_compressed_by_name_or_on_request() {
    let folder = Folder::with_table(PEOPLE);
    folder.ok("export t out.CSV.gz");
    let file = fs::File::open(folder.path("out.CSV.gz")).unwrap();
    assert_eq!(read_to_string(flate2::read::GzDecoder::new(file)).unwrap(), PEOPLE);
    let packed = folder.command("export t - --compression zstd").output().unwrap().stdout;
    assert_eq!(zstd::decode_all(&*packed).unwrap(), PEOPLE.as_bytes());
}

#[test]
fn a_closed_pipe_ends_an_export_quietly() {
    let mut rng = fastrand::Rng::with_seed(1);
    let rows: String = (0..20_000).map(|_| format!("x{:x}\n", rng.u128(..))).collect();
    let folder = Folder::with_table(&format!("text\n{rows}"));
    for form in ["parquet", "arrow", "arrow-stream", "json --compression gzip"] {
        let mut command = folder.command(&format!("export t - --format {form}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 1]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{form}");
    }
}
