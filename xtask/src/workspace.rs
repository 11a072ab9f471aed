//! Where the project and its build products are, and how commands are run there.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Result;

pub(crate) struct Workspace {
    pub root: PathBuf,
    /// Cargo's target folder, which also holds all else that the chores make.
    pub target: PathBuf,
    /// The names of the crates that go to the registry.
    pub published: Vec<String>,
}

impl Workspace {
    pub fn find() -> Result<Self> {
        let metadata =
            output(Command::new(cargo()).args(["metadata", "--no-deps", "--format-version", "1"]))?;
        let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
        let path =
            |key: &str| metadata[key].as_str().map(PathBuf::from).ok_or("cargo gave no path");
        let packages = metadata["packages"].as_array().ok_or("cargo gave no packages")?;
        let published = packages.iter().filter(|package| package["publish"].is_null());
        let published = published.filter_map(|it| it["name"].as_str().map(String::from)).collect();
        Ok(Self { root: path("workspace_root")?, target: path("target_directory")?, published })
    }

    /// Where cargo puts a program that it builds, in the folder of a profile.
    pub fn program(&self, folder: &str, name: &str) -> PathBuf {
        self.target.join(folder).join(name).with_extension(std::env::consts::EXE_EXTENSION)
    }

    /// `program`, to be run in the project's root.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root);
        // `cargo run` describes this crate in these, and build scripts rerun when they change.
        let ours =
            |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(ours)) {
            command.env_remove(name);
        }
        command
    }

    /// Cargo with the words of `arguments`, to be run in the project's root.
    pub fn cargo(&self, arguments: &str) -> Command {
        let mut command = self.command(cargo());
        command.args(arguments.split(' '));
        command
    }
}

fn cargo() -> OsString {
    std::env::var_os("CARGO").unwrap_or("cargo".into())
}

/// Shows a command and runs it.
pub(crate) fn run(command: &mut Command) -> Result {
    println!("$ {}", spelled(command));
    let status = command.status().map_err(|error| format!("`{}`: {error}", spelled(command)))?;
    if !status.success() {
        return Err(format!("`{}` failed ({status})", spelled(command)).into());
    }
    Ok(())
}

/// Runs a command without showing it, and returns what it prints.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("`{}`: {error}", spelled(command)))?;
    if !output.status.success() {
        return Err(format!("`{}` failed ({})", spelled(command), output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// A command as it would be typed into a POSIX shell.
fn spelled(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_stem().unwrap_or_default();
    let words = std::iter::once(program).chain(command.get_args());
    words.map(|word| quoted(&word.to_string_lossy())).collect::<Vec<_>>().join(" ")
}

fn quoted(word: &str) -> String {
    let word = word.replace(char::is_control, "?");
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./,=:".contains(c)) {
        word
    } else if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) {
        format!("\"{word}\"")
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shown_command_can_be_pasted() {
        let mut command = Command::new("/bin/pennon");
        command.args(["a.csv", "n > 1", "s = 'x'", "s = '$HOME'"]);
        assert_eq!(spelled(&command), r#"pennon a.csv 'n > 1' "s = 'x'" 's = '\''$HOME'\'''"#);
    }
}
