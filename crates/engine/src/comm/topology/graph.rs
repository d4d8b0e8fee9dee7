//! Graphs that every rank knows whole.

use super::check_node;
use crate::base::refuse;
use crate::base::{Neighbors, Rank, Result};

/// The neighbours of every rank. An edge may repeat, or join a rank to itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    ends: Vec<u32>,
    edges: Vec<Rank>,
}

impl Graph {
    /// `edges` lists the neighbours of each rank in turn, and `ends` says where each rank's list ends.
    pub fn new(ends: Vec<u32>, edges: Vec<Rank>) -> Result<Self> {
        let (mut start, nodes, given) = (0, ends.len(), edges.len());
        for (node, &end) in ends.iter().enumerate() {
            if end < start {
                refuse!(Arg, "the edges of node {node} end at index {end}, before they start at {start}");
            }
            start = end;
        }
        if start as usize != given {
            refuse!(Arg, "the index counts {start} edges, but {given} were given");
        }
        if let Some((edge, &Rank(to))) = edges.iter().enumerate().find(|(_, to)| to.0 as usize >= nodes) {
            refuse!(Arg, "edge {edge} leads to node {}, in a graph of {nodes} nodes", to as i32);
        }
        Ok(Self { ends, edges })
    }

    /// How many ranks it holds.
    pub fn size(&self) -> u32 {
        self.ends.len().try_into().unwrap_or(u32::MAX)
    }

    /// Where each rank's part of [`Graph::edges`] ends.
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    /// The neighbours of each rank in turn.
    pub fn edges(&self) -> &[Rank] {
        &self.edges
    }

    /// The neighbours of `rank`, as they were given.
    pub fn neighbors(&self, rank: Rank) -> Result<&[Rank]> {
        check_node(rank, self.size())?;
        let node = rank.0 as usize;
        let start = node.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        Ok(&self.edges[start as usize..self.ends[node] as usize])
    }

    pub(super) fn neighborhood(&self, rank: Rank) -> Result<Neighbors> {
        let sources: Vec<_> = self.neighbors(rank)?.iter().map(|rank| Some(rank.0)).collect();
        Ok(Neighbors { destinations: sources.clone(), sources, cartesian: false })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(ends: &[u32], edges: &[u32]) -> Result<Graph> {
        Graph::new(ends.into(), edges.iter().copied().map(Rank).collect())
    }

    #[test]
    fn each_rank_has_its_part_of_the_edges() {
        let graph = graph(&[3, 3, 5], &[2, 0, 2, 0, 0]).unwrap();
        assert_eq!(graph.neighbors(Rank(0)).unwrap(), [2, 0, 2].map(Rank));
        assert_eq!(graph.neighbors(Rank(1)).unwrap(), []);
        assert_eq!(graph.neighbors(Rank(2)).unwrap(), [Rank(0); 2]);
        assert!(graph.neighbors(Rank(3)).is_err());
    }

    #[test]
    fn faults_are_named() {
        let message = |ends, edges| graph(ends, edges).unwrap_err().to_string();
        assert_eq!(message(&[2, 1], &[0]), "the edges of node 1 end at index 1, before they start at 2");
        assert_eq!(message(&[1, 2], &[0]), "the index counts 2 edges, but 1 were given");
        assert_eq!(message(&[1, 2], &[0, 2]), "edge 1 leads to node 2, in a graph of 2 nodes");
    }
}
