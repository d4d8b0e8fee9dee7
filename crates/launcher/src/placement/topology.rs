//! The cores of this host that the job may use.

use rankwire_bootstrap::wire::kernel_identity;
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A part of a host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Level {
    Core,
    Numa,
    Socket,
}

/// One physical core.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Core {
    /// Its hardware threads.
    pub processors: Vec<usize>,
    pub numa: usize,
    pub socket: usize,
}

impl Core {
    /// Which part at `level` it belongs to.
    pub fn part(&self, level: Level) -> Option<usize> {
        match level {
            Level::Core => self.processors.first().copied(),
            Level::Numa => Some(self.numa),
            Level::Socket => Some(self.socket),
        }
    }
}

/// What a host offers. Hosts that are equal in this, such as containers, compete for the same cores.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Machine {
    pub kernel: [u8; 16],
    /// Within the affinity mask, those of one socket together. Empty if the system will not say.
    pub cores: Vec<Core>,
    /// How many processors the affinity mask and the cgroup's quota allow.
    pub quota: u32,
}

impl Machine {
    /// This host. Its kernel and NUMA nodes take longer to find than most jobs should wait, so only `in_full`.
    pub fn here(in_full: bool) -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let mut cores = BTreeMap::new();
        for processor in (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor)) {
            let folder = format!("/sys/devices/system/cpu/cpu{processor}");
            let first_number = |file: &str| {
                let text = std::fs::read_to_string(format!("{folder}/topology/{file}"));
                text.ok()?.split([',', '-', '\n']).next()?.parse::<usize>().ok()
            };
            let socket = first_number("physical_package_id").unwrap_or(0);
            let core = cores.entry((socket, first_number("thread_siblings_list").unwrap_or(processor)));
            let numa = || if in_full { numa_node(&folder).unwrap_or(socket) } else { socket };
            core.or_insert_with(|| Core { processors: Vec::new(), numa: numa(), socket }).processors.push(processor);
        }
        Self {
            kernel: if in_full { kernel_identity() } else { [0; 16] },
            cores: cores.into_values().collect(),
            quota: std::thread::available_parallelism().map_or(1, |count| count.get() as u32),
        }
    }

    /// How many ranks can each have a core.
    pub fn capacity(&self) -> u32 {
        self.quota.min(self.cores.len() as u32).max(1)
    }

    /// The parts that it has at `level`.
    pub fn parts(&self, level: Level) -> Vec<usize> {
        self.cores.iter().filter_map(|core| core.part(level)).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn numa_node(processor_folder: &str) -> Option<usize> {
    let mut entries = std::fs::read_dir(processor_folder).ok()?.flatten();
    entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}
