//! The wheel `tnslice`: a Python package with its library, which needs no MPI.

use super::licenses::Linked;
use super::{Package, Wheel};
use crate::cargo::{self, Build, Target};
use crate::install;
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};

const PACKAGE: Package = Package {
    name: "tnslice",
    summary: "Plans and contracts tensor networks: einsum, and an optimizer for opt_einsum, cotengra and quimb",
    requirements: "Requires-Python: >=3.10\nRequires-Dist: numpy>=1.23\n",
    linked: Linked::Only(cargo::PYTHON),
};

/// Builds the library, writes the wheel into the folder `out`, and returns its path.
pub fn pack(build: &Build, out: &Path) -> Result<PathBuf> {
    let library = install::make_beside(build, Target::new(cargo::PYTHON, "cdylib", "tnslice_python"))?;
    let sources = fs::read_dir(cargo::root().join("crates/tnslice-python/python/tnslice"))?;
    let mut files = sources.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    // Python may have left a folder of bytecode.
    files.retain(|file| file.is_file());
    files.sort();
    let mut wheel = Wheel::new(PACKAGE, build.profile, out)?;
    for file in files.iter().chain([&library]) {
        let contents = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        wheel.add(&Path::new(PACKAGE.name).join(file.file_name().unwrap_or_default()), &contents, *file == library)?;
    }
    wheel.finish()
}
