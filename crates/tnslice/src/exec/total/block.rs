//! How many slices are added plainly before their sum goes into bins.

use crate::network::Network;
use crate::plan::Plan;

/// A block's multiplications: at least so many, and so many for each real number of the output. Adding one to its
/// bins takes about as long as 30.
const LEAST_BLOCK: f64 = 1e6;
const BLOCK_PER_NUMBER: f64 = 512.0;
/// The multiplications that take as long as starting a step.
const STEP_OVERHEAD: f64 = 300.0;
/// A GPU multiplies this much faster than the host, which adds its blocks. It starts steps no faster.
const GPU_FACTOR: f64 = 1000.0;
/// However little work there is, blocks are not made so long for that reason that there are fewer than this.
const FEWEST_BLOCKS: f64 = 64.0;

/// A run of slices that takes much longer than adding its sum to a [`Total`](super::Total), and yet is brief.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Block {
    /// At least 1.
    pub slices: u64,
    /// Whether even one slice takes much longer than adding it.
    pub is_cheap_to_add: bool,
}

impl Block {
    /// For an output of so many real `numbers`.
    pub fn new(network: &Network, plan: &Plan, numbers: f64, is_on_gpu: bool) -> Self {
        let (report, speed) = (plan.report(), if is_on_gpu { GPU_FACTOR } else { 1.0 });
        let slices = report.slices.to_f64();
        let per_slice = report.cost.to_f64() / slices / speed + STEP_OVERHEAD * network.inputs().len() as f64;
        let for_output = BLOCK_PER_NUMBER * numbers / per_slice;
        let length = (LEAST_BLOCK / per_slice).min(slices / FEWEST_BLOCKS).max(for_output).max(1.0);
        Self { slices: length as u64, is_cheap_to_add: for_output <= 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::{Limits, greedy, slice};

    #[test]
    fn a_gpu_has_longer_blocks_only_of_slices_that_it_runs_faster() {
        let ratio = |size: u64, limits: Limits| {
            let ring = Network::new((0..9).map(|i| [i, (i + 1) % 9]), [], (0..9).map(|i| (i, size))).unwrap();
            let plan = slice(&ring, &greedy(&ring, 1, 0), limits).unwrap();
            let [cpu, gpu] = [false, true].map(|is_on_gpu| Block::new(&ring, &plan, 5e5, is_on_gpu).slices as f64);
            gpu / cpu
        };
        assert!(ratio(4, Limits::new(Some(1), 0)) < 1.1);
        assert!(ratio(1000, Limits::new(None, 2)) > 100.0);
    }
}
