//! The random moves of annealing: rotations of the tree, and changes to its slices.

use fastrand::Rng;

use super::layout::{Bits, ONE, ones, power};
use super::tree::{Problem, Tree};

/// How readily moves are taken.
#[derive(Clone, Copy)]
pub(super) struct Climate {
    pub temperature: f64,
    pub slice_temperature: f64,
    pub pressure: f64,
    pub tree_pressure: f64,
    pub knee: f64,
    pub slice_moves: usize,
}

/// The source of moves.
pub(super) struct Mover {
    pub random: Rng,
    /// Quantiles of the exponential distribution, in [`Bits`].
    allowances: Box<[f32; 1024]>,
    candidates: Vec<u64>,
    crowded: Vec<u32>,
}

impl Mover {
    pub fn new(random: Rng) -> Self {
        let allowances = Box::new(std::array::from_fn(|at| -((at as f32 + 0.5) / 1024.0).log2() * ONE as f32));
        Self { random, allowances, candidates: Vec::new(), crowded: Vec::new() }
    }

    /// Tries a rotation at every step, then a few changes to the slices.
    #[allow(unsafe_code)]
    pub fn sweep(&mut self, problem: &Problem, tree: &mut Tree, climate: &Climate) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("popcnt") {
            #[target_feature(enable = "popcnt")]
            fn counting(mover: &mut Mover, problem: &Problem, tree: &mut Tree, climate: &Climate) {
                mover.sweep_anywhere(problem, tree, climate);
            }
            // SAFETY: the processor was just seen to have the one feature that the function needs.
            return unsafe { counting(self, problem, tree, climate) };
        }
        self.sweep_anywhere(problem, tree, climate);
    }

    #[inline(always)]
    fn sweep_anywhere(&mut self, problem: &Problem, tree: &mut Tree, climate: &Climate) {
        for node in tree.leaves..tree.nodes.len() - 1 {
            self.rotate(problem, tree, climate, node);
        }
        tree.add_up(problem);
        for _ in 0..climate.slice_moves {
            self.reslice(problem, tree, climate);
        }
    }

    /// Tries to turn `top = (inner = (kept, lifted), aunt)` into `top = (inner = (kept, aunt), lifted)`.
    #[inline(always)]
    fn rotate(&mut self, problem: &Problem, tree: &mut Tree, climate: &Climate, inner: usize) {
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
        let allowance = (f64::from(self.allowances[draw >> 1 & 1023]) * climate.temperature) as Bits;
        let before = old.work + above.work;
        let mut bound = before * power(allowance);
        if work > bound && old.size <= problem.target {
            return;
        }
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
            let penalty = climate.tree_pressure * excess as f64;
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
    fn reslice(&mut self, problem: &Problem, tree: &mut Tree, climate: &Climate) {
        let energy = |tree: &Tree| {
            tree.cost() + climate.pressure * (1.0 + tree.excess as f64 / ONE as f64 / climate.knee).log2()
        };
        let allowance = f64::from(self.allowances[self.random.usize(..1024)]) / ONE as f64;
        let bound = energy(tree) + climate.slice_temperature * allowance;
        let is_good = |tree: &Tree| tree.slices >= problem.floor && energy(tree) <= bound;
        let mut dropped = None;
        self.crowded.clear();
        let is_over = |node: &u32, tree: &Tree| tree.nodes[*node as usize].size > problem.target;
        if tree.excess > 0 && (tree.sliced.is_empty() || self.random.u8(..4) == 0) {
            self.crowded.extend((tree.leaves as u32..tree.nodes.len() as u32).filter(|node| is_over(node, tree)));
        } else if let Some(&bit) = self.random.choice(&tree.sliced) {
            tree.toggle(problem, bit);
            if is_good(tree) {
                return;
            }
            dropped = Some(bit);
            self.crowded.extend(tree.carriers.iter().filter(|node| is_over(node, tree)));
            if self.crowded.is_empty() {
                self.crowded.push(self.random.u32(..tree.nodes.len() as u32));
            }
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
        for _ in 0..self.random.usize(1..=8) {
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
