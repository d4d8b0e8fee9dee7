//! The cores and memory that the ranks on one host share.

use std::fs::read_to_string;
use std::path::Path;
use std::thread;

use anyhow::{Result, ensure};
use rankwire::Comm;
use rankwire::reduce::{Max, Sum};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::job::agree;
use crate::report::Bytes;

pub struct Host<'a> {
    pub world: &'a Comm<'a>,
    /// Those on this host.
    pub ranks: Comm<'a>,
}

impl<'a> Host<'a> {
    /// Finds the ranks on this host, and starts this one's share of threads.
    pub fn join(world: &'a Comm<'a>) -> Result<Self> {
        let host = Self { world, ranks: world.split_by_host()? };
        let share = host.share_of_cores()?;
        let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
        let threads = asked.filter(|&threads| threads > 0).unwrap_or(share);
        agree(world, rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build_global())?;
        Ok(host)
    }

    /// The launcher may have bound each rank to some cores, so the host's are those that any rank may use.
    fn share_of_cores(&self) -> Result<usize> {
        let usable = || thread::available_parallelism().map_or(1, usize::from);
        let own = sched_getaffinity(None).unwrap_or_default();
        let mut allowed: Vec<u8> = (0..CpuSet::MAX_CPU).map(|core| own.is_set(core).into()).collect();
        self.ranks.all_reduce_in_place(&mut allowed, Max)?;
        // A thread that may use them all is told how many the cgroup's quota leaves.
        let probe = thread::Builder::new().spawn(move || {
            let mut all = CpuSet::new();
            (0..allowed.len()).filter(|&core| allowed[core] > 0).for_each(|core| all.set(core));
            let _ = sched_setaffinity(None, &all);
            usable()
        });
        let cores = probe.ok().and_then(|probe| probe.join().ok()).unwrap_or_else(usable);
        Ok((cores / self.ranks.size()).clamp(1, usable()))
    }

    /// Fails on every rank unless each host has room for the `bytes` that each of its ranks gives.
    pub fn require_memory(&self, bytes: u64) -> Result<()> {
        let needed = self.ranks.all_reduce(bytes as f64, Sum)?;
        let check = || {
            let Some(available) = available_memory() else { return Ok(()) };
            ensure!(
                needed <= available as f64,
                "the plan is too large for memory: it needs {} on {}, for {} rank(s), and {} are available; \
                 slice it with a smaller --target-size, or use fewer ranks a host",
                Bytes(needed),
                rankwire::processor_name(),
                self.ranks.size(),
                Bytes(available as f64)
            );
            Ok(())
        };
        agree(self.world, check())
    }
}

/// What the kernel can spare, or the least limit of this process's cgroups if that is less.
fn available_memory() -> Option<u64> {
    let (system, groups) =
        (read_to_string("/proc/meminfo").ok()?, read_to_string("/proc/self/cgroup").unwrap_or_default());
    let spare = system.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.strip_suffix("kB"))?;
    let mut least = spare.trim().parse::<u64>().ok()?.saturating_mul(1024);
    for line in groups.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let limit = |group: &Path| read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
        least = Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit).fold(least, u64::min);
    }
    Some(least)
}
