//! A plan compiled to a list of products on one arena.

use std::ops::Range;

#[cfg(feature = "cuda")]
use super::cuda;
use super::kernel::Permute;
use super::{Device, ExecError, Scalar, compiler, cpu};
use crate::network::Network;
use crate::plan::{Plan, Report};

/// A plan compiled for one type of number and one device. It holds no arrays.
///
/// Slices are numbered in row-major order of [`Plan::sliced`]; [`order_slices`](super::order_slices) finds the order
/// that repeats the least work.
#[derive(Debug)]
pub struct Program<T> {
    pub(super) code: Code,
    pub(super) report: Report,
    pub(super) products: Products<T>,
}

/// The kernels of each instruction.
#[derive(Debug)]
pub(super) enum Products<T> {
    Cpu(cpu::Products<T>),
    #[cfg(feature = "cuda")]
    Cuda(cuda::Products<T>, cuda::Gpu),
}

/// A slice's number has a *digit* for each sliced leg, counted from the fastest.
#[derive(Debug)]
pub(super) struct Code {
    /// Those that depend on the slowest digits alone come first, so each slice runs a tail of the list.
    pub instructions: Vec<Instruction>,
    pub digits: Vec<Digit>,
    /// Where a slice's result lies in the arena.
    pub root: Range<usize>,
    /// Adds the root to its slice of the output.
    pub finish: Permute,
    pub output_shift: Shift,
    pub input_lengths: Vec<usize>,
    pub output_length: usize,
    pub arena_length: usize,
}

#[derive(Debug)]
pub(super) struct Digit {
    pub size: u64,
    /// The first instruction to run again when this digit and the faster ones change.
    pub restart: usize,
}

#[derive(Debug)]
pub(super) struct Instruction {
    pub operands: [Operand; 2],
    pub result: Range<usize>,
    /// Where the part of the arena starts that it may use while it runs.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub scratch: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Operand {
    /// An input is read where it lies, so slicing it copies nothing.
    Input(usize, Shift),
    Arena(Range<usize>),
    /// The number 1. A product with it sums the legs that one input alone has.
    One,
}

#[cfg(feature = "cuda")]
impl Operand {
    /// The input and its shift, if it starts elsewhere from slice to slice.
    pub fn shift(&self) -> Option<(usize, &Shift)> {
        match self {
            Self::Input(input, shift) if !shift.0.is_empty() => Some((*input, shift)),
            _ => None,
        }
    }
}

/// Where a slice of an array starts: pairs of a digit and its stride.
#[derive(Clone, Debug, Default)]
pub(super) struct Shift(pub Vec<(usize, usize)>);

impl Shift {
    pub fn at(&self, digits: &[u64]) -> usize {
        self.0.iter().map(|&(digit, stride)| digits[digit] as usize * stride).sum()
    }
}

impl<T: Scalar> Program<T> {
    /// Compiles a plan that was made for this network, for the CPU.
    pub fn new(network: &Network, plan: &Plan) -> Result<Self, ExecError> {
        Self::on(&Device::Cpu, network, plan)
    }

    /// Compiles a plan that was made for this network. Its slices have the same numbers on every device.
    pub fn on(device: &Device, network: &Network, plan: &Plan) -> Result<Self, ExecError> {
        let (code, products) = match device {
            Device::Cpu => {
                let mut products = cpu::Products::new();
                (compiler::compile(network, plan, &mut products)?, Products::Cpu(products))
            }
            #[cfg(feature = "cuda")]
            Device::Cuda(gpu) => {
                let (code, products) = cuda::compile(network, plan, gpu.hardware)?;
                (code, Products::Cuda(products, gpu.clone()))
            }
        };
        Ok(Self { code, report: plan.report(), products })
    }

    /// The bytes of the host's memory that an executor with `threads` threads takes: the output in double precision,
    /// and on the CPU the intermediates and scratch space. The inputs are not counted.
    pub fn peak_bytes(&self, threads: usize) -> u64 {
        let working = match &self.products {
            Products::Cpu(products) => {
                bytes_of::<T>(products.scratch_length().saturating_mul(threads).saturating_add(self.code.arena_length))
            }
            #[cfg(feature = "cuda")]
            Products::Cuda(..) => bytes_of::<T::Double>(self.code.root.len() + self.code.output_length),
        };
        working.saturating_add(bytes_of::<T::Double>(self.code.output_length))
    }

    /// About how long an executor with `threads` threads takes for so many slices in a row. Work that they share counts
    /// once. It comes from a model of the kernels, not from timing this machine.
    pub fn estimated_seconds(&self, slices: u64, threads: usize) -> f64 {
        let seconds = match &self.products {
            Products::Cpu(products) => products.seconds(threads),
            #[cfg(feature = "cuda")]
            Products::Cuda(products, _) => products.seconds(),
        };
        let runs = |instruction: usize| {
            let spared = self.code.digits.iter().take_while(|digit| digit.restart > instruction);
            spared.fold(slices, |runs, digit| runs.div_ceil(digit.size)) as f64
        };
        seconds.iter().enumerate().map(|(instruction, seconds)| seconds * runs(instruction)).sum()
    }

    /// The bytes of the GPU's memory that an executor takes, inputs included; 0 on the CPU.
    pub fn peak_gpu_bytes(&self) -> u64 {
        match &self.products {
            Products::Cpu(_) => 0,
            #[cfg(feature = "cuda")]
            Products::Cuda(products, _) => products.peak_bytes(&self.code),
        }
    }
}

pub(super) fn bytes_of<T>(elements: usize) -> u64 {
    (elements as u64).saturating_mul(size_of::<T>() as u64)
}
