//! A plan compiled to a list of products on one arena.

use std::marker::PhantomData;
use std::ops::Range;

use super::kernel::{Permute, Product};
use super::{ExecError, Scalar, compiler};
use crate::network::Network;
use crate::plan::{Plan, Report};

/// A plan compiled for one type of number. It holds no arrays.
///
/// Slices are numbered in row-major order of [`Plan::sliced`]; [`order_slices`](super::order_slices) finds the order
/// that repeats the least work.
#[derive(Debug)]
pub struct Program<T> {
    pub(super) code: Code,
    pub(super) report: Report,
    element: PhantomData<T>,
}

/// A slice's number has a *digit* for each sliced leg, counted from the fastest.
#[derive(Debug)]
pub(super) struct Code {
    /// Those that depend on the slowest digits alone come first, so each slice runs a tail of the list.
    pub instructions: Vec<Instruction>,
    pub digits: Vec<Digit>,
    pub root: Operand,
    /// Adds the root to its slice of the output.
    pub finish: Permute,
    pub output_shift: Shift,
    pub input_lengths: Vec<usize>,
    pub output_length: usize,
    pub arena_length: usize,
    /// For each thread.
    pub scratch_length: usize,
}

#[derive(Debug)]
pub(super) struct Digit {
    pub size: u64,
    /// The first instruction to run again when this digit and the faster ones change.
    pub restart: usize,
}

#[derive(Debug)]
pub(super) struct Instruction {
    pub product: Product,
    pub operands: [Operand; 2],
    pub result: Range<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Operand {
    /// An input is read where it lies, so slicing it copies nothing.
    Input(usize, Shift),
    Arena(Range<usize>),
    /// The number 1. A product with it sums the legs that one input alone has.
    One,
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
    /// Compiles a plan that was made for this network.
    pub fn new(network: &Network, plan: &Plan) -> Result<Self, ExecError> {
        Ok(Self { code: compiler::compile::<T>(network, plan)?, report: plan.report(), element: PhantomData })
    }

    /// The elements of the whole result.
    pub fn output_elements(&self) -> usize {
        self.code.output_length
    }

    /// The bytes of the output, and of the intermediates and scratch space of an executor with `threads` threads. The
    /// inputs are not counted.
    pub fn peak_bytes(&self, threads: usize) -> u64 {
        let Code { output_length, arena_length, scratch_length, .. } = self.code;
        let elements = scratch_length.saturating_mul(threads).saturating_add(arena_length + output_length);
        (elements as u64).saturating_mul(size_of::<T>() as u64)
    }
}
