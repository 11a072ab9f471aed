//! `bench`: runs the comparison in `benches/compare` on a release build of the Python module.

use crate::Result;
use crate::python::Environment;
use crate::workspace::{Workspace, run};

pub(crate) fn compare(workspace: &Workspace, options: &[&str]) -> Result {
    let python = Environment::ready(workspace)?;
    run(python.pip("install").args(["-r", "benches/compare/requirements.txt"]))?;
    python.develop("release")?;
    run(python.tool("python").arg("benches/compare/compare.py").args(options))
}
