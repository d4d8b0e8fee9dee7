//! Fortran programs of each binding, and the build systems that look for them.

use super::computes_pi;
use super::table::Table;
use crate::cargo::{self, printed};
use crate::codegen::{self, fortran};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const SOURCES: &str = "crates/translation/tests/programs";
/// Each is the sources of one program.
const PROGRAMS: [&[&str]; 8] = [
    &["mpif_h.f"],
    &["use_mpi.f90"],
    &["use_mpi_f08.f90"],
    &["large_counts.f90"],
    &["mixed.f90", "mixed.c"],
    &["profiling.f90"],
    &["sections.f90"],
    &["spawning.f90"],
];

/// How each builds `pi` in an empty folder, from the example in `$1`.
const BUILD_SYSTEMS: [(&str, &str); 4] = [
    ("pkg-config", r#"gfortran "$1/pi.f90" $(pkg-config --cflags --libs mpi-fort) -o pi"#),
    ("cmake", r#"cmake -S "$1" -B . && cmake --build ."#),
    ("meson", r#"meson setup . "$1" && meson compile && mpiexec -n 2 ./pi_c 100 && mpiexec -n 2 ./ranks"#),
    ("autoconf", r#"cp "$1"/* . && aclocal && autoconf && ./configure && make"#),
];

pub fn run(table: &mut Table, prefix: &Path) {
    let row = table.row("Fortran");
    if !row.has_tools(&["cc", "gfortran", "nm"]) {
        return;
    }
    row.record("linker names", library_has_every_routine_of_the_modules(prefix));
    row.record("descriptors", in_new_folder(|folder| other_compilers_descriptors_are_refused(prefix, folder)));
    row.record("a shared library", in_new_folder(|folder| library_shares_the_special_addresses(prefix, folder)));
    for sources in PROGRAMS {
        row.record(sources[0], in_new_folder(|folder| passes(prefix, folder, sources)));
    }
    for (tool, script) in BUILD_SYSTEMS {
        if row.has_tools(&[tool]) {
            row.record(tool, in_new_folder(|folder| builds_pi(prefix, folder, script)));
        }
    }
}

fn in_new_folder(test: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    test(tempfile::tempdir()?.path())
}

fn passes(prefix: &Path, folder: &Path, sources: &[&str]) -> Result<()> {
    let command = |name| {
        let mut command = Command::new(prefix.join("bin").join(name));
        command.current_dir(folder);
        command
    };
    for source in sources {
        let path = cargo::root().join(SOURCES).join(source);
        let wrapper = if source.ends_with(".c") { "mpicc" } else { "mpifort" };
        printed(command(wrapper).args(["-O1", "-g", "-c", "-o", &format!("{source}.o")]).arg(path))?;
    }
    // The bindings' common blocks must agree with each other and with the libraries in size and alignment.
    printed(command("mpifort").arg("-Wl,--fatal-warnings").args(sources.iter().map(|source| format!("{source}.o"))))?;
    for flags in [&["-n", "3"][..], &["-n", "2", "--transport", "tcp", "--check"]] {
        let said = printed(command("mpiexec").args(flags).arg("./a.out"))?;
        ensure!(said == "No errors\n", "with {flags:?} it printed\n{said}");
    }
    Ok(())
}

fn other_compilers_descriptors_are_refused(prefix: &Path, folder: &Path) -> Result<()> {
    let (source, program) = (cargo::root().join(SOURCES).join("other_descriptors.c"), folder.join("a.out"));
    printed(Command::new(prefix.join("bin/mpicc")).arg(source).args(["-lrankwire_fortran", "-o"]).arg(&program))?;
    for compiler in ["ifx", "flang"] {
        let outcome = printed(Command::new(prefix.join("bin/mpiexec")).args(["-n", "1"]).arg(&program).arg(compiler));
        let said = outcome.err().map(|error| error.to_string()).unwrap_or_default();
        ensure!(said.contains("MPI_Bcast") && said.contains(compiler), "that of {compiler} was not refused\n{said}");
    }
    Ok(())
}

/// With common blocks of its own, the second library that Python opens would send the bytes of its `MPI_IN_PLACE`.
fn library_shares_the_special_addresses(prefix: &Path, folder: &Path) -> Result<()> {
    let source = "subroutine f(a)\nuse mpi\ncall g(MPI_IN_PLACE, MPI_STATUS_IGNORE)\nend\n";
    fs::write(folder.join("f.f90"), source)?;
    let mut mpifort = Command::new(prefix.join("bin/mpifort"));
    printed(mpifort.current_dir(folder).args(["-shared", "-fPIC", "f.f90", "-Wl,--no-as-needed", "-o", "f.so"]))?;
    let needed = printed(Command::new("nm").args(["-D", "--undefined-only"]).arg(folder.join("f.so")))?;
    let is_shared = ["rankwire_in_place_", "rankwire_status_ignore_"].iter().all(|name| needed.contains(name));
    ensure!(is_shared, "it has its own, and needs only\n{needed}");
    Ok(())
}

fn builds_pi(prefix: &Path, folder: &Path, script: &str) -> Result<()> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([prefix.join("bin")].into_iter().chain(env::split_paths(&inherited)))?;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(cargo::root().join("examples/fortran")).current_dir(folder);
    printed(shell.env("PATH", path).env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")))?;
    computes_pi(&mut Command::new(prefix.join("bin/mpiexec")), &folder.join("pi"))
}

/// For a compiler that passes descriptors, and for one that does not.
fn library_has_every_routine_of_the_modules(prefix: &Path) -> Result<()> {
    let library = fs::canonicalize(prefix.join("lib/librankwire_fortran.so"))?;
    let symbols = printed(Command::new("nm").args([OsStr::new("-Dj"), "--defined-only".as_ref(), library.as_ref()]))?;
    let defined: BTreeSet<&str> = symbols.lines().collect();
    let (constants, table) = codegen::read_tables(&cargo::root())?;
    for compiler in [fortran::Compiler::Gnu { version: 12 }, fortran::Compiler::Other] {
        let needed = linker_names(&fortran::modules(&constants, &table, compiler));
        let missing: Vec<_> = needed.iter().filter(|name| !defined.contains(&***name)).collect();
        ensure!(needed.len() > 1500 && missing.is_empty(), "of {} names it lacks {missing:?}", needed.len());
    }
    Ok(())
}

/// Those of the external procedures that `source` declares.
fn linker_names(source: &str) -> Vec<String> {
    let (mut names, mut is_abstract) = (Vec::new(), false);
    for line in source.to_lowercase().lines() {
        match line.split([' ', '(', '\'']).collect::<Vec<_>>()[..] {
            ["abstract", "interface"] => is_abstract = true,
            ["end", "interface"] => is_abstract = false,
            ["subroutine" | "function", name, ..] if !is_abstract && name.contains("mpi") => {
                names.push(format!("{name}_"))
            }
            ["bind", .., name, ")"] => names.push(name.into()),
            _ => {}
        }
    }
    names
}
