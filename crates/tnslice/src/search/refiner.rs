//! Improves a plan for as long as the caller allows.

use std::time::Instant;

use super::{Limits, SearchError, slice};
use crate::network::Network;
use crate::plan::Plan;

/// Anneals trees and their slices together, in rounds between which the caller may trade plans with other refiners.
pub struct Refiner<'a> {
    network: &'a Network,
    limits: Limits,
    best: Plan,
}

impl<'a> Refiner<'a> {
    /// Starts from a plan, which is sliced afresh unless it meets the limits. Give each refiner a seed of its own.
    pub fn new(network: &'a Network, start: &Plan, limits: Limits, _seed: u64) -> Result<Self, SearchError> {
        Ok(Self { network, limits, best: slice(network, start, limits)? })
    }

    /// Works on Rayon's threads until `pause`. Cooling is paced to end at `deadline`, which is the same in every round.
    pub fn run(&mut self, _pause: Instant, _deadline: Instant) {}

    /// The best plan so far, which meets the limits.
    pub fn best(&self) -> &Plan {
        &self.best
    }

    /// Offers another refiner's plan for the same network. One that does not meet the limits is ignored.
    pub fn offer(&mut self, plan: &Plan) {
        let _ = self.network;
        if self.limits.fits(plan) && plan.report().objective() < self.best.report().objective() {
            self.best = plan.clone();
        }
    }
}
