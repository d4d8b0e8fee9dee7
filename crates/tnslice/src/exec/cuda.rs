//! Contracts on an NVIDIA GPU.
//!
//! Compiling is pure. `merge` regroups the plan's steps to save memory traffic, and `product` turns each step into
//! launches of `fused`, `gemm` and `permute`, by the estimates of `model`. Then `runner` records the launches as graphs
//! and replays them for each slice. Only `gpu`, `module` and `stream` call CUDA.

mod fit;
mod fused;
mod gemm;
mod gpu;
mod merge;
mod model;
mod module;
mod permute;
mod product;
mod runner;
mod stream;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::ops::Range;

pub use gpu::{Gpu, GpuError};
use model::{Hardware, Model};
use product::{Kernel, Product};
pub use runner::GpuRunner;

use super::axis::Axis;
use super::compiler::{self, Kernels};
use super::program::{Code, Operand, bytes_of};
use super::{ExecError, Scalar};
use crate::network::Network;
use crate::plan::Plan;

/// What cuBLAS asks for on Hopper, which is more than on earlier GPUs.
const WORKSPACE_BYTES: usize = 32 << 20;
/// Tensors are aligned as `cuMemAlloc` would align them, which the quickest kernels of cuBLAS need.
const ALIGNMENT_BYTES: usize = 256;
/// The estimated work between looks at the clock, each of which leaves the GPU idle for some microseconds.
const SECONDS_PER_LOOK: f64 = 2e-3;

/// The launches of each instruction.
#[derive(Debug)]
pub struct Products<T> {
    model: Model,
    list: Vec<Product>,
    element: PhantomData<T>,
}

pub fn compile<T: Scalar>(
    network: &Network,
    plan: &Plan,
    hardware: Hardware,
) -> Result<(Code, Products<T>), ExecError> {
    let model = Model::new::<T>(hardware);
    let mut products = Products { model, list: Vec::new(), element: PhantomData };
    let code = compiler::compile(network, &merge::merge_branches(network, plan, &model), &mut products)?;
    Ok((code, products))
}

impl<T: Scalar> Kernels for Products<T> {
    const ALIGNMENT: usize = ALIGNMENT_BYTES / size_of::<T>();

    fn push(&mut self, axes: &[Axis], operands: [&Operand; 2]) -> (Vec<Axis>, usize) {
        let product = Product::new(axes, operands.map(|operand| operand.shift().is_some()), &self.model);
        let placed = (product.layout.clone(), product.scratch);
        self.list.push(product);
        placed
    }
}

impl<T: Scalar> Products<T> {
    pub fn peak_bytes(&self, code: &Code) -> u64 {
        let inputs = Self::input_starts(code).last().map_or(0, |one| one.saturating_add(1));
        let workspace = if self.uses_cublas() { WORKSPACE_BYTES as u64 } else { 0 };
        let arrays = [bytes_of::<T>(inputs), bytes_of::<T>(code.arena_length), bytes_of::<T::Double>(code.root.len())];
        arrays.into_iter().fold(workspace, u64::saturating_add)
    }

    /// The estimated time of each instruction.
    pub fn seconds(&self) -> Vec<f64> {
        self.list.iter().map(|product| product.seconds).collect()
    }

    /// Where each input lies in one array, and last the number 1.
    fn input_starts(code: &Code) -> Vec<usize> {
        let mut starts = vec![0usize];
        for (input, length) in code.input_lengths.iter().enumerate() {
            starts.push(starts[input].saturating_add(length.next_multiple_of(Self::ALIGNMENT)));
        }
        starts
    }

    fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.list.iter().flat_map(|product| &product.launches).map(|launch| &launch.kernel)
    }

    fn uses_cublas(&self) -> bool {
        self.kernels().any(|kernel| matches!(kernel, Kernel::Gemm(_)))
    }

    /// Cuts the instructions into runs that are replayed as one, with their estimated seconds. One starts wherever a
    /// slice may, and a large step is the last of its run, so that a deadline is seen soon after it.
    fn segments(&self, code: &Code) -> Vec<(Range<usize>, f64)> {
        let mut segments: Vec<(Range<usize>, f64)> = Vec::new();
        for (number, product) in self.list.iter().enumerate() {
            let is_restart = code.digits.iter().any(|digit| digit.restart == number);
            match segments.last_mut() {
                Some((run, seconds)) if !is_restart && *seconds < SECONDS_PER_LOOK => {
                    run.end += 1;
                    *seconds += product.seconds;
                }
                _ => segments.push((number..number + 1, product.seconds)),
            }
        }
        segments
    }
}
