//! `install`: fills a prefix with the commands, the header and the C library.

pub mod fortran;
mod manual_pages;
mod module_file;
pub mod translations;
pub mod verbs;

use crate::cargo::{self, Build, Profile, Target};
use anyhow::{Context, Result, bail};
use lexopt::{Arg, Parser, ValueExt};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Links to `rankwire`, which acts by the name that it is called by.
const COMMANDS: [&str; 8] = ["mpiexec", "mpirun", "mpicc", "mpicxx", "mpic++", "mpifort", "mpif90", "mpif77"];
/// The names by which build systems ask pkg-config for an MPI.
const PACKAGES: [&str; 4] = ["rankwire", "mpi", "mpi-c", "mpi-cxx"];

pub fn run(parser: &mut Parser) -> Result<()> {
    let (prefix, mut build) = options(parser, "install", "prefix")?;
    verbs::add_if_possible(&mut build);
    install_everything(&prefix, &build)?;
    eprintln!("rankwire: installed; the commands are in {}", prefix.join("bin").display());
    Ok(())
}

/// The folder that `task` writes to, which `--{flag}` names, and how to build.
pub fn options(parser: &mut Parser, task: &str, flag: &str) -> Result<(PathBuf, Build)> {
    let (mut folder, mut build) = (None, Build::default());
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long(name) if name == flag => folder = Some(PathBuf::from(parser.value()?)),
            Arg::Long("features") => build.add_features(&parser.value()?.string()?),
            Arg::Long("no-default-features") => build.no_default_features = true,
            Arg::Long("debug") => build.profile = Profile::Dev,
            other => bail!(other.unexpected()),
        }
    }
    let folder = folder.with_context(|| format!("{task} needs --{flag} DIR"))?;
    Ok((std::path::absolute(folder).with_context(|| format!("bad --{flag}"))?, build))
}

fn libraries() -> [Target; 2] {
    [("rankwire-capi", "cdylib", "mpi_abi"), (cargo::TRANSLATION, "staticlib", "rankwire_translation")]
        .map(|(package, kind, name)| Target::new(package, kind, name))
}

fn programs() -> [Target; 2] {
    [("rankwire-inspect", "rankwire-inspect"), ("tnslice", "tnmpi")]
        .map(|(package, name)| Target::new(package, "bin", name))
}

/// Builds one more target in the run of Cargo that built `tnmpi`. Alone, it would ask other features of the crates that
/// they share, which would be built again.
pub fn make_beside(build: &Build, target: Target) -> Result<PathBuf> {
    let [inspect, tnmpi] = programs();
    let mut targets = vec![target, tnmpi];
    if build.has_default_transports() {
        targets.extend(libraries().into_iter().chain([Target::launcher(), inspect]));
    }
    Ok(build.make_all(&targets)?.remove(0))
}

pub fn install_everything(prefix: &Path, build: &Build) -> Result<()> {
    let [inspect, tnmpi] = programs();
    if build.has_default_transports() {
        install(prefix, build, &[inspect, tnmpi])?;
    } else {
        // It always has those, and in one build with the library would bring them there too.
        install(prefix, build, &[inspect])?;
        copy(&build.make(&tnmpi)?, &prefix.join("bin/tnmpi"))?;
    }
    manual_pages::install(prefix)?;
    module_file::install(prefix)?;
    fortran::install(prefix)
}

/// It names the prefix by its own place, so the prefix can be moved.
fn pkg_config(libraries: &str) -> String {
    format!(
        "prefix=${{pcfiledir}}/../..
includedir=${{prefix}}/include
libdir=${{prefix}}/lib

Name: Rankwire
Description: MPI, with the standard ABI
Cflags: -I${{includedir}}
Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} {libraries}
Version: {}
",
        env!("CARGO_PKG_VERSION")
    )
}

fn copy(source: &Path, path: &Path) -> Result<()> {
    replace(path, |draft| fs::copy(source, draft).map(drop))
}

/// What C programs need to be built and run, and these `programs`.
pub fn install(prefix: &Path, build: &Build, programs: &[Target]) -> Result<()> {
    // Before the build, so that a prefix that cannot be made is refused at once.
    for folder in ["bin", "include", "lib/pkgconfig", "lib/rankwire"].map(|folder| prefix.join(folder)) {
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let libraries = libraries();
    let targets = [&libraries[..], &[Target::launcher()], programs].concat();
    let built = build.make_all(&targets)?;
    copy(&built[0], &prefix.join("lib/libmpi_abi.so.1"))?;
    translations::install(prefix, &built[1])?;
    for (program, target) in built.iter().zip(&targets).skip(libraries.len()) {
        copy(program, &prefix.join("bin").join(&target.name))?;
    }
    for header in ["include/mpi.h", "include/mpi-ext.h"] {
        copy(&cargo::root().join("crates/capi").join(header), &prefix.join(header))?;
    }
    replace(&prefix.join("lib/libmpi_abi.so"), |draft| symlink("libmpi_abi.so.1", draft))?;
    copy(&Build::make_loader()?, &prefix.join("lib/rankwire/librankwire_loader.so"))?;
    copy(&cargo::root().join("crates/loader/valgrind.supp"), &prefix.join("lib/rankwire/valgrind.supp"))?;
    for name in COMMANDS {
        replace(&prefix.join("bin").join(name), |draft| symlink("rankwire", draft))?;
    }
    for name in PACKAGES {
        replace(&prefix.join(format!("lib/pkgconfig/{name}.pc")), |draft| fs::write(draft, pkg_config("-lmpi_abi")))?;
    }
    Ok(())
}

/// Replaces `path` in one step, so that running jobs keep the old file and new ones never see half of one.
pub fn replace(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let draft = path.with_added_extension(format!("{}.new", std::process::id()));
    let outcome = write(&draft).and_then(|()| fs::rename(&draft, path));
    outcome.inspect_err(|_| drop(fs::remove_file(&draft))).with_context(|| format!("cannot write {}", path.display()))
}
