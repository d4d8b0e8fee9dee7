//! A job runs under the limits that login nodes and batch systems set. This has no harness, since it is its own launcher,
//! which needs a process with one thread.

mod compiled;

use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some("mpiexec") {
        return rankwire_launcher::run("mpiexec", std::env::args_os().skip(2));
    }
    if !compiled::can_run("cc --version") {
        return ExitCode::SUCCESS;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = compiled::compile("cc", "compiled/low_limits.c", folder.path());
    // `sh` counts the size of files in blocks of 512 bytes.
    for (limit, ranks, refusal) in [
        ("-v 2000000", "32", None),
        ("-f 100000", "2", None),
        ("-f 16384", "3", None),
        ("-f 1000", "2", Some("`ulimit -f` allows only 512000")),
        ("-n 64", "2", None),
        ("-n 36", "4", None),
        ("-n 35", "4", Some("4 ranks need 36 open files")),
    ] {
        let mut limited = Command::new("sh");
        limited.args(["-c", &format!("ulimit {limit} && exec \"$0\" \"$@\"")]).arg(std::env::current_exe().unwrap());
        limited.args(["mpiexec", "--timeout", "60", "--transport", "shm", "-n", ranks]).arg(&program);
        let ended = limited.output().unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        let is_as_expected = ended.status.success() == refusal.is_none() && said.contains(refusal.unwrap_or_default());
        assert!(is_as_expected, "ulimit {limit}, {ranks} ranks: {said}");
    }
    ExitCode::SUCCESS
}
