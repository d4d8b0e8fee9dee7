//! The whole search, from greedy paths to a refined plan, for as long as it pays.

use std::time::{Duration, Instant};

use super::{Limits, Refiner, SearchError, batch, greedy, input_order, slice};
use crate::exec::Device;
use crate::network::Network;
use crate::plan::Plan;

/// Refining may take this share of the time that the best plan so far would run for.
const SHARE_OF_RUN: f64 = 0.1;
/// Less refining than this is not begun, so a quick contraction's plan depends on its seed alone.
const LEAST_TIME: Duration = Duration::from_millis(10);
/// A few tensors have few trees, however costly they are. The time that is of use grows about as their number cubed.
const SECONDS_PER_CUBED_TENSOR: f64 = 4e-5;
/// The greedy searches stop after this share of the time, however many trials were asked for.
const GREEDY_SHARE: f64 = 0.05;
/// Planners share their best at least this often.
const ROUNDS: u32 = 10;

/// How long to refine a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effort {
    /// For a tenth of the time that the best plan so far would take to run, and for this long at most.
    WhileItPays(Duration),
    /// For this long. With no time, the plan is that of [`greedy()`] and [`slice()`], and depends on the seed alone.
    Fixed(Duration),
}

impl Effort {
    /// The longest that the default refines for.
    pub const DEFAULT_LIMIT: Duration = Duration::from_secs(10);
}

/// Finds a plan by all the searches in turn.
///
/// ```
/// # use tnslice::{network::Network, search::{Limits, Planner}};
/// let ring = Network::new((0..9).map(|i| [i, (i + 1) % 9]), [], (0..9).map(|i| (i, 4)))?;
/// let plan = Planner::new(Limits::new(Some(4), 0)).plan(&ring)?;
/// assert_eq!(plan.report().largest.exact(), Some(4));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Planner {
    /// What the plan must meet.
    pub limits: Limits,
    /// Greedy searches; 64 by default.
    pub trials: usize,
    /// Give each of several planners a seed of its own.
    pub seed: u64,
    /// By default, while it pays and for ten seconds at most.
    pub effort: Effort,
    /// The multiplications a second of all that will run the plan, as from [`Device::rate`]. Divide it by the number of
    /// times that the plan will be run. By default, that of this process in `f64`.
    pub rate: f64,
    /// Whether the plain searches also try two paths that suit circuits: the tensors in their own order, for a deep one,
    /// and the path for one member of a batch, for a list of amplitudes. Off by default.
    pub tries_circuit_paths: bool,
    /// A plan to start from, in place of the greedy searches.
    pub start: Option<Plan>,
    /// The moment from which the effort counts; by default, when planning begins.
    pub since: Option<Instant>,
}

impl Planner {
    /// The defaults, with these limits.
    pub fn new(limits: Limits) -> Self {
        let (effort, rate) = (Effort::WhileItPays(Effort::DEFAULT_LIMIT), Device::Cpu.rate::<f64>());
        Self { limits, trials: 64, seed: 0, effort, rate, tries_circuit_paths: false, start: None, since: None }
    }

    /// Plans on Rayon's threads.
    pub fn plan(&self, network: &Network) -> Result<Plan, SearchError> {
        self.plan_together(network, |own| Ok(own.clone()))
    }

    /// Plans as one of several. `best_of_all` takes this planner's best plan, and must give every planner the same one
    /// in return. Planners with the same limits, effort and rate call it equally often, and end with the same plan.
    pub fn plan_together<E: From<SearchError>>(
        &self,
        network: &Network,
        mut best_of_all: impl FnMut(&Plan) -> Result<Plan, E>,
    ) -> Result<Plan, E> {
        let since = self.since.unwrap_or_else(Instant::now);
        let (Effort::WhileItPays(longest) | Effort::Fixed(longest)) = self.effort;
        let end_of_greedy = (longest >= LEAST_TIME).then(|| since + longest.mul_f64(GREEDY_SHARE));
        let mut best = match &self.start {
            Some(start) => start.clone(),
            None => {
                let search = |network: &Network| greedy::until(network, self.trials, self.seed, end_of_greedy);
                let of_member = self.tries_circuit_paths.then(|| batch::plan(network, search)).flatten();
                let own = search(network);
                best_of_all(
                    &of_member.filter(|plan| plan.report().objective() < own.report().objective()).unwrap_or(own),
                )?
            }
        };
        if self.tries_circuit_paths && self.start.is_none() {
            best = input_order::if_cheaper(network, best);
        }
        if !self.limits.are_met(network, &best) {
            best = best_of_all(&slice(network, &best, self.limits)?)?;
        }
        if self.time_for(network, &best).is_zero() {
            return Ok(best);
        }
        let mut refiner = Refiner::new(network, &best, self.limits, self.seed)?;
        // What pays is time spent refining, however long the greedy searches took.
        let origin = if matches!(self.effort, Effort::Fixed(_)) { since } else { Instant::now() };
        let after = |time: Duration| (origin + time).min(since + longest);
        // Rounds are counted by their planned ends, not by a clock, on which planners would disagree. The first are
        // short, since a better plan brings the deadline nearer.
        let mut pause = Duration::ZERO;
        while let Some(time) = Some(self.time_for(network, &best)).filter(|&time| time > pause) {
            pause = time.min(pause + pause.min(time / ROUNDS).max(LEAST_TIME));
            refiner.run(after(pause), after(time));
            best = best_of_all(refiner.best())?;
            refiner.offer(&best);
        }
        Ok(best)
    }

    /// How long this planner would refine for, if this plan stayed the best.
    pub fn time_for(&self, network: &Network, plan: &Plan) -> Duration {
        let longest = match self.effort {
            Effort::Fixed(time) => return time,
            Effort::WhileItPays(longest) => longest,
        };
        let useful = (SECONDS_PER_CUBED_TENSOR * (network.inputs().len() as f64).powi(3)).max(LEAST_TIME.as_secs_f64());
        let seconds = (SHARE_OF_RUN * plan.report().cost.to_f64() / self.rate).min(useful);
        let time = Duration::try_from_secs_f64(seconds).map_or(longest, |time| time.min(longest));
        if time < LEAST_TIME { Duration::ZERO } else { time }
    }
}
