//! A correct program gets no report from valgrind's memcheck. This has no harness, since a launcher needs a process
//! with one thread.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn main() -> ExitCode {
    if let Some(tool) =
        ["cc", "valgrind"].into_iter().find(|tool| Command::new(tool).arg("--version").output().is_err())
    {
        assert!(std::env::var_os("CI").is_none(), "there is no {tool}");
        eprintln!("skipped: there is no {tool}");
        return ExitCode::SUCCESS;
    }
    let folder = tempfile::tempdir().unwrap();
    let (library, program) = (folder.path().join("libmpi_abi.so.1"), folder.path().join("program"));
    // Cargo builds it beside this test.
    std::os::unix::fs::symlink(std::env::current_exe().unwrap().with_file_name("libmpi_abi.so"), &library).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args([format!("-I{CRATE}/include"), format!("{CRATE}/tests/programs/fresh_memory.c")]);
    assert!(compiler.arg(library).args(["-Wl,-rpath,$ORIGIN", "-o"]).arg(&program).status().unwrap().success());

    let options = "-n 2 valgrind --quiet --error-exitcode=9 --leak-check=full --read-inline-info=no";
    rankwire_launcher::run("mpiexec", options.split(' ').map(OsString::from).chain([program.into()]))
}
