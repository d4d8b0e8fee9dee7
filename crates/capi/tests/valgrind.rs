//! A correct program gets no report from valgrind's memcheck. This has no harness, since a launcher needs a process
//! with one thread.

mod compiled;

use std::ffi::OsString;
use std::process::ExitCode;

fn main() -> ExitCode {
    if !["cc --version", "valgrind --version"].into_iter().all(compiled::can_run) {
        return ExitCode::SUCCESS;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = compiled::compile("cc", "programs/fresh_memory.c", folder.path());

    let options = "-n 2 valgrind --quiet --error-exitcode=9 --leak-check=full --read-inline-info=no";
    rankwire_launcher::run("mpiexec", options.split(' ').map(OsString::from).chain([program.into()]))
}
