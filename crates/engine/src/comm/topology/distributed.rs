//! Graphs of which each rank knows only its own edges.

use crate::base::{Neighbors, Rank};

/// The far end of one of a rank's edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbor {
    /// Who is there.
    pub rank: Rank,
    /// It means nothing in an unweighted graph.
    pub weight: u32,
}

/// An edge between any two ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// Who sends along it.
    pub source: Rank,
    /// Who receives.
    pub destination: Rank,
    /// It means nothing in an unweighted graph.
    pub weight: u32,
}

/// One rank's part of a directed graph. An edge may repeat, or join a rank to itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DistributedGraph {
    /// The edges that arrive.
    pub sources: Vec<Neighbor>,
    /// The edges that leave.
    pub destinations: Vec<Neighbor>,
    /// Whether the weights count.
    pub weighted: bool,
}

impl DistributedGraph {
    pub(super) fn neighborhood(&self) -> Neighbors {
        let ranks = |side: &[Neighbor]| side.iter().map(|neighbor| Some(neighbor.rank.0)).collect();
        Neighbors { sources: ranks(&self.sources), destinations: ranks(&self.destinations), cartesian: false }
    }
}
