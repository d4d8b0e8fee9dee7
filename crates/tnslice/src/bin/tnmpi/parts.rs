//! The partition mode: each rank contracts its part to a boundary tensor, and rank 0 combines those.

use std::collections::HashMap;

use anyhow::Result;
use rankwire::reduce::Max;
use tnslice::exec::{Buffer, ExecError, Executor, Program, Scalar, Scale, Scaled, Subtree};
use tnslice::network::Network;
use tnslice::search::Partition;

use crate::job::Job;
use crate::slices::Outcome;

const BOUNDARY_TAG: u32 = 0;

/// What one rank has to contract.
pub struct Parts<T> {
    /// Each rank's boundary tensor.
    boundaries: Vec<Option<usize>>,
    own: Option<Piece<T>>,
    /// On rank 0.
    combination: Option<Piece<T>>,
}

struct Piece<T> {
    subtree: Subtree,
    program: Program<T>,
}

impl<T: Scalar> Piece<T> {
    /// `None` if the deadline came first.
    fn contract<'a>(
        &self,
        job: &Job,
        leaf: impl Fn(usize) -> (&'a [T], Scale),
    ) -> Result<Option<Scaled<T>>, ExecError> {
        let inputs: Vec<_> = self.subtree.leaves().iter().map(|&tensor| leaf(tensor)).collect();
        let (mut executor, mut slices) = (Executor::with_scales(&self.program, &inputs)?, 0..1);
        job.compute(|| executor.run(&mut slices, job.deadline()).and_then(|()| executor.sum().map(drop)))?;
        slices.is_empty().then(|| executor.into_sum().and_then(Scaled::rounded)).transpose()
    }

    fn leaf_elements(&self) -> impl Iterator<Item = u64> {
        let network = self.subtree.network();
        network.inputs().iter().map(|legs| network.elements(legs).unwrap_or(u64::MAX))
    }
}

impl<T: Scalar> Parts<T> {
    pub fn new(job: &Job, network: &Network, partition: &Partition) -> Result<Self, ExecError> {
        let piece = |root: usize, given: &[usize]| {
            let subtree = Subtree::new(network, partition.plan(), root, given);
            Program::on(&job.device(), subtree.network(), subtree.plan()).map(|program| Piece { subtree, program })
        };
        let boundaries = partition.boundaries().to_vec();
        let own = boundaries[job.world.rank()].map(|boundary| piece(boundary, &[])).transpose()?;
        let given: Vec<_> = boundaries.iter().flatten().copied().collect();
        let combination = job.is_root().then(|| piece(2 * network.inputs().len() - 2, &given)).transpose()?;
        Ok(Self { boundaries, own, combination })
    }

    /// Not counting the inputs.
    pub fn peak_bytes(&self, threads: usize) -> u64 {
        let peak = |piece: &Option<Piece<T>>| piece.as_ref().map_or(0, |piece| piece.program.peak_bytes(threads));
        let boundaries = self.combination.iter().flat_map(Piece::leaf_elements);
        let bytes = boundaries.map(|elements| elements.saturating_mul(size_of::<T>() as u64));
        bytes.fold(peak(&self.combination), u64::saturating_add).max(peak(&self.own))
    }

    pub fn estimated_seconds(&self, threads: usize) -> f64 {
        self.own.iter().chain(&self.combination).map(|piece| piece.program.estimated_seconds(1, threads)).sum()
    }

    pub fn peak_gpu_bytes(&self) -> u64 {
        self.own.iter().chain(&self.combination).map(|piece| piece.program.peak_gpu_bytes()).max().unwrap_or(0)
    }

    pub fn run(&self, job: &Job, inputs: &[&[T]]) -> Result<Outcome<T>> {
        let (world, stopped) = (job.world, Outcome::Stopped { slices_left: 1 });
        let own = job.agree(
            self.own.as_ref().map(|piece| piece.contract(job, |input| (inputs[input], Scale::ONE))).transpose(),
        )?;
        if world.all_reduce(u8::from(matches!(own, Some(None))), Max)? > 0 {
            return Ok(stopped);
        }
        let mut own = own.flatten();
        if let Some(boundary) = own.take_if(|_| !job.is_root()) {
            let Scale { exponent, log2_lost } = boundary.scale();
            world.send(&[exponent as u64, log2_lost.to_bits()][..], 0, BOUNDARY_TAG)?;
            world.send(bytemuck::cast_slice::<T, u8>(boundary.mantissas()), 0, BOUNDARY_TAG)?;
        }
        let result = self.combination.as_ref().map(|combination| self.combine(job, combination, own)).transpose()?;
        let finished = world.all_reduce(u8::from(matches!(result, Some(None))), Max)? == 0;
        Ok(if finished { Outcome::Finished(result.flatten()) } else { stopped })
    }

    fn combine(&self, job: &Job, combination: &Piece<T>, own: Option<Scaled<T>>) -> Result<Option<Scaled<T>>> {
        let mut boundaries: HashMap<_, _> = self.boundaries[0].zip(own).into_iter().collect();
        for (&tensor, elements) in combination.subtree.leaves().iter().zip(combination.leaf_elements()) {
            if let Some(rank @ 1..) = self.boundaries.iter().position(|&boundary| boundary == Some(tensor)) {
                let (mut scale, mut mantissas) = ([0u64; 2], Buffer::zeroed(elements as usize)?);
                job.world.receive(&mut scale[..], rank, BOUNDARY_TAG)?;
                job.world.receive(bytemuck::cast_slice_mut::<T, u8>(&mut mantissas), rank, BOUNDARY_TAG)?;
                let scale = Scale { exponent: scale[0] as i64, log2_lost: f64::from_bits(scale[1]) };
                boundaries.insert(tensor, Scaled::new(mantissas, scale)?);
            }
        }
        Ok(combination.contract(job, |tensor| (boundaries[&tensor].mantissas(), boundaries[&tensor].scale()))?)
    }
}
