//! One run of annealing, from a start to its polished best, in steps short enough to stop between.
//!
//! The constants come from some thousands of runs with settings drawn at random, on lattices, circuits and random
//! graphs. Results were flat around each of them.

use std::ops::Range;

use fastrand::Rng;

use super::graph::Sketch;
use super::moves::{Acceptance, Mover};
use super::reconfigure::reconfigure;
use super::tree::{Problem, Tree};

/// First temperatures, for a tree that is yet to be improved and for one whose broad shape is worth keeping.
const FRESH_HEAT: Range<f64> = 0.25..1.0;
const REHEAT: Range<f64> = 0.13..0.6;

/// A tree hardly changes shape below this temperature, which is reached after this share of a run.
const FREEZING: f64 = 0.1;
const FROZEN_AT: f64 = 0.8;

/// The last temperature, at which next to no step uphill is taken.
const COLD: f64 = 0.01;

/// Cubic lattices did best at the top of this range and circuits near the bottom, so each run draws its own.
const SIZE_PENALTY: Range<f64> = 0.15..1.3;

/// The least pressure: low lets a run shed slices and start over, high keeps it near those that it has.
const LEAST_PRESSURE: Range<f64> = 0.05..0.5;

/// Pressure stops rising here, or it would take long to come back down.
const MOST_PRESSURE: f64 = 1e4;

/// The factor by which pressure changes in a sweep.
const PRESSURE_STEP: f64 = 1.015;

/// Words of sets that a step goes through, about: enough to hide the cost of reading a clock.
const WORDS_PER_STEP: usize = 50_000;

/// The most sweeps in a step, so that a small tree too cools by degrees.
const SWEEPS_PER_STEP: usize = 16;

/// How one run cools.
#[derive(Clone, Copy)]
pub(super) struct Cooling {
    heat: f64,
    /// The share of the run, at its start, in which there are no slices and no limits.
    unbounded: f64,
    size_penalty: f64,
    least_pressure: f64,
}

impl Cooling {
    /// For a tree that is yet to be improved. Most such runs first look for a good unsliced tree.
    pub fn fresh(random: &mut Rng) -> Self {
        Self::draw(FRESH_HEAT, (0.8 * random.f64() - 0.2).max(0.0), random)
    }

    /// For the outcome of an earlier run. One such run in five throws the slices away, to find quite different ones.
    pub fn again(random: &mut Rng) -> Self {
        Self::draw(REHEAT, if random.u8(..5) == 0 { 0.15 } else { 0.0 }, random)
    }

    /// For what may be the only run that there is time for: it keeps its slices, and so is soon within the limits.
    pub fn cautious() -> Self {
        Self { heat: FRESH_HEAT.start, unbounded: 0.0, size_penalty: 0.5, least_pressure: LEAST_PRESSURE.end }
    }

    fn draw(heat: Range<f64>, unbounded: f64, random: &mut Rng) -> Self {
        let [heat, size_penalty, least_pressure] =
            [heat, SIZE_PENALTY, LEAST_PRESSURE].map(|range| between(range, random.f64()));
        Self { heat, unbounded, size_penalty, least_pressure }
    }

    fn temperature(&self, progress: f64) -> f64 {
        if progress < FROZEN_AT {
            between(self.heat..FREEZING, progress / FROZEN_AT)
        } else {
            between(FREEZING..COLD, (progress - FROZEN_AT) / (1.0 - FROZEN_AT))
        }
    }
}

/// Interpolates on a logarithmic scale.
fn between(range: Range<f64>, share: f64) -> f64 {
    range.start * (range.end / range.start).powf(share)
}

/// A run in progress.
pub(super) struct Anneal {
    tree: Tree,
    cooling: Cooling,
    /// Rises while the tree breaks the limits and falls while it keeps them, so that the run stays near their edge,
    /// forever adding slices and dropping others.
    pressure: f64,
    pub sweeps: usize,
    /// log2 of the least cost seen within the limits, and its tree.
    pub best: Option<(f64, Sketch)>,
    /// The nodes that are yet to be reconfigured, once cooling is over.
    unpolished: Option<Vec<usize>>,
}

impl Anneal {
    pub fn new(problem: &Problem, mut start: Sketch, cooling: Cooling) -> Self {
        if cooling.unbounded > 0.0 {
            start.sliced.clear();
        }
        let tree = Tree::new(problem, &start);
        let mut this = Self { tree, cooling, pressure: 1.0, sweeps: 0, best: None, unpolished: None };
        this.keep_if_best(problem);
        this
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
        let temperature = self.cooling.temperature(progress);
        let is_bounded = progress >= self.cooling.unbounded;
        let size_penalty = if is_bounded { self.cooling.size_penalty } else { 0.0 };
        for _ in 0..WORDS_PER_STEP.div_ceil(self.tree.leaves * (problem.layout.words + 1)).min(SWEEPS_PER_STEP) {
            let acceptance = Acceptance { temperature, size_penalty, pressure: is_bounded.then_some(self.pressure) };
            mover.sweep(problem, &mut self.tree, &acceptance);
            self.sweeps += 1;
            if is_bounded {
                let change = if self.tree.violation(problem) > 0 { PRESSURE_STEP } else { 1.0 / PRESSURE_STEP };
                self.pressure = (self.pressure * change).clamp(self.cooling.least_pressure, MOST_PRESSURE);
            }
            self.keep_if_best(problem);
        }
    }

    /// The steps that cost at least a quarter of the mean, the costliest last.
    fn costly_steps(&self) -> Vec<usize> {
        let Tree { nodes, leaves, work, .. } = &self.tree;
        let is_costly = |&step: &usize| nodes[step].work * (4 * leaves) as f64 >= *work;
        let mut steps: Vec<_> = (*leaves..nodes.len()).filter(is_costly).collect();
        steps.sort_by_key(|&step| nodes[step].cost);
        steps
    }

    fn keep_if_best(&mut self, problem: &Problem) {
        let is_better = |(cost, _): &(f64, Sketch)| self.tree.cost() < cost - 1e-9;
        if self.tree.violation(problem) == 0 && self.best.as_ref().is_none_or(is_better) {
            self.best = Some((self.tree.cost(), self.tree.sketch(problem)));
        }
    }
}
