//! The path for one member of a batch, taken for all of them.
//!
//! A list of bit strings is an output leg on many tensors. Greedy paths put off those tensors, since each brings in the
//! whole leg, and so build far larger products than one string needs.

use crate::network::{Leg, Network};
use crate::plan::Plan;

/// Plans by `search` without the output leg that is on most tensors. `None` if no output leg is on more than two.
pub(super) fn plan(network: &Network, search: impl FnOnce(&Network) -> Plan) -> Option<Plan> {
    let mut uses = vec![0usize; network.leg_count()];
    network.inputs().iter().flatten().for_each(|leg| uses[leg.index()] += 1);
    let shared = network.output().iter().filter(|leg| uses[leg.index()] > 2);
    let batch = *shared.max_by_key(|leg| uses[leg.index()])?;
    let number = |leg: Leg| leg.index() as i64;
    let others = |legs: &[Leg]| Vec::from_iter(legs.iter().copied().filter(|&leg| leg != batch).map(number));
    let sizes = network.legs().map(|leg| (number(leg), network.size(leg)));
    let member = Network::new(network.inputs().iter().map(|legs| others(legs)), others(network.output()), sizes);
    let path = search(&member.expect("a network stays valid without an output leg"));
    Some(Plan::from_pairs(
        network,
        &Vec::from_iter(path.steps().iter().map(|step| [step.left, step.right])),
        Vec::new(),
    ))
}
