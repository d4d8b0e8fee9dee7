//! Finds plans. A [`Planner`] gives a good one. It starts quickly by [`greedy()`] and [`slice()`], and goes on by a
//! [`Refiner`] while that pays. [`partition()`] plans in parts.
//!
//! Plans are compared by [`Report::objective`](crate::plan::Report::objective); lower is better.

mod anneal;
mod batch;
mod bisect;
mod dissection;
mod elimination;
mod graph;
mod greedy;
mod input_order;
mod layout;
mod merger;
mod moves;
mod partition;
mod planner;
mod population;
mod reconfigure;
mod refiner;
mod slicing;
mod start;
mod sweep;
mod tree;

pub use greedy::greedy;
pub use partition::{Partition, partition};
pub use planner::{Effort, Planner};
pub use refiner::Refiner;
pub use slicing::slice;
#[cfg(feature = "cuda")]
pub(crate) use slicing::slice_from;

use crate::network::Network;
use crate::plan::Plan;

/// What slicing must achieve. The default asks for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most elements that a pairwise result may have in a slice.
    pub target_size: Option<u64>,
    /// The fewest slices wanted. A network that has fewer gives all that it has.
    pub min_slices: u64,
}

impl Limits {
    /// Limits with these two fields.
    pub fn new(target_size: Option<u64>, min_slices: u64) -> Self {
        Self { target_size, min_slices }
    }

    /// Whether no pairwise result of the plan is over the target size.
    pub fn fits(&self, plan: &Plan) -> bool {
        self.target_size.is_none_or(|target| plan.report().largest.exact().is_some_and(|largest| largest <= target))
    }

    /// Whether the plan fits and has enough slices.
    fn are_met(&self, network: &Network, plan: &Plan) -> bool {
        let all = network.legs().fold(1u64, |all, leg| all.saturating_mul(network.size(leg)));
        self.fits(plan) && plan.report().slices.exact().is_none_or(|slices| slices >= self.min_slices.min(all))
    }
}

/// Why no plan was found.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SearchError {
    /// No slicing meets the target size.
    #[error("a target size of {target} cannot be met; the least that can is {least}")]
    TargetTooSmall {
        /// The size asked for.
        target: u64,
        /// The least size that can be met.
        least: u64,
    },
}
