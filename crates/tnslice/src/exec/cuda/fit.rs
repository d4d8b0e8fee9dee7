//! Sizes slices to a GPU's memory.

use super::model::Hardware;
use super::{Gpu, compile};
use crate::exec::{Scalar, order_slices};
use crate::network::Network;
use crate::plan::Plan;
use crate::search::{Limits, slice_from};

/// A step holds its operand, a permuted copy and its result, and about as much again is kept for the next slice.
const LARGEST_TENSORS_AT_ONCE: u64 = 4;

impl Gpu {
    /// A target size to search with, at which most plans take no more than `bytes`.
    pub fn target_size<T: Scalar>(bytes: u64) -> u64 {
        (bytes / size_of::<T>() as u64 / LARGEST_TENSORS_AT_ONCE).max(1)
    }

    /// The plan, sliced further until its [`peak_gpu_bytes`](crate::exec::Program::peak_gpu_bytes) on this GPU are at
    /// most `bytes`, and with its slices in the order of [`order_slices`]. `None` if no slicing is enough.
    pub fn fit<T: Scalar>(&self, network: &Network, plan: &Plan, bytes: u64) -> Option<Plan> {
        fit::<T>(network, plan, self.hardware, bytes)
    }
}

pub fn fit<T: Scalar>(network: &Network, plan: &Plan, hardware: Hardware, bytes: u64) -> Option<Plan> {
    let least_slices = plan.report().slices.exact().unwrap_or(u64::MAX);
    let mut plan = order_slices(network, plan);
    while !compile::<T>(network, &plan, hardware).is_ok_and(|(code, products)| products.peak_bytes(&code) <= bytes) {
        let target = (plan.report().largest.exact().unwrap_or(u64::MAX) / 2).min(bytes / size_of::<T>() as u64);
        // A target of 0 is refused, which ends the search.
        let sliced = slice_from(network, &plan, plan.sliced(), Limits::new(Some(target), least_slices)).ok()?;
        plan = order_slices(network, &sliced);
    }
    Some(plan)
}
