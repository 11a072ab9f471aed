use rstest::rstest;

use crate::*;

#[rstest]
fn what_is_exported_imports_again(
    #[values("parquet", "arrow", "arrows", "csv", "tsv", "jsonl")] extension: &str,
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
