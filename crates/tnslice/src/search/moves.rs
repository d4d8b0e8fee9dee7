//! The random moves of annealing: rotations of the tree, and changes to its slices.

use fastrand::Rng;

use super::layout::{Bits, ONE, ones, power};
use super::tree::{Problem, Tree};

/// Tensors for each slice move in a sweep. Anything from 50 to 500 did as well.
const TENSORS_PER_SLICE_MOVE: f64 = 250.0;

/// Slice moves are judged by the whole cost, not by two steps, so they need a lower temperature than rotations.
const SLICE_COOLNESS: f64 = 0.25;

/// Bits of violation past which more of it counts only by its logarithm, so that a slice can be dropped although many
/// results had it. Anything from 1 to 100 did as well.
const KNEE: f64 = 16.0;

/// Nodes that are looked at, at most, to propose one edge for slicing.
const SAMPLES: usize = 8;

/// Entries in the table of allowances.
const QUANTILES: usize = 1024;

/// How readily moves are taken.
pub(super) struct Acceptance {
    pub temperature: f64,
    /// The bits of cost that a rotation pays for each bit by which its result is over the target.
    pub size_penalty: f64,
    /// What violation weighs against cost in a slice move; `None` to leave the slices alone.
    pub pressure: Option<f64>,
}

/// The source of moves.
pub(super) struct Mover {
    pub random: Rng,
    /// Quantiles of how far uphill a move may go at temperature 1, in [`Bits`]: Metropolis's rule with no logarithm.
    allowances: Box<[f32; QUANTILES]>,
    candidates: Vec<u64>,
    /// The nodes that a new slice should relieve.
    crowded: Vec<u32>,
}

impl Mover {
    pub fn new(random: Rng) -> Self {
        let allowances =
            Box::new(std::array::from_fn(|at| -((at as f32 + 0.5) / QUANTILES as f32).log2() * ONE as f32));
        Self { random, allowances, candidates: Vec::new(), crowded: Vec::new() }
    }

    /// Tries a rotation at every step, then a few changes to the slices.
    #[allow(unsafe_code)]
    pub fn sweep(&mut self, problem: &Problem, tree: &mut Tree, acceptance: &Acceptance) {
        // The x86-64 baseline has no population count, and a rotation needs one for every word.
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("popcnt") {
            #[target_feature(enable = "popcnt")]
            fn counting(mover: &mut Mover, problem: &Problem, tree: &mut Tree, acceptance: &Acceptance) {
                mover.sweep_anywhere(problem, tree, acceptance);
            }
            // SAFETY: the processor was just seen to have the one feature that the function needs.
            return unsafe { counting(self, problem, tree, acceptance) };
        }
        self.sweep_anywhere(problem, tree, acceptance);
    }

    #[inline(always)]
    fn sweep_anywhere(&mut self, problem: &Problem, tree: &mut Tree, acceptance: &Acceptance) {
        for node in tree.leaves..tree.nodes.len() - 1 {
            self.rotate(problem, tree, acceptance, node);
        }
        tree.add_up(problem);
        let Some(pressure) = acceptance.pressure else { return };
        let moves = (tree.leaves as f64 / TENSORS_PER_SLICE_MOVE).max(0.5);
        for _ in 0..(moves + self.random.f64()) as usize {
            self.reslice(problem, tree, SLICE_COOLNESS * acceptance.temperature, pressure);
        }
    }

    /// Tries to turn `top = (inner = (kept, lifted), aunt)` into `top = (inner = (kept, aunt), lifted)`.
    ///
    /// It is judged by the ratio of these two steps' cost after and before, not by the whole tree's. So every part of
    /// the tree is kept lean, whether or not it dominates just now, which gave far cheaper plans.
    #[inline(always)]
    fn rotate(&mut self, problem: &Problem, tree: &mut Tree, acceptance: &Acceptance, inner: usize) {
        let draw = self.random.u64(..) as usize;
        let old = tree.nodes[inner];
        let top = old.parent as usize;
        let above = tree.nodes[top];
        let (kept, lifted) = (old.children[draw & 1] as usize, old.children[!draw & 1] as usize);
        let aunt = (above.children[0] ^ above.children[1]) as usize ^ inner;
        let layout = &problem.layout;
        let shared = layout.weigh([tree.set(kept), tree.set(aunt), &tree.whole], |[a, b, whole]| a & b & whole);
        let cost = tree.nodes[kept].size + tree.nodes[aunt].size - shared;
        let work = power(cost);
        let allowance = (f64::from(self.allowances[(draw >> 1) % QUANTILES]) * acceptance.temperature) as Bits;
        let before = old.work + above.work;
        let mut bound = before * power(allowance);
        if work > bound && old.size <= problem.target {
            return;
        }
        // The top step loops over the edges of `top` and `lifted`; without hyperedges, sizes alone give their weight.
        let outer = above.size + tree.nodes[lifted].size;
        let (size, top_cost) = if layout.has_hyperedges {
            let sets = [tree.set(kept), tree.set(aunt), tree.set(lifted), tree.set(top), &tree.whole];
            let summed = layout.weigh(sets, |[a, b, c, d, whole]| a & b & !(c | d) & whole);
            (cost - summed, outer - layout.weigh(sets, |[_, _, c, d, whole]| c & d & whole))
        } else {
            (cost - shared, (outer + cost - shared) / 2)
        };
        let top_work = power(top_cost);
        let excess = problem.excess(size) - problem.excess(old.size);
        if excess != 0 {
            let penalty = acceptance.size_penalty * excess as f64;
            bound = before * power(allowance - penalty as Bits);
        }
        if work + top_work > bound {
            return;
        }
        tree.link(inner, [kept, aunt]);
        tree.link(top, [inner, lifted]);
        tree.gather(inner, [lifted, top]);
        let node = &mut tree.nodes[inner];
        (node.size, node.cost, node.work) = (size, cost, work);
        (tree.nodes[top].cost, tree.nodes[top].work) = (top_cost, top_work);
    }

    /// Tries to slice one more edge, one fewer, or one in place of another.
    #[inline(always)]
    fn reslice(&mut self, problem: &Problem, tree: &mut Tree, temperature: f64, pressure: f64) {
        let energy =
            |tree: &Tree| tree.cost() + pressure * (1.0 + tree.violation(problem) as f64 / ONE as f64 / KNEE).log2();
        let allowance = f64::from(self.allowances[self.random.usize(..QUANTILES)]) / ONE as f64;
        let bound = energy(tree) + temperature * allowance;
        let is_good = |tree: &Tree| energy(tree) <= bound;
        let is_over = |node: &u32| tree.nodes[*node as usize].size > problem.target;
        let mut dropped = None;
        self.crowded.clear();
        if tree.violation(problem) > 0 && (tree.sliced.is_empty() || self.random.u8(..4) == 0) {
            self.crowded.extend((tree.leaves as u32..tree.nodes.len() as u32).filter(is_over));
        } else {
            let Some(&bit) = self.random.choice(&tree.sliced) else { return };
            tree.toggle(problem, bit);
            if is_good(tree) {
                return;
            }
            dropped = Some(bit);
            self.crowded.extend(tree.carriers.iter().filter(|&&node| tree.nodes[node as usize].size > problem.target));
        }
        if self.crowded.is_empty() {
            // Only the number of slices is short, and the edges of large tensors are the cheapest to slice.
            let samples = (0..self.random.usize(1..=SAMPLES)).map(|_| self.random.u32(..tree.nodes.len() as u32));
            self.crowded.extend(samples.max_by_key(|&node| tree.nodes[node as usize].size));
        }
        if let Some(bit) = self.common_edge(tree, dropped) {
            tree.toggle(problem, bit);
            if is_good(tree) {
                return;
            }
            tree.toggle(problem, bit);
        }
        if let Some(bit) = dropped {
            tree.toggle(problem, bit);
        }
    }

    /// A whole edge that several of the crowded nodes have.
    #[inline(always)]
    fn common_edge(&mut self, tree: &Tree, except: Option<usize>) -> Option<usize> {
        self.candidates.clone_from(&tree.whole);
        if let Some(bit) = except {
            self.candidates[bit / 64] &= !(1 << (bit % 64));
        }
        let mut is_narrowed = false;
        for _ in 0..self.random.usize(1..=SAMPLES) {
            let set = tree.set(*self.random.choice(&self.crowded)? as usize);
            if set.iter().zip(&self.candidates).any(|(a, b)| a & b != 0) {
                self.candidates.iter_mut().zip(set).for_each(|(a, b)| *a &= b);
                is_narrowed = true;
            }
        }
        let count =
            is_narrowed.then(|| self.candidates.iter().map(|word| word.count_ones() as usize).sum::<usize>())?;
        let mut bits =
            self.candidates.iter().enumerate().flat_map(|(at, &word)| ones(word).map(move |bit| 64 * at + bit));
        bits.nth(self.random.usize(..count))
    }
}
