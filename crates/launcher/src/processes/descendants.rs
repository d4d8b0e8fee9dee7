//! Finding and ending every process below this one, whatever group or session it has moved to.

use anyhow::{Context, Result};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use std::collections::HashMap;

/// The kernel's PF_EXITING, in the flags of `/proc/PID/stat`.
const EXITING: u64 = 0x4;

/// Makes this process, not init, the parent of any descendant that loses its own.
pub fn adopt_orphans() -> Result<()> {
    process::set_child_subreaper(Some(process::getpid())).context("cannot become the reaper of the job's processes")
}

/// Field `index` of `/proc/PID/stat`, counted from the one after the name.
fn stat_field(pid: Pid, index: usize) -> Option<u64> {
    let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(index)?.parse().ok()
}

/// Whether `pid` has begun to exit, or is gone. This is true before any of its peers can notice.
pub fn is_dying(pid: Pid) -> bool {
    stat_field(pid, 6).map_or_else(|| process::test_kill_process(pid).is_err(), |flags| flags & EXITING != 0)
}

/// `pid`, its parent, and so on.
pub fn lineage(pid: Pid) -> impl Iterator<Item = Pid> {
    std::iter::successors(Some(pid), |&child| Pid::from_raw(stat_field(child, 1)?.try_into().ok()?))
}

/// Every descendant but `spared` and theirs, parents before their children.
pub fn list(spared: &[Pid]) -> Vec<Pid> {
    let mut children = HashMap::<u64, Vec<Pid>>::new();
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()).and_then(Pid::from_raw)
            && !spared.contains(&pid)
            && let Some(parent) = stat_field(pid, 1)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let (mut found, mut unvisited) = (Vec::new(), vec![process::getpid()]);
    while let Some(parent) = unvisited.pop() {
        let below = children.remove(&(parent.as_raw_pid() as u64)).unwrap_or_default();
        found.extend(&below);
        unvisited.extend(below);
    }
    found
}

/// Sends `signal` to every descendant but `spared` and theirs, and returns those that it reached.
pub fn signal_all(signal: Signal, spared: &[Pid]) -> Vec<Pid> {
    list(spared).into_iter().filter(|&pid| process::kill_process(pid, signal).is_ok()).collect()
}

/// Kills and reaps every descendant but `spared` and theirs, also those that are started meanwhile.
pub fn kill_all(spared: &[Pid]) {
    while process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok() {
        // Stopped first, so that no rank lives to complain of another's death.
        signal_all(Signal::STOP, spared);
        // Parents come first, so each process has been adopted by the time that it is waited for.
        let killed = signal_all(Signal::KILL, spared);
        if killed.into_iter().filter(|&pid| process::waitpid(Some(pid), WaitOptions::empty()).is_ok()).count() == 0 {
            return;
        }
    }
}
