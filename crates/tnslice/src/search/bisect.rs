//! Cuts a hypergraph by recursive bisection, each cut improved by Fiduccia and Mattheyses's passes.

use std::collections::{BinaryHeap, VecDeque};
use std::ops::RangeInclusive;

use fastrand::Rng;

use super::graph::Graph;
use super::layout::{Bits, bits_of};

/// A piece of no more tensors than this is not made coarser, and is cut from so many starts.
const COARSEST: usize = 48;
const COARSEST_ATTEMPTS: usize = 6;

/// Edges with more pins say little about which two belong together.
const MOST_PINS_TO_PAIR: usize = 32;

/// A pass over a cut that is already good ends after so many moves with no gain.
const PATIENCE: usize = 100;

/// Each tensor's part, for 1 to as many parts as tensors. No part is empty. Each cut is the best of `attempts`, and
/// strays from even shares by the fraction `imbalance` at most.
pub(super) fn split(graph: &Graph, parts: usize, imbalance: f64, attempts: usize, random: &mut Rng) -> Vec<usize> {
    let mut owners = vec![0; graph.tensors.len()];
    let mut pending = vec![((0..owners.len()).collect::<Vec<_>>(), 0..parts)];
    while let Some((members, parts)) = pending.pop() {
        if parts.len() == 1 {
            members.iter().for_each(|&member| owners[member] = parts.start);
            continue;
        }
        let near = parts.len() / 2;
        let share = members.len() * near / parts.len();
        let slack = (share as f64 * imbalance) as usize;
        let allowed = (share - slack).max(near)..=(share + slack).min(members.len() - (parts.len() - near));
        let piece = Piece::new(graph, &members, |_| true);
        let cuts = (0..attempts).map(|_| piece.bisect(&allowed, random));
        let (_, is_near) = cuts.min().expect("there is at least one attempt");
        for (side, parts) in [(true, parts.start..parts.start + near), (false, parts.start + near..parts.end)] {
            pending.push(((0..members.len()).filter(|&at| is_near[at] == side).map(|at| members[at]).collect(), parts));
        }
    }
    owners
}

/// Some of a graph's tensors and the edges among them, numbered afresh.
pub(super) struct Piece {
    /// What each tensor counts for in a share; 1 unless changed.
    pub weights: Vec<usize>,
    tensors: Vec<Vec<usize>>,
    edges: Vec<(Bits, Vec<usize>)>,
}

impl Piece {
    /// Only the edges that are `wanted` count.
    pub fn new(graph: &Graph, members: &[usize], wanted: impl Fn(usize) -> bool) -> Self {
        let ends = |(pin, &member): (usize, &usize)| graph.tensors[member].iter().map(move |&edge| (edge, pin));
        let mut ends: Vec<_> = members.iter().enumerate().flat_map(ends).filter(|&(edge, _)| wanted(edge)).collect();
        ends.sort_unstable();
        let edge = |ends: &[(usize, usize)]| {
            (bits_of(graph.edges[ends[0].0].size), ends.iter().map(|&(_, pin)| pin).collect())
        };
        Self::from_edges(vec![1; members.len()], ends.chunk_by(|a, b| a.0 == b.0).map(edge).collect())
    }

    fn from_edges(weights: Vec<usize>, mut edges: Vec<(Bits, Vec<usize>)>) -> Self {
        edges.retain(|(_, pins)| pins.len() > 1);
        let mut tensors = vec![Vec::new(); weights.len()];
        for (edge, (_, pins)) in edges.iter().enumerate() {
            pins.iter().for_each(|&pin| tensors[pin].push(edge));
        }
        Self { weights, tensors, edges }
    }

    /// The weight of a cut, and which tensors are on its near side, whose count is among those allowed.
    fn bisect(&self, allowed: &RangeInclusive<usize>, random: &mut Rng) -> (Bits, Vec<bool>) {
        self.settle(self.grow(random.usize(allowed.clone()), random), allowed, usize::MAX, random)
    }

    /// Cuts a coarser copy first, in which one move shifts many tensors. The share may be missed by a few tensors.
    pub fn bisect_by_levels(&self, allowed: &RangeInclusive<usize>, random: &mut Rng) -> (Bits, Vec<bool>) {
        let coarser = (self.tensors.len() > COARSEST).then(|| self.coarser(random));
        match coarser.filter(|(coarser, _)| 10 * coarser.tensors.len() < 9 * self.tensors.len()) {
            Some((coarser, groups)) => {
                let (_, is_near) = coarser.bisect_by_levels(allowed, random);
                self.settle(groups.iter().map(|&group| is_near[group]).collect(), allowed, PATIENCE, random)
            }
            None => (0..COARSEST_ATTEMPTS).map(|_| self.bisect(allowed, random)).min().expect("there are attempts"),
        }
    }

    fn settle(
        &self,
        mut is_near: Vec<bool>,
        allowed: &RangeInclusive<usize>,
        patience: usize,
        random: &mut Rng,
    ) -> (Bits, Vec<bool>) {
        while self.improve(&mut is_near, allowed, patience, random) {}
        let is_cut = |pins: &[usize]| pins.iter().any(|&pin| is_near[pin] != is_near[pins[0]]);
        (self.edges.iter().filter(|(_, pins)| is_cut(pins)).map(|(weight, _)| weight).sum(), is_near)
    }

    /// Joins tensors in pairs that share much and weigh little. Also gives each tensor's number in the new piece.
    fn coarser(&self, random: &mut Rng) -> (Self, Vec<usize>) {
        let heaviest = 4 * self.weights.iter().sum::<usize>() / COARSEST;
        let mut order: Vec<_> = (0..self.tensors.len()).collect();
        random.shuffle(&mut order);
        let (mut groups, mut weights) = (vec![usize::MAX; order.len()], Vec::new());
        let (mut shared, mut neighbours) = (vec![0.0; order.len()], Vec::new());
        for tensor in order {
            if groups[tensor] != usize::MAX {
                continue;
            }
            groups[tensor] = weights.len();
            let edges = self.tensors[tensor].iter().map(|&edge| &self.edges[edge]);
            for (bits, pins) in edges.filter(|(_, pins)| pins.len() <= MOST_PINS_TO_PAIR) {
                let is_free = |pin: &&usize| {
                    groups[**pin] == usize::MAX && self.weights[**pin] + self.weights[tensor] <= heaviest
                };
                for &pin in pins.iter().filter(is_free) {
                    shared[pin] += *bits as f64 / ((pins.len() - 1) * self.weights[pin]) as f64;
                    neighbours.push(pin);
                }
            }
            let partner = neighbours.iter().copied().max_by(|&a, &b| shared[a].total_cmp(&shared[b]));
            neighbours.drain(..).for_each(|pin| shared[pin] = 0.0);
            partner.into_iter().for_each(|partner| groups[partner] = weights.len());
            weights.push(self.weights[tensor] + partner.map_or(0, |partner| self.weights[partner]));
        }
        let regroup = |(bits, pins): &(Bits, Vec<usize>)| {
            let mut pins: Vec<_> = pins.iter().map(|&pin| groups[pin]).collect();
            pins.sort_unstable();
            pins.dedup();
            (*bits, pins)
        };
        let mut edges: Vec<_> = self.edges.iter().map(regroup).filter(|(_, pins)| pins.len() > 1).collect();
        edges.sort_unstable_by(|a, b| a.1.cmp(&b.1));
        edges.dedup_by(|next, kept| {
            kept.0 += if next.1 == kept.1 { next.0 } else { 0 };
            next.1 == kept.1
        });
        (Self::from_edges(weights, edges), groups)
    }

    /// The tensors nearest to a random one, until they weigh `count`.
    fn grow(&self, count: usize, random: &mut Rng) -> Vec<bool> {
        let (mut is_near, mut is_crossed) = (vec![false; self.tensors.len()], vec![false; self.edges.len()]);
        let mut seeds: Vec<_> = (0..self.tensors.len()).collect();
        random.shuffle(&mut seeds);
        let (mut queue, mut taken) = (VecDeque::new(), 0);
        while let Some(tensor) = queue.pop_front().or_else(|| seeds.pop()).filter(|_| taken < count) {
            if !std::mem::replace(&mut is_near[tensor], true) {
                taken += self.weights[tensor];
                for &edge in &self.tensors[tensor] {
                    if !std::mem::replace(&mut is_crossed[edge], true) {
                        queue.extend(&self.edges[edge].1);
                    }
                }
            }
        }
        is_near
    }

    /// Moves each tensor across once, the most gainful first, then goes back to the best cut on the way. Says whether
    /// that is better than the first.
    fn improve(
        &self,
        is_near: &mut [bool],
        allowed: &RangeInclusive<usize>,
        patience: usize,
        random: &mut Rng,
    ) -> bool {
        let tally = |pins: &[usize]| [false, true].map(|side| pins.iter().filter(|&&pin| is_near[pin] == side).count());
        let mut counts: Vec<_> = self.edges.iter().map(|(_, pins)| tally(pins)).collect();
        let gain = |edge: usize, count: [usize; 2], side: bool| {
            let (own, other) = (count[usize::from(side)], count[usize::from(!side)]);
            self.edges[edge].0 * (Bits::from(own == 1) - Bits::from(other == 0))
        };
        let mut heaps = [BinaryHeap::new(), BinaryHeap::new()];
        let mut gains = Vec::new();
        for (tensor, &side) in is_near.iter().enumerate() {
            let gain: Bits = self.tensors[tensor].iter().map(|&edge| gain(edge, counts[edge], side)).sum();
            heaps[usize::from(side)].push((gain, random.u16(..).into(), tensor));
            gains.push(Some(gain));
        }
        let mut near: usize = heaps[1].iter().map(|&(_, _, tensor)| self.weights[tensor]).sum();
        let (mut moved, mut gained, mut best) = (Vec::new(), 0, (0, 0));
        while moved.len() - best.1 < patience {
            for heap in &mut heaps {
                while heap.peek().is_some_and(|&(gain, _, tensor)| gains[tensor] != Some(gain)) {
                    heap.pop();
                }
            }
            // One step outside the range is let through, or an exact share would allow no move at all.
            let tops = [
                heaps[0].peek().filter(|_| near <= *allowed.end()),
                heaps[1].peek().filter(|_| near >= *allowed.start()),
            ];
            let Some(&(own_gain, _, tensor)) = tops.into_iter().flatten().max() else { break };
            let from = is_near[tensor];
            (is_near[tensor], gains[tensor]) = (!from, None);
            near = if from { near - self.weights[tensor] } else { near + self.weights[tensor] };
            moved.push(tensor);
            for &edge in &self.tensors[tensor] {
                let before = counts[edge];
                counts[edge][usize::from(from)] -= 1;
                counts[edge][usize::from(!from)] += 1;
                let changes = [false, true].map(|side| gain(edge, counts[edge], side) - gain(edge, before, side));
                for &pin in self.edges[edge].1.iter().take_while(|_| changes != [0, 0]) {
                    if let Some(gain) = &mut gains[pin] {
                        *gain += changes[usize::from(is_near[pin])];
                        // The latest first among equals, so that neighbours cross together.
                        heaps[usize::from(is_near[pin])].push((*gain, (1 << 16) + moved.len(), pin));
                    }
                }
            }
            gained += own_gain;
            if gained > best.0 && allowed.contains(&near) {
                best = (gained, moved.len());
            }
        }
        moved[best.1..].iter().for_each(|&tensor| is_near[tensor] ^= true);
        best.0 > 0
    }
}
