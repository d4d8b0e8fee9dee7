//! Contracts a graph on paper, for the searches that build a path from its first step on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Edge, Graph, Pair};

/// A leg on more tensors than this offers only the nearest in number as neighbours, so searches stay linear.
const NEIGHBOURS_BY_EDGE: usize = 24;

/// A graph that is being contracted a pair at a time.
pub(super) struct Merger<'a> {
    edges: &'a [Edge],
    tensors: Vec<Vec<usize>>,
    /// Each edge's live tensors, ascending.
    pub pins: Vec<Vec<usize>>,
    /// Whether each tensor is yet to be contracted.
    pub alive: Vec<bool>,
    /// log2 of each tensor's size.
    pub bits: Vec<f64>,
    pub pairs: Vec<Pair>,
    /// log2 of the multiplications so far.
    pub cost: f64,
}

impl<'a> Merger<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self {
            edges: &graph.edges,
            tensors: graph.tensors.clone(),
            pins: graph.edges.iter().map(|edge| edge.pins.clone()).collect(),
            alive: vec![true; graph.tensors.len()],
            bits: graph.tensors.iter().map(|edges| edges.iter().map(|&edge| graph.edges[edge].bits).sum()).collect(),
            pairs: Vec::new(),
            cost: f64::NEG_INFINITY,
        }
    }

    pub fn live(&self) -> impl Iterator<Item = usize> {
        (0..self.alive.len()).filter(|&tensor| self.alive[tensor])
    }

    /// A live tensor's edges, ascending.
    pub fn edges_of(&self, tensor: usize) -> &[usize] {
        &self.tensors[tensor]
    }

    /// The live tensors that share an edge with this one; none if it is not live itself.
    pub fn neighbours(&self, tensor: usize) -> Vec<usize> {
        let near = |&edge: &usize| {
            let pins = &self.pins[edge];
            let end = (pins.partition_point(|&pin| pin < tensor) + NEIGHBOURS_BY_EDGE / 2).min(pins.len());
            &pins[end.saturating_sub(NEIGHBOURS_BY_EDGE)..end]
        };
        let mut found: Vec<_> = self.tensors[tensor].iter().flat_map(near).copied().filter(|&t| t != tensor).collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    /// log2 of the size of two tensors' product.
    pub fn bits_of_product(&self, a: usize, b: usize) -> f64 {
        let (few, many) = if self.tensors[a].len() < self.tensors[b].len() { (a, b) } else { (b, a) };
        let shared = self.tensors[few].iter().filter(|edge| self.tensors[many].binary_search(edge).is_ok());
        let lost = |&edge: &usize| {
            let is_summed = self.pins[edge].len() == 2 && !self.edges[edge].open;
            self.edges[edge].bits * if is_summed { 2.0 } else { 1.0 }
        };
        self.bits[a] + self.bits[b] - shared.map(lost).sum::<f64>()
    }

    /// Whether each edge of one tensor shares some tensor with each edge of the other.
    pub fn do_edges_meet(&self, a: usize, b: usize) -> bool {
        let meet = |x: usize, y: usize| {
            let (few, many) = if self.pins[x].len() < self.pins[y].len() { (x, y) } else { (y, x) };
            self.pins[few].iter().any(|pin| self.pins[many].binary_search(pin).is_ok())
        };
        self.tensors[a].iter().all(|&x| self.tensors[b].iter().all(|&y| meet(x, y)))
    }

    /// Contracts two live tensors, and returns their product's number.
    pub fn merge(&mut self, a: usize, b: usize) -> usize {
        let product = self.tensors.len();
        let mut edges = std::mem::take(&mut self.tensors[a]);
        edges.extend(std::mem::take(&mut self.tensors[b]));
        edges.sort();
        edges.dedup();
        let bits = |edges: &[usize]| edges.iter().map(|&edge| self.edges[edge].bits).sum::<f64>();
        let cost = bits(&edges);
        self.cost = self.cost.max(cost) + (1.0 + (-(self.cost - cost).abs()).exp2()).log2();
        edges.retain(|&edge| {
            let pins = &mut self.pins[edge];
            for gone in [a, b] {
                if let Ok(at) = pins.binary_search(&gone) {
                    pins.remove(at);
                }
            }
            let is_kept = self.edges[edge].open || !pins.is_empty();
            pins.extend(is_kept.then_some(product));
            is_kept
        });
        self.bits.push(bits(&edges));
        self.tensors.push(edges);
        (self.alive[a], self.alive[b]) = (false, false);
        self.alive.push(true);
        self.pairs.push([a, b]);
        product
    }

    /// Contracts one or more live tensors, always the smallest two, and returns their product's number.
    pub fn merge_all(&mut self, tensors: Vec<usize>) -> usize {
        let entry = |merger: &Self, tensor: usize| Reverse((key(merger.bits[tensor]), tensor));
        let mut left: BinaryHeap<_> = tensors.into_iter().map(|tensor| entry(self, tensor)).collect();
        loop {
            let Reverse((_, a)) = left.pop().expect("there is at least one tensor");
            let Some(Reverse((_, b))) = left.pop() else { return a };
            let product = self.merge(a, b);
            left.push(entry(self, product));
        }
    }
}

/// A number of bits in a form that a heap can order.
pub(super) fn key(bits: f64) -> i64 {
    (bits * 1e6) as i64
}
