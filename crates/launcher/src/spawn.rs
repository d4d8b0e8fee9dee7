//! Starting the process of one rank.

use crate::binding::Core;
use crate::options::Options;
use crate::signals;
use anyhow::{Result, ensure};
use rankwire_bootstrap::Invitation;
use rustix::process::{self, Pid, Resource, Signal};
use rustix::thread::{CpuSet, sched_setaffinity};
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// For each rank the launcher holds two pipes and a socket.
const DESCRIPTORS_PER_RANK: u64 = 3;
/// For the launcher's own use, and for connections that have not yet said who they are.
const SPARE_DESCRIPTORS: u64 = 32;

/// Makes room for the launcher's descriptors. Ranks inherit the room, and need it for their peers' sockets.
pub fn raise_descriptor_limit(ranks: u32) -> Result<()> {
    let needed = DESCRIPTORS_PER_RANK * u64::from(ranks) + SPARE_DESCRIPTORS;
    let mut limit = process::getrlimit(Resource::Nofile);
    let hard = limit.maximum.unwrap_or(u64::MAX);
    ensure!(needed <= hard, "{ranks} ranks need {needed} open files, but the limit (ulimit -Hn) is {hard}");
    limit.current = limit.current.map(|soft| soft.saturating_add(needed).min(hard));
    Ok(process::setrlimit(Resource::Nofile, limit)?)
}

/// Starts `rank` of `size`, bound to `cores` unless there are none.
pub fn start(
    options: &Options,
    (rank, size): (u32, u32),
    invitation: &Invitation,
    cores: &[Core],
    (stdout, stderr): (PipeWriter, PipeWriter),
) -> io::Result<Pid> {
    let mut command = Command::new(&options.program);
    command.args(&options.arguments).envs(invitation.variables()).env("RANKWIRE_SIZE", size.to_string());
    command.envs(options.variables.iter().cloned());
    command.envs(io::IsTerminal::is_terminal(&io::stderr()).then_some(("RANKWIRE_TERMINAL", "1")));
    // Rank 0 reads our standard input itself: nothing is copied, and a terminal stays a terminal.
    command.stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() }).stdout(stdout).stderr(stderr);

    let mut processors = CpuSet::new();
    cores.iter().flatten().for_each(|&processor| processors.set(processor));
    let prepare = move || {
        signals::unblock_all();
        if processors.count() > 0 {
            // Binding is only for speed: where it is forbidden, the rank runs unbound.
            let _ = sched_setaffinity(None, &processors);
        }
        Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: `prepare` makes only system calls, which are safe between `fork` and `exec`.
    unsafe { command.pre_exec(prepare) };
    Ok(Pid::from_child(&command.spawn()?))
}
