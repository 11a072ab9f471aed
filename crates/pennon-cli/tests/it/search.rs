//! `search`.

use crate::Folder;

const NOTES: &str = "id,note\n1,red fox\n2,fox and red hen\n3,hen\n4,blue foxes run far away\n";

fn ids(folder: &Folder, arguments: &str) -> String {
    let found = folder.ok(&format!("search t {arguments} --columns id"));
    assert!(found.starts_with("id,_score\n"), "{found}");
    found.lines().skip(1).map(|line| &line[..1]).collect()
}

#[test]
fn rows_come_best_first() {
    let folder = Folder::with_table(NOTES);
    folder.fails("search t fox", "has no full-text index");
    for (arguments, expected) in [
        ("red~hen", "231"),
        ("red~hen --limit 1 --offset 1", "3"),
        ("red~hen --where id<>2 --limit 1", "3"),
        ("red~hen --all-words", "2"),
        ("\"red~fox\"", "1"),
        ("fox~red --phrase", ""),
        ("fox~red --slop 1", "2"),
        ("hem --fuzziness 1", "32"),
        ("fox --indexed-only", ""),
    ] {
        assert_eq!(ids(&folder, &format!("{arguments} --in note")), expected, "{arguments}");
    }
    folder.fails("search t fox --in id", "not text");
    folder.expect(2, "search t fox --phrase --fuzziness 1");
}
