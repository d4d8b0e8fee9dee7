//! What a profiler that is preloaded sees of the shared library.

use std::path::{Path, PathBuf};
use std::process::Command;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// Cargo builds it beside this test.
fn library() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libmpi_abi.so")
}

/// The output of `command`, or `None` if its program is missing.
fn run(command: &mut Command) -> Option<String> {
    let Ok(output) = command.output() else {
        assert!(std::env::var_os("CI").is_none(), "cannot run {command:?}");
        eprintln!("skipped: cannot run {command:?}");
        return None;
    };
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).ok()
}

/// Only a call that the dynamic linker resolves can reach a wrapper, so this covers every function.
#[test]
fn the_library_refers_to_no_function_by_its_mpi_name() {
    let Some(relocations) = run(Command::new("readelf").args(["--relocs", "--wide"]).arg(library())) else { return };
    assert!(relocations.contains(" malloc"), "{relocations}");
    assert_eq!(Vec::from_iter(relocations.split_whitespace().filter(|word| word.starts_with("MPI_"))), [""; 0]);
}

#[test]
fn a_preloaded_wrapper_sees_each_call_once() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, source) = (folder.path(), Path::new(CRATE).join("tests/programs/profiling.c"));
    std::os::unix::fs::symlink(library(), folder.join("libmpi_abi.so.1")).unwrap();
    for options in ["-DONLY_WRAPPERS -shared -fPIC -o wrappers.so", "-DONLY_PROGRAM -rdynamic -o program"] {
        let mut compiler = Command::new("cc");
        compiler.current_dir(folder).arg(format!("-I{CRATE}/include")).arg(&source).arg("libmpi_abi.so.1");
        if run(compiler.args(options.split(' '))).is_none() {
            return;
        }
    }
    let mut program = Command::new(folder.join("program"));
    program.env("LD_LIBRARY_PATH", folder);
    assert!(!program.output().unwrap().status.success(), "the program passes with no wrappers");
    assert!(run(program.env("LD_PRELOAD", folder.join("wrappers.so"))).is_some());
}
