//! Grids and graphs laid over a communicator. Ranks are never reordered.

use rankwire_engine::Rank;
use rankwire_engine::topology::{self as engine, Dimension, DistributedGraph, Edge, Graph, Neighbor};

use crate::collective::pattern::neighbors;
use crate::error::refuse;
use crate::message::address::{number, rank, ranks};
use crate::{Comm, Result};

fn narrow(value: usize) -> Result<u32> {
    match i32::try_from(value) {
        Ok(value) => Ok(value as u32),
        Err(_) => refuse!(Topology, "{value} is past a topology's limit of {}", i32::MAX),
    }
}

/// Replaces the zeros in `sizes`, as evenly as can be and largest first, so that the product of all is `ranks`.
pub fn dims_create(ranks: usize, sizes: &mut [usize]) -> Result<()> {
    let mut chosen = sizes.iter().map(|&size| narrow(size)).collect::<Result<Vec<_>>>()?;
    engine::dims_create(narrow(ranks)?, &mut chosen)?;
    sizes.iter_mut().zip(chosen).for_each(|(size, chosen)| *size = chosen as usize);
    Ok(())
}

/// A communicator's grid, in which the last coordinate runs fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cartesian {
    grid: engine::Cartesian,
    me: Rank,
}

impl Cartesian {
    /// How many ranks lie along each axis.
    pub fn sizes(&self) -> Vec<usize> {
        self.grid.dimensions().iter().map(|axis| axis.size as usize).collect()
    }

    /// Whether the ends of each axis are joined.
    pub fn periodic(&self) -> Vec<bool> {
        self.grid.dimensions().iter().map(|axis| axis.periodic).collect()
    }

    /// Where a rank is.
    pub fn coordinates(&self, of: usize) -> Result<Vec<usize>> {
        Ok(self.grid.coordinates(rank(of)?)?.map(|coordinate| coordinate as usize).collect())
    }

    /// Who is at `coordinates`, which wrap round on periodic axes.
    pub fn rank_at(&self, coordinates: &[isize]) -> Result<usize> {
        let coordinates = coordinates.iter().map(|&coordinate| offset(coordinate)).collect::<Result<Vec<_>>>()?;
        Ok(number(self.grid.rank(&coordinates)?))
    }

    /// The caller's source and destination when all move `distance` along `axis`. `None`, the null rank, is past
    /// the edge.
    pub fn shift(&self, axis: usize, distance: isize) -> Result<(Option<usize>, Option<usize>)> {
        let (source, destination) = self.grid.shift(self.me, axis, offset(distance)?)?;
        Ok((source.map(number), destination.map(number)))
    }
}

fn offset(value: isize) -> Result<i32> {
    Ok(narrow(value.unsigned_abs())? as i32 * value.signum() as i32)
}

impl Comm<'_> {
    /// A communicator laid out as a grid with these axes. The ranks that do not fit in it get none.
    pub fn create_cartesian(&self, sizes: &[usize], periodic: &[bool]) -> Result<Option<Self>> {
        if sizes.len() != periodic.len() {
            refuse!(Topology, "there are {} sizes but {} flags for being periodic", sizes.len(), periodic.len());
        }
        let axes = sizes.iter().zip(periodic).map(|(&size, &periodic)| Ok(Dimension { size: narrow(size)?, periodic }));
        let grid = engine::Cartesian::new(axes.collect::<Result<Vec<_>>>()?)?;
        let id = self.engine()?.create_cartesian(self.id, grid)?;
        self.adopt(id)
    }

    /// Its grid.
    pub fn cartesian(&self) -> Result<Cartesian> {
        Ok(Cartesian { grid: self.engine()?.cartesian(self.id)?.clone(), me: rank(self.rank())? })
    }

    /// The slice of its grid through the caller, along the axes to `keep`.
    pub fn slice_cartesian(&self, keep: &[bool]) -> Result<Self> {
        let id = self.engine()?.slice_cartesian(self.id, keep)?;
        self.derive(id)
    }

    /// A communicator laid out as a graph, given by all ranks as the neighbours of each. The ranks that are not in
    /// it get none.
    pub fn create_graph(&self, neighbors: &[Vec<usize>]) -> Result<Option<Self>> {
        let ends = neighbors.iter().scan(0, |end, list| {
            *end += list.len();
            Some(narrow(*end))
        });
        let graph = Graph::new(ends.collect::<Result<_>>()?, ranks(neighbors.iter().flatten().copied())?)?;
        let id = self.engine()?.create_graph(self.id, graph)?;
        self.adopt(id)
    }

    /// The neighbours of each rank, as given to [`create_graph`](Self::create_graph).
    pub fn graph(&self) -> Result<Vec<Vec<usize>>> {
        let engine = self.engine()?;
        let graph = engine.graph(self.id)?;
        (0..graph.size()).map(|node| Ok(graph.neighbors(Rank(node))?.iter().copied().map(number).collect())).collect()
    }

    /// A communicator laid out as a directed graph, of which each rank gives its own edges.
    pub fn create_adjacent_graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        let [sources, destinations] = [sources, destinations].map(|side| side.iter().map(|&end| (end, 0)));
        self.adjacent_graph(sources, destinations, false)
    }

    /// Like [`create_adjacent_graph`](Self::create_adjacent_graph), with each neighbour as (rank, weight).
    pub fn create_weighted_adjacent_graph(
        &self,
        sources: &[(usize, usize)],
        destinations: &[(usize, usize)],
    ) -> Result<Self> {
        self.adjacent_graph(sources.iter().copied(), destinations.iter().copied(), true)
    }

    fn adjacent_graph<I: Iterator<Item = (usize, usize)>>(&self, from: I, to: I, weighted: bool) -> Result<Self> {
        let neighbor = |(end, weight)| Ok(Neighbor { rank: rank(end)?, weight: narrow(weight)? });
        let [sources, destinations] = [from, to].map(|side| side.map(neighbor).collect::<Result<Vec<_>>>());
        let graph = DistributedGraph { sources: sources?, destinations: destinations?, weighted };
        let id = self.engine()?.create_adjacent_graph(self.id, graph)?;
        self.derive(id)
    }

    /// A communicator laid out as a directed graph, of which any rank may give any edge, as (source, destination).
    pub fn create_distributed_graph(&self, edges: &[(usize, usize)]) -> Result<Self> {
        self.distributed_graph(edges.iter().map(|&(from, to)| (from, to, 0)), false)
    }

    /// Like [`create_distributed_graph`](Self::create_distributed_graph), with each edge as (source, destination,
    /// weight).
    pub fn create_weighted_distributed_graph(&self, edges: &[(usize, usize, usize)]) -> Result<Self> {
        self.distributed_graph(edges.iter().copied(), true)
    }

    fn distributed_graph(&self, edges: impl Iterator<Item = (usize, usize, usize)>, weighted: bool) -> Result<Self> {
        let edge =
            |(from, to, weight)| Ok(Edge { source: rank(from)?, destination: rank(to)?, weight: narrow(weight)? });
        let edges = edges.map(edge).collect::<Result<Vec<_>>>()?;
        let id = self.engine()?.create_distributed_graph(self.id, &edges, weighted)?;
        self.derive(id)
    }

    /// The weights of a directed graph's edges from its [`sources`](Self::sources) and to its
    /// [`destinations`](Self::destinations), in their order, if it was made with weights.
    pub fn weights(&self) -> Result<Option<(Vec<usize>, Vec<usize>)>> {
        let engine = self.engine()?;
        let DistributedGraph { sources, destinations, weighted } = engine.distributed_graph(self.id)?;
        let weights = |side: &[Neighbor]| side.iter().map(|neighbor| neighbor.weight as usize).collect();
        Ok(weighted.then(|| (weights(sources), weights(destinations))))
    }

    /// Who fills each block of a neighbourhood collective. On a grid these are the lower and the upper neighbour on
    /// each axis, with `None` past the edge.
    pub fn sources(&self) -> Result<Vec<Option<usize>>> {
        Ok(neighbors(self)?.sources.iter().map(|source| source.map(Rank).map(number)).collect())
    }

    /// Who gets each block of a neighbourhood collective. See [`sources`](Self::sources).
    pub fn destinations(&self) -> Result<Vec<Option<usize>>> {
        Ok(neighbors(self)?.destinations.iter().map(|destination| destination.map(Rank).map(number)).collect())
    }
}
