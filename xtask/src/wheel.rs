//! `wheel`: a prefix as a Python wheel, which `pip` unpacks into the environment's own `bin`, `include`, `lib` and `share`.
//! A second wheel has the package `tnslice`.

mod archive;
mod licenses;
mod package;
mod platform;
pub mod tnslice;

use crate::cargo::{self, Profile, Workspace, succeed};
use crate::install::{self, install_everything};
use anyhow::{Context, Result, bail};
use lexopt::Parser;
use licenses::Linked;
use package::{Package, Wheel};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use walkdir::WalkDir;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PACKAGE: Package = Package {
    name: "rankwire",
    summary: "An implementation of MPI: mpiexec, the compiler wrappers, and the libraries that mpi4py loads",
    requirements: "",
    linked: Linked::AllBut(&["xtask", "tnslice", cargo::PYTHON]),
};

pub fn run(parser: &mut Parser) -> Result<()> {
    let (out, build) = install::options(parser, "wheel", "out")?;
    // A new prefix, so that nothing of an earlier build is packed.
    let scratch = Workspace::read()?.scratch;
    for folder in [&out, &scratch] {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let prefix = tempfile::tempdir_in(scratch)?;
    install_everything(prefix.path(), &build)?;
    eprintln!("rankwire: wrote {}", pack(prefix.path(), build.profile, &out)?.display());
    eprintln!("rankwire: wrote {}", tnslice::pack(&build, &out)?.display());
    Ok(())
}

/// Writes the wheel of `prefix` into the folder `out`, and returns its path.
pub fn pack(prefix: &Path, profile: Profile, out: &Path) -> Result<PathBuf> {
    let mut wheel = Wheel::new(PACKAGE, profile, out)?;
    let data = PathBuf::from(format!("{}-{VERSION}.data/data", PACKAGE.name));
    let mut add = |path: &Path, contents: &[u8], is_executable| wheel.add(&data.join(path), contents, is_executable);
    // Files outside the prefix's folders are those of `test-matrix`.
    for entry in WalkDir::new(prefix).min_depth(2).sort_by_file_name() {
        let entry = entry?;
        // `tnmpi` is no part of an MPI, and needs a newer glibc than the rest.
        if !entry.file_type().is_dir() && entry.path().file_stem().is_some_and(|stem| stem != "tnmpi") {
            let path = entry.path().strip_prefix(prefix)?;
            let (contents, is_executable) = without_link(prefix, path)?;
            add(path, &contents, is_executable)?;
        }
    }
    // mpi4py's wheel has no module for the standard ABI, and looks for MPICH's library in the environment's `lib`. The
    // engine is named too, or that library could find another MPI's on `LD_LIBRARY_PATH`.
    add(Path::new("lib/libmpi.so.12"), &library_that_loads(&["rankwire/libmpi.so.12", "libmpi_abi.so.1"])?, true)?;
    wheel.finish()
}

/// The contents of `path`, and whether it is executable. A wheel cannot hold a symbolic link.
fn without_link(prefix: &Path, path: &Path) -> Result<(Vec<u8>, bool)> {
    let file = prefix.join(path);
    match file.read_link() {
        // The name for `-l`, which only the linker opens. It becomes a linker script.
        Ok(target) if path.extension().is_some_and(|extension| extension == "so") => {
            Ok((format!("INPUT({})\n", target.display()).into(), false))
        }
        Ok(_) if path.starts_with("lib") => {
            bail!("{} is a link, and a process could load both a library and its copy", path.display())
        }
        _ => {
            let contents = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            Ok((contents, file.metadata()?.permissions().mode() & 0o100 != 0))
        }
    }
}

/// An empty library that needs those at `paths`, relative to its own folder. Looking up a symbol in it searches them.
fn library_that_loads(paths: &[&str]) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let link = |output: &str, arguments: &[String]| {
        let mut cc = Command::new("cc");
        cc.current_dir(&folder).args(["-shared", "-nostdlib", "-Wl,--no-as-needed", "-o", output]).args(arguments);
        succeed(cc.args(["-x", "c", "/dev/null"]))
    };
    // The linker records the soname of what it links to, so each path gets a library with that soname.
    let named = Vec::from_iter((0..paths.len()).map(|index| format!("{index}.so")));
    for (name, path) in named.iter().zip(paths) {
        link(name, &[format!("-Wl,-soname,$ORIGIN/{path}")])?;
    }
    link("loading.so", &named)?;
    Ok(fs::read(folder.path().join("loading.so"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_becomes_a_copy_or_a_linker_script_but_no_library_is_copied() -> Result<()> {
        let prefix = tempfile::tempdir()?;
        let linked = |link: &str, target: &str| {
            let folder = prefix.path().join(link).with_file_name("");
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(target), "contents")?;
            fs::set_permissions(folder.join(target), PermissionsExt::from_mode(0o700))?;
            std::os::unix::fs::symlink(target, prefix.path().join(link))?;
            without_link(prefix.path(), Path::new(link))
        };
        assert_eq!(linked("bin/mpiexec", "rankwire")?, ("contents".into(), true));
        assert_eq!(linked("lib/liba.so", "liba.so.1")?, ("INPUT(liba.so.1)\n".into(), false));
        assert!(linked("lib/libb.so.1", "liba.so.1").is_err_and(|error| error.to_string().contains("its copy")));
        Ok(())
    }
}
