//! Runs the programs in `gpu/`, if there is a GPU. This is also their `mpiexec`, which needs a process with one thread,
//! so it has no harness.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// The options of `mpiexec`, the program with its arguments, and what it must fail with, if anything.
const JOBS: &[(&str, &str, &str)] = &[
    ("-n 1", "buffers 1 60", ""),
    ("-n 2", "buffers 2", ""),
    ("-n 3", "buffers 3 120", ""),
    ("-n 2 --transport tcp", "buffers 4 120", ""),
    ("-n 2 --check", "buffers 5 60", ""),
    ("-n 2", "lifetimes", ""),
    ("-n 2 --check", "misuse none", ""),
    ("-n 2 --check", "misuse types", "MPI_INT is received as MPI_FLOAT"),
    ("-n 2 --check", "misuse overlap", "overlapping receives"),
    ("-n 2 --check", "misuse change", "was changed while it was pending"),
];

fn compile(name: &str, folder: &Path) -> PathBuf {
    let (program, mut compiler) = (folder.join(name), Command::new("cc"));
    compiler.args(["include", "tests/programs"].map(|headers| format!("-I{CRATE}/{headers}")));
    compiler.arg(format!("{CRATE}/tests/gpu/{name}.c")).arg(folder.join("libmpi_abi.so.1"));
    assert!(compiler.args(["-O1", "-ldl", "-Wl,-rpath,$ORIGIN", "-o"]).arg(&program).status().unwrap().success());
    program
}

fn main() -> ExitCode {
    if std::env::args().nth(1).is_some_and(|first| first == "--timeout") {
        return rankwire_launcher::run("mpiexec", std::env::args_os().skip(1));
    }
    if !rankwire_engine::device::is_supported() {
        eprintln!("skipped: there is no GPU");
        return ExitCode::SUCCESS;
    }
    let (folder, myself) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    // Cargo builds it beside this test.
    std::os::unix::fs::symlink(myself.with_file_name("libmpi_abi.so"), folder.path().join("libmpi_abi.so.1")).unwrap();
    for (options, command, complaint) in JOBS {
        let (mut words, mut job) = (command.split(' '), Command::new(&myself));
        job.args(["--timeout", "240"]).args(options.split(' '));
        let output = job.arg(compile(words.next().unwrap(), folder.path())).args(words).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() == complaint.is_empty() && said.contains(complaint),
            "{options} {command}: {said}"
        );
    }
    ExitCode::SUCCESS
}
