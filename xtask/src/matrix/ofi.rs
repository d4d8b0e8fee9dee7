//! The tests of the transport ofi that need an installed prefix or the guest.

use super::table::Table;
use crate::cargo::{Build, Profile, Target, printed};
use crate::program::{Job, Program};
use anyhow::{Result, ensure};
use std::path::Path;
use std::process::Command;

/// Those that lean on the transport most. Debian's libfabric takes a third of a second to start, so the others are left out.
const PROGRAMS: [&str; 6] =
    ["selftest", "messages", "message_flood", "collective_movement", "window_accesses", "progress"];
const RANKS: u32 = 3;

/// Runs some of `programs` on the providers that need no adapter.
pub fn run_on_providers(table: &mut Table, prefix: &Path, programs: &[&Program]) {
    for provider in ["tcp", "shm"] {
        let row = table.row(format!("all  over ofi's {provider}"));
        if !Command::new("pkg-config").args(["--exists", "libfabric"]).status().is_ok_and(|status| status.success()) {
            row.lack(PROGRAMS.len(), "ofi's tests need the Debian package libfabric-dev");
            continue;
        }
        for program in programs.iter().filter(|program| PROGRAMS.contains(&&*program.name)) {
            let Job { mut command, expected, .. } =
                program.jobs(prefix, "ofi", program.header.ranks.unwrap_or(RANKS)).swap_remove(0);
            command.env("FI_PROVIDER", provider);
            // This one forbids `process_vm_readv` halfway, when the provider shm has come to count on it.
            command.envs((program.name == "window_accesses").then_some(("FI_SHM_DISABLE_CMA", "1")));
            row.record(&program.name, program.run_job(command, &prefix.join("stdout-ofi.txt"), expected));
        }
        row.record("closing", leaves_no_file(prefix, provider));
    }
}

/// The provider shm names a file after each process, and only closing removes it.
fn leaves_no_file(prefix: &Path, provider: &str) -> Result<()> {
    let mut job = Command::new(prefix.join("bin/mpiexec"));
    job.args(["-n", "2", "--transport", "ofi", "sh", "-c", r#"echo "process $$"; exec "$0" doctor"#]);
    let said = printed(job.arg(prefix.join("bin/rankwire")).env("FI_PROVIDER", provider))?;
    let starts: Vec<String> =
        said.lines().filter_map(|it| Some(format!("{}:", it.strip_prefix("process ")?))).collect();
    ensure!(starts.len() == 2 && said.contains(&format!(": ofi with {provider}")), "the doctor said\n{said}");
    for file in std::fs::read_dir("/dev/shm")? {
        let name = file?.file_name().to_string_lossy().into_owned();
        ensure!(!starts.iter().any(|start| name.starts_with(start)), "/dev/shm/{name} is left");
    }
    Ok(())
}

/// The command that runs the kit on the provider verbs, which unlike those two needs registered memory.
pub fn kit_on_verbs() -> Result<Command> {
    let build = Build { profile: Profile::Dev, ..Build::default() };
    let mut kit = Command::new(build.make(&Target::new("rankwire-transport-ofi", "test", "providers"))?);
    kit.args(["the_kit", "--test-threads=1"]).env("RANKWIRE_TEST_PROVIDERS", "verbs").env("FI_PROVIDER", "verbs");
    // rxm sizes a queue by this, and with the default that is too large for the software device.
    kit.env("FI_UNIVERSE_SIZE", "16");
    // Without it, rxm uses a connection that it has freed if a packet arrives while the endpoint closes.
    kit.env("FI_OFI_RXM_USE_SRX", "1");
    kit.envs(std::env::var_os("CI").map(|value| ("CI", value)));
    Ok(kit)
}
