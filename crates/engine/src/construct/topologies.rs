//! Makes communicators with a topology.

use zerocopy::IntoBytes;
use zerocopy::little_endian::{U32, U64};

use super::Constructs;
use crate::base::{Blocks, Collective, CommId, Operands, Owned, Rank, Result};
use crate::collective::unpack;
use crate::comm::topology::{Cartesian, DistributedGraph, Edge, Graph, Layout, Neighbor, check_node};
use crate::wait::Caller;

/// An edge on its way to its ends: source, destination and weight.
type PackedEdge = [U32; 3];

impl<H: Constructs> Caller<H> {
    /// `MPI_Cart_create`. The ranks that do not fit in the grid get no communicator.
    pub fn create_cartesian(&mut self, comm: CommId, grid: Cartesian) -> Result<Option<CommId>> {
        self.arrange_first(comm, grid.size(), Layout::Cartesian(grid))
    }

    /// `MPI_Cart_sub`: the slice of the grid through this process, along the dimensions to `keep`.
    pub fn slice_cartesian(&mut self, comm: CommId, keep: &[bool]) -> Result<CommId> {
        let (slice, number) = self.cartesian(comm)?.slice(self.rank(comm)?, keep)?;
        let new = self.split(comm, Some(number), 0)?.expect("a member with a color gets a communicator");
        self.comms.arrange(new, Layout::Cartesian(slice))
    }

    /// `MPI_Graph_create`. The ranks that are not nodes of the graph get no communicator.
    pub fn create_graph(&mut self, comm: CommId, graph: Graph) -> Result<Option<CommId>> {
        self.arrange_first(comm, graph.size(), Layout::Graph(graph))
    }

    fn arrange_first(&mut self, comm: CommId, nodes: u32, layout: Layout) -> Result<Option<CommId>> {
        let color = self.rank_in_topology(comm, nodes)?.map(|_| 0);
        self.split(comm, color, 0)?.map(|new| self.comms.arrange(new, layout)).transpose()
    }

    /// `MPI_Dist_graph_create_adjacent`: each rank gives its own edges.
    pub fn create_adjacent_graph(&mut self, comm: CommId, graph: DistributedGraph) -> Result<CommId> {
        let size = self.size_for_topology(comm)?;
        graph.sources.iter().chain(&graph.destinations).try_for_each(|neighbor| check_node(neighbor.rank, size))?;
        let new = self.duplicate(comm)?;
        self.comms.arrange(new, Layout::Distributed(graph))
    }

    /// `MPI_Dist_graph_create`: any rank may give any edge. A rank's neighbours are in the order of the ranks that
    /// gave them and then in the order given, so both ends agree on the order of repeated edges.
    pub fn create_distributed_graph(&mut self, comm: CommId, edges: &[Edge], weighted: bool) -> Result<CommId> {
        let (size, me) = (self.size_for_topology(comm)?, self.rank(comm)?);
        let mut outgoing: Vec<Vec<PackedEdge>> = vec![Vec::new(); size as usize];
        for &Edge { source, destination, weight } in edges {
            for end in std::iter::once(source).chain((destination != source).then_some(destination)) {
                check_node(end, size)?;
                outgoing[end.0 as usize].push([source.0, destination.0, weight].map(U32::new));
            }
        }
        let mut graph = DistributedGraph { weighted, ..DistributedGraph::default() };
        for edge in self.deliver(comm, &outgoing)? {
            let [source, destination, weight] = edge.map(U32::get);
            if source == me.0 {
                graph.destinations.push(Neighbor { rank: Rank(destination), weight });
            }
            if destination == me.0 {
                graph.sources.push(Neighbor { rank: Rank(source), weight });
            }
        }
        self.create_adjacent_graph(comm, graph)
    }

    /// Sends each rank its list, and returns what all have sent here.
    fn deliver(&mut self, comm: CommId, outgoing: &[Vec<PackedEdge>]) -> Result<Vec<PackedEdge>> {
        let send: Vec<usize> = outgoing.iter().map(|edges| edges.as_bytes().len()).collect();
        let lengths: Vec<U64> = send.iter().map(|&bytes| U64::new(bytes as u64)).collect();
        let lengths = Owned::of_bytes(lengths.as_bytes())?;
        let alltoall = Collective::Alltoall { send: size_of::<U64>(), receive: size_of::<U64>(), in_place: true };
        self.collective(comm, &alltoall, Operands { receive: Blocks::One(lengths.buffer()), ..Operands::default() })?;
        let receive: Vec<usize> =
            unpack::<U64>(&lengths.to_vec()).into_iter().map(|bytes| bytes.get() as usize).collect();

        let sent = outgoing.iter().map(|edges| Owned::of_bytes(edges.as_bytes())).collect::<Result<Vec<_>>>()?;
        let received = receive.iter().map(|&bytes| Owned::new(bytes)).collect::<Result<Vec<_>>>()?;
        let blocks = |side: &[Owned]| Blocks::Many(side.iter().map(Owned::buffer).collect());
        let operands = Operands { send: blocks(&sent), receive: blocks(&received), reduction: None };
        self.collective(comm, &Collective::Alltoallv { send, receive, in_place: false }, operands)?;
        Ok(received.iter().flat_map(|edges| unpack(&edges.to_vec())).collect())
    }
}
