//! The ABIs of MPICH and Open MPI: our tables against their headers and libraries, and programs built with them.

use super::table::{Row, Table};
use crate::cargo::{self, printed};
use crate::codegen::{self, translation::Abi};
use crate::program::{Header, Program};
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The tests of the C library that have the most to convert, and need nothing that Open MPI 5 lacks.
const C_TESTS: [&str; 6] = ["attributes", "dynamic_spawn", "file_views", "graphs", "groups", "window_accesses"];
/// Those that use MPI 4.
const NEWER_C_TESTS: [&str; 8] = [
    "collective_movement",
    "collective_neighbors",
    "datatype_decoding",
    "error_handlers",
    "message_buffers",
    "profiling",
    "requests",
    "tools",
];
const FORTRAN_TESTS: [&[&str]; 4] = [&["mpif_h.f"], &["use_mpi.f90"], &["use_mpi_f08.f90"], &["mixed.f90", "mixed.c"]];

/// An installation of another MPI.
struct Peer {
    prefix: PathBuf,
    /// Its libraries that we replace, with ours.
    libraries: &'static [(&'static str, &'static str)],
}

const MPICH: &[(&str, &str)] = &[("libmpi.so", "libmpi.so.12"), ("libmpifort.so", "libmpifort.so.12")];
const OPEN_MPI: &[(&str, &str)] = &[
    ("libmpi.so", "libmpi.so.40"),
    ("libmpi_mpifh.so", "libmpi_mpifh.so.40"),
    ("libmpi_usempi_ignore_tkr.so", "libmpi_mpifh.so.40"),
    ("libmpi_usempif08.so", "libmpi_mpifh.so.40"),
];

pub fn run(table: &mut Table, prefix: &Path) -> Result<()> {
    let (constants, _) = codegen::read_tables(&cargo::root())?;
    let [_, mpich, openmpi] = Abi::read_all(&cargo::root(), &constants)?;
    let row = table.row("other MPIs' ABIs");
    if !row.has_tools(&["cc", "c++", "gfortran", "nm"]) {
        return Ok(());
    }
    let mut find = |variable: &str, levels_up, libraries| {
        let prefix = env::var_os(variable).and_then(|path| Some(Path::new(&path).ancestors().nth(levels_up)?.into()));
        prefix.is_none().then(|| row.lack(1, &format!("{variable} is not set")));
        prefix.map(|prefix| Peer { prefix, libraries })
    };
    let newest_mpich = find("RANKWIRE_REFERENCE_HEADER", 2, MPICH);
    let older_mpich = find("RANKWIRE_MPICH_PREFIX", 0, MPICH);
    if let Some(peer) = find("RANKWIRE_OPENMPI_PREFIX", 0, OPEN_MPI) {
        row.record("Open MPI's headers", peer.headers_agree_with(&openmpi));
        row.record("Open MPI's symbols", peer.symbols_are_all_in(prefix));
        peer.run_c(row, prefix, &[]);
        peer.run_fortran(row, prefix, &[]);
    }
    if let Some(peer) = newest_mpich {
        row.record("MPICH's headers", peer.headers_agree_with(&mpich));
        row.record("MPICH 5's symbols", peer.symbols_are_all_in(prefix));
        peer.run_c(row, prefix, &NEWER_C_TESTS);
    }
    // The modules of the newest need a newer gfortran than Debian's.
    if let Some(peer) = older_mpich {
        row.record("MPICH 4's symbols", peer.symbols_are_all_in(prefix));
        peer.run_fortran(row, prefix, &[&["large_counts.f90"]]);
        row.record("bindings.cc", peer.build_and_run(prefix, &[own_test("bindings.cc")]));
    }
    Ok(())
}

fn own_test(name: &str) -> PathBuf {
    cargo::root().join("crates/translation/tests/programs").join(name)
}

/// The symbols that a library defines, with the sizes of its variables.
fn symbols(library: &Path) -> Result<BTreeMap<String, Option<String>>> {
    let listing = printed(Command::new("nm").args(["--dynamic", "--defined-only", "--portability"]).arg(library))?;
    let symbol = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, "B" | "D" | "R", _, size] => Some((name.into(), Some(size.into()))),
        [name, ..] => Some((name.into(), None)),
        [] => None,
    };
    Ok(listing.lines().filter_map(symbol).collect())
}

/// Whether a program can come to name a symbol through the MPI's modules or the words of its `header`.
fn is_public(symbol: &str, header: &BTreeSet<&str>) -> bool {
    let lower = symbol.to_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| lower.contains(part));
    if lower.starts_with("__mpi") {
        // These serve only the library's own Fortran.
        return !has(&["_glue_", "_c2f", "_f2c", "_assign_", "_mod_mpix_"]);
    }
    // Those left out are in no header or module; the last is a misspelling.
    let is_fortran = symbol == lower && symbol.ends_with('_') && lower.trim_start_matches('p').starts_with("mpi");
    is_fortran && !has(&["_f90_", "mpi_delete_error_", "ineighbor_alltoallv_init"]) || header.contains(symbol)
}

impl Peer {
    /// One of its compiler wrappers, with the system's compiler.
    fn wrapper(&self, name: &str, folder: &Path) -> Command {
        let mut wrapper = Command::new(self.prefix.join("bin").join(name));
        for (language, compiler) in [("CC", "cc"), ("CXX", "c++"), ("FC", "gfortran")] {
            wrapper.envs(["MPICH", "OMPI"].map(|mpi| (format!("{mpi}_{language}"), compiler)));
        }
        // Its libraries may need a newer Fortran runtime than the system's, but they are never loaded.
        wrapper.current_dir(folder).arg("-Wl,--allow-shlib-undefined");
        wrapper
    }

    fn headers_agree_with(&self, abi: &Abi) -> Result<()> {
        let (mut c, mut fortran) = (String::new(), String::new());
        for value in &abi.values {
            let (name, number) = (&value.name, value.number);
            let is_handle_in_fortran = value.object.is_some() && name.starts_with("MPI_");
            if value.is_only_in_fortran || is_handle_in_fortran {
                fortran += &format!("if ({name} /= {number}) print *, '{name}'\n");
            }
            let expected = value.object.as_ref().map_or(format!("({number})"), |object| format!("&{object}"));
            if !value.is_only_in_fortran {
                c += &format!("if ((long)({name}) != (long){expected}) puts(\"{name}\");\n");
            }
        }
        let folder = tempfile::tempdir()?;
        fs::write(
            folder.path().join("c.c"),
            format!("#include <mpi.h>\n#include <stdio.h>\nint main(void) {{\n{c}}}\n"),
        )?;
        fs::write(folder.path().join("f.f90"), format!("implicit none\ninclude 'mpif.h'\n{fortran}end\n"))?;
        let mut compilers = [self.wrapper("mpicc", folder.path()), Command::new("gfortran")];
        for (compiler, source) in compilers.iter_mut().zip(["c.c", "f.f90"]) {
            printed(compiler.current_dir(&folder).arg("-I").arg(self.prefix.join("include")).arg(source))?;
            let mut program = Command::new(folder.path().join("a.out"));
            let different = printed(program.env("LD_LIBRARY_PATH", self.prefix.join("lib")))?;
            ensure!(different.is_empty(), "these have other values: {}", different.replace('\n', " "));
        }
        Ok(())
    }

    fn symbols_are_all_in(&self, prefix: &Path) -> Result<()> {
        let mut preprocessor = Command::new("cc");
        let header = printed(
            preprocessor
                .args(["-E", "-dD", "-I"])
                .arg(self.prefix.join("include"))
                .arg(self.prefix.join("include/mpi.h")),
        )?;
        let words: BTreeSet<&str> = header.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let (mut theirs, mut ours) = (BTreeMap::new(), BTreeMap::new());
        for (their_name, our_name) in self.libraries {
            theirs.extend(symbols(&self.prefix.join("lib").join(their_name))?);
            ours.extend(symbols(&prefix.join("lib/rankwire").join(our_name))?);
        }
        theirs.retain(|symbol, _| is_public(symbol, &words));
        // The loader copies a variable into the executable, and complains if its size has changed.
        let differing: Vec<_> = theirs.iter().filter(|(symbol, size)| ours.get(*symbol) != Some(size)).collect();
        ensure!(
            theirs.len() > 4000 && differing.is_empty(),
            "of {}, these are missing or differ: {differing:?}",
            theirs.len()
        );
        Ok(())
    }

    fn run_c(&self, row: &mut Row, prefix: &Path, more: &[&str]) {
        let of_library = |name| cargo::root().join(format!("crates/capi/tests/programs/{name}.c"));
        for source in C_TESTS.iter().chain(more).map(of_library).chain(["conversions.c", "reports.c"].map(own_test)) {
            row.record(
                &source.file_name().unwrap_or_default().to_string_lossy(),
                self.build_and_run(prefix, std::slice::from_ref(&source)),
            );
        }
    }

    fn run_fortran(&self, row: &mut Row, prefix: &Path, more: &[&[&str]]) {
        for sources in FORTRAN_TESTS.iter().chain(more) {
            row.record(
                sources[0],
                self.build_and_run(prefix, &sources.iter().map(|name| own_test(name)).collect::<Vec<_>>()),
            );
        }
    }

    fn build_and_run(&self, prefix: &Path, sources: &[PathBuf]) -> Result<()> {
        let (folder, main) = (tempfile::tempdir()?, sources.first().context("there is no source")?);
        let mut wrapper = self.wrapper(crate::program::wrapper_for(main).context("not a source file")?, folder.path());
        printed(wrapper.args(["-O1", "-g", "-w", "-fallow-argument-mismatch", "-pthread"]).args(sources).arg("-lm"))?;
        let header = Header::parse(&fs::read_to_string(main)?)?;
        let ranks = header.ranks.unwrap_or(3);
        Program { name: String::new(), header, executable: folder.path().join("a.out") }.run(prefix, "shm", ranks)
    }
}
