//! Turns `protos/` into the committed Rust in `pennon-format`, so that no build needs `protoc`.

use std::fs;
use std::path::Path;

use prost_build::{Config, Module};

use crate::Result;

/// Rewrites the generated files, or with `check` fails if any of them would change.
pub(crate) fn run(root: &Path, check: bool) -> Result {
    let protos = root.join("protos");
    let mut sources = fs::read_dir(&protos)?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    sources.sort();
    let requests = protox::compile(&sources, [&protos])?
        .file
        .into_iter()
        .map(|file| (Module::from_protobuf_package_name(file.package()), file))
        .collect();

    // Ordered maps make the encoded bytes repeatable.
    for (module, code) in Config::new().btree_map(["."]).generate(requests)? {
        let path = root.join("crates/pennon-format/src/pb").join(module.to_file_name_or("_"));
        if fs::read_to_string(&path).is_ok_and(|committed| committed == code) {
            continue;
        }
        if check {
            return Err(format!("{} is stale: run `cargo xtask codegen`", path.display()).into());
        }
        fs::write(path, code)?;
    }
    Ok(())
}
