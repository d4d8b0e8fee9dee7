//! A contraction tree with its sliced edges, which keeps its cost up to date as either changes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Limits;
use super::graph::{Graph, Pair, Sketch};
use super::layout::{Bits, Layout, ONE, bits_of, power};

/// The parent of the root.
const NO_PARENT: u32 = u32::MAX;

/// What all trees of one search share.
pub(super) struct Problem {
    pub graph: Graph,
    pub layout: Layout,
    /// The largest size allowed.
    pub target: Bits,
    /// The least that the sliced edges must weigh together.
    pub floor: Bits,
}

impl Problem {
    pub fn new(graph: Graph, limits: Limits) -> Self {
        let layout = Layout::new(&graph);
        // Halfway to the next integer down, since weights are rounded down.
        let floor = ((limits.min_slices.max(1) as f64 - 0.5).log2() * ONE as f64) as Bits;
        let floor = floor.clamp(0, layout.weights.iter().sum());
        Self { graph, layout, target: limits.target_size.map_or(Bits::MAX / 2, bits_of), floor }
    }

    /// How hard a result of this size breaks the target; 0 if it does not. A near miss counts as half a bit, or it
    /// would hardly be worth mending.
    #[inline(always)]
    pub fn excess(&self, size: Bits) -> Bits {
        if size > self.target { (size - self.target).max(ONE / 2) } else { 0 }
    }
}

/// An input, or a step and its result. Sizes and costs are those of one slice.
#[derive(Clone, Copy, Default)]
pub(super) struct Node {
    pub children: [u32; 2],
    pub parent: u32,
    /// The number of the last toggle that came by, since the ways up from an edge's pins join.
    walk: u32,
    pub size: Bits,
    pub cost: Bits,
    /// The cost as a plain number, not a logarithm.
    pub work: f64,
}

/// The inputs come first among the nodes and the root last; the others are in no order.
#[derive(Clone)]
pub(super) struct Tree {
    pub nodes: Vec<Node>,
    pub leaves: usize,
    words: usize,
    /// Each node's edges, sliced ones included.
    sets: Vec<u64>,
    /// The edges that are not sliced.
    pub whole: Vec<u64>,
    /// The bits of those that are.
    pub sliced: Vec<usize>,
    /// log2 of the number of slices.
    pub slices: Bits,
    /// The sum of the nodes' work.
    pub work: f64,
    /// The sum of the results' excesses.
    excess: Bits,
    /// The results that have the edge that was last toggled.
    pub carriers: Vec<u32>,
    walks: u32,
}

impl Tree {
    pub fn new(problem: &Problem, sketch: &Sketch) -> Self {
        let Problem { graph, layout, .. } = problem;
        let (leaves, words) = (graph.tensors.len(), layout.words);
        let count = 2 * leaves - 1;
        let mut tree = Self {
            nodes: vec![Node { parent: NO_PARENT, ..Node::default() }; count],
            leaves,
            words,
            sets: vec![0; count * words],
            whole: vec![u64::MAX; words],
            sliced: sketch.sliced.iter().map(|&edge| layout.bits[edge]).collect(),
            slices: 0,
            work: 0.0,
            excess: 0,
            carriers: Vec::new(),
            walks: 0,
        };
        for &bit in &tree.sliced {
            tree.whole[bit / 64] ^= 1 << (bit % 64);
            tree.slices += layout.weights[bit];
        }
        for (node, pair) in (leaves..).zip(&sketch.pairs) {
            tree.link(node, *pair);
        }
        tree.route_edges(problem);
        (0..count).for_each(|node| tree.measure(problem, node));
        tree.add_up(problem);
        tree
    }

    /// Puts each edge on the way up from its pins to the first node that has them all, or to the root if it is open.
    /// Needs parents to be numbered after their children, as a sketch's are.
    fn route_edges(&mut self, Problem { graph, layout, .. }: &Problem) {
        let mut last_seen = vec![usize::MAX; self.nodes.len()];
        for (edge, &bit) in graph.edges.iter().zip(&layout.bits) {
            let mut front: BinaryHeap<_> = edge.pins.iter().copied().map(Reverse).collect();
            while let Some(Reverse(node)) = front.pop().filter(|_| edge.open || !front.is_empty()) {
                self.set_mut(node)[bit / 64] |= 1 << (bit % 64);
                let parent = self.nodes[node].parent as usize;
                if last_seen.get_mut(parent).is_some_and(|seen| std::mem::replace(seen, bit) != bit) {
                    front.push(Reverse(parent));
                }
            }
        }
    }

    pub fn sketch(&self, problem: &Problem) -> Sketch {
        let mut order = vec![self.nodes.len() - 1];
        let mut numbers: Vec<_> = (0..self.nodes.len()).collect();
        for at in 0..self.leaves - 1 {
            numbers[order[at]] = self.nodes.len() - 1 - at;
            order.extend(self.children(order[at]).into_iter().filter(|&child| child >= self.leaves));
        }
        let steps = order.iter().rev().take(self.leaves - 1);
        Sketch {
            pairs: steps.map(|&node| self.children(node).map(|child| numbers[child])).collect(),
            sliced: self.sliced.iter().map(|&bit| problem.layout.edges[bit]).collect(),
        }
    }

    /// How far the tree is from its limits: results that are too large, and slices that are too few.
    #[inline(always)]
    pub fn violation(&self, problem: &Problem) -> Bits {
        self.excess + if self.slices < problem.floor { (problem.floor - self.slices).max(ONE) } else { 0 }
    }

    /// log2 of the cost of all slices.
    pub fn cost(&self) -> f64 {
        self.work.max(1.0).log2() + self.slices as f64 / ONE as f64
    }

    #[inline(always)]
    pub fn children(&self, node: usize) -> Pair {
        let [left, right] = self.nodes[node].children;
        [left as usize, right as usize]
    }

    #[inline(always)]
    pub fn set(&self, node: usize) -> &[u64] {
        &self.sets[node * self.words..][..self.words]
    }

    #[inline(always)]
    pub fn set_mut(&mut self, node: usize) -> &mut [u64] {
        &mut self.sets[node * self.words..][..self.words]
    }

    /// Gives a node the edges of its children that either `outside` node has too.
    #[inline(always)]
    pub fn gather(&mut self, node: usize, outside: Pair) {
        let [a, b] = self.children(node);
        let rows = [node, a, b, outside[0], outside[1]].map(|row| row * self.words..(row + 1) * self.words);
        let [set, a, b, c, d] = self.sets.get_disjoint_mut(rows).expect("the five nodes differ");
        for ((((set, a), b), c), d) in set.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *set = (*a | *b) & (*c | *d);
        }
    }

    #[inline(always)]
    pub fn link(&mut self, node: usize, [left, right]: Pair) {
        self.nodes[node].children = [left as u32, right as u32];
        self.nodes[left].parent = node as u32;
        self.nodes[right].parent = node as u32;
    }

    /// Works out a node's size and cost from the sets.
    pub fn measure(&mut self, problem: &Problem, node: usize) {
        self.nodes[node].size = problem.layout.weigh([self.set(node), &self.whole], |[set, whole]| set & whole);
        if node >= self.leaves {
            let [a, b] = self.children(node);
            let cost = problem.layout.weigh([self.set(a), self.set(b), &self.whole], |[a, b, whole]| (a | b) & whole);
            (self.nodes[node].cost, self.nodes[node].work) = (cost, power(cost));
        }
    }

    /// Works out the totals afresh, which also rids them of rounding.
    #[inline(always)]
    pub fn add_up(&mut self, problem: &Problem) {
        (self.work, self.excess) = (0.0, 0);
        for node in &self.nodes[self.leaves..] {
            self.work += node.work;
            self.excess += problem.excess(node.size);
        }
    }

    /// Slices an edge, or makes it whole again.
    #[inline(always)]
    pub fn toggle(&mut self, problem: &Problem, bit: usize) {
        let (word, mask) = (bit / 64, 1 << (bit % 64));
        self.whole[word] ^= mask;
        let change = if self.whole[word] & mask == 0 {
            self.sliced.push(bit);
            -problem.layout.weights[bit]
        } else {
            self.sliced.retain(|&other| other != bit);
            problem.layout.weights[bit]
        };
        self.slices -= change;
        self.carriers.clear();
        if self.walks == u32::MAX {
            self.walks = 0;
            self.nodes.iter_mut().for_each(|node| node.walk = 0);
        }
        self.walks += 1;
        let (mut work, mut excess) = (0.0, 0);
        for &pin in &problem.graph.edges[problem.layout.edges[bit]].pins {
            self.nodes[pin].size += change;
            let mut at = self.nodes[pin].parent;
            while let Some(node) = self.nodes.get_mut(at as usize).filter(|node| node.walk != self.walks) {
                node.walk = self.walks;
                node.cost += change;
                work += power(node.cost) - node.work;
                node.work = power(node.cost);
                if self.sets[at as usize * self.words + word] & mask == 0 {
                    break;
                }
                excess += problem.excess(node.size + change) - problem.excess(node.size);
                node.size += change;
                self.carriers.push(at);
                at = node.parent;
            }
        }
        self.work += work;
        self.excess += excess;
    }
}
