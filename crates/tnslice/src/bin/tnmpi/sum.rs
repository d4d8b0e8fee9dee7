//! Runs slices and adds them up, so that the result's bits do not depend on which rank ran which.
//!
//! The slices of a block are added in order, from zero. The blocks are added in bins, where order does not matter.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rankwire::op;
use rankwire::reduce::{Custom, Max, Sum};
use tnslice::exec::{Bins, Block, Buffer, Executor, Scalar, Scale, Scaled, Total, add_bins};
use tnslice::network::Network;
use tnslice::plan::Plan;

use crate::checkpoint::Checkpoint;
use crate::job::Job;
use crate::share::Share;

/// Outputs are summed in pieces of 4 MiB, since a reduction takes scratch space in proportion to its buffer.
const PIECE_BYTES: usize = 4 << 20;
/// Room for a piece that arrives and for a partial sum.
pub const REDUCTION_SCRATCH_BYTES: u64 = 2 * PIECE_BYTES as u64;

/// Up to so many real numbers of output are kept in bins whatever the plan: 20 MiB.
const ALWAYS_BINNED: f64 = (1 << 19) as f64;

/// How a plan's slices are added.
#[derive(Clone, Copy)]
pub struct Adding {
    /// The slices in a block.
    pub block: u64,
    /// The real numbers in the output, if they are kept in bins.
    binned: Option<usize>,
    /// Whether the result is the same whoever runs which block.
    pub is_reproducible: bool,
}

impl Adding {
    /// A sum that a checkpoint has in bins stays in them.
    pub fn new<T: Scalar>(job: &Job, network: &Network, plan: &Plan, resumed: Option<&Checkpoint>) -> Self {
        let numbers = network.output().iter().map(|&leg| network.size(leg) as f64).product::<f64>() * T::PARTS as f64;
        let block = Block::new(network, plan, numbers, job.gpu.is_some());
        let is_affordable =
            numbers <= ALWAYS_BINNED || (2.0 * numbers <= plan.report().largest.to_f64() && block.is_cheap_to_add);
        // If only output legs are sliced, each element comes from one slice.
        let has_terms = plan.sliced().iter().any(|leg| network.size(*leg) > 1 && !network.output().contains(leg));
        if !(resumed.is_some_and(|resumed| resumed.header.is_binned) || (has_terms && is_affordable)) {
            return Self { block: 1, binned: None, is_reproducible: !has_terms };
        }
        Self { block: block.slices, binned: Some(numbers as usize), is_reproducible: true }
    }

    /// Beyond what the executor takes.
    pub fn bytes(&self) -> u64 {
        (self.binned.unwrap_or(0) * size_of::<Bins>()) as u64
    }
}

/// The slices that this rank has run.
pub struct PartialSum<'a, T: Scalar> {
    executor: Executor<'a, T>,
    block: u64,
    /// Without it, the executor keeps the sum.
    total: Option<Total<T::Double>>,
}

impl<'a, T: Scalar> PartialSum<'a, T> {
    pub fn new(executor: Executor<'a, T>, adding: Adding) -> Self {
        Self { executor, block: adding.block, total: adding.binned.map(|numbers| Total::zeroed(numbers / T::PARTS)) }
    }

    pub fn is_binned(&self) -> bool {
        self.total.is_some()
    }

    /// Starts from a checkpoint's sum.
    pub fn restore(&mut self, resumed: &Checkpoint) -> Result<()> {
        let fill = |sum: &mut [u8]| {
            ensure!(resumed.sum.len() == sum.len(), "its sum does not have the output's length");
            sum.copy_from_slice(&resumed.sum);
            Ok(())
        };
        if let Some(total) = self.total.as_mut().filter(|_| resumed.header.is_binned) {
            total.log2_lost = resumed.header.scale().log2_lost;
            return fill(bytemuck::cast_slice_mut(&mut total.bins));
        }
        let mut sum = Buffer::<T::Double>::zeroed(self.executor.sum()?.mantissas().len())?;
        fill(bytemuck::cast_slice_mut(&mut sum))?;
        let sum = Scaled::new(sum, resumed.header.scale()).ok();
        let mut sum = sum.context("its sum has overflowed; delete it to start afresh")?;
        match &mut self.total {
            Some(total) => total.take(&mut sum),
            None => *self.executor.sum()? = sum,
        }
        Ok(())
    }

    /// Runs slices off the front of `own`, until there is none or `pause` has come.
    pub fn work(&mut self, own: &mut Share, pause: Option<Instant>) -> Result<()> {
        while let Some(range) = own.front_mut() {
            if let Some(total) = &mut self.total {
                let mut block = range.start..range.end.min((range.start / self.block + 1).saturating_mul(self.block));
                // A block of several slices is brief, and must not be left half done.
                self.executor.run(&mut block, pause.filter(|_| self.block == 1))?;
                if block.is_empty() {
                    total.take(self.executor.sum()?);
                    range.start = block.end;
                }
            } else {
                self.executor.run(range, pause)?;
            }
            own.pop_front_if(|range| range.is_empty());
            if pause.is_some_and(|pause| Instant::now() >= pause) {
                break;
            }
        }
        Ok(())
    }

    /// Moves every rank's sum into rank 0's, and returns its bytes there.
    pub fn collect_on_root(&mut self, job: &Job) -> Result<(&[u8], Scale)> {
        let world = job.world;
        let (bytes, scale): (&mut [u8], _) = if let Some(total) = &mut self.total {
            for piece in total.bins.chunks_mut(PIECE_BYTES / size_of::<Bins>()) {
                world.run(op::reduce_in_place(piece, &Custom::commutative(add_bins), 0))?;
            }
            total.log2_lost = world.all_reduce(total.log2_lost, Max)?;
            (bytemuck::cast_slice_mut(&mut total.bins), Scale { exponent: 0, log2_lost: total.log2_lost })
        } else {
            let sum = job.agree(job.compute(|| self.executor.sum()))?;
            // Every rank's sum gets the same exponent, at which their total cannot overflow.
            let mut logarithms = [sum.log2_largest(), sum.scale().log2_lost];
            world.all_reduce_in_place(&mut logarithms[..], Max)?;
            sum.make_room(logarithms[0] + (world.size() as f64).log2(), logarithms[1]);
            for piece in
                bytemuck::cast_slice_mut::<_, f64>(sum.mantissas_mut()).chunks_mut(PIECE_BYTES / size_of::<f64>())
            {
                world.run(op::reduce_in_place(piece, Sum, 0))?;
            }
            let scale = sum.scale();
            (bytemuck::cast_slice_mut(sum.mantissas_mut()), scale)
        };
        if !job.is_root() {
            bytes.fill(0);
        }
        Ok((bytes, scale))
    }

    /// The sum of all ranks, on rank 0.
    pub fn finish(mut self, job: &Job) -> Result<Option<Scaled<T>>> {
        self.collect_on_root(job)?;
        let Self { executor, total, .. } = self;
        job.on_root(|| {
            let plain = executor.into_sum()?;
            let sum = match total {
                Some(total) => {
                    drop(plain);
                    total.to_scaled()?
                }
                None => plain,
            };
            Ok(Scaled::rounded(sum)?)
        })
    }
}
