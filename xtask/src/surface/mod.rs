//! The public interfaces, as lines in `surface/`. A line that is gone breaks somebody's program,
//! so nothing here ever removes one.

mod program;
mod rust;

use std::collections::BTreeSet;
use std::fs;

use crate::python::Environment;
use crate::workspace::{Workspace, output, run};
use crate::{Result, checks};

type Lines = BTreeSet<String>;

/// Needs the documentation, the program and the module to be built.
fn present(workspace: &Workspace) -> Result<[(&'static str, Lines); 3]> {
    let mut python = Environment::ready(workspace)?.tool("python");
    let module = output(python.arg("xtask/src/surface/module.py"))?;
    Ok([
        ("surface/rust.txt", rust::lines(workspace)?),
        ("surface/program.txt", program::lines(workspace)?),
        ("surface/python.txt", module.lines().map(String::from).collect()),
    ])
}

fn recorded(workspace: &Workspace, file: &str) -> Result<Lines> {
    Ok(fs::read_to_string(workspace.root.join(file))?.lines().map(String::from).collect())
}

pub(crate) fn record(workspace: &Workspace) -> Result {
    checks::document(workspace)?;
    run(&mut workspace.cargo("test --workspace --no-run"))?;
    Environment::ready(workspace)?.develop("dev")?;
    for (file, mut lines) in present(workspace)? {
        lines.extend(recorded(workspace, file)?);
        fs::write(
            workspace.root.join(file),
            String::from_iter(lines.into_iter().map(|it| it + "\n")),
        )?;
    }
    check(workspace)
}

pub(crate) fn check(workspace: &Workspace) -> Result {
    for (file, present) in present(workspace)? {
        compare(&recorded(workspace, file)?, &present).map_err(|why| format!("{file}: {why}"))?;
    }
    Ok(())
}

fn compare(recorded: &Lines, present: &Lines) -> std::result::Result<(), String> {
    let only_in = |these: &Lines, those| {
        String::from_iter(these.difference(those).map(|it| format!("\n  {it}")))
    };
    match (only_in(recorded, present), only_in(present, recorded)) {
        (gone, _) if !gone.is_empty() => Err(format!("programs may depend on what is gone:{gone}")),
        (_, new) if !new.is_empty() => {
            Err(format!("`cargo xtask surface` records what is new:{new}"))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removal_and_an_addition_both_fail() {
        let [one, two] =
            [&["a"][..], &["a", "b"]].map(|all| all.iter().map(|it| it.to_string()).collect());
        assert_eq!(compare(&two, &two), Ok(()));
        assert!(compare(&two, &one).unwrap_err().ends_with("is gone:\n  b"));
        assert!(compare(&one, &two).unwrap_err().ends_with("is new:\n  b"));
    }
}
