//! Ranks that cannot see each other's processes still share memory. This has no harness, since it is its own launcher,
//! which needs a process with one thread.

mod compiled;

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, ExitCode};

/// With no random addresses and one process id, a copy that went to the wrong process would succeed.
const OWN_PIDS: &str = "setarch -R unshare --user --map-root-user --pid --fork";
const WRAPPERS: [&str; 5] = [
    "unshare --user --map-current-user",
    "unshare --user",
    OWN_PIDS,
    "unshare --user --map-root-user --pid --fork --mount-proc",
    // To this user the program is execute-only.
    "setpriv --reuid=65534 --regid=65534 --clear-groups",
];

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some("mpiexec") {
        return rankwire_launcher::run("mpiexec", std::env::args_os().skip(2));
    }
    if !compiled::can_run("cc --version") {
        return ExitCode::SUCCESS;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = compiled::compile("cc", "compiled/isolated.c", folder.path());
    for path in [folder.path(), &program] {
        set_permissions(path, Permissions::from_mode(0o711)).unwrap();
    }
    let program = program.to_str().unwrap();
    let works = |wrapper: &&str| compiled::can_run(&format!("{wrapper} true"));
    let alike = WRAPPERS.into_iter().filter(works).map(|wrapper| format!("-n 3 {wrapper} {program}"));
    let mixed =
        Some(OWN_PIDS).filter(works).map(|wrapper| format!("-n 2 setarch -R {program} : -n 1 {wrapper} {program}"));
    for (job, transport) in alike.chain(mixed).flat_map(|job| [(job.clone(), "shm"), (job, "tcp")]) {
        let mut mpiexec = Command::new(std::env::current_exe().unwrap());
        mpiexec.args("mpiexec --verbose --timeout 60".split(' ').chain(job.split(' '))).current_dir(folder.path());
        let ended = mpiexec.env("RANKWIRE_TRANSPORT", transport).output().unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        assert!(ended.status.success() && said.contains(&format!("uses {transport}")), "{job}: {said}");
    }
    ExitCode::SUCCESS
}
