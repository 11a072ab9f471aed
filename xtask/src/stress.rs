//! `stress`: the long checks. Those in Rust are in `pennon-stress`, and the scripts in `stress/`.

use std::process::Command;

use crate::Result;
use crate::python::Environment;
use crate::workspace::{Workspace, run};

const ALL: [&[&str]; 10] = [
    &["races", "0..100000"],
    &["crashes"],
    &["damage", "--trials", "3000", "--seconds", "1800"],
    &["damage"],
    &["disk"],
    &["grow"],
    &["kill"],
    &["race"],
    &["race", "--mixed"],
    &["limits"],
];

/// Both packages are named whichever is built, so that they share their dependencies' builds.
pub(crate) fn build(workspace: &Workspace, program: &str) -> Command {
    let both = "--package pennon-stress --package pennon-fuzz";
    workspace.cargo(&format!("build --profile stress {both} --bin {program}"))
}

pub(crate) fn run_some(workspace: &Workspace, chosen: &[&str]) -> Result {
    let mut python = None;
    for check in if chosen.is_empty() { &ALL[..] } else { std::slice::from_ref(&chosen) } {
        if !ALL.iter().any(|known| known[0] == check[0]) {
            return Err(
                format!("there is no check {:?}; `cargo xtask` lists them", check[0]).into()
            );
        } else if matches!(check[0], "races" | "crashes") {
            run(&mut build(workspace, "pennon-stress"))?;
            run(workspace.command(workspace.program("stress", "pennon-stress")).args(*check))?;
            continue;
        }
        let python = match &mut python {
            Some(python) => python,
            none => {
                let python = none.insert(Environment::ready(workspace)?);
                python.develop("release")?;
                python
            }
        };
        run(python.tool("python").arg(format!("stress/{}.py", check[0])).args(&check[1..]))?;
    }
    Ok(())
}
