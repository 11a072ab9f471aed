//! Tests that run the real program.

mod changes;
mod export;
mod export_types;
mod import;
mod indexes;
#[cfg(unix)]
mod interrupt;
mod messages;
mod query;
mod recluster;
mod search;
mod text_files;
mod understand;
mod upkeep;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use arrow_array::RecordBatch;
use serde_json::Value;

const PEOPLE: &str = "id,name,score\n1,Ada,1.5\n2,\"Bo, Jr\",\n3,Cy,-2.0\n";

/// A folder in which the program runs. The table in it is called `t`.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder whose table is imported from `csv`.
    fn with_table(csv: &str) -> Self {
        let folder = Self::new();
        folder.write("first.csv", csv).ok("import t first.csv");
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn write_arrow(&self, name: &str, batch: &RecordBatch) -> &Self {
        let mut writer =
            arrow_ipc::writer::FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
        writer.write(batch).unwrap();
        self.write(name, writer.into_inner().unwrap())
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The program with the words of `line`, in which `~` is a space inside a word.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pennon"));
        command.current_dir(&self.0).args(line.split(' ').map(|word| word.replace('~', " ")));
        command.env_remove("COLUMNS").env_remove("CLICOLOR_FORCE");
        command
    }

    fn expect(&self, status: i32, line: &str) -> (String, String) {
        let Output { status: found, stdout, stderr } = self.command(line).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert_eq!(found.code(), Some(status), "{line}: {stderr}");
        assert!(!stderr.contains("panicked") && !stderr.contains("a bug"), "{stderr}");
        (String::from_utf8(stdout).unwrap(), stderr)
    }

    /// The output of a command that succeeds.
    fn ok(&self, line: &str) -> String {
        self.expect(0, line).0
    }

    /// Checks that a command fails with a message that holds `expected`.
    fn fails(&self, line: &str, expected: &str) {
        let (_, message) = self.expect(1, line);
        assert!(message.contains(expected), "{line}: {message}");
    }

    fn info(&self) -> Value {
        serde_json::from_str(&self.ok("info t --json")).unwrap()
    }

    fn types(&self) -> Vec<String> {
        let info = self.info();
        let columns = info["columns"].as_array().unwrap();
        columns.iter().map(|column| column["type"].as_str().unwrap().into()).collect()
    }
}
