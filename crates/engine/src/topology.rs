//! Process topologies: grids and graphs laid over a communicator. Ranks are never reordered.

mod balance;
mod cartesian;
mod distributed;
mod graph;

use std::sync::Arc;

use rankwire_transport::Transport;

pub use balance::dims_create;
pub use cartesian::{Cartesian, Dimension};
pub use distributed::{DistributedGraph, Edge, Neighbor};
pub use graph::Graph;

use crate::error::refuse;
use crate::{Access, CommId, Engine, Neighbors, Rank, Result};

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
pub(crate) struct Topology {
    layout: Layout,
    neighbors: Arc<Neighbors>,
}

impl<T: Transport> Engine<T> {
    /// Whom this process exchanges blocks with in a neighbourhood collective.
    #[inline]
    pub fn neighbors(&self, comm: CommId) -> Result<Arc<Neighbors>> {
        match &self.communicator(comm)?.topology {
            Some(topology) => Ok(Arc::clone(&topology.neighbors)),
            None => refuse!(Topology, "the communicator has no topology, so its ranks have no neighbours"),
        }
    }

    /// The communicator's topology, if it has one.
    pub fn layout(&self, comm: CommId) -> Result<Option<&Layout>> {
        Ok(self.communicator(comm)?.topology.as_ref().map(|topology| &topology.layout))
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

    fn size_for_topology(&self, comm: CommId) -> Result<u32> {
        if self.remote_size(comm)?.is_some() {
            refuse!(Comm, "an intercommunicator cannot have a topology");
        }
        self.size(comm)
    }

    fn arrange(&mut self, comm: CommId, layout: Layout) -> Result<CommId> {
        let rank = self.rank(comm)?;
        let neighbors = Arc::new(match &layout {
            Layout::Cartesian(grid) => grid.neighborhood(rank)?,
            Layout::Graph(graph) => graph.neighborhood(rank)?,
            Layout::Distributed(graph) => graph.neighborhood(),
        });
        self.communicator_mut(comm)?.topology = Some(Arc::new(Topology { layout, neighbors }));
        Ok(comm)
    }
}

impl Access {
    /// `MPI_Cart_create`. The ranks that do not fit in the grid get no communicator.
    pub fn create_cartesian(&mut self, comm: CommId, grid: Cartesian) -> Result<Option<CommId>> {
        self.arrange_first(comm, grid.size(), Layout::Cartesian(grid))
    }

    /// `MPI_Cart_sub`: the slice of the grid through this process, along the dimensions to `keep`.
    pub fn slice_cartesian(&mut self, comm: CommId, keep: &[bool]) -> Result<CommId> {
        let (slice, number) = self.cartesian(comm)?.slice(self.rank(comm)?, keep)?;
        let new = self.split(comm, Some(number), 0)?.expect("a member with a color gets a communicator");
        self.arrange(new, Layout::Cartesian(slice))
    }

    /// `MPI_Graph_create`. The ranks that are not nodes of the graph get no communicator.
    pub fn create_graph(&mut self, comm: CommId, graph: Graph) -> Result<Option<CommId>> {
        self.arrange_first(comm, graph.size(), Layout::Graph(graph))
    }

    fn arrange_first(&mut self, comm: CommId, nodes: u32, layout: Layout) -> Result<Option<CommId>> {
        let color = self.rank_in_topology(comm, nodes)?.map(|_| 0);
        self.split(comm, color, 0)?.map(|new| self.arrange(new, layout)).transpose()
    }
}

fn check_node(rank: Rank, nodes: u32) -> Result<()> {
    if rank.0 >= nodes {
        refuse!(Rank, "there is no rank {} in a topology of {nodes}", rank.0 as i32);
    }
    Ok(())
}
