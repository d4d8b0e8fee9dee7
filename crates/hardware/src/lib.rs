//! The map of a host: its sockets, NUMA nodes, caches, cores and hardware threads.
//!
//! The launcher reads the whole [`Machine`] to bind ranks. A rank reads only what its own [`Affinity`] lies in, and
//! tells the others of its host its [`Location`]. Tests describe a machine by its [`Shape`].
//!
//! A *processor* is a hardware thread, by the kernel's number.

mod affinity;
mod machine;
pub mod number_list;
mod shape;
mod sysfs;

pub use affinity::{Affinity, Location};
pub use machine::{Core, Machine};
pub use shape::Shape;

use serde::{Deserialize, Serialize};

/// A kind of part of a host, from the smallest to the largest as a rule. An L3 cache may also span NUMA nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Serialize, Deserialize)]
pub enum Level {
    /// A hardware thread.
    Thread,
    /// A physical core.
    Core,
    /// A first-level data cache.
    L1,
    /// A second-level cache.
    L2,
    /// A third-level cache.
    L3,
    /// A NUMA node.
    Numa,
    /// A socket, or package.
    Socket,
    /// The whole host.
    Host,
}

/// One core, cache, NUMA node or socket, or the whole host.
#[derive(Clone, Debug)]
pub struct Part {
    /// The kernel's number for a NUMA node, and the lowest processor of any other part.
    number: usize,
    /// In rising order. The host lists none, and holds all.
    processors: Vec<usize>,
}

impl Part {
    const HOST: Self = Self { number: 0, processors: Vec::new() };

    fn of(processors: Vec<usize>) -> Option<Self> {
        Some(Self { number: *processors.first()?, processors })
    }

    /// Whether `processor` is one of its own.
    pub fn holds(&self, processor: usize) -> bool {
        self.processors.is_empty() || self.processors.binary_search(&processor).is_ok()
    }
}
