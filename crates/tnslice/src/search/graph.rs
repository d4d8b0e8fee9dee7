//! A network as the searches see it: only the legs that bear on cost, and sizes as logarithms.

use super::merger::Merger;
use crate::network::{Leg, Network};
use crate::plan::Plan;

/// log2 of the largest tensor that simplifying makes out of smaller ones.
const SMALL_BITS: f64 = 4.0;

/// A tree and its slices in little space.
#[derive(Clone)]
pub(super) struct Sketch {
    /// The steps, each after those that make its operands.
    pub pairs: Vec<Pair>,
    /// The sliced edges.
    pub sliced: Vec<usize>,
}

/// Two tensors to contract, by the numbers that a [`Plan`] gives them.
pub(super) type Pair = [usize; 2];

/// A leg that is longer than 1 and that joins a tensor to another or to the output.
#[derive(Clone)]
pub(super) struct Edge {
    pub leg: Leg,
    pub size: u64,
    /// log2 of the size.
    pub bits: f64,
    /// Whether the output has it.
    pub open: bool,
    /// The tensors that have it.
    pub pins: Vec<usize>,
}

/// The hypergraph of a network, some of whose tensors may have been contracted already.
#[derive(Clone)]
pub(super) struct Graph {
    /// Each tensor's edges, ascending.
    pub tensors: Vec<Vec<usize>>,
    pub edges: Vec<Edge>,
    /// The contractions that led here from the network.
    done: Vec<Pair>,
    /// Each tensor's number after them.
    numbers: Vec<usize>,
    /// For each tensor, the network's input that it grew from by absorbing smaller ones.
    cores: Vec<usize>,
}

impl Graph {
    pub fn new(network: &Network) -> Self {
        let edge = |leg| {
            let size = network.size(leg);
            Edge { leg, size, bits: (size as f64).log2(), open: false, pins: Vec::new() }
        };
        let mut edges: Vec<_> = network.legs().map(edge).collect();
        for leg in network.output() {
            edges[leg.index()].open = true;
        }
        for (tensor, legs) in network.inputs().iter().enumerate() {
            for leg in legs {
                edges[leg.index()].pins.push(tensor);
            }
        }
        edges.iter_mut().for_each(|edge| edge.pins.dedup());
        let inputs: Vec<_> = (0..network.inputs().len()).collect();
        Self::from_edges(edges, Vec::new(), inputs.clone(), inputs)
    }

    fn from_edges(mut edges: Vec<Edge>, done: Vec<Pair>, numbers: Vec<usize>, cores: Vec<usize>) -> Self {
        edges.retain(|edge| edge.size > 1 && edge.pins.len() + usize::from(edge.open) > 1);
        let mut tensors = vec![Vec::new(); numbers.len()];
        for (index, edge) in edges.iter().enumerate() {
            edge.pins.iter().for_each(|&pin| tensors[pin].push(index));
        }
        Self { tensors, edges, done, numbers, cores }
    }

    /// The graph that is left once every tensor is absorbed by a neighbour that does not grow from it, and small
    /// tensors are joined whose legs all meet on some tensor anyway, which widens no tree. log2 of a product's size is
    /// at most `largest`.
    pub fn simplified(&self, largest: f64) -> Self {
        let mut cores = self.cores.clone();
        let mut merger = Merger::new(self);
        for small in [0.0, SMALL_BITS] {
            let mut tensor = 0;
            while tensor < merger.alive.len() {
                let is_harmless = |&other: &usize| {
                    let bits = merger.bits_of_product(tensor, other) - 1e-9;
                    let shrinks = bits <= merger.bits[tensor].max(merger.bits[other]);
                    bits <= largest && (shrinks || (bits <= small && merger.do_edges_meet(tensor, other)))
                };
                if let Some(other) = merger.neighbours(tensor).into_iter().find(is_harmless) {
                    cores.push(cores[if merger.bits[tensor] > merger.bits[other] { tensor } else { other }]);
                    merger.merge(tensor, other);
                }
                tensor += 1;
            }
        }
        let left: Vec<_> = merger.live().collect();
        let renumber = |(edge, pins): (&Edge, &Vec<usize>)| {
            let pins = pins.iter().map(|pin| left.partition_point(|other| other < pin)).collect();
            Edge { pins, ..*edge }
        };
        let edges = self.edges.iter().zip(&merger.pins).map(renumber).collect();
        let (numbers, cores) = left.iter().map(|&kept| (self.number(kept), cores[kept])).unzip();
        Self::from_edges(edges, self.all_pairs(&merger.pairs), numbers, cores)
    }

    /// The network's number for one of this graph's tensors, or for a product of them.
    fn number(&self, tensor: usize) -> usize {
        self.numbers.get(tensor).copied().unwrap_or(tensor + 2 * self.done.len())
    }

    fn all_pairs(&self, pairs: &[Pair]) -> Vec<Pair> {
        self.done.iter().copied().chain(pairs.iter().map(|pair| pair.map(|tensor| self.number(tensor)))).collect()
    }

    /// The network's plan for a tree over this graph's tensors, with these edges sliced.
    pub fn plan(&self, network: &Network, pairs: &[Pair], sliced: &[usize]) -> Plan {
        let mut sliced: Vec<_> = sliced.iter().map(|&edge| self.edges[edge].leg).collect();
        sliced.sort();
        Plan::from_pairs(network, &self.all_pairs(pairs), sliced)
    }

    /// A plan's tree and slices, less the tensors and legs that this graph has absorbed.
    pub fn sketch(&self, plan: &Plan) -> Sketch {
        let mut own = vec![None; plan.steps().len() + 1];
        for (tensor, &core) in self.cores.iter().enumerate() {
            own[core] = Some(tensor);
        }
        let mut pairs = Vec::new();
        for step in plan.steps() {
            own.push(match (own[step.left], own[step.right]) {
                (Some(left), Some(right)) => {
                    pairs.push([left, right]);
                    Some(self.tensors.len() + pairs.len() - 1)
                }
                (left, right) => left.or(right),
            });
        }
        let edge = |leg| self.edges.binary_search_by_key(leg, |edge| edge.leg).ok();
        Sketch { pairs, sliced: plan.sliced().iter().filter_map(edge).collect() }
    }
}
