//! Builds a C or C++ program against the shared library, for tests that run it in a way of their own.

use std::path::{Path, PathBuf};
use std::process::Command;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// Whether `command` works. If not, the test says that it is skipped, and fails in CI.
pub fn can_run(command: &str) -> bool {
    let mut words = command.split(' ');
    let works = Command::new(words.next().unwrap()).args(words).output().is_ok_and(|ended| ended.status.success());
    if !works {
        assert!(std::env::var_os("CI").is_none(), "cannot run {command}");
        eprintln!("skipped: cannot run {command}");
    }
    works
}

/// Compiles `source`, a path below `tests`, into `folder`, and puts the library beside it.
pub fn compile(compiler: &str, source: &str, folder: &Path) -> PathBuf {
    let (library, program) = (folder.join("libmpi_abi.so.1"), folder.join("program"));
    // Cargo builds it beside this test.
    std::fs::copy(std::env::current_exe().unwrap().with_file_name("libmpi_abi.so"), &library).unwrap();
    let mut compiler = Command::new(compiler);
    compiler.args([format!("-I{CRATE}/include"), format!("{CRATE}/tests/{source}")]).arg(library);
    assert!(
        compiler.arg(format!("-Wl,-rpath,{}", folder.display())).arg("-o").arg(&program).status().unwrap().success()
    );
    program
}
