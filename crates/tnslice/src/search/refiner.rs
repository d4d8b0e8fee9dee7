//! Improves a plan for as long as the caller allows.

use std::time::{Duration, Instant};

use fastrand::Rng;
use rayon::prelude::*;

use super::graph::Graph;
use super::population::Population;
use super::tree::Problem;
use super::{Limits, SearchError, slice};
use crate::network::Network;
use crate::plan::Plan;

/// The most tensors times legs that are refined: a tree then takes 64 MiB.
const LARGEST_PROBLEM: usize = 1 << 28;

/// What all threads of a refiner work on.
pub(super) struct Task<'a> {
    pub network: &'a Network,
    pub limits: Limits,
    whole: Problem,
    simplified: Problem,
}

impl Task<'_> {
    pub fn problem(&self, is_simplified: bool) -> &Problem {
        if is_simplified { &self.simplified } else { &self.whole }
    }
}

/// Anneals trees and their slices together, in rounds between which the caller may trade plans with other refiners.
///
/// ```
/// # use std::time::{Duration, Instant};
/// # use tnslice::{network::Network, search::{Limits, Refiner, greedy}};
/// let ring = Network::new((0..9).map(|i| [i, (i + 1) % 9]), [], (0..9).map(|i| (i, 4)))?;
/// let mut refiner = Refiner::new(&ring, &greedy(&ring, 8, 1), Limits::new(Some(4), 0), 1)?;
/// let deadline = Instant::now() + Duration::from_millis(20);
/// refiner.run(deadline, deadline);
/// assert_eq!(refiner.best().report().largest.exact(), Some(4));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Refiner<'a> {
    task: Task<'a>,
    /// One for each thread.
    populations: Vec<Population>,
    best: Plan,
    /// When the first round began.
    began: Option<Instant>,
    /// How long it takes to write a tree out as a plan, which a round must leave time for.
    reserve: Duration,
}

impl<'a> Refiner<'a> {
    /// Starts from a plan, which is sliced afresh unless it meets the limits. Give each refiner a seed of its own.
    pub fn new(network: &'a Network, start: &Plan, limits: Limits, seed: u64) -> Result<Self, SearchError> {
        let best = if limits.are_met(network, start) { start.clone() } else { slice(network, start, limits)? };
        let graph = Graph::new(network);
        let timer = Instant::now();
        std::hint::black_box(graph.plan(network, &graph.sketch(start).pairs, &[]));
        let reserve = 2 * timer.elapsed();
        let simplified = graph.simplified(limits.target_size.map_or(f64::INFINITY, |target| (target as f64).log2()));
        let (whole, simplified) = (Problem::new(graph, limits), Problem::new(simplified, limits));
        let fits = whole.graph.tensors.len().saturating_mul(64 * whole.layout.words) <= LARGEST_PROBLEM;
        let threads = if fits { rayon::current_num_threads() } else { 0 };
        let mut random = Rng::with_seed(seed);
        let populations = (0..threads).map(|_| Population::new(best.clone(), random.fork())).collect();
        Ok(Self { task: Task { network, limits, whole, simplified }, populations, best, began: None, reserve })
    }

    /// Works on Rayon's threads until `pause`. Cooling is paced to end at `deadline`, which a later round may bring
    /// nearer.
    /// It returns early when too little time is left to start anything, or the network is too large to refine.
    pub fn run(&mut self, pause: Instant, deadline: Instant) {
        let began = *self.began.get_or_insert_with(Instant::now);
        let seconds = |end: Instant| end.saturating_duration_since(began).saturating_sub(self.reserve).as_secs_f64();
        let (pause, all) = (seconds(pause), seconds(deadline));
        if all > 0.0 {
            self.run_by(pause / all, || began.elapsed().as_secs_f64() / all);
        }
    }

    /// As [`Refiner::run`], by the caller's own clock, which must rise from 0 at the start of the first round to 1 at
    /// the deadline. On one thread, a clock that counts its calls gives the same plan every time.
    pub fn run_by(&mut self, pause: f64, clock: impl Fn() -> f64 + Sync) {
        let objective = self.best.report().objective();
        let work = |population: &mut Population| population.work(&self.task, objective, pause.min(1.0), &clock);
        let found: Vec<_> = self.populations.par_iter_mut().filter_map(work).collect();
        found.iter().for_each(|plan| self.offer(plan));
    }

    /// The best plan so far, which meets the limits.
    pub fn best(&self) -> &Plan {
        &self.best
    }

    /// Offers another refiner's plan for the same network. One that does not meet the limits is ignored. A better one
    /// becomes the best at once, but is only worked on late, so that refiners that share do not all search one valley.
    pub fn offer(&mut self, plan: &Plan) {
        let is_better = plan.report().objective() < self.best.report().objective();
        if is_better && self.task.limits.are_met(self.task.network, plan) {
            self.best = plan.clone();
            self.populations.iter_mut().for_each(|population| population.offer(plan));
        }
    }
}
