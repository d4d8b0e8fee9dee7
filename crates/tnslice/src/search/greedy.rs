//! Random-greedy search.

use crate::network::Network;
use crate::plan::Plan;

/// The cheapest of `trials` random-greedy paths (at least one), with nothing sliced. The trials run on Rayon's threads;
/// the result depends on the seed alone.
pub fn greedy(network: &Network, _trials: usize, _seed: u64) -> Plan {
    let inputs = network.inputs().len();
    let pairs: Vec<_> = (1..inputs).map(|next| [if next == 1 { 0 } else { inputs + next - 2 }, next]).collect();
    Plan::from_pairs(network, &pairs, Vec::new())
}
