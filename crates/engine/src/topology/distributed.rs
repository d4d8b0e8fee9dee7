//! Graphs of which each rank knows only its own edges.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, IntoBytes};

use super::{Layout, check_node};
use crate::owned::Owned;
use crate::{Access, Blocks, Collective, CommId, Neighbors, Operands, Rank, Result};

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

/// An edge on its way to its ends: source, destination and weight.
type PackedEdge = [U32; 3];

impl Access {
    /// `MPI_Dist_graph_create_adjacent`: each rank gives its own edges.
    pub fn create_adjacent_graph(&mut self, comm: CommId, graph: DistributedGraph) -> Result<CommId> {
        let size = self.size_for_topology(comm)?;
        graph.sources.iter().chain(&graph.destinations).try_for_each(|neighbor| check_node(neighbor.rank, size))?;
        let new = self.duplicate(comm)?;
        self.arrange(new, Layout::Distributed(graph))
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
        let receive: Vec<usize> = unpack::<U64>(&lengths).into_iter().map(|bytes| bytes.get() as usize).collect();

        let sent = outgoing.iter().map(|edges| Owned::of_bytes(edges.as_bytes())).collect::<Result<Vec<_>>>()?;
        let received = receive.iter().map(|&bytes| Owned::new(bytes)).collect::<Result<Vec<_>>>()?;
        let blocks = |side: &[Owned]| Blocks::Many(side.iter().map(Owned::buffer).collect());
        let operands = Operands { send: blocks(&sent), receive: blocks(&received), reduction: None };
        self.collective(comm, &Collective::Alltoallv { send, receive, in_place: false }, operands)?;
        Ok(received.iter().flat_map(unpack).collect())
    }
}

fn unpack<T: FromBytes>(bytes: &Owned) -> Vec<T> {
    bytes.buffer().to_vec().chunks(size_of::<T>()).filter_map(|one| T::read_from_bytes(one).ok()).collect()
}
