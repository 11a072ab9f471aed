//! Ctrl-C. Each test knows from a pipe or a file where the program is when the signal is sent.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use rstest::rstest;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::*;

/// Starts the program with pipes, and with its temporary files in the folder.
fn start(folder: &Folder, line: &str) -> Child {
    let mut command = folder.command(line);
    command.env("TMPDIR", folder.path("")).stdin(Stdio::piped());
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// The exit status and the messages. Input stays open, and output unread.
fn end(mut child: Child) -> (Option<i32>, String) {
    let said = std::io::read_to_string(child.stderr.take().unwrap()).unwrap();
    (child.wait().unwrap().code(), said)
}

fn files(path: &Path) -> BTreeSet<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| files(&entry.path())).collect(),
        Err(_) => [path.to_owned()].into(),
    }
}

fn large() -> Folder {
    let rows = (0..30_000).map(|row| format!("{},text {row}\n", row * 7919 % 1000));
    let folder = Folder::with_table(&format!("id,name\n{}", rows.collect::<String>()));
    folder.ok("delete t --where id<200");
    folder
}

#[rstest]
#[case("import u - --format csv", Signal::INT, 130)]
#[case("import t - --format csv --mode append", Signal::TERM, 143)]
#[case("upsert t - --format csv --on id", Signal::INT, 130)]
fn while_blocked_on_standard_input(
    #[case] line: &str,
    #[case] signal: Signal,
    #[case] expected: i32,
) {
    let folder = Folder::with_table(PEOPLE);
    let (before, mut child) = (files(&folder.path("")), start(&folder, line));
    // More than a pipe holds, so the program is reading when this returns.
    let rows = format!("id,name\n{}", "9,Di\n".repeat(300_000));
    child.stdin.as_mut().unwrap().write_all(rows.as_bytes()).unwrap();
    send(&child, signal);
    let (status, said) = end(child);
    assert_eq!(status, Some(expected), "{said}");
    assert!(said.starts_with("interrupted: ") && !said.contains("landed"), "{said}");
    assert_eq!(files(&folder.path("")), before);
}

/// The program runs in short steps until it has made a file, and gets the signal while it is
/// stopped. If one step was enough for all the work, it is run again.
#[rstest]
#[case("export t out.csv.gz --force", "out.csv.gz was not written")]
#[case("import t first.csv --mode append", "t is unchanged")]
#[case("update t --set id=id+1", "t is unchanged")]
#[case("column alter t id --type float64", "t is unchanged")]
#[case("compact t", "t is unchanged")]
#[case("import u first.csv", "u was not created")]
#[case("recluster t --by id --full --target-rows 5000", "t is unchanged")]
#[case("index create t name --type btree", "t is unchanged")]
fn in_the_middle_of_work(#[case] line: &str, #[case] expected: &str) {
    for _ in 0..10 {
        let folder = large();
        let (before, child) = (files(&folder.path("")), start(&folder, line));
        let is_stopped = || {
            send(&child, Signal::STOP);
            let either = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(Pid::from_child(&child)), either).unwrap().unwrap().stopped()
        };
        while is_stopped() && files(&folder.path("")) == before {
            send(&child, Signal::CONT);
            std::thread::sleep(Duration::from_millis(1));
        }
        let made = &files(&folder.path("")) - &before;
        let is_late = |path: &PathBuf| {
            ["_transactions", "_versions", "out.csv.gz"]
                .iter()
                .any(|name| path.components().any(|part| part.as_os_str() == *name))
        };
        send(&child, Signal::INT);
        send(&child, Signal::CONT);
        let (status, said) = end(child);
        if !made.iter().any(is_late) {
            assert_eq!(status, Some(130), "{said}");
            assert!(said.contains(&format!("interrupted: {expected}")), "{said}");
            assert_eq!(files(&folder.path("")), before);
            assert!(!folder.path("u").exists());
            return;
        }
    }
    panic!("{line} was never caught at work");
}

/// A program that has committed, and is blocked on printing a report that no pipe holds.
fn committed_and_blocked(folder: &Folder) -> Child {
    let name = "\x01".repeat(100_000);
    let mut child = start(folder, &format!("column rename t name {name} --json"));
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

#[test]
fn a_commit_that_has_landed_is_reported() {
    let folder = Folder::with_table(PEOPLE);
    let child = committed_and_blocked(&folder);
    send(&child, Signal::INT);
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    assert_eq!((status.code(), stderr), (Some(130), Vec::new()));
    assert!(stdout.ends_with(b"\"version\":2}\n"));
}

#[test]
fn a_table_that_has_moved_on_is_not_called_unchanged() {
    let folder = Folder::with_table(PEOPLE);
    let mut child = start(&folder, "upsert t - --format csv --on id");
    child.stdin.as_mut().unwrap().write_all(&b"id\n".repeat(500_000)).unwrap();
    folder.ok("delete t --all");
    send(&child, Signal::INT);
    let (status, said) = end(child);
    assert!(status == Some(130) && said.contains("t is at version 2"), "{said}");
}

#[test]
fn a_second_one_ends_the_program_wherever_it_is() {
    let folder = Folder::with_table(PEOPLE);
    let mut child = committed_and_blocked(&folder);
    // Signals that are sent together may arrive as one.
    while child.try_wait().unwrap().is_none() {
        send(&child, Signal::INT);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(end(child).0, Some(130));
}

#[test]
fn one_is_enough_for_rows_that_nobody_reads() {
    let folder = large();
    let mut child = start(&folder, "scan t");
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    send(&child, Signal::INT);
    assert_eq!(end(child).0, Some(130));
}
