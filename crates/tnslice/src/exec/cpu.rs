//! Runs instructions on the CPU.

use std::marker::PhantomData;

use super::axis::Axis;
use super::compiler::Kernels;
use super::executor::{Progress, Runner};
use super::kernel::Product;
use super::program::{Code, Operand};
use super::{Buffer, ExecError, Scalar};

const CACHE_LINE_BYTES: usize = 64;
/// Estimated cycles of work between looks at the clock, which take about a hundred.
const CYCLES_PER_LOOK: f64 = 100_000.0;
/// What any step takes, however small.
const CYCLES_PER_STEP: f64 = 100.0;

/// The kernel of each instruction.
#[derive(Debug)]
pub struct Products<T>(Vec<Product>, PhantomData<T>);

impl<T> Products<T> {
    pub fn new() -> Self {
        Self(Vec::new(), PhantomData)
    }

    /// For each thread. Never 0, so that it can always be cut into shares.
    pub fn scratch_length(&self) -> usize {
        self.0.iter().map(Product::scratch).fold(1, usize::max)
    }
}

impl<T: Scalar> Kernels for Products<T> {
    const ALIGNMENT: usize = CACHE_LINE_BYTES / size_of::<T>();

    fn push(&mut self, axes: &[Axis], _: [&Operand; 2]) -> (Vec<Axis>, usize) {
        let (product, layout) = Product::new::<T>(axes);
        self.0.push(product);
        (layout, 0)
    }
}

#[derive(Debug)]
pub struct CpuRunner<'a, T> {
    code: &'a Code,
    products: &'a [Product],
    inputs: Vec<&'a [T]>,
    threads: usize,
    arena: Buffer<T>,
    scratch: Buffer<T>,
}

impl<'a, T: Scalar> CpuRunner<'a, T> {
    pub fn new(code: &'a Code, products: &'a Products<T>, inputs: &[&'a [T]]) -> Result<Self, ExecError> {
        let threads = rayon::current_num_threads();
        Ok(Self {
            code,
            products: &products.0,
            inputs: inputs.to_vec(),
            threads,
            arena: Buffer::zeroed(code.arena_length)?,
            scratch: Buffer::zeroed(products.scratch_length().saturating_mul(threads))?,
        })
    }
}

impl<T: Scalar> Runner<T> for CpuRunner<'_, T> {
    fn run(&mut self, first: usize, digits: &[u64]) -> Result<Progress, ExecError> {
        let (instruction, product) = (&self.code.instructions[first], &self.products[first]);
        let (before, rest) = self.arena.split_at_mut(instruction.result.start);
        let (result, after) = rest.split_at_mut(instruction.result.len());
        let one = [T::from_parts(1.0, 0.0)];
        let [left, right] = instruction.operands.each_ref().map(|operand| match operand {
            Operand::Input(input, shift) => &self.inputs[*input][shift.at(digits)..],
            Operand::Arena(place) if place.start < before.len() => &before[place.clone()],
            Operand::Arena(place) => &after[place.start - instruction.result.end..][..place.len()],
            Operand::One => &one,
        });
        product.run(left, right, result, &mut self.scratch, self.threads);
        Ok(Progress { instructions: 1, looks: (CYCLES_PER_STEP + product.cycles()) / CYCLES_PER_LOOK })
    }

    fn add_root(&mut self, sum: &mut [T::Double], start: usize) -> Result<f64, ExecError> {
        self.code.finish.add(&self.arena[self.code.root.clone()], &mut sum[start..]);
        Ok(CYCLES_PER_STEP / CYCLES_PER_LOOK)
    }
}
