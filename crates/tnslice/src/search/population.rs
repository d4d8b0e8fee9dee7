//! One thread's search: many short runs from fresh starts, then more runs on ever fewer of the best.

use fastrand::Rng;

use super::anneal::{Anneal, Recipe};
use super::graph::Sketch;
use super::moves::Mover;
use super::refiner::Task;
use super::{bisect, greedy};
use crate::plan::Plan;

/// A run, and where it stands in the search.
struct Run {
    anneal: Anneal,
    is_simplified: bool,
    /// The member that it started from, if any.
    parent: Option<usize>,
    began: f64,
    length: f64,
}

/// The best plans of separate lines of descent.
pub(super) struct Population {
    mover: Mover,
    /// The cheapest first, between runs.
    members: Vec<Plan>,
    run: Option<Run>,
    /// Another search's plan, to be taken in late.
    guest: Option<Plan>,
    runs: usize,
}

impl Population {
    pub fn new(start: Plan, random: Rng) -> Self {
        Self { mover: Mover::new(random), members: vec![start], run: None, guest: None, runs: 0 }
    }

    pub fn offer(&mut self, plan: &Plan) {
        self.guest = Some(plan.clone());
    }

    /// Works until the search's `progress` reaches `pause`, and returns its best plan if that is under `objective`.
    pub fn work(&mut self, task: &Task, objective: f64, pause: f64, progress: impl Fn() -> f64) -> Option<Plan> {
        while let Some(now) = Some(progress()).filter(|&now| now < pause) {
            let Some(run) = &mut self.run else {
                self.run = Some(self.begin(task, now));
                continue;
            };
            let problem = task.problem(run.is_simplified);
            let (spent, sweeps) = (now - run.began, run.anneal.sweeps as f64);
            let most = 200.0 * problem.graph.tensors.len() as f64;
            let cooled =
                (spent / run.length).min(sweeps / 3000.0).max(sweeps / most).max(spent / (0.97 * (1.0 - run.began)));
            if !run.anneal.step(problem, &mut self.mover, cooled) {
                self.end(task);
            }
        }
        let unfinished = self.run.as_ref().and_then(|run| run.plan(task, objective));
        let finished = self.members.first().filter(|plan| plan.report().objective() < objective).cloned();
        unfinished.into_iter().chain(finished).min_by(|a, b| a.report().objective().total_cmp(&b.report().objective()))
    }

    fn begin(&mut self, task: &Task, now: f64) -> Run {
        let explore = 0.4f64;
        if let Some(guest) = self.guest.take_if(|_| now > 0.7) {
            if guest.report().objective() < self.members[0].report().objective() {
                self.members.insert(0, guest);
            }
        }
        let random = &mut self.mover.random;
        let mut between = |low: f64, high: f64| low * (high / low).powf(random.f64());
        let tree_pressure = between(0.15f64, 1.0f64);
        let (fresh_heat, reheat) = (between(0.25f64, 0.8f64), between(0.15f64, 0.6f64));
        self.runs += 1;
        let is_fresh = now < explore && self.runs > 1 && task.problem(true).graph.tensors.len() <= 4000;
        let is_simplified = is_fresh || (now < 0.9 && random.u8(..4) > 0);
        let problem = task.problem(is_simplified);
        let graph = &problem.graph;
        let (parent, start, recipe) = if is_fresh {
            let kind = self.runs % 3;
            let pairs = match kind {
                0 => greedy::trial(graph, &vec![0; graph.tensors.len()], random).pairs,
                1 => greedy::snowball(graph, random),
                _ => {
                    let parts = bisect::split(
                        graph,
                        random.usize(2..=6).min(graph.tensors.len()),
                        0.6 * random.f64(),
                        2,
                        random,
                    );
                    greedy::trial(graph, &parts, random).pairs
                }
            };
            let unbounded = if random.bool() { 0.3 } else { 0.0 };
            (None, Sketch { pairs, sliced: Vec::new() }, Recipe { heat: fresh_heat, unbounded, tree_pressure })
        } else {
            let left = ((1.0 - now) / (1.0 - explore)).min(1.0);
            let parent = random.usize(..(5.0f64.powf(left).round() as usize).clamp(1, self.members.len()));
            let mut start = graph.sketch(&self.members[parent]);
            let unbounded = if random.f64() < 0.25f64 {
                start.sliced.clear();
                0.15
            } else {
                0.0
            };
            (Some(parent), start, Recipe { heat: reheat, unbounded, tree_pressure })
        };
        let length = if is_fresh { 0.02f64 } else { 0.02f64 };
        Run { anneal: Anneal::new(problem, &start, recipe), is_simplified, parent, began: now, length }
    }

    fn end(&mut self, task: &Task) {
        let Some(run) = self.run.take() else { return };
        let plan = run.plan(task, f64::INFINITY);
        let Some(plan) = plan else { return };
        match run.parent.map(|parent| &mut self.members[parent]) {
            Some(parent) if plan.report().objective() <= parent.report().objective() => *parent = plan,
            Some(_) => {}
            None => self.members.push(plan),
        }
        self.members.sort_by(|a, b| a.report().objective().total_cmp(&b.report().objective()));
        self.members.truncate(8);
    }
}

impl Run {
    /// The run's best plan, if it is under `objective`.
    fn plan(&self, task: &Task, objective: f64) -> Option<Plan> {
        let (_, best) = self.anneal.best.as_ref().filter(|(cost, _)| cost * std::f64::consts::LOG10_2 < objective)?;
        let plan = task.problem(self.is_simplified).graph.plan(task.network, &best.pairs, &best.sliced);
        // Annealing works in rounded logarithms, so the last word is the exact count's.
        (task.limits.are_met(task.network, &plan) && plan.report().objective() < objective).then_some(plan)
    }
}
