//! The process that the user sees. No process can clean up after its own SIGKILL, so the job runs in a child, and
//! each of the two watches the other.

use crate::processes::descendants;
use crate::processes::signals::{self, Notice, Signals};
use crate::tree::child;
use anyhow::{Context, Result, bail};
use rustix::process::{self, Pid, Signal, WaitOptions};
use std::process::ExitCode;

/// Runs `supervise` in a child process, which gets SIGTERM if this one dies. Returns in both processes.
/// Messages call the pair `title`.
pub fn run(title: &str, supervise: impl FnOnce(&Signals) -> Result<ExitCode>) -> Result<ExitCode> {
    let signals = Signals::catch().context("cannot catch signals")?;
    let guard = process::getpid();
    descendants::adopt_orphans()?;
    // SAFETY: the process has one thread, as `crate::run` requires, so the child may do anything.
    let forked = unsafe { libc::fork() };
    if forked < 0 {
        bail!("cannot start a process: {}", child::name_process_limit(std::io::Error::last_os_error()));
    }
    if let Some(supervisor) = Pid::from_raw(forked) {
        return watch(title, supervisor, &signals);
    }
    process::set_parent_process_death_signal(Some(Signal::TERM))?;
    if process::getppid() != Some(guard) {
        return Ok(ExitCode::FAILURE);
    }
    // Under another name, it survives whoever kills mpiexec by name, and can clean up.
    rustix::thread::set_name(c"rankwire-job")?;
    descendants::adopt_orphans()?;
    let outcome = supervise(&signals);
    descendants::kill_all(&[]);
    outcome
}

fn watch(title: &str, supervisor: Pid, signals: &Signals) -> Result<ExitCode> {
    let mut interrupted = false;
    let status = loop {
        match signals.next()? {
            Notice::ChildEnded => {
                if let Some((_, status)) = process::waitpid(Some(supervisor), WaitOptions::NOHANG)? {
                    break status;
                }
            }
            Notice::Stop { signal, .. } | Notice::Forward(signal) => {
                interrupted |= signal == Signal::INT;
                process::kill_process(supervisor, signal)?;
            }
            Notice::Suspend | Notice::Continue => {}
        }
    };
    if let Some(signal) = status.terminating_signal() {
        descendants::kill_all(&[]);
        crate::complain(&format!("{title} was killed by {}", signals::describe(signal)));
        return Ok(ExitCode::from(128 + signal as u8));
    }
    if interrupted {
        signals::die_of_interrupt();
    }
    Ok(ExitCode::from(status.exit_status().unwrap_or(1) as u8))
}
