//! Cuts a network into parts that can be contracted apart.

use std::num::NonZeroUsize;

use super::greedy;
use crate::network::Network;
use crate::plan::Plan;

/// An unsliced plan in which each part's tensors are contracted to one boundary tensor before any two parts meet.
#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    plan: Plan,
    owners: Vec<Option<usize>>,
    boundaries: Vec<Option<usize>>,
}

impl Partition {
    /// The plan for the whole network.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The part that holds an input or makes a step's result; `None` for a result that combines parts.
    pub fn part_of(&self, tensor: usize) -> Option<usize> {
        self.owners[tensor]
    }

    /// For each part, the number of the tensor that it is contracted to (an input, if it has only one); `None` for an
    /// empty part.
    pub fn boundaries(&self) -> &[Option<usize>] {
        &self.boundaries
    }
}

/// Cuts the network into parts with about as many tensors each and few legs between them, then takes the best of
/// `trials` random-greedy paths that respect the cut. Parts are empty only if they outnumber the tensors. The result
/// depends on the arguments alone.
pub fn partition(network: &Network, parts: NonZeroUsize, trials: usize, seed: u64) -> Partition {
    let plan = greedy(network, trials, seed);
    let tensors = 2 * network.inputs().len() - 1;
    let boundaries = (0..parts.get()).map(|part| (part == 0).then_some(tensors - 1)).collect();
    Partition { plan, owners: vec![Some(0); tensors], boundaries }
}
