//! Finds the hand-written functions under `crates/capi/src/calls`.

use super::functions::{Function, Table};
use anyhow::{Context, Result, bail};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Everything in `calls/mod.rs` after this line is generated.
const MARKER: &str = "// `cargo xtask codegen` writes the list below.\n";

pub struct Implementation {
    /// The function's path from the crate's root.
    pub path: String,
    /// Whether its first parameter is `form: Form`.
    pub takes_form: bool,
}

/// The implementations, by name.
#[derive(Default)]
pub struct Built(BTreeMap<String, Implementation>);

impl Built {
    /// What serves `function`. A twin prefers an implementation of its own, named with `_c`.
    pub fn find(&self, function: &Function) -> Option<&Implementation> {
        self.0.get(&function.name.to_lowercase()).or_else(|| self.0.get(&function.served_by))
    }
}

pub fn scan(calls: &Path, table: &Table) -> Result<Built> {
    let wanted = table.exported().flat_map(|function| [function.name.to_lowercase(), function.served_by.clone()]);
    let mut built = Built::default();
    scan_folder(calls, "calls", &wanted.collect(), &mut built)?;
    Ok(built)
}

fn scan_folder(folder: &Path, module: &str, wanted: &BTreeSet<String>, built: &mut Built) -> Result<()> {
    for (stem, path) in sources(folder)? {
        let module = if stem == "mod" { module.to_owned() } else { format!("{module}::{stem}") };
        if path.is_dir() {
            scan_folder(&path, &module, wanted, built)?;
            continue;
        }
        for (name, takes_form) in declared_functions(&super::read(&path)?).filter(|(name, _)| wanted.contains(*name)) {
            let found = Implementation { path: format!("{module}::{name}"), takes_form };
            if let Some(other) = built.0.insert(name.into(), found) {
                bail!("both {} and {module}::{name} claim the same MPI function: rename one", other.path);
            }
        }
    }
    Ok(())
}

/// The free `pub(crate)` functions of a formatted source file, each with whether it takes a `Form`.
fn declared_functions(source: &str) -> impl Iterator<Item = (&str, bool)> {
    source.split("\npub(crate) ").skip(1).filter_map(|item| {
        let (head, parameters) = item.trim_start_matches("unsafe ").strip_prefix("fn ")?.split_once('(')?;
        Some((head.split('<').next()?, parameters.trim_start().starts_with("form: Form")))
    })
}

/// The Rust files and the folders in `folder`, each with its module's name.
fn sources(folder: &Path) -> Result<BTreeSet<(String, PathBuf)>> {
    let mut sources = BTreeSet::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() || path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert((path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), path));
        }
    }
    Ok(sources)
}

/// The text of `calls/mod.rs`, declaring every module beside it.
pub fn declare_modules(calls: &Path) -> Result<String> {
    let old = super::read(&calls.join("mod.rs"))?;
    let (guide, _) = old.split_once(MARKER).with_context(|| format!("calls/mod.rs lacks the line {MARKER}"))?;
    let is_module =
        |(stem, path): &(String, PathBuf)| stem != "mod" && (path.is_file() || path.join("mod.rs").is_file());
    let modules = sources(calls)?.into_iter().filter(is_module).map(|(stem, _)| format!("pub(crate) mod {stem};\n"));
    Ok(format!("{guide}{MARKER}{}", modules.collect::<String>()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_free_crate_visible_functions_count() {
        let source = "\npub(crate) fn a<C: Width>(\n    form: Form,\n) {}\npub(crate) unsafe fn b(x: i64) {}\n\
                      fn c() {}\nimpl T {\n    pub(crate) fn d() {}\n}\npub(crate) struct E(u8);\n";
        assert_eq!(super::declared_functions(source).collect::<Vec<_>>(), [("a", true), ("b", false)]);
    }
}
