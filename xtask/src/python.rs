//! The virtual environment in which the Python module is built, tested and checked.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::Result;
use crate::workspace::{Workspace, run};

pub(crate) const PACKAGE: &str = "crates/pennon-python";

pub(crate) struct Environment<'a> {
    workspace: &'a Workspace,
    folder: PathBuf,
}

impl<'a> Environment<'a> {
    /// Makes the environment, unless it is there and has the present requirements.
    pub fn ready(workspace: &'a Workspace) -> Result<Self> {
        let this = Self { workspace, folder: workspace.target.join("venv") };
        let requirements = format!("{PACKAGE}/tests/requirements.txt");
        let wanted = fs::read(workspace.root.join(&requirements))?;
        let installed = this.folder.join("requirements.txt");
        if fs::read(&installed).is_ok_and(|had| had == wanted) && this.program("python").exists() {
            return Ok(this);
        }
        let this = Self::empty(workspace, this.folder)?;
        run(this.pip("install").args(["-r", &requirements]))?;
        fs::write(installed, wanted)?;
        Ok(this)
    }

    /// Makes an environment with nothing in it but pip.
    pub fn empty(workspace: &'a Workspace, folder: PathBuf) -> Result<Self> {
        run(workspace.command(interpreter()?).args(["-m", "venv", "--clear"]).arg(&folder))?;
        Ok(Self { workspace, folder })
    }

    /// Builds the module in a profile of cargo's, and installs it.
    pub fn develop(&self, profile: &str) -> Result {
        let manifest = format!("{PACKAGE}/Cargo.toml");
        run(self.tool("maturin").args([
            "develop",
            "--profile",
            profile,
            "--manifest-path",
            &manifest,
        ]))
    }

    pub fn pip(&self, verb: &str) -> Command {
        let mut command = self.tool("python");
        command.args(["-m", "pip", verb, "--quiet", "--disable-pip-version-check"]);
        command
    }

    /// One of the environment's programs, to be run in the project's root.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = self.workspace.command(self.program(name));
        command.env("VIRTUAL_ENV", &self.folder);
        command.env_remove("CONDA_PREFIX").env_remove("PYTHONPATH");
        command
    }

    fn program(&self, name: &str) -> PathBuf {
        let scripts = self.folder.join(if cfg!(windows) { "Scripts" } else { "bin" });
        scripts.join(name).with_extension(std::env::consts::EXE_EXTENSION)
    }
}

fn interpreter() -> Result<String> {
    let works = |name: &String| {
        let check = ["-c", "import sys; sys.exit(sys.version_info < (3, 10))"];
        Command::new(name).args(check).stderr(Stdio::null()).status().is_ok_and(|s| s.success())
    };
    let names =
        std::env::var("PYTHON").map_or(vec!["python3".into(), "python".into()], |n| vec![n]);
    Ok(names.into_iter().find(works).ok_or("found no Python 3.10 or later; name one in PYTHON")?)
}
