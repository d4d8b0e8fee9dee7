//! Paths from elimination orders: choose a leg, contract all the tensors that have it, and go on with another leg.
//!
//! This suits legs that are on many tensors, as in graphical models, where no single pair looks like progress.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;

use super::graph::Graph;
use super::merger::{Merger, key};

/// One path. Edges of a greater depth go first; among equals, a rule that is drawn at random decides. It lies between
/// the least degree and an approximation of the least fill.
pub(super) fn trial<'a>(graph: &'a Graph, depths: &[usize], random: &mut Rng) -> Merger<'a> {
    let (reward, noise) = (random.f64().sqrt(), (-6.0 * random.f64()).exp2());
    let (mut merger, mut uses) = (Merger::new(graph), vec![0; graph.edges.len()]);
    let (mut candidates, mut scores) = (BinaryHeap::new(), vec![0; graph.edges.len()]);
    let mut changed: Vec<_> = (0..graph.edges.len()).collect();
    loop {
        for edge in changed.drain(..).filter(|&edge| !graph.edges[edge].open) {
            let (product, largest) = bits_after(graph, &merger, edge, &mut uses);
            scores[edge] = key((product * product - reward * largest * largest).max(0.0).sqrt() + noise * random.f64());
            candidates.push((depths[edge], Reverse(scores[edge]), edge));
        }
        let Some((_, Reverse(score), edge)) = candidates.pop() else { break };
        if score == scores[edge] && !merger.pins[edge].is_empty() {
            let product = merger.merge_all(merger.pins[edge].clone());
            changed.extend(merger.edges_of(product));
        }
    }
    merger.merge_all(merger.live().collect());
    merger
}

/// log2 of the size of the product of an edge's tensors, and of the largest part of it that one of them has already.
/// `uses` is all zeros, before and after.
fn bits_after(graph: &Graph, merger: &Merger, edge: usize, uses: &mut [usize]) -> (f64, f64) {
    let tensors = || merger.pins[edge].iter().map(|&pin| merger.edges_of(pin));
    tensors().flatten().for_each(|&other| uses[other] += 1);
    let kept = |other: usize, uses: usize| {
        let is_kept = uses > 0 && (uses < merger.pins[other].len() || graph.edges[other].open);
        if is_kept { graph.edges[other].bits } else { 0.0 }
    };
    let largest = tensors().map(|edges| edges.iter().map(|&other| kept(other, uses[other])).sum()).fold(0.0, f64::max);
    (tensors().flatten().map(|&other| kept(other, std::mem::take(&mut uses[other]))).sum(), largest)
}
