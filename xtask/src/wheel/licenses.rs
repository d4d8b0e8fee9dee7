//! The licences that a copy of the binaries must carry: ours, and those of the crates that are linked into them.

use crate::cargo::{self, printed};
use anyhow::{Context, Result};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// Which packages of the workspace a wheel's binaries are made of.
pub enum Linked {
    Only(&'static str),
    AllBut(&'static [&'static str]),
}

/// Each file's contents, by its path in the wheel's folder of licences.
pub fn files(packages: Linked) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut files = in_folder(&cargo::root(), "")?;
    let mut tree = cargo::command("tree");
    match packages {
        Linked::Only(name) => tree.args(["--package", name]),
        Linked::AllBut(names) => tree.arg("--workspace").args(names.iter().map(|name| format!("--exclude={name}"))),
    };
    tree.args(["--all-features", "--edges=normal,no-proc-macro", "--prefix=none"]);
    let linked = printed(&mut tree)?;
    let mut metadata = cargo::command("metadata");
    metadata.args(["--format-version=1", "--all-features", "--filter-platform=host-tuple"]);
    let metadata: Value = serde_json::from_str(&printed(&mut metadata)?)?;
    for package in metadata["packages"].as_array().context("Cargo lists no packages")? {
        let [name, version, manifest] =
            ["name", "version", "manifest_path"].map(|key| package[key].as_str().unwrap_or_default());
        // The lines of our own crates end with their paths.
        if linked.lines().any(|line| line == format!("{name} v{version}")) {
            files.extend(in_folder(&Path::new(manifest).with_file_name(""), &format!("crates/{name}-{version}/"))?);
        }
    }
    Ok(files)
}

fn in_folder(folder: &Path, place: &str) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.is_file() && ["LICEN", "COPY", "NOTICE"].iter().any(|start| name.to_uppercase().starts_with(start)) {
            files.insert(format!("{place}{name}"), fs::read(&path)?);
        }
    }
    Ok(files)
}
