//! The tests of the verbs transport: on this machine's adapter if it has one, or else in the guest.

use super::table::Table;
use crate::cargo::{Build, Target};
use crate::guest;
use crate::program::{Job, Program};
use anyhow::{Result, anyhow};
use std::path::Path;
use std::process::Command;

/// Emulation is slow, so the guest runs only the programs that lean on the transport, by how their names start: each at
/// one count, and one of its cases.
const GUEST_PROGRAMS: [&str; 7] = ["selftest", "message", "collective", "window", "progress", "deadlocks", "misuse"];
const GUEST_RANKS: u32 = 2;
/// One job has more peers than connections, so that most of them stay on datagrams. With 24 ranks it takes minutes.
const CROWD_RANKS: u32 = 8;
const CROWD_CONNECTIONS: &str = "2";
/// Several of the device's tests wait out real timeouts.
const SIDE_BY_SIDE: &str = "--test-threads=16";

/// The command for the transport's own tests, the kit among them.
pub fn device_tests() -> Result<Command> {
    let build = Build::debug_with_only(&["device"]);
    let mut tests = Command::new(build.make(&Target::new("rankwire-transport-verbs", "test", "device"))?);
    tests.arg(SIDE_BY_SIDE).envs(std::env::var_os("CI").map(|value| ("CI", value)));
    Ok(tests)
}

/// Runs the device's tests in the guest, and then `programs`, all in one boot.
pub fn run_in_guest(table: &mut Table, prefix: &Path, programs: &[&Program]) {
    let row = table.row("verbs in the guest");
    if let Some(missing) = guest::missing_tool() {
        return row.lack(programs.len() + 2, &missing);
    }
    let Some(mut tests) = row.record("build", device_tests()) else { return };
    let Some(kit) = row.record("build ofi's kit", super::ofi::kit_on_verbs()) else { return };
    // The guest can write only under the current folder.
    let Some(kept) = row.record("a folder for the capture", tempfile::tempdir_in(".").map_err(Into::into)) else {
        return;
    };
    let capture = std::path::absolute(kept.path().join("wire.pcap")).unwrap_or_default();
    tests.env("RANKWIRE_TEST_CAPTURE", &capture);

    let quick = programs.iter().filter(|program| !program.header.slow || !program.header.cases.is_empty());
    let (mut commands, mut expectations) = (vec![tests, kit], Vec::new());
    for program in quick.filter(|program| GUEST_PROGRAMS.iter().any(|start| program.name.starts_with(start))) {
        let ranks = program.header.ranks.unwrap_or(GUEST_RANKS);
        let Job { command, expected, .. } = program.jobs(prefix, "verbs", ranks).swap_remove(0);
        commands.push(command);
        expectations.push((&program.name, expected));
    }
    for program in programs.iter().filter(|program| program.name == "many_peers") {
        let Job { mut command, expected, .. } = program.jobs(prefix, "verbs", CROWD_RANKS).swap_remove(0);
        command.env("RANKWIRE_RDMA_CONNECTIONS", CROWD_CONNECTIONS);
        commands.push(command);
        expectations.push((&program.name, expected));
    }
    let Some(outcomes) = row.record("boot", guest::run_all(&commands)) else { return };
    for (name, outcome) in ["the device's tests", "ofi's kit"].into_iter().zip(&outcomes) {
        row.record(name, outcome.judge(if outcome.status == 0 { Ok(()) } else { Err(anyhow!("they failed")) }));
    }
    for ((name, expected), outcome) in expectations.iter().zip(&outcomes[2..]) {
        row.record(name, outcome.judge(expected.judge(outcome.status == 0, &outcome.stderr)));
    }
    if Command::new("tshark").arg("--version").output().is_ok() {
        row.record("the capture", guest::check_capture(&capture));
    } else {
        row.lack(1, "the capture needs the Debian package tshark");
    }
}
