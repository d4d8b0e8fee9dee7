//! The cores of a host that a job may use.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::Level;
use crate::sysfs::{self, Sysfs};

/// One physical core.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Core {
    /// Its hardware threads, by the kernel's numbers.
    pub processors: Vec<usize>,
    /// Its L1, L2 and L3 caches, each known by the first processor that shares it.
    pub caches: [usize; 3],
    /// The kernel's number for its NUMA node.
    pub numa: usize,
    /// The kernel's number for its socket.
    pub socket: usize,
}

/// What a host offers. Hosts that are equal in this, such as containers, compete for the same cores.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Machine {
    /// Tells running kernels apart.
    pub kernel: [u8; 16],
    /// Within the affinity mask, those of one part together. Empty if the system will not say.
    pub cores: Vec<Core>,
    /// How many processors the affinity mask and the cgroup's quota allow.
    pub quota: u32,
}

impl Machine {
    /// This host, which runs `kernel`.
    pub fn here(kernel: [u8; 16]) -> Self {
        Self { kernel, ..Self::read(true) }
    }

    /// This host without its caches and NUMA nodes, which take longer to find than most jobs should wait.
    pub fn cores_here() -> Self {
        Self::read(false)
    }

    fn read(in_full: bool) -> Self {
        Self {
            kernel: [0; 16],
            cores: read_cores(&Sysfs::here(), sysfs::allowed_processors(), in_full),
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

    /// All its processors, in the order of the cores.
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

/// The cores of `processors`. A missing L1 or L2 cache counts as the core's own, and a missing L3 cache or NUMA node as
/// the socket's.
fn read_cores(sysfs: &Sysfs, processors: impl IntoIterator<Item = usize>, in_full: bool) -> Vec<Core> {
    let mut cores = BTreeMap::new();
    for processor in processors {
        let number = |level| sysfs.part(level, processor).map(|part| part.number);
        let first = number(Level::Core).unwrap_or(processor);
        let describe = || {
            let socket = sysfs.socket_number(processor).unwrap_or(0);
            let or = |level, default| in_full.then(|| number(level)).flatten().unwrap_or(default);
            let caches = [or(Level::L1, first), or(Level::L2, first), or(Level::L3, 0)];
            Core { processors: Vec::new(), caches, numa: or(Level::Numa, socket), socket }
        };
        cores.entry(first).or_insert_with(describe).processors.push(processor);
    }
    let mut cores: Vec<Core> = cores.into_values().collect();
    cores.sort_by_key(|core| (core.socket, core.numa, core.caches[2], core.caches[1]));
    cores
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_s_files_give_the_parts_though_it_numbers_the_sockets_in_turn() {
        let (_root, sysfs) = sysfs::tests::written(true);
        let machine = Machine { cores: read_cores(&sysfs, 1..16, true), ..Machine::default() };
        assert_eq!(machine.parts(Level::L3), [&[8, 4, 12][..], &[2, 10, 6, 14], &[1, 9, 5, 13], &[3, 11, 7, 15]]);
        assert_eq!(machine.parts(Level::L2), machine.parts(Level::Core));
        assert_eq!(machine.parts(Level::Numa), machine.parts(Level::Socket));
    }
}
