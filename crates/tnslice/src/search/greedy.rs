//! Random-greedy search: always contract the pair that shrinks the network most, give or take some noise.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Instant;

use fastrand::Rng;
use rayon::prelude::*;

use super::graph::{Graph, Pair};
use super::merger::{Merger, key};
use crate::network::Network;
use crate::plan::Plan;

/// The cheapest of `trials` random-greedy paths (at least one), with nothing sliced. The trials run on Rayon's threads;
/// the result depends on the seed alone.
pub fn greedy(network: &Network, trials: usize, seed: u64) -> Plan {
    until(network, trials, seed, None)
}

/// As [`greedy`], but no trial but the first begins after `end`.
pub(super) fn until(network: &Network, trials: usize, seed: u64, end: Option<Instant>) -> Plan {
    let graph = Graph::new(network);
    graph.plan(network, &best_of(&graph, &vec![0; graph.tensors.len()], trials, seed, end), &[])
}

/// The cheapest of some trials, each of which contracts every part to one tensor before it joins any two parts.
pub(super) fn best_of(graph: &Graph, parts: &[usize], trials: usize, seed: u64, end: Option<Instant>) -> Vec<Pair> {
    // Scrambled, so that seeds next to each other share no trials.
    let first = Rng::with_seed(seed).u64(..);
    let run = |number: usize| {
        let merger = trial(graph, parts, &mut Rng::with_seed(first.wrapping_add(number as u64)));
        (merger.cost, number, merger.pairs)
    };
    let is_in_time = |_: &usize| end.is_none_or(|end| Instant::now() < end);
    let numbers = rayon::iter::once(0).chain((1..trials).into_par_iter().take_any_while(is_in_time));
    let best = numbers.map(run).min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    best.expect("there is at least one trial").2
}

/// One path, by a rule that is itself drawn at random.
pub(super) fn trial<'a>(graph: &'a Graph, parts: &[usize], random: &mut Rng) -> Merger<'a> {
    // No one rule suits all networks, so both ranges are wide: 1/4 to 16, and 1/256 to 1.
    let (reward, noise) = ((6.0 * random.f64() - 2.0).exp2(), (-8.0 * random.f64()).exp2());
    let mut trial = Trial { merger: Merger::new(graph), parts: parts.to_vec(), reward, noise, random };
    for _within_then_between in 0..2 {
        trial.contract_neighbours();
        trial.contract_strangers();
        trial.parts.fill(0);
    }
    trial.merger
}

struct Trial<'a, 'r> {
    merger: Merger<'a>,
    parts: Vec<usize>,
    /// How much the operands' sizes count against their product's.
    reward: f64,
    noise: f64,
    random: &'r mut Rng,
}

impl Trial<'_, '_> {
    fn contract_neighbours(&mut self) {
        let mut candidates = BinaryHeap::new();
        for tensor in 0..self.parts.len() {
            self.propose(tensor, &mut candidates);
        }
        while let Some(Reverse((_, [a, b]))) = candidates.pop() {
            if self.merger.alive[a] && self.merger.alive[b] {
                let product = self.merge(a, b);
                self.propose(product, &mut candidates);
            }
        }
    }

    /// Takes outer products within each part, the smallest first.
    fn contract_strangers(&mut self) {
        let entry =
            |trial: &Self, tensor: usize| Reverse((trial.parts[tensor], key(trial.merger.bits[tensor]), tensor));
        let mut left: BinaryHeap<_> = self.merger.live().map(|tensor| entry(self, tensor)).collect();
        while let Some(Reverse((part, _, a))) = left.pop() {
            if let Some(&Reverse((_, _, b))) = left.peek().filter(|next| next.0.0 == part) {
                left.pop();
                let product = self.merge(a, b);
                left.push(entry(self, product));
            }
        }
    }

    fn merge(&mut self, a: usize, b: usize) -> usize {
        self.parts.push(self.parts[a]);
        self.merger.merge(a, b)
    }

    fn propose(&mut self, tensor: usize, candidates: &mut BinaryHeap<Reverse<(i64, Pair)>>) {
        for other in self.merger.neighbours(tensor) {
            if other < tensor && self.parts[other] == self.parts[tensor] {
                let (a, b) = (self.merger.bits[other], self.merger.bits[tensor]);
                let product = self.merger.bits_of_product(other, tensor);
                // The signed logarithm of the growth, with sizes scaled so that none overflows.
                let scale = product.max(a).max(b);
                let growth = (product - scale).exp2() - self.reward * ((a - scale).exp2() + (b - scale).exp2());
                let score = growth.signum() * (growth.abs().log2() + scale).max(0.0);
                let gumbel = -(-self.random.f64().max(f64::MIN_POSITIVE).ln()).ln();
                candidates.push(Reverse((key(score - self.noise * gumbel), [other, tensor])));
            }
        }
    }
}
