//! `mpi.h` against C compilers, and against the header that MPICH installs for the standard ABI.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

const INCLUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include");

fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    eprintln!("skipped: {reason}");
}

fn has(compiler: &str) -> bool {
    let found = Command::new(compiler).arg("--version").output().is_ok();
    if !found {
        skip(&format!("there is no {compiler}"));
    }
    found
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The reference header's path, and its text without comments.
fn reference() -> Option<(String, String)> {
    let Ok(path) = std::env::var("RANKWIRE_REFERENCE_HEADER") else {
        skip("RANKWIRE_REFERENCE_HEADER does not name the mpi_abi.h of MPICH 5");
        return None;
    };
    let text = std::fs::read_to_string(&path).unwrap();
    let code = text.split("/*").map(|piece| piece.split_once("*/").map_or(piece, |(_, code)| code)).collect();
    has("cc").then_some((path, code))
}

fn compile(source: &str, header: &str, folder: &Path) -> Command {
    std::fs::write(folder.join("probe.c"), source).unwrap();
    let mut command = Command::new("cc");
    command.current_dir(folder).args(["-std=c11", "-Werror", "-include", header, "probe.c"]);
    command
}

#[test]
fn the_header_is_clean_c89_and_cxx() {
    for (compiler, flags) in [("cc", ["-std=c89", "-xc"]), ("c++", ["-std=c++98", "-xc++"])] {
        if has(compiler) {
            let strict = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"];
            run(Command::new(compiler).args(flags).args(strict).arg(format!("{INCLUDE}/mpi.h")));
        }
    }
}

/// C refuses a second declaration whose type differs, so the reference's are repeated after our header.
#[test]
fn prototypes_and_types_equal_the_reference() {
    let Some((_, code)) = reference() else { return };
    let (mut uses, mut declarations, mut functions) = (String::new(), String::new(), 0);
    for line in code.lines().map(str::trim_end).filter(|line| line.ends_with(';') && !line.contains("MPIX_")) {
        if line.starts_with("typedef") && (line.contains('*') || line.ends_with("_fn;")) {
            writeln!(declarations, "{line}").unwrap();
        } else if let Some((head, _)) = line.split_once('(') {
            writeln!(uses, "_Static_assert(sizeof &{}, \"\");", head.rsplit(' ').next().unwrap()).unwrap();
            writeln!(declarations, "{line}").unwrap();
            functions += 1;
        }
    }
    assert_eq!(functions, 2 * 662);
    let folder = tempfile::tempdir().unwrap();
    run(compile(&(uses + &declarations), &format!("{INCLUDE}/mpi.h"), folder.path()).arg("-fsyntax-only"));
}

#[test]
fn constants_and_layouts_equal_the_reference() {
    let Some((path, code)) = reference() else { return };
    let names = code.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["#define", name, _, ..] | [name, "=", ..] => Some(name),
        _ => None,
    });
    let names = names.filter(|name| name.starts_with("MPI_") && *name == name.to_uppercase());
    let layouts = ["Status", "Aint", "Count", "Offset"].map(|name| format!("sizeof(MPI_{name})"));
    let fields = ["SOURCE", "TAG", "ERROR"].map(|name| format!("offsetof(MPI_Status, MPI_{name})"));
    let mut source = String::from("#include <stddef.h>\n#include <stdio.h>\nint main(void) {\n");
    for value in names.map(String::from).chain(layouts).chain(fields) {
        writeln!(source, "printf(\"{value} %ld %zu\\n\", (long)(intptr_t)({value}), sizeof({value}));").unwrap();
    }
    source += "}\n";
    let [ours, theirs] = [format!("{INCLUDE}/mpi.h"), path].map(|header| {
        let folder = tempfile::tempdir().unwrap();
        run(&mut compile(&source, &header, folder.path()));
        run(&mut Command::new(folder.path().join("a.out")))
    });
    assert!(theirs.lines().count() > 300, "the reference was not understood");
    for (ours, theirs) in ours.lines().zip(theirs.lines()) {
        assert_eq!(ours, theirs);
    }
}
