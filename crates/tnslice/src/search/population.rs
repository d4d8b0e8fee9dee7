//! One thread's search: many short runs from fresh starts, then more runs on ever fewer of the best.
//!
//! A run's cost depends far more on the valley that it falls into than on how slowly it cools, which is why runs are
//! many and short. Times here are shares of the whole search. The constants were chosen by hand from logs of such runs.

use std::f64::consts::LOG10_2;

use fastrand::Rng;

use super::anneal::{Anneal, Cooling};
use super::moves::Mover;
use super::refiner::Task;
use super::start::Start;
use crate::plan::Plan;

/// Runs start afresh until this time.
const EXPLORE_UNTIL: f64 = 0.4;

/// Another search's better plan is worked on from this time.
const GUESTS_FROM: f64 = 0.7;

/// From this time all runs are on the whole network, since simplifying it can rule out the very best plans.
const WHOLE_FROM: f64 = 0.9;

/// No run starts after this time, and a run cools within this share of the time left, so that it can be polished.
const LAST_CALL: f64 = 0.97;

/// The time that a run takes, within the two bounds that follow.
const RUN_TIME: f64 = 0.01;

/// A run with fewer sweeps than this is of little use, so a large network gets fewer and longer runs.
const FEWEST_SWEEPS: f64 = 1500.0;

/// A small network gains more from another run than from a longer one.
const MOST_SWEEPS_PER_TENSOR: f64 = 200.0;

/// Lines of descent that are kept when exploring ends. They dwindle to one.
const LINES: usize = 6;

/// A fresh start cannot be interrupted, so networks with more tensors than this get none.
const MOST_TENSORS_FOR_FRESH_STARTS: usize = 4000;

/// A run, and where it stands in the search.
struct Run {
    anneal: Anneal,
    is_simplified: bool,
    /// The member that it started from, if any.
    parent: Option<usize>,
    began: f64,
}

/// The best plans of separate lines of descent.
pub(super) struct Population {
    mover: Mover,
    /// The cheapest first; never empty.
    members: Vec<Plan>,
    run: Option<Run>,
    runs: usize,
    guest: Option<Plan>,
}

impl Population {
    pub fn new(start: Plan, random: Rng) -> Self {
        Self { mover: Mover::new(random), members: vec![start], run: None, runs: 0, guest: None }
    }

    /// Leaves a plan to be taken in late, if it is then better than every member.
    pub fn offer(&mut self, plan: &Plan) {
        self.guest = Some(plan.clone());
    }

    /// Works until the clock reaches `pause`, and returns the best plan if it is under `objective`.
    pub fn work(&mut self, task: &Task, objective: f64, pause: f64, clock: impl Fn() -> f64) -> Option<Plan> {
        while let Some(now) = Some(clock()).filter(|&now| now < pause) {
            match &mut self.run {
                Some(run) => {
                    let (problem, progress) = (task.problem(run.is_simplified), run.progress(task, now));
                    if !run.anneal.step(problem, &mut self.mover, progress) {
                        self.end(task);
                    }
                }
                None if now < LAST_CALL => self.run = Some(self.begin(task, now)),
                None => break,
            }
        }
        let finished = Some(&self.members[0]).filter(|plan| plan.report().objective() < objective);
        let objective = finished.map_or(objective, |plan| plan.report().objective());
        self.run.as_ref().and_then(|run| run.plan(task, objective)).or_else(|| finished.cloned())
    }

    fn begin(&mut self, task: &Task, now: f64) -> Run {
        let is_better = |guest: &Plan| guest.report().objective() < self.members[0].report().objective();
        if let Some(guest) = self.guest.take_if(|_| now >= GUESTS_FROM).filter(is_better) {
            self.members.insert(0, guest);
        }
        let kind = Start::ALL[self.runs % Start::ALL.len()];
        self.runs += 1;
        let random = &mut self.mover.random;
        let is_large = task.problem(true).graph.tensors.len() > MOST_TENSORS_FOR_FRESH_STARTS;
        let is_fresh = now < EXPLORE_UNTIL && !is_large;
        let is_simplified = is_fresh || is_large || (now < WHOLE_FROM && random.u8(..4) > 0);
        let problem = task.problem(is_simplified);
        let (parent, start, cooling) = if is_fresh {
            (None, kind.build(&problem.graph, random), Cooling::fresh(random))
        } else {
            let lines = (LINES as f64).powf((1.0 - now) / (1.0 - EXPLORE_UNTIL)).round() as usize;
            let parent = random.usize(..lines.clamp(1, self.members.len()));
            let cooling = if is_large { Cooling::cautious() } else { Cooling::again(random) };
            (Some(parent), problem.graph.sketch(&self.members[parent]), cooling)
        };
        Run { anneal: Anneal::new(problem, start, cooling), is_simplified, parent, began: now }
    }

    fn end(&mut self, task: &Task) {
        let Some(run) = self.run.take() else { return };
        // An equal plan replaces its parent too, so that a line can wander across a plateau.
        let objective = run.parent.map_or(f64::INFINITY, |parent| self.members[parent].report().objective() + 1e-9);
        let Some(plan) = run.plan(task, objective) else { return };
        match run.parent {
            Some(parent) => self.members[parent] = plan,
            None => self.members.push(plan),
        }
        self.members.sort_by(|a, b| a.report().objective().total_cmp(&b.report().objective()));
        self.members.truncate(LINES);
    }
}

impl Run {
    /// How far the run should have cooled by now.
    fn progress(&self, task: &Task, now: f64) -> f64 {
        let (spent, sweeps) = (now - self.began, self.anneal.sweeps as f64);
        let most_sweeps = MOST_SWEEPS_PER_TENSOR * task.problem(self.is_simplified).graph.tensors.len() as f64;
        let unhurried = (spent / RUN_TIME).min(sweeps / FEWEST_SWEEPS).max(sweeps / most_sweeps);
        unhurried.max(spent / (LAST_CALL * (1.0 - self.began)))
    }

    /// The run's best plan, if it is under `objective`.
    fn plan(&self, task: &Task, objective: f64) -> Option<Plan> {
        // Annealing works in rounded logarithms, so the last word is the exact count's.
        const ROUNDING: f64 = 1e-3;
        let (_, best) = self.anneal.best.as_ref().filter(|(cost, _)| cost * LOG10_2 < objective + ROUNDING)?;
        let plan = task.problem(self.is_simplified).graph.plan(task.network, &best.pairs, &best.sliced);
        (task.limits.are_met(task.network, &plan) && plan.report().objective() < objective).then_some(plan)
    }
}
