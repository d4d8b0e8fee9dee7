//! Links the libraries for Fortran and for other MPIs' ABIs, from the archive of `crates/translation`.

use super::replace;
use crate::cargo::{self, succeed};
use crate::codegen::{self, translation::Abi, translation::exports::Exports};
use anyhow::{Context, Result};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

const C_LIBRARY: &str = "libmpi_abi.so.1";

/// A library's place under `lib`, what it exports, and the C library of its ABI if that is not the standard's.
pub struct Library {
    pub path: &'static str,
    pub exports: Exports,
    below: Option<&'static str>,
}

/// Each library comes after those that it needs.
pub fn libraries() -> Result<[Library; 5]> {
    let (constants, table) = codegen::read_tables(&cargo::root())?;
    let [standard, mpich, openmpi] = Abi::read_all(&cargo::root(), &constants)?;
    let c = |abi, path| anyhow::Ok(Library { path, exports: Exports::of_c(abi, &constants, &table)?, below: None });
    let fortran =
        |abi, path, below| anyhow::Ok(Library { path, exports: Exports::of_fortran(abi, &constants, &table)?, below });
    Ok([
        fortran(&standard, "librankwire_fortran.so.1", None)?,
        c(&mpich, "rankwire/libmpi.so.12")?,
        fortran(&mpich, "rankwire/libmpifort.so.12", Some("rankwire/libmpi.so.12"))?,
        c(&openmpi, "rankwire/libmpi.so.40")?,
        fortran(&openmpi, "rankwire/libmpi_mpifh.so.40", Some("rankwire/libmpi.so.40"))?,
    ])
}

/// `archive` is the crate's, and the prefix has the C library already.
pub fn install(prefix: &Path, archive: &Path) -> Result<()> {
    let (lib, scratch) = (prefix.join("lib"), archive.with_extension(std::process::id().to_string()));
    fs::create_dir_all(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
    let outcome = libraries()?.iter().try_for_each(|library| {
        replace(&lib.join(library.path), |draft| {
            link(library, archive, &lib, &scratch, draft).map_err(io::Error::other)
        })
    });
    fs::remove_dir_all(&scratch)?;
    outcome
        .and_then(|()| replace(&lib.join("librankwire_fortran.so"), |draft| symlink("librankwire_fortran.so.1", draft)))
}

fn link(library: &Library, archive: &Path, lib: &Path, scratch: &Path, output: &Path) -> Result<()> {
    let Exports { functions, variables, source } = &library.exports;
    let names: String = functions.iter().map(|(name, own)| format!("EXTERN({own})\n{name} = {own};\n")).collect();
    let exported: String = functions.keys().chain(variables).map(|name| format!("{name};\n")).collect();
    fs::write(scratch.join("variables.c"), source)?;
    fs::write(scratch.join("names.ld"), names)?;
    fs::write(scratch.join("exports.map"), format!("{{ global:\n{exported}local: *; }};\n"))?;

    let mut linker = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    linker
        .current_dir(scratch)
        .args(["-shared", "-fPIC", "-O", "variables.c", "names.ld"])
        .arg(archive)
        .arg("-o")
        .arg(output);
    // Against initialized data, the linker leaves a library's common block undefined. It would otherwise get a copy of
    // its own, which is not recognised as MPI_IN_PLACE once two such libraries are opened apart, as by Python.
    linker.arg("-fno-zero-initialized-in-bss");
    // The C library of the ABI comes first, since the standard's has functions of the same names.
    linker.arg("-Wl,--no-as-needed").args(library.below.iter().chain(&[C_LIBRARY]).map(|name| lib.join(name)));
    linker.args(["-Wl,--as-needed", "-pthread", "-ldl", "-lm", "-lrt"]);
    linker.arg(format!("-Wl,-soname,{}", library.path.rsplit('/').next().unwrap_or_default()));
    linker.arg("-Wl,--version-script=exports.map,--gc-sections,--no-undefined,--strip-debug");
    // The C library may call back at any time, so they are never unloaded.
    succeed(linker.arg("-Wl,-z,nodelete,-z,noexecstack,--enable-new-dtags,-rpath,$ORIGIN:$ORIGIN/.."))
}
