//! Help, colours, and what failures say.

use rstest::rstest;

use crate::*;

#[rstest]
#[case("count people", "hint: there is a table at people.lance")]
#[case("delete poeple.lance --all", "hint: there is a table at people.lance")]
#[case("tag list people.lance/data", "hint: there is a table at people.lance")]
#[case("scan absent", "hint: a table is a folder with _versions in it")]
#[case("scan first.csv", "not a table\nhint: to make a table of a file: pennon import TABLE first")]
#[case("import first.csv u", "hint: the table comes first: pennon import TABLE first.csv")]
#[case("export out.csv t", "hint: the table comes first: pennon export TABLE out.csv")]
#[case("scan t --version 9", "hint: `pennon log t`")]
#[case("index create name t --type btree", "hint: the table comes first: t name")]
#[case("search t Ada", "hint: name a column with --in")]
#[case("restore t --tag gold", "hint: `pennon tag list t`")]
#[case("scan t --where name~=~Ada", "hint: text needs single quotes, as in 'Ada'")]
#[case("update t --set name=Bo", "hint: text needs single quotes, as in 'Bo'")]
#[case("count t --where name~=~'日本'~id", "\n  name = '日本' id\n                ^\n")]
#[case("delete t --where id~>", "\n  id >\n      ^\n")]
#[case("column add t x --value 'open", "\n  'open\n  ^\n")]
#[case("export t absent/out.csv", "hint: make the folder first")]
#[case("import u first.csv --skip-lines 4", "--skip-lines 4 leaves nothing")]
#[case("take t 3", "hint: rows are counted from 0")]
fn a_failure_says_what_to_try(#[case] line: &str, #[case] expected: &str) {
    let folder = Folder::with_table(PEOPLE);
    folder.ok("import people.lance first.csv");
    folder.fails(line, expected);
}

#[rstest]
#[case("t scan", "hint: the table comes after")]
#[case("index t list", "hint: the table comes after")]
#[case("scan t id=1", "hint: a condition goes after --where")]
#[case("scan t --where id = 1", "hint: a condition goes after --where")]
fn wrong_usage_says_what_to_try(#[case] line: &str, #[case] expected: &str) {
    let (_, said) = Folder::with_table(PEOPLE).expect(2, line);
    assert!(said.contains(expected), "{said}");
}

#[test]
fn moving_a_tag_says_from_where() {
    let folder = Folder::with_table(PEOPLE);
    folder.ok("tag create t gold");
    folder.ok("delete t --all");
    let (_, said) = folder.expect(0, "tag move t gold --dry-run");
    assert_eq!(said, "t: would move the tag gold from version 1 to version 2\n");
    assert_eq!(folder.ok("count t --tag gold --json"), "{\"rows\":3,\"version\":1}\n");
}

#[rstest]
#[case(2, "sc\x1b]0;x\x07an t")]
#[case(2, "scan t --limit \r\u{9b}2J")]
#[case(1, "count t\x1b[2J")]
#[case(1, "count t --where id~\x1b[2J")]
#[case(0, "export t \x1b[2J.csv")]
fn no_message_holds_a_control_character(#[case] status: i32, #[case] line: &str) {
    let (_, said) = Folder::with_table(PEOPLE).expect(status, &format!("--color never {line}"));
    assert!(!said.is_empty() && !said.contains(|c: char| c.is_control() && c != '\n'), "{said:?}");
}

#[test]
fn colour_in_a_pipe_is_on_request() {
    let folder = Folder::with_table(PEOPLE);
    for (status, line) in [(0, "scan t --format table"), (1, "scan u"), (2, "scan"), (0, "help")] {
        for (flag, expected) in [("", false), ("--color=always ", true)] {
            let (printed, said) = folder.expect(status, &format!("{flag}{line}"));
            assert_eq!((printed + &said).contains('\x1b'), expected, "{flag}{line}");
        }
    }
    assert!(!folder.ok("scan t --color always").contains('\x1b'));
}

#[test]
fn help_lists_the_verbs_by_job() {
    let help = Folder::new().ok("--help");
    assert!(
        help.contains("\nRead:\n  scan ") && help.contains("\nKeep tidy:\n  compact "),
        "{help}"
    );
}

#[rstest]
fn completions_know_verbs_and_flags(#[values("bash", "zsh", "fish", "powershell")] shell: &str) {
    let script = Folder::new().ok(&format!("completions {shell}"));
    assert!(["recluster", "dry-run", "storage-option"].iter().all(|word| script.contains(word)));
}
