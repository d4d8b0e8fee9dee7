//! The path that takes the tensors as they are listed.
//!
//! For a circuit that is the simulation of a state vector, which greedy paths miss by far if the circuit is deep.

use crate::network::Network;
use crate::plan::Plan;

/// The cheaper of that path and `rival`.
pub(super) fn if_cheaper(network: &Network, rival: Plan) -> Plan {
    // The plan of a wide network would take much memory just to list its legs.
    if log2_largest(network) > rival.report().cost.log2() {
        return rival;
    }
    let count = network.inputs().len();
    let pairs: Vec<_> = (1..count).map(|next| [if next == 1 { 0 } else { count + next - 2 }, next]).collect();
    let own = Plan::from_pairs(network, &pairs, Vec::new());
    if own.report().objective() < rival.report().objective() { own } else { rival }
}

/// Of the product of the first few tensors, not counting the output's legs after their last tensor.
fn log2_largest(network: &Network) -> f64 {
    let mut uses = vec![0usize; network.leg_count()];
    network.inputs().iter().flatten().for_each(|leg| uses[leg.index()] += 1);
    let (mut left, mut bits, mut most) = (uses.clone(), 0.0, 0f64);
    for legs in network.inputs() {
        for &leg in legs {
            let (own, left) = ((network.size(leg) as f64).log2(), &mut left[leg.index()]);
            bits += if *left == uses[leg.index()] { own } else { 0.0 };
            *left -= 1;
            bits -= if *left == 0 { own } else { 0.0 };
        }
        most = most.max(bits);
    }
    most
}
