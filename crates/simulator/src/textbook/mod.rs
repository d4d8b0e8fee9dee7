//! The best textbook algorithm for each collective, flat or in two levels, under the simulator's costs.
//!
//! The algorithms are those of Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
//! MPICH" (2005), with pipelined trees. They use only messages. Each is given the best radix for each level of the
//! cluster, the best segment, and the best order of its rounds.

mod algorithms;

pub use algorithms::Ranks;

use crate::costs::{COPY, Cluster, REDUCE};
use crate::{Case, Kind};

/// What the ranks agree on for a new communicator, and what each tells the others in a split.
const CONTEXT_BYTES: f64 = 8.0;
const COLOR_AND_KEY_BYTES: f64 = 8.0;
const COUNT_BYTES: f64 = 8.0;

/// An algorithm and its time.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// Its name.
    pub algorithm: &'static str,
    /// Its time.
    pub nanoseconds: f64,
}

fn fastest(candidates: impl IntoIterator<Item = (&'static str, f64)>) -> Estimate {
    let (algorithm, nanoseconds) = candidates.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is one");
    Estimate { algorithm, nanoseconds }
}

fn best_segment(bytes: f64, time: impl Fn(f64) -> f64) -> f64 {
    let segments = (8..=20).map(|power| f64::from(1 << power)).filter(|&segment| segment < bytes);
    segments.map(time).fold(f64::INFINITY, f64::min)
}

/// The best algorithm that takes no notice of hosts.
fn flat(ranks: &Ranks, kind: Kind, bytes: f64) -> Estimate {
    let (size, time) = (ranks.size(), |kind, bytes| flat(ranks, kind, bytes).nanoseconds);
    match kind {
        Kind::Bcast => fastest([
            ("k-nomial tree", ranks.tree_down(bytes)),
            ("scatter, allgather", ranks.tree_scatter(bytes / size) + time(Kind::Allgather, bytes / size)),
            ("pipelined tree", best_segment(bytes, |segment| ranks.pipelined_down(bytes, segment))),
            ("pipelined chain", best_segment(bytes, |segment| ranks.pipelined_chain(bytes, segment, 0.0))),
        ]),
        Kind::Reduce => fastest([
            ("k-nomial tree", ranks.tree_up(bytes, REDUCE)),
            ("Rabenseifner", time(Kind::ReduceScatter, bytes / size) + ranks.tree_gather(bytes / size)),
            ("pipelined tree", best_segment(bytes, |segment| ranks.pipelined_up(bytes, segment, REDUCE))),
            ("pipelined chain", best_segment(bytes, |segment| ranks.pipelined_chain(bytes, segment, REDUCE))),
        ]),
        Kind::Barrier | Kind::Allreduce => fastest([
            ("recursive doubling", ranks.doubling(bytes, REDUCE)),
            ("Rabenseifner", ranks.halving(bytes, REDUCE) + ranks.halving(bytes, 0.0)),
            ("ring", ranks.ring(bytes / size, REDUCE) + ranks.ring(bytes / size, 0.0)),
            ("reduce, broadcast", time(Kind::Reduce, bytes) + time(Kind::Bcast, bytes)),
        ]),
        Kind::Scan => fastest([
            ("recursive doubling", ranks.clone().with_radices(&[2]).doubling(bytes, REDUCE)),
            ("pipelined chain", best_segment(bytes, |segment| ranks.pipelined_chain(bytes, segment, REDUCE))),
        ]),
        Kind::Gather => fastest([("k-nomial tree", ranks.tree_gather(bytes)), ("linear", ranks.linear_gather(bytes))]),
        Kind::Scatter => {
            fastest([("k-nomial tree", ranks.tree_scatter(bytes)), ("linear", ranks.linear_scatter(bytes))])
        }
        // Only the root knows the counts, so a tree must pass them first.
        Kind::Gatherv => fastest([
            ("counts, tree", ranks.tree_gather(COUNT_BYTES) + ranks.tree_gather(bytes)),
            ("linear", ranks.linear_gather(bytes)),
        ]),
        Kind::Scatterv => fastest([
            ("counts, tree", ranks.tree_scatter(COUNT_BYTES) + ranks.tree_scatter(bytes)),
            ("linear", ranks.linear_scatter(bytes)),
        ]),
        Kind::Allgather | Kind::Allgatherv => {
            fastest([("recursive doubling", ranks.halving(bytes * size, 0.0)), ("ring", ranks.ring(bytes, 0.0))])
        }
        Kind::ReduceScatter => {
            fastest([("recursive halving", ranks.halving(bytes * size, REDUCE)), ("ring", ranks.ring(bytes, REDUCE))])
        }
        Kind::Alltoall => fastest([("Bruck", ranks.bruck(bytes)), ("pairwise", ranks.pairwise(bytes))]),
        Kind::Dup | Kind::Split => unreachable!("they consist of other collectives"),
    }
}

/// The best algorithms inside the hosts and between their leaders, one after the other.
fn two_levels(cluster: Cluster, kind: Kind, bytes: f64) -> f64 {
    let (host, leaders) = (Ranks::of_host(cluster), Ranks::leaders(cluster));
    let inside = |kind, bytes| flat(&host, kind, bytes).nanoseconds;
    let between = |bytes| flat(&leaders, kind, bytes).nanoseconds;
    let (of_host, of_all) = (bytes * host.size(), bytes * cluster.ranks() as f64);
    match kind {
        Kind::Bcast | Kind::Reduce => inside(kind, bytes) + between(bytes),
        Kind::Barrier | Kind::Allreduce => inside(Kind::Reduce, bytes) + between(bytes) + inside(Kind::Bcast, bytes),
        Kind::Scan => inside(kind, bytes) + between(bytes) + inside(Kind::Bcast, bytes) + bytes * REDUCE,
        Kind::Gather | Kind::Scatter | Kind::Gatherv | Kind::Scatterv => inside(kind, bytes) + between(of_host),
        Kind::Allgather | Kind::Allgatherv => {
            inside(Kind::Gather, bytes) + between(of_host) + inside(Kind::Bcast, of_all)
        }
        Kind::ReduceScatter => inside(Kind::Reduce, of_all) + between(of_host) + inside(Kind::Scatter, bytes),
        Kind::Alltoall => {
            let sorting = 2.0 * of_all * host.size() * COPY;
            inside(Kind::Gather, of_all) + sorting + between(of_host * host.size()) + inside(Kind::Scatter, of_all)
        }
        Kind::Dup | Kind::Split => unreachable!("they consist of other collectives"),
    }
}

/// The best algorithm for a case, on a cluster of several hosts that have several ranks each.
pub fn best(cluster: Cluster, case: Case) -> Estimate {
    let of = |kind, bytes| {
        let Estimate { algorithm, nanoseconds } = flat(&Ranks::all(cluster), kind, bytes);
        fastest([(algorithm, nanoseconds), ("two levels", two_levels(cluster, kind, bytes))])
    };
    let agreement = of(Kind::Allreduce, CONTEXT_BYTES).nanoseconds;
    match case.kind {
        Kind::Dup => Estimate { algorithm: "allreduce", nanoseconds: agreement },
        Kind::Split => Estimate {
            algorithm: "allgather, allreduce",
            nanoseconds: of(Kind::Allgather, COLOR_AND_KEY_BYTES).nanoseconds + agreement,
        },
        kind => of(kind, case.bytes as f64),
    }
}
