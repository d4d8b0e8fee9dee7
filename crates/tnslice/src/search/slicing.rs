//! Chooses slices for a finished path.

use super::{Limits, SearchError};
use crate::network::{Leg, Network};
use crate::plan::{Count, Plan};

/// What a leg is charged, in bits of overhead, on top of what it really adds. A small charge prefers legs that cost
/// nothing, a large one legs that relieve many results; neither always wins, so all are tried.
const CHARGES: [f64; 3] = [0.01, 0.1, 1.0];

/// While the largest result is far too large, a round slices a leg for each so many bits of excess, so that the rounds
/// stay few on large networks.
const EXCESS_PER_LEG: f64 = 16.0;

/// A plan with more sliced legs than this can never be run, so care gives way to speed: each round adds half as many
/// again as there are past this number.
const CAREFUL_LEGS: usize = 64;

/// The plan's path, with sliced legs chosen afresh to meet the limits. The same arguments give the same plan.
pub fn slice(network: &Network, plan: &Plan, limits: Limits) -> Result<Plan, SearchError> {
    slice_from(network, plan, &[], limits)
}

/// Like [`slice`], but the choice starts from some legs, of which it keeps those that the limits need.
pub(crate) fn slice_from(network: &Network, plan: &Plan, start: &[Leg], limits: Limits) -> Result<Plan, SearchError> {
    // Any leg may be sliced, the output's too, which brings every result down to one element.
    if limits.target_size == Some(0) {
        return Err(SearchError::TargetTooSmall { target: 0, least: 1 });
    }
    let pairs: Vec<_> = plan.steps().iter().map(|step| [step.left, step.right]).collect();
    let slicer = Slicer::new(network, plan, limits);
    let choices = CHARGES.iter().map(|&charge| slicer.choose(start, charge));
    let (_, sliced) = choices.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is at least one charge");
    Ok(Plan::from_pairs(network, &pairs, sliced))
}

struct Slicer<'a> {
    network: &'a Network,
    limits: Limits,
    /// For each leg, the steps that loop over it and the results that have it.
    steps: Vec<Vec<usize>>,
    results: Vec<Vec<usize>>,
    legs_of_results: Vec<&'a [Leg]>,
    step_count: usize,
}

/// A choice of legs, with log2 of each step's cost and of each result's size in a slice.
struct Choice {
    is_sliced: Vec<bool>,
    costs: Vec<f64>,
    sizes: Vec<f64>,
}

impl<'a> Slicer<'a> {
    fn new(network: &'a Network, plan: &'a Plan, limits: Limits) -> Self {
        let step_count = plan.steps().len();
        let legs_of_results: Vec<_> =
            (2 * step_count + 1 - step_count.max(1)..=2 * step_count).map(|t| plan.legs(t)).collect();
        let (mut steps, mut results) = (vec![Vec::new(); network.leg_count()], vec![Vec::new(); network.leg_count()]);
        for (number, step) in plan.steps().iter().enumerate() {
            plan.legs(step.left).iter().chain(plan.legs(step.right)).for_each(|leg| steps[leg.index()].push(number));
        }
        steps.iter_mut().for_each(Vec::dedup);
        for (number, legs) in legs_of_results.iter().enumerate() {
            legs.iter().for_each(|leg| results[leg.index()].push(number));
        }
        Self { network, limits, steps, results, legs_of_results, step_count }
    }

    /// log2 of the cost, and the legs.
    fn choose(&self, start: &[Leg], charge: f64) -> (f64, Vec<Leg>) {
        let mut choice = Choice {
            is_sliced: vec![false; self.network.leg_count()],
            costs: vec![0.0; self.step_count],
            sizes: vec![0.0; self.legs_of_results.len()],
        };
        self.network.legs().for_each(|leg| self.set(&mut choice, leg, false));
        start.iter().for_each(|&leg| self.set(&mut choice, leg, true));
        let mut sliced = start.to_vec();
        loop {
            let next = self.next_legs(&choice, &sliced, charge);
            if next.is_empty() {
                break;
            }
            next.iter().for_each(|&leg| self.set(&mut choice, leg, true));
            sliced.extend(next);
        }
        // Later legs may have made earlier ones needless.
        for at in (0..sliced.len()).rev() {
            let leg = sliced.remove(at);
            self.set(&mut choice, leg, false);
            if self.wants_more(&sliced) || self.results[leg.index()].iter().any(|&at| self.excess(&choice, at) > 0.0) {
                self.set(&mut choice, leg, true);
                sliced.push(leg);
            }
        }
        sliced.sort();
        let (scale, shares) = scaled(&choice.costs);
        (scale + shares.iter().sum::<f64>().log2() + sliced.iter().map(|&leg| self.bits(leg)).sum::<f64>(), sliced)
    }

    /// The legs that do most for what they cost; none once the limits are met, or no leg is left.
    fn next_legs(&self, choice: &Choice, sliced: &[Leg], charge: f64) -> Vec<Leg> {
        let excesses: Vec<_> = (0..choice.sizes.len()).map(|result| self.excess(choice, result)).collect();
        let worst = excesses.iter().copied().fold(0.0, f64::max);
        if worst == 0.0 && !self.wants_more(sliced) {
            return Vec::new();
        }
        let (_, shares) = scaled(&choice.costs);
        let total = shares.iter().sum::<f64>().max(1.0);
        let rate = |leg: Leg| {
            let bits = self.bits(leg);
            let touched = self.steps[leg.index()].iter().map(|&step| shares[step]).sum::<f64>() / total;
            let overhead = (touched + (1.0 - touched).max(0.0) * bits.exp2()).log2();
            let relief = if worst > 0.0 {
                self.results[leg.index()].iter().map(|&result| excesses[result] * excesses[result].min(bits)).sum()
            } else {
                bits.min(1.0)
            };
            (relief / (overhead + charge), leg)
        };
        let free = self.network.legs().filter(|&leg| !choice.is_sliced[leg.index()] && self.network.size(leg) > 1);
        let mut rated: Vec<_> = free.map(rate).filter(|&(rate, _)| rate > 0.0).collect();
        rated.sort_by(|a, b| b.0.total_cmp(&a.0));
        let count = 1 + (worst / EXCESS_PER_LEG) as usize + sliced.len().saturating_sub(CAREFUL_LEGS) / 2;
        rated.into_iter().take(count).map(|(_, leg)| leg).collect()
    }

    fn set(&self, choice: &mut Choice, leg: Leg, is_sliced: bool) {
        let change = if is_sliced { -self.bits(leg) } else { self.bits(leg) };
        choice.is_sliced[leg.index()] = is_sliced;
        self.steps[leg.index()].iter().for_each(|&step| choice.costs[step] += change);
        self.results[leg.index()].iter().for_each(|&result| choice.sizes[result] += change);
    }

    /// By how many bits a result is over the target. Close calls are settled in integers.
    fn excess(&self, choice: &Choice, result: usize) -> f64 {
        const CLOSE: f64 = 1e-4;
        let Some(target) = self.limits.target_size else { return 0.0 };
        let excess = choice.sizes[result] - Count::from(target).log2();
        if excess.abs() > CLOSE {
            return excess.max(0.0);
        }
        let whole = self.legs_of_results[result].iter().copied().filter(|leg| !choice.is_sliced[leg.index()]);
        if self.network.elements(&whole.collect::<Vec<_>>()).is_some_and(|size| size <= target) { 0.0 } else { CLOSE }
    }

    fn wants_more(&self, sliced: &[Leg]) -> bool {
        self.network.elements(sliced).is_some_and(|slices| slices < self.limits.min_slices)
    }

    fn bits(&self, leg: Leg) -> f64 {
        (self.network.size(leg) as f64).log2()
    }
}

/// The largest of some logarithms, and their numbers as fractions of its number.
fn scaled(logarithms: &[f64]) -> (f64, Vec<f64>) {
    let scale = logarithms.iter().copied().fold(0.0, f64::max);
    (scale, logarithms.iter().map(|logarithm| (logarithm - scale).exp2()).collect())
}
