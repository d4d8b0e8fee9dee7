//! Chooses slices for a finished path.

use super::{Limits, SearchError};
use crate::network::Network;
use crate::plan::Plan;

/// The plan's path, with sliced legs chosen afresh to meet the limits. The same arguments give the same plan.
pub fn slice(network: &Network, plan: &Plan, limits: Limits) -> Result<Plan, SearchError> {
    limits.check()?;
    let pairs: Vec<_> = plan.steps().iter().map(|step| [step.left, step.right]).collect();
    let mut plan = Plan::from_pairs(network, &pairs, Vec::new());
    for leg in network.legs() {
        if limits.fits(&plan) && plan.report().slices.to_f64() >= limits.min_slices as f64 {
            break;
        }
        plan = Plan::from_pairs(network, &pairs, [plan.sliced(), &[leg]].concat());
    }
    Ok(plan)
}
