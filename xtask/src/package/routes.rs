//! The ways to install pennon. Each runs in a folder outside the checkout, without its lock file.
//!
//! All but the wheel are built unoptimized: these show that a route works, not how fast it is.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::Result;
use crate::python::{Environment, PACKAGE};
use crate::tour;
use crate::workspace::{Workspace, output, run};

/// All crates of the workspace have the same one.
const VERSION: &str = env!("CARGO_PKG_VERSION");
const MOST_WHEEL_BYTES: u64 = 40_000_000;

const TABLE_PROGRAM: &str = "crates/pennon/examples/recluster.rs";
const TABLE_NEEDS: &str = r#"tempfile = "3"
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }"#;
const FILE_PROGRAM: &str = "crates/pennon-file/examples/one_file.rs";

pub(super) fn try_all(workspace: &Workspace, packages: &Path, wheel: &Path) -> Result {
    let outside = tempfile::tempdir()?;
    let routes = Routes { workspace, folder: outside.path(), builds: packages.join("routes") };
    let commit = output(workspace.command("git").args(["rev-parse", "HEAD"]))?;
    let (url, commit) = (file_url(&workspace.root)?, commit.trim());

    println!("\n# A program that depends on pennon by a git URL");
    let by_git = format!(r#"{{ git = "{url}", rev = "{commit}" }}"#);
    routes.program("by-git", TABLE_PROGRAM, &format!("{TABLE_NEEDS}\npennon = {by_git}"))?;

    println!("\n# Every packaged crate compiles");
    let patches = routes.check(packages)?;

    println!("\n# A program that depends on the packaged crates");
    let needs = format!("{TABLE_NEEDS}\npennon = \"{VERSION}\"\n{patches}");
    routes.program("by-package", TABLE_PROGRAM, &needs)?;

    println!("\n# A program that uses only pennon-file");
    routes.program("only-file", FILE_PROGRAM, &format!("pennon-file = {by_git}"))?;

    println!("\n# The pennon program, from a git URL");
    let mut install = workspace.cargo("install pennon-cli --debug --root .");
    run(routes.outside(&mut install).args(["--git", &url, "--rev", commit]))?;
    let program = routes.folder.join("bin/pennon").with_extension(std::env::consts::EXE_EXTENSION);
    tour::walk(program, routes.folder.join("tour"), None)?;

    println!("\n# The Python module, from the wheel");
    let python = Environment::empty(workspace, routes.folder.join("python"))?;
    routes.module(&python, wheel.to_str().ok_or("the path is not UTF-8")?)?;
    let size = "import importlib.metadata as m; print(sum(f.locate().stat().st_size for f in m.files('pennon')))";
    let bytes: u64 = output(python.tool("python").args(["-I", "-c", size]))?.trim().parse()?;
    println!("The wheel takes {:.1} MB installed.", bytes as f64 / 1e6);
    if bytes > MOST_WHEEL_BYTES {
        return Err(format!("the wheel takes over {MOST_WHEEL_BYTES} bytes installed").into());
    }

    println!("\n# The Python module, from a git URL");
    run(python.pip("uninstall").args(["--yes", "pennon"]))?;
    routes.module(&python, &format!("git+{url}@{commit}#subdirectory={PACKAGE}"))
}

/// Nothing in the result needs quoting in TOML or in a requirement.
fn file_url(folder: &Path) -> Result<String> {
    let path = folder.to_str().ok_or("the checkout's path is not UTF-8")?;
    let path = path.replace(std::path::MAIN_SEPARATOR, "/");
    let spelled = path.trim_start_matches('/').bytes().map(|byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/:.-_".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    });
    Ok(format!("file:///{}", String::from_iter(spelled)))
}

struct Routes<'a> {
    workspace: &'a Workspace,
    folder: &'a Path,
    /// The target folder that the routes share.
    builds: PathBuf,
}

impl Routes<'_> {
    fn outside<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        let command = command.current_dir(self.folder).env("CARGO_TARGET_DIR", &self.builds);
        command.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0")
    }

    /// Runs `source` as a project of its own, which `needs` these besides Arrow.
    fn program(&self, name: &str, source: &str, needs: &str) -> Result {
        let project = self.folder.join(name);
        fs::create_dir_all(project.join("src"))?;
        fs::copy(self.workspace.root.join(source), project.join("src/main.rs"))?;
        let package = format!("[package]\nname = \"{name}\"\nedition = \"2024\"");
        let manifest = format!("{package}\n[dependencies]\narrow-array = \"60\"\n{needs}\n");
        fs::write(project.join("Cargo.toml"), manifest)?;
        run(self.outside(&mut self.workspace.cargo("run --quiet")).current_dir(project))
    }

    /// Unpacks and compiles the crates. Gives the table that makes them stand in for the registry's.
    fn check(&self, packages: &Path) -> Result<String> {
        let unpacked = self.folder.join("packages");
        fs::create_dir(&unpacked)?;
        let mut patches = String::from("[patch.crates-io]\n");
        for name in &self.workspace.published {
            let folder = format!("{name}-{VERSION}");
            let archive = packages.join(format!("{folder}.crate"));
            output(Command::new("tar").current_dir(&unpacked).arg("-xzf").arg(archive))?;
            patches += &format!("{name} = {{ path = {} }}\n", json!(unpacked.join(folder)));
        }
        let members = "[workspace]\nmembers = [\"pennon*\"]\nresolver = \"3\"";
        fs::write(unpacked.join("Cargo.toml"), format!("{members}\n{patches}"))?;
        run(self.outside(&mut self.workspace.cargo("check --workspace")).current_dir(unpacked))?;
        Ok(patches)
    }

    /// Installs the module and runs its example.
    fn module(&self, python: &Environment, requirement: &str) -> Result {
        let mut install = python.pip("install");
        install.env("MATURIN_PEP517_ARGS", "--profile dev").arg(requirement);
        run(self.outside(&mut install))?;
        let example = self.workspace.root.join(PACKAGE).join("examples/recluster.py");
        run(self.outside(&mut python.tool("python")).arg("-I").arg(example))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_a_path_in_a_url() {
        assert_eq!(file_url(Path::new("/a b/\"é#@")).unwrap(), "file:///a%20b/%22%C3%A9%23%40");
    }
}
