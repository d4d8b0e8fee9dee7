//! The Fortran side of a prefix: `mpif.h`, which needs no compiler, and the modules, which are compiled here.

use super::{copy, pkg_config, replace};
use crate::cargo::{self, printed};
use crate::codegen::fortran::{self, Compiler, MODULES};
use anyhow::{Context, Result};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// The modules' own procedures and type tables.
const ARCHIVE: &str = "lib/librankwire_fortran_modules.a";
/// For `mpifort`: the command that made the modules, and the first line of its `--version`.
const RECORD: &str = "lib/rankwire/fortran-compiler.txt";

pub fn install(prefix: &Path) -> Result<()> {
    let [demanded, usual] = ["RANKWIRE_FC", "FC"].map(|variable| env::var(variable).ok().filter(|it| is_compiler(it)));
    install_with(prefix, demanded.as_deref().or(usual.as_deref()).unwrap_or("gfortran"), demanded.is_some())
}

/// Unless `command` is demanded, its failure only leaves the modules out.
fn install_with(prefix: &Path, command: &str, is_demanded: bool) -> Result<()> {
    let (constants, table) = crate::codegen::read_tables(&cargo::root())?;
    replace(&prefix.join("include/mpif.h"), |draft| fs::write(draft, fortran::header(&constants, &table)))?;

    let work = prefix.join(format!("lib/fortran.{}.new", std::process::id()));
    fs::create_dir_all(&work).with_context(|| format!("cannot create {}", work.display()))?;
    let outcome = install_modules(prefix, &work, command, |compiler| fortran::modules(&constants, &table, compiler));
    fs::remove_dir_all(&work)?;
    let libraries = match outcome {
        Ok(()) => "-lrankwire_fortran_modules -lrankwire_fortran -lmpi_abi",
        Err(error) if is_demanded => return Err(error.context("cannot make the Fortran modules with RANKWIRE_FC")),
        Err(error) => {
            let cause = format!("{error:#}");
            let cause = cause.lines().next().unwrap_or_default();
            eprintln!("rankwire: left out the Fortran modules: {cause}; RANKWIRE_FC names the compiler");
            // Those of an earlier install may not match this library.
            let modules = MODULES.map(|name| format!("include/{name}.mod"));
            for stale in modules.iter().map(String::as_str).chain([ARCHIVE, RECORD]) {
                drop(fs::remove_file(prefix.join(stale)));
            }
            "-lrankwire_fortran -lmpi_abi"
        }
    };
    replace(&prefix.join("lib/pkgconfig/mpi-fort.pc"), |draft| fs::write(draft, pkg_config(libraries)))
}

/// `FC=mpifort` is common, but another MPI's wrapper would bring its own modules, and ours would run itself.
fn is_compiler(command: &str) -> bool {
    let program = command.split_whitespace().next().and_then(|word| word.rsplit('/').next());
    program.is_some_and(|name| !name.starts_with("mpi"))
}

fn install_modules(prefix: &Path, work: &Path, command: &str, source: impl Fn(Compiler) -> String) -> Result<()> {
    // Read as `mpifort` reads it, which may be run in any folder.
    let mut words = if Path::new(command).is_file() { vec![command.into()] } else { shell_words::split(command)? };
    let program = words.first_mut().context("no compiler is named")?;
    if program.contains('/') {
        *program = std::path::absolute(&program)?.to_string_lossy().into_owned();
    }
    let compile =
        |arguments: &[&str]| printed(Command::new(&words[0]).args(&words[1..]).args(arguments).current_dir(work));

    let version = compile(&["--version"])?;
    let version = version.lines().find(|line| !line.is_empty()).unwrap_or_default();
    fs::write(work.join("mpi.f90"), source(Compiler::identify(version)))?;
    compile(&["-O1", "-fPIC", "-c", "mpi.f90"])?;
    printed(Command::new("ar").args(["rcs", "modules.a", "mpi.o"]).current_dir(work))?;

    for name in MODULES.map(|name| format!("{name}.mod")) {
        copy(&work.join(&name), &prefix.join("include").join(name))?;
    }
    copy(&work.join("modules.a"), &prefix.join(ARCHIVE))?;
    replace(&prefix.join(RECORD), |draft| fs::write(draft, format!("{}\n{version}\n", shell_words::join(&words))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapper_or_nothing_is_no_compiler() {
        assert!(["gfortran", "/opt/mpi/gfortran -m64"].into_iter().all(is_compiler));
        assert!(!["", " ", "mpif90", "/usr/bin/mpifort -O2"].into_iter().any(is_compiler));
    }

    #[test]
    fn without_a_compiler_the_header_is_installed_and_old_modules_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let prefix = folder.path();
        for name in ["include", "lib/pkgconfig", "lib/rankwire"] {
            fs::create_dir_all(prefix.join(name)).unwrap();
        }
        let old = ["include/mpi_f08.mod", ARCHIVE, RECORD].map(|name| prefix.join(name));
        old.iter().for_each(|path| fs::write(path, "").unwrap());

        let refusal = install_with(prefix, "no-such-fortran", true).unwrap_err();
        assert!(format!("{refusal:#}").contains("cannot run no-such-fortran"), "{refusal:#}");
        install_with(prefix, "no-such-fortran", false).unwrap();
        assert!(prefix.join("include/mpif.h").exists() && !old.iter().any(|path| path.exists()));
        assert!(!fs::read_to_string(prefix.join("lib/pkgconfig/mpi-fort.pc")).unwrap().contains("modules"));
    }
}
