//! Keeps ranks that outnumber the cores evenly spread.
//!
//! Ranks that take short turns go at the pace of the fullest core, and the kernel leaves them uneven for long. So each
//! has a preferred core, to which it returns now and then while it is yielding. It is not bound to it: a rank that
//! computes or sleeps is placed by the kernel.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// Which of so many `cores` the rank at `place` among a host's `ranks` prefers. Consecutive ranks share a core, and so
/// its caches.
pub fn preferred_core(place: usize, ranks: usize, cores: usize) -> usize {
    place * cores / ranks
}

/// Moves this thread to its preferred core, unless it is bound to fewer than the job's `cores` on this host.
#[cold]
pub fn return_to_preferred_core(place: usize, ranks: usize, cores: u32) {
    let Some(allowed) = sched_getaffinity(None).ok().filter(|allowed| allowed.count() >= cores) else { return };
    let count = allowed.count() as usize;
    let preferred = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).nth(preferred_core(place, ranks, count));
    let Some(core) = preferred.filter(|&core| count < ranks && core != sched_getcpu()) else { return };
    let mut only = CpuSet::new();
    only.set(core);
    if sched_setaffinity(None, &only).is_ok() {
        let _ = sched_setaffinity(None, &allowed);
    }
}
