//! Checks a table for damage.

use pennon::{Damage, DamagedRows, Dataset};
use pyo3::prelude::*;

use crate::runtime::run;
use crate::table::{Table, store};
use crate::work::Relay;

/// A fragment, columns, and the first and the end offset.
type Rows = (u32, Vec<String>, u64, u64);
/// In the order of `pennon.Damage`.
type File = (String, String, bool, String, Vec<u64>, Option<String>, Vec<Rows>);
/// In the order of `pennon.Verification`.
type Report = (Vec<u64>, Option<u64>, Vec<File>, Vec<String>, Vec<String>, u64, u64);

fn export(damage: Damage) -> File {
    let rows = |it: DamagedRows| (it.fragment.0, it.columns, it.offsets.start, it.offsets.end);
    let (kind, rows) = (damage.kind.to_string(), damage.rows.into_iter().map(rows).collect());
    (damage.path, kind, damage.missing, damage.cause, damage.versions, damage.index, rows)
}

/// `target` is a table or a location.
#[pyfunction]
pub(crate) fn verify(
    target: &Bound<'_, PyAny>,
    version: Option<u64>,
    all_versions: bool,
    progress: Option<Py<PyAny>>,
) -> PyResult<Report> {
    let verify = match target.cast::<Table>() {
        Ok(table) => table.get().dataset.verify(),
        Err(_) => Dataset::verify_at(store(target)?),
    };
    let verify =
        version.into_iter().fold(verify, pennon::Verify::version).all_versions(all_versions);
    let found = match progress.map(Relay::to) {
        None => run(target.py(), verify),
        Some((relay, report)) => relay.run(target.py(), verify.progress(report)),
    }?;
    Ok((
        found.versions,
        found.newest_intact_version,
        found.damaged.into_iter().map(export).collect(),
        found.without_checksums,
        found.unchecked,
        found.files,
        found.bytes,
    ))
}
