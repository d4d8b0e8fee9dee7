//! Process topologies: grids and graphs laid over a communicator. Ranks are never reordered.

mod balance;
mod cartesian;
mod distributed;
mod graph;

use std::sync::Arc;

pub use balance::dims_create;
pub use cartesian::{Cartesian, Dimension};
pub use distributed::{DistributedGraph, Edge, Neighbor};
pub use graph::Graph;

use super::Communicators;
use crate::base::{CommId, Neighbors, Rank, Result, refuse};

/// How a communicator's ranks are arranged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// In a grid.
    Cartesian(Cartesian),
    /// In a graph that every rank knows whole.
    Graph(Graph),
    /// In a graph of which each rank knows its own edges.
    Distributed(DistributedGraph),
}

/// A layout, and this process's neighbours in it.
pub(super) struct Topology {
    layout: Layout,
    neighbors: Arc<Neighbors>,
}

impl Communicators {
    /// Whom this process exchanges blocks with in a neighbourhood collective.
    #[inline]
    pub fn neighbors(&self, comm: CommId) -> Result<Arc<Neighbors>> {
        match &self.get(comm)?.topology {
            Some(topology) => Ok(Arc::clone(&topology.neighbors)),
            None => refuse!(Topology, "the communicator has no topology, so its ranks have no neighbours"),
        }
    }

    /// The communicator's topology, if it has one.
    pub fn layout(&self, comm: CommId) -> Result<Option<&Layout>> {
        Ok(self.get(comm)?.topology.as_ref().map(|topology| &topology.layout))
    }

    /// The communicator's grid.
    pub fn cartesian(&self, comm: CommId) -> Result<&Cartesian> {
        match self.layout(comm)? {
            Some(Layout::Cartesian(grid)) => Ok(grid),
            _ => refuse!(Topology, "the communicator has no Cartesian topology"),
        }
    }

    /// The communicator's graph.
    pub fn graph(&self, comm: CommId) -> Result<&Graph> {
        match self.layout(comm)? {
            Some(Layout::Graph(graph)) => Ok(graph),
            _ => refuse!(Topology, "the communicator has no graph topology"),
        }
    }

    /// This process's part of the communicator's distributed graph.
    pub fn distributed_graph(&self, comm: CommId) -> Result<&DistributedGraph> {
        match self.layout(comm)? {
            Some(Layout::Distributed(graph)) => Ok(graph),
            _ => refuse!(Topology, "the communicator has no distributed graph topology"),
        }
    }

    /// `MPI_Cart_map` and `MPI_Graph_map`: this process's rank in a topology of `nodes` ranks, if it has one.
    pub fn rank_in_topology(&self, comm: CommId, nodes: u32) -> Result<Option<Rank>> {
        let size = self.size_for_topology(comm)?;
        if nodes > size {
            refuse!(Arg, "the topology needs {nodes} ranks, but the communicator has {size}");
        }
        Ok(Some(self.rank(comm)?).filter(|rank| rank.0 < nodes))
    }

    pub(crate) fn size_for_topology(&self, comm: CommId) -> Result<u32> {
        if self.remote_size(comm)?.is_some() {
            refuse!(Comm, "an intercommunicator cannot have a topology");
        }
        self.size(comm)
    }

    pub(crate) fn arrange(&mut self, comm: CommId, layout: Layout) -> Result<CommId> {
        let rank = self.rank(comm)?;
        let neighbors = Arc::new(match &layout {
            Layout::Cartesian(grid) => grid.neighborhood(rank)?,
            Layout::Graph(graph) => graph.neighborhood(rank)?,
            Layout::Distributed(graph) => graph.neighborhood(),
        });
        self.get_mut(comm)?.topology = Some(Arc::new(Topology { layout, neighbors }));
        Ok(comm)
    }
}

pub(crate) fn check_node(rank: Rank, nodes: u32) -> Result<()> {
    if rank.0 >= nodes {
        refuse!(Rank, "there is no rank {} in a topology of {nodes}", rank.0 as i32);
    }
    Ok(())
}
