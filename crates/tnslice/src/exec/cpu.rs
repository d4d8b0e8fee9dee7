//! Runs instructions on the CPU.

use std::marker::PhantomData;

use super::axis::Axis;
use super::compiler::Kernels;
use super::executor::{Progress, Runner};
use super::kernel::Product;
use super::program::{Code, Operand};
use super::rescaler::{Policy, Rescaler};
use super::{Buffer, ExecError, Scalar, Scale, Scaled};

const CACHE_LINE_BYTES: usize = 64;
/// Estimated cycles of work between looks at the clock, which take about a hundred.
const CYCLES_PER_LOOK: f64 = 100_000.0;
/// What any step takes, however small.
const CYCLES_PER_STEP: f64 = 100.0;
/// Estimated cycles in a second, in double precision. Set from timings of plans for lattices, circuits and graphs.
const CYCLES_PER_SECOND: f64 = 3e9;

/// The kernel of each instruction.
#[derive(Debug)]
pub struct Products<T>(Vec<Product>, PhantomData<T>);

impl<T> Products<T> {
    pub fn new() -> Self {
        Self(Vec::new(), PhantomData)
    }

    /// The estimated time of each instruction.
    pub fn seconds(&self, threads: usize) -> Vec<f64>
    where
        T: Scalar,
    {
        let share = if T::IS_SINGLE { 0.5 } else { 1.0 };
        let cycles =
            |product: &Product| CYCLES_PER_STEP + share * product.cycles() / product.tasks(threads).max(1) as f64;
        self.0.iter().map(|product| cycles(product) / CYCLES_PER_SECOND).collect()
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
pub struct CpuRunner<'a, T: Scalar> {
    code: &'a Code,
    products: &'a [Product],
    inputs: Vec<(&'a [T], Scale)>,
    /// None while plain numbers do.
    rescaler: Option<Rescaler<'a, T>>,
    threads: usize,
    arena: Buffer<T>,
    scratch: Buffer<T>,
}

impl<'a, T: Scalar> CpuRunner<'a, T> {
    pub fn new(code: &'a Code, products: &'a Products<T>, inputs: &[(&'a [T], Scale)]) -> Result<Self, ExecError> {
        let threads = rayon::current_num_threads();
        let is_plain = inputs.iter().all(|&(_, scale)| scale == Scale::ONE);
        Ok(Self {
            code,
            products: &products.0,
            inputs: inputs.to_vec(),
            rescaler: (!is_plain).then(|| Rescaler::new(code, inputs, Policy::WhenFar)),
            threads,
            arena: Buffer::zeroed(code.arena_length)?,
            scratch: Buffer::zeroed(products.scratch_length().saturating_mul(threads))?,
        })
    }
}

impl<T: Scalar> Runner<T> for CpuRunner<'_, T> {
    fn run(&mut self, first: usize, digits: &[u64]) -> Result<Option<Progress>, ExecError> {
        let (instruction, product) = (&self.code.instructions[first], &self.products[first]);
        let (before, rest) = self.arena.split_at_mut(instruction.result.start);
        let (result, after) = rest.split_at_mut(instruction.result.len());
        let one = [T::from_parts(1.0, 0.0)];
        let [left, right] = instruction.operands.each_ref().map(|operand| match operand {
            Operand::Input(input, shift) => match &self.rescaler {
                None => &self.inputs[*input].0[shift.at(digits)..],
                Some(rescaler) => &rescaler.inputs[*input].mantissas[shift.at(digits)..],
            },
            Operand::Arena(place) if place.start < before.len() => &before[place.clone()],
            Operand::Arena(place) => &after[place.start - instruction.result.end..][..place.len()],
            Operand::One => &one,
        });
        let has_left_range = product.run(left, right, result, &mut self.scratch, self.threads);
        let is_sound = match &mut self.rescaler {
            None => !has_left_range,
            Some(rescaler) => rescaler.settle(first, digits, result, has_left_range),
        };
        if !is_sound {
            let policy = self.rescaler.take().map_or(Policy::WhenFar, |_| Policy::Always);
            self.rescaler = Some(Rescaler::new(self.code, &self.inputs, policy));
            return Ok(None);
        }
        Ok(Some(Progress { instructions: 1, looks: (CYCLES_PER_STEP + product.cycles()) / CYCLES_PER_LOOK }))
    }

    fn add_root(&mut self, sum: &mut Scaled<T::Double>, start: usize) -> Result<f64, ExecError> {
        let scale = self.rescaler.as_ref().map_or(Scale::ONE, Rescaler::root);
        sum.add(&self.arena[self.code.root.clone()], scale, &self.code.finish, start)?;
        Ok(CYCLES_PER_STEP / CYCLES_PER_LOOK)
    }
}
