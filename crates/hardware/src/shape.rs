//! A regular machine that a test describes.

use std::str::FromStr;

use crate::{Core, Level, Machine, Part};

/// How many of each part the next larger one has. Of C cores in all, core N has the processors N, N + C and so on.
///
/// As text it is the five numbers in order: `2x1x12x4x2` is two sockets of twelve caches, with SMT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Shape {
    pub sockets: usize,
    pub numas_in_socket: usize,
    pub l3s_in_numa: usize,
    pub cores_in_l3: usize,
    pub threads_in_core: usize,
}

impl Shape {
    /// How many cores it has in all.
    pub fn cores(&self) -> usize {
        self.cores_in(Level::Host)
    }

    /// The processors of one core.
    pub fn processors_of(&self, core: usize) -> Vec<usize> {
        (0..self.threads_in_core).map(|thread| core + thread * self.cores()).collect()
    }

    /// The whole of it.
    pub fn machine(&self) -> Machine {
        let core = |core| Core {
            processors: self.processors_of(core),
            caches: [core, core, core - core % self.cores_in_l3],
            numa: core / self.cores_in(Level::Numa),
            socket: core / self.cores_in(Level::Socket),
        };
        let quota = (self.cores() * self.threads_in_core) as u32;
        Machine { kernel: [0; 16], cores: (0..self.cores()).map(core).collect(), quota }
    }

    pub(crate) fn part(&self, level: Level, processor: usize) -> Option<Part> {
        if level == Level::Thread {
            return Part::of(vec![processor]);
        }
        let (cores, core) = (self.cores_in(level), processor % self.cores());
        let first = core - core % cores;
        let mut processors: Vec<_> = (first..first + cores).flat_map(|core| self.processors_of(core)).collect();
        processors.sort_unstable();
        Some(Part { number: if level == Level::Numa { core / cores } else { first }, processors })
    }

    fn cores_in(&self, level: Level) -> usize {
        match level {
            Level::Thread | Level::Core | Level::L1 | Level::L2 => 1,
            Level::L3 => self.cores_in_l3,
            Level::Numa => self.l3s_in_numa * self.cores_in(Level::L3),
            Level::Socket => self.numas_in_socket * self.cores_in(Level::Numa),
            Level::Host => self.sockets * self.cores_in(Level::Socket),
        }
    }
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = |text: &str| text.trim().parse::<u8>().ok().filter(|&count| count > 0).map(usize::from);
        match text.split('x').map(count).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[sockets, numas_in_socket, l3s_in_numa, cores_in_l3, threads_in_core]) => {
                Ok(Self { sockets, numas_in_socket, l3s_in_numa, cores_in_l3, threads_in_core })
            }
            _ => Err(format!("{text:?} is not sockets, NUMA nodes, caches, cores and threads, such as 2x1x12x4x2")),
        }
    }
}
