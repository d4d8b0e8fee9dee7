//! The cores of this host that the job may use.

use rankwire_bootstrap::wire::kernel_identity;
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};

/// A kind of part of a host, from the smallest to the largest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Level {
    Thread,
    Core,
    L1,
    L2,
    L3,
    Numa,
    Socket,
    Host,
}

/// One physical core.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Core {
    /// Its hardware threads, by the kernel's numbers.
    pub processors: Vec<usize>,
    /// Its L1, L2 and L3 caches, each known by the first processor that shares it.
    pub caches: [usize; 3],
    pub numa: usize,
    pub socket: usize,
}

/// What a host offers. Hosts that are equal in this, such as containers, compete for the same cores.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Machine {
    pub kernel: [u8; 16],
    /// Within the affinity mask, those of one part together. Empty if the system will not say.
    pub cores: Vec<Core>,
    /// How many processors the affinity mask and the cgroup's quota allow.
    pub quota: u32,
}

impl Machine {
    /// This host. Its kernel, caches and NUMA nodes take longer to find than most jobs should wait, so only `in_full`.
    pub fn here(in_full: bool) -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let processors = (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor));
        Self {
            kernel: if in_full { kernel_identity() } else { [0; 16] },
            cores: read_cores("/sys/devices/system/cpu", processors, in_full),
            quota: std::thread::available_parallelism().map_or(1, |count| count.get() as u32),
        }
    }

    /// The processors of each part at `level`, in the order of the cores.
    pub fn parts(&self, level: Level) -> Vec<Vec<usize>> {
        let (mut parts, mut places) = (Vec::<Vec<usize>>::new(), HashMap::new());
        for core in &self.cores {
            for &processor in &core.processors {
                let key = match level {
                    Level::Thread => (0, processor),
                    Level::Core => (0, core.processors[0]),
                    Level::L1 => (core.socket, core.caches[0]),
                    Level::L2 => (core.socket, core.caches[1]),
                    Level::L3 => (core.socket, core.caches[2]),
                    Level::Numa => (0, core.numa),
                    Level::Socket => (0, core.socket),
                    Level::Host => (0, 0),
                };
                let place = *places.entry(key).or_insert(parts.len());
                parts.resize_with(parts.len().max(place + 1), Vec::new);
                parts[place].push(processor);
            }
        }
        parts
    }

    /// For each processor, the place among [`parts`](Self::parts) of the one that holds it.
    pub fn part_of(&self, level: Level) -> HashMap<usize, usize> {
        let parts = self.parts(level).into_iter().enumerate();
        parts.flat_map(|(place, part)| part.into_iter().map(move |processor| (processor, place))).collect()
    }

    pub fn processors(&self) -> impl Iterator<Item = usize> {
        self.cores.iter().flat_map(|core| core.processors.iter().copied())
    }

    /// This machine with only some of its processors.
    pub fn retaining(&self, keeps: impl Fn(usize) -> bool) -> Self {
        let mut machine = self.clone();
        machine.cores.iter_mut().for_each(|core| core.processors.retain(|&processor| keeps(processor)));
        machine.cores.retain(|core| !core.processors.is_empty());
        machine.quota = machine.quota.min(machine.processors().count() as u32);
        machine
    }
}

/// The cores of `processors`, as the kernel describes them in `root`. A missing L1 or L2 cache counts as the core's
/// own, and a missing L3 cache or NUMA node as the socket's.
fn read_cores(root: &str, processors: impl Iterator<Item = usize>, in_full: bool) -> Vec<Core> {
    let mut cores = BTreeMap::new();
    for processor in processors {
        let folder = format!("{root}/cpu{processor}");
        let first_number = |file: &str| {
            let text = std::fs::read_to_string(format!("{folder}/{file}"));
            text.ok()?.split([',', '-', '\n']).next()?.parse::<usize>().ok()
        };
        let first = first_number("topology/thread_siblings_list").unwrap_or(processor);
        let describe = || {
            let socket = first_number("topology/physical_package_id").unwrap_or(0);
            let mut core = Core { processors: Vec::new(), caches: [first, first, 0], numa: socket, socket };
            if in_full {
                core.numa = numa_node(&folder).unwrap_or(socket);
                for (index, level) in (0..).map_while(|it| Some((it, first_number(&format!("cache/index{it}/level"))?)))
                {
                    if let (1..=3, Some(first)) = (level, first_number(&format!("cache/index{index}/shared_cpu_list")))
                    {
                        core.caches[level - 1] = first;
                    }
                }
            }
            core
        };
        cores.entry(first).or_insert_with(describe).processors.push(processor);
    }
    let mut cores: Vec<Core> = cores.into_values().collect();
    cores.sort_by_key(|core| (core.socket, core.numa, core.caches[2], core.caches[1]));
    cores
}

fn numa_node(processor_folder: &str) -> Option<usize> {
    let mut entries = std::fs::read_dir(processor_folder).ok()?.flatten();
    entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Two sockets. Of C cores in all, core N has the processors N and N + C.
    pub fn described(cores_in_l3: usize, l3s_in_numa: usize, numas_in_socket: usize) -> Machine {
        let (in_numa, in_socket) = (cores_in_l3 * l3s_in_numa, cores_in_l3 * l3s_in_numa * numas_in_socket);
        let core = |core| Core {
            processors: vec![core, core + 2 * in_socket],
            caches: [core, core, core - core % cores_in_l3],
            numa: core / in_numa,
            socket: core / in_socket,
        };
        Machine { kernel: [0; 16], cores: (0..2 * in_socket).map(core).collect(), quota: 4 * in_socket as u32 }
    }

    /// Each socket has two NUMA nodes, each with one L3 cache of two cores.
    pub fn small() -> Machine {
        described(2, 1, 2)
    }

    #[test]
    fn the_kernel_s_files_give_the_parts_though_it_numbers_the_sockets_in_turn() {
        let root = tempfile::tempdir().unwrap();
        for processor in 0..16 {
            let (core, socket, cache) = (processor % 8, processor % 2, processor % 4);
            let siblings = format!("{core},{}", core + 8);
            let mut files = vec![
                ("topology/physical_package_id".to_owned(), socket.to_string()),
                ("topology/thread_siblings_list".to_owned(), siblings.clone()),
                (format!("node{socket}/cpulist"), String::new()),
            ];
            for (index, level) in [1, 1, 2, 3].into_iter().enumerate() {
                let sharers = if level == 3 { format!("{cache},{}", cache + 4) } else { siblings.clone() };
                files.push((format!("cache/index{index}/level"), level.to_string()));
                files.push((format!("cache/index{index}/shared_cpu_list"), sharers));
            }
            for (name, text) in files {
                let path = root.path().join(format!("cpu{processor}/{name}"));
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, text + "\n").unwrap();
            }
        }
        let cores = read_cores(root.path().to_str().unwrap(), 1..16, true);
        let machine = Machine { cores, ..Machine::default() };
        assert_eq!(machine.parts(Level::L3), [&[8, 4, 12][..], &[2, 10, 6, 14], &[1, 9, 5, 13], &[3, 11, 7, 15]]);
        assert_eq!(machine.parts(Level::L2), machine.parts(Level::Core));
        assert_eq!(machine.parts(Level::Numa), machine.parts(Level::Socket));
    }
}
