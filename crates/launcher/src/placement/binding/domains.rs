//! Intel MPI's pinning: a host is cut into *domains*, which are put in an order, and each rank takes the next.

use crate::placement::binding::mapping::in_turns;
use crate::placement::binding::{in_turn, share};
use anyhow::{Result, ensure};
use rankwire_hardware::{Level, Machine};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Domains {
    /// Only the first processor of each such part is used. That processor is a *cell*.
    pub cell: Level,
    pub shape: Shape,
    pub order: Order,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    /// As many domains as ranks.
    Shares,
    Part(Level),
    /// So many cells, which follow each other in this order.
    Cells(u32, Order),
    /// By the kernel's numbers. Those that the job may not use are left out.
    Listed(Vec<Vec<usize>>),
    /// Single cells, in runs of `grain`. Each run is `shift` runs after the last, and the first is at `offset`.
    Strided {
        grain: Amount,
        shift: Amount,
        offset: Amount,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Amount {
    Number(u32),
    /// As much as makes one such part.
    Part(Level),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Each socket gets its share of the ranks, on neighbouring domains.
    Bunch,
    Compact,
    /// Each domain shares as little as it can with the one before.
    Scatter,
    /// The unused domains lie evenly between the used ones.
    Spread,
    /// By the kernel's numbers.
    Range,
}

type Domain = Vec<usize>;

impl Domains {
    /// One processor for each rank, in the kernel's order.
    pub const EACH_PROCESSOR: Self =
        Self { cell: Level::Thread, shape: Shape::Part(Level::Thread), order: Order::Range };

    pub(super) fn bind(&self, machine: &Machine, ranks: usize) -> Result<Vec<Domain>> {
        let cells: Vec<usize> = machine.parts(self.cell).iter().map(|part| part[0]).collect();
        let machine = &machine.retaining(|processor| cells.contains(&processor));
        let domains = match self.shape {
            Shape::Shares if ranks > cells.len() => return Ok(vec![Vec::new(); ranks]),
            Shape::Shares => shares(machine, ranks),
            Shape::Part(level) => machine.parts(level),
            Shape::Cells(size, layout) => cut(machine, size as usize, layout),
            Shape::Strided { grain, shift, offset } => strided(machine, grain, shift, offset),
            Shape::Listed(ref listed) => {
                let usable = |domain: &Domain| domain.iter().copied().filter(|it| cells.contains(it)).collect();
                listed.iter().map(usable).filter(|domain: &Domain| !domain.is_empty()).collect()
            }
        };
        ensure!(!domains.is_empty(), "the job may use none of the processors that the I_MPI_PIN variables list");
        Ok(in_turn(&self.order.arrange(domains, machine, ranks), ranks))
    }
}

impl Order {
    fn arrange(self, mut domains: Vec<Domain>, machine: &Machine, ranks: usize) -> Vec<Domain> {
        match self {
            Self::Bunch if ranks < domains.len() => {
                return by_socket(&domains, machine, ranks)
                    .into_iter()
                    .flat_map(|(own, ranks)| own[..ranks].to_vec())
                    .collect();
            }
            Self::Spread if ranks < domains.len() => {
                return domains.iter().step_by(domains.len() / ranks).cloned().collect();
            }
            Self::Bunch | Self::Spread | Self::Compact => {}
            Self::Range => domains.sort_by_key(|domain| domain.iter().min().copied()),
            Self::Scatter => {
                // From the inside out: within each part, the parts of the level below take turns.
                let levels = [Level::Core, Level::L2, Level::L3, Level::Numa, Level::Socket, Level::Host];
                for [inner, outer] in levels.array_windows().map(|pair| pair.map(|level| machine.part_of(level))) {
                    let parts = domains.chunk_by(|one, next| outer[&one[0]] == outer[&next[0]]);
                    domains = parts.flat_map(|part| in_turns(part.to_vec(), |it| inner[&it[0]], |_| 1)).collect();
                }
            }
        }
        domains
    }
}

/// The domains of each socket, with how many of `ranks` fall to it.
fn by_socket<'a>(domains: &'a [Domain], machine: &Machine, ranks: usize) -> Vec<(&'a [Domain], usize)> {
    let (socket_of, mut before) = (machine.part_of(Level::Socket), 0);
    let ranks_in = |first_domains: usize| (first_domains * ranks).div_ceil(domains.len());
    let with_ranks = |own: &'a [Domain]| {
        before += own.len();
        (own, ranks_in(before) - ranks_in(before - own.len()))
    };
    domains.chunk_by(|one, next| socket_of[&one[0]] == socket_of[&next[0]]).map(with_ranks).collect()
}

/// Whole cores while there are enough, and no domain in two sockets unless a socket would be idle.
fn shares(machine: &Machine, ranks: usize) -> Vec<Domain> {
    let cpus = machine.parts(if ranks <= machine.cores.len() { Level::Core } else { Level::Thread });
    let mut sockets = by_socket(&cpus, machine, ranks);
    if sockets.iter().any(|socket| socket.1 == 0) {
        sockets = vec![(&cpus, ranks)];
    }
    sockets.into_iter().flat_map(|(cpus, ranks)| (0..ranks).map(move |place| share(cpus, place, ranks))).collect()
}

/// Domains of `size` cells. Compact ones keep to one socket if they fit.
fn cut(machine: &Machine, size: usize, layout: Order) -> Vec<Domain> {
    let cells = machine.parts(Level::Thread);
    let (size, sockets) = (size.min(cells.len()), machine.parts(Level::Socket));
    let runs = match layout {
        Order::Compact if sockets.iter().all(|socket| socket.len() >= size) => sockets,
        _ => vec![layout.arrange(cells, machine, usize::MAX).concat()],
    };
    runs.iter().flat_map(|run| run.chunks_exact(size).map(<[usize]>::to_vec)).collect()
}

fn strided(machine: &Machine, grain: Amount, shift: Amount, offset: Amount) -> Vec<Domain> {
    let count = |amount, unit: usize| match amount {
        Amount::Number(number) => number as usize,
        Amount::Part(level) => machine.parts(level)[0].len() / unit,
    };
    let (cells, grain) = (machine.parts(Level::Thread), count(grain, 1).max(1));
    let runs: Vec<&[Domain]> = cells.chunks(grain).collect();
    let (shift, offset) = (count(shift, grain).clamp(1, runs.len()), count(offset, grain));
    let order = (0..shift).flat_map(|first| (first..runs.len()).step_by(shift));
    order.flat_map(|run| runs[(run + offset) % runs.len()].to_vec()).collect()
}
