//! Cuts a network into parts that can be contracted apart.

use std::num::NonZeroUsize;

use fastrand::Rng;

use super::graph::Graph;
use super::{bisect, greedy};
use crate::network::Network;
use crate::plan::Plan;

/// How far each cut may stray from even shares: a little slack lets it follow the network's own seams.
const IMBALANCE: f64 = 0.05;

/// Starts for each cut, since one can settle on a poor cut.
const ATTEMPTS: usize = 16;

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
    let graph = Graph::new(network);
    let filled = parts.get().min(graph.tensors.len());
    let cut = bisect::split(&graph, filled, IMBALANCE, ATTEMPTS, &mut Rng::with_seed(seed));
    let plan = graph.plan(network, &greedy::best_of(&graph, &cut, trials, seed, None), &[]);
    let mut owners: Vec<_> = cut.into_iter().map(Some).collect();
    for step in plan.steps() {
        owners.push(owners[step.left].filter(|_| owners[step.left] == owners[step.right]));
    }
    let mut boundaries = vec![None; parts.get()];
    for (tensor, owner) in owners.iter().enumerate() {
        if let Some(part) = *owner {
            boundaries[part] = Some(tensor);
        }
    }
    Partition { plan, owners, boundaries }
}
