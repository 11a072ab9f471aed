//! The tour's last part: a filter before and after a recluster, and the index files unchanged.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{TABLE, Tour, equality};
use crate::Result;

/// It has no stable row ids, so its indexes hold addresses, which a recluster changes.
pub(super) const CLUSTERED: &str = "clustered.lance";
const RANGES: u64 = 16;
/// The columns that are tried as the key.
const CANDIDATES: usize = 20;

impl Tour {
    /// `file` is what version 1 of the first table was made from.
    pub(super) fn recluster(&self, file: &str, rows: u64, columns: &[Value]) -> Result {
        let middle = (rows / 2).to_string();
        let row = self.json(&["take", TABLE, &middle, "--version", "1", "--format", "jsonl"])?;
        let mut candidates = Vec::new();
        for (name, condition) in columns.iter().filter_map(|c| equality(c, &row)).take(CANDIDATES) {
            let count = self.json(&["count", TABLE, "--version", "1", "--where", &condition])?;
            candidates.push((count.as_u64().unwrap_or(0).max(1), name, condition));
        }
        // The best key is a category, of which one value about fills a range.
        let misfit = |(matches, name, condition): &&(u64, &str, String)| {
            let (has, should) = (matches * RANGES, rows);
            (*name != "dest", has.max(should) / has.min(should) / 4, !condition.ends_with('\''))
        };
        let Some((_, key, by_key)) = candidates.iter().min_by_key(misfit) else { return Ok(()) };
        let others = candidates.iter().filter(|(_, name, _)| name != key);
        let (_, indexed, by_index) = others.min().unwrap_or(&candidates[0]);
        let (by_key, by_index) = (self.plainest(by_key), self.plainest(by_index));
        let path = |name: &str| match super::is_plain(name) {
            true => name.to_owned(),
            false => format!("`{}`", name.replace('`', "``")),
        };

        self.step("Now for reclustering, on a fresh copy.", &["import", CLUSTERED, file])?;
        let create = ["index", "create", CLUSTERED, &path(indexed), "--type", "btree"];
        self.step("Give it an index.", &create)?;
        let analyze = ["explain", CLUSTERED, "--where", &by_key, "--analyze"];
        self.step("See what a filter on the key to be has to read.", &analyze)?;
        let read = || {
            Result::Ok(self.json(&[&analyze[..], &["--json"]].concat())?["data_bytes_read"].clone())
        };
        let indices = self.folder.join(CLUSTERED).join("_indices");
        let (before, files) = (read()?, contents(&indices)?);

        let target = rows.div_ceil(RANGES).to_string();
        let recluster = ["recluster", CLUSTERED, "--by", &path(key), "--target-rows", &target];
        self.step("Regroup the rows by that column.", &recluster)?;
        self.step("Run the same filter.", &analyze)?;
        let lookup = ["explain", CLUSTERED, "--where", &by_index, "--analyze"];
        self.step("The old index finds its rows in their new places.", &lookup)?;
        if contents(&indices)? != files {
            return Err("the recluster changed the index files".into());
        }
        println!("\nThe filter read {before} bytes before and {} after.", read()?);
        println!("The {} files under _indices are the same, byte for byte.", files.len());
        Ok(())
    }
}

fn contents(folder: &Path) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(contents(&path)?);
        } else {
            files.insert(path.clone(), fs::read(path)?);
        }
    }
    Ok(files)
}
