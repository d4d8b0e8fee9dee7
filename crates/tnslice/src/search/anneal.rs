//! One run of annealing, from a start to its polished best, in steps short enough to stop between.

use super::graph::Sketch;
use super::moves::{Climate, Mover};
use super::reconfigure::reconfigure;
use super::tree::{Problem, Tree};

/// Words of sets that one step goes through, about: enough to hide the cost of reading a clock.
const WORDS_PER_STEP: usize = 50_000;

/// How one run cools.
#[derive(Clone, Copy, Debug)]
pub(super) struct Recipe {
    /// The first temperature.
    pub heat: f64,
    /// The share of the run, at its start, in which the limits are ignored.
    pub unbounded: f64,
    pub tree_pressure: f64,
}

/// A run in progress.
pub(super) struct Anneal {
    tree: Tree,
    pub recipe: Recipe,
    /// What slices are weighed against: it rises while the tree is too large and falls while it fits.
    pressure: f64,
    pub sweeps: usize,
    /// The best tree within the limits, and log2 of its cost.
    pub best: Option<(f64, Sketch)>,
    /// The nodes that are yet to be reconfigured, once cooling is over.
    unpolished: Option<Vec<usize>>,
    k: [f64; 8],
}

impl Anneal {
    pub fn new(problem: &Problem, start: &Sketch, recipe: Recipe) -> Self {
        let tree = Tree::new(problem, start);
        let k = [0.07f64, 0.05f64, 0.01f64, 4.0f64, 400.0f64, 0.15f64, 0.9f64, 0.01f64];
        Self { tree, recipe, pressure: 0.5, sweeps: 0, best: None, unpolished: None, k }
    }

    /// Works a little. `progress` goes from 0 to 1 as the run cools; polishing follows. Says whether work is left.
    pub fn step(&mut self, problem: &Problem, mover: &mut Mover, progress: f64) -> bool {
        if progress < 1.0 {
            self.cool(problem, mover, progress);
            return true;
        }
        let Some(unpolished) = &mut self.unpolished else {
            let Some((_, best)) = &self.best else { return false };
            self.tree = Tree::new(problem, best);
            self.unpolished = Some(self.costly_steps());
            return true;
        };
        let Some(node) = unpolished.pop() else { return false };
        reconfigure(problem, &mut self.tree, node);
        self.keep_if_best(problem);
        true
    }

    fn cool(&mut self, problem: &Problem, mover: &mut Mover, progress: f64) {
        let [tb, sa, eps, knee, sm, lo, q, tq] = self.k;
        let Recipe { heat, unbounded, tree_pressure } = self.recipe;
        let between = |from: f64, to: f64, share: f64| from * (to / from).powf(share);
        let temperature =
            if progress < q { between(heat, tb, progress / q) } else { between(tb, tq, (progress - q) / (1.0 - q)) };
        let is_bounded = progress >= unbounded;
        for _ in 0..WORDS_PER_STEP.div_ceil(self.tree.leaves * (problem.layout.words + 1)) {
            let climate = Climate {
                temperature,
                slice_temperature: sa * temperature / 0.3,
                pressure: self.pressure,
                tree_pressure: if is_bounded { tree_pressure } else { 0.0 },
                knee,
                slice_moves: if is_bounded { (self.tree.leaves as f64 / sm + mover.random.f64()) as usize } else { 0 },
            };
            mover.sweep(problem, &mut self.tree, &climate);
            self.sweeps += 1;
            if is_bounded {
                let change = if self.tree.excess > 0 { 1.0 + eps } else { 1.0 / (1.0 + eps) };
                self.pressure = (self.pressure * change).clamp(lo, 1000.0);
            }
            self.keep_if_best(problem);
        }
    }

    /// The steps that cost at least a quarter of the mean, the costliest last.
    fn costly_steps(&self) -> Vec<usize> {
        let Tree { nodes, leaves, work, .. } = &self.tree;
        let mut steps: Vec<_> =
            (*leaves..nodes.len()).filter(|&at| nodes[at].work * (4 * leaves) as f64 >= *work).collect();
        steps.sort_by_key(|&at| nodes[at].cost);
        steps
    }

    fn keep_if_best(&mut self, problem: &Problem) {
        let is_allowed = self.tree.excess == 0 && self.tree.slices >= problem.floor;
        if is_allowed && self.best.as_ref().is_none_or(|(cost, _)| self.tree.cost() < cost - 1e-9) {
            self.best = Some((self.tree.cost(), self.tree.sketch(problem)));
        }
    }
}
