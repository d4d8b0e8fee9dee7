//! The tests of MPI-IO on a real NFS server, which runs in the guest with its clients.

use super::table::Table;
use crate::{cargo, guest, program};
use anyhow::Context;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

/// Mount options, each with its programs and their rank counts. Ranks 0 and 1 are clients, and rank 2 is on the server.
const RUNS: [(&str, &[(&str, u32)]); 2] = [
    ("vers=4.2", &[("file_consistency", 2), ("file_consistency", 3), ("file_access", 2)]),
    // Its locks stay on their host, and it cannot reserve space.
    ("vers=3,nolock", &[("file_consistency", 3), ("file_views", 2)]),
];
/// Each rank has the programs' folder under the same name, through its own mount.
const IN_OWN_MOUNT: &str = r#"cd "/run/mounts/$1/$RANKWIRE_RANK" && TMPDIR=. exec "$2""#;

pub fn run_in_guest(table: &mut Table, prefix: &Path) {
    let row = table.row("files on NFS in the guest");
    let programs = || RUNS.iter().flat_map(|(_, jobs)| *jobs).map(|(name, _)| *name);
    let no_server = || guest::lacks("rpc.nfsd", "nfs-kernel-server");
    if let Some(missing) = guest::missing_tool().or_else(no_server) {
        return row.lack(programs().count(), &missing);
    }
    if !row.has_tools(&["cc"]) {
        return;
    }
    let executable = |name: &str| prefix.join(format!("{name}.out"));
    let source = |name: &str| cargo::root().join(format!("crates/capi/tests/programs/{name}.c"));
    let compile = |name| program::compile(prefix, &source(name), &executable(name));
    let Some(()) = row.record("build", BTreeSet::from_iter(programs()).into_iter().try_for_each(compile)) else {
        return;
    };

    let (mut names, mut commands) = (Vec::new(), Vec::new());
    for (options, jobs) in RUNS {
        let mut mount = Command::new("bash");
        mount.args(["-c", include_str!("nfs.bash"), "nfs.bash", options]);
        names.push(format!("mounting with {options}"));
        commands.push(mount);
        for (name, ranks) in jobs {
            let mut job = Command::new(prefix.join("bin/mpiexec"));
            job.args(["-n", &ranks.to_string(), "sh", "-c", IN_OWN_MOUNT, "sh", options]).arg(executable(name));
            names.push(format!("{name} -n {ranks} with {options}"));
            commands.push(job);
        }
    }
    let Some(outcomes) = row.record("boot", guest::run_all(&commands)) else { return };
    for (name, outcome) in names.iter().zip(&outcomes) {
        row.record(name, outcome.judge((outcome.status == 0).then_some(()).context("it failed")));
    }
}
