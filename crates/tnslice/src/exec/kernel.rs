//! The product of two strided tensors, on the CPU.
//!
//! No tensor is ever transposed as a whole. A kernel reads its operands in whatever layout they have, and writes the
//! result in the layout that suits it. Of the kernels that could do a step, the one with the least estimated time does.
//!
//! Estimates are in processor cycles. They only rank kernels, so a bad one costs time and never correctness.

#![allow(unsafe_code)]

mod carry;
mod direct;
mod permute;
mod tiled;
mod tiling;

use std::ops::Range;

use rayon::prelude::*;

use direct::Direct;
pub use permute::Permute;
use tiled::Tiled;
use tiling::Tiling;

use super::Scalar;
use super::axis::{Axis, LEFT, Offsets, RESULT, RIGHT, extent, volume};
use super::float::leaves_range;

/// Under this many multiplications, setting up a matrix product takes about as long as doing them one by one.
const LEAST_TILED: f64 = 128.0;
/// The least estimate worth a thread: some hundred microseconds, against tens to wake one.
const CYCLES_PER_THREAD: f64 = 300_000.0;

/// One pairwise contraction, ready to run.
#[derive(Debug)]
pub struct Product {
    method: Method,
    /// Whether the method takes the right operand for its left.
    swapped: bool,
    /// How long the operands and the result must be.
    extents: [usize; 3],
    cycles: f64,
}

#[derive(Debug)]
enum Method {
    Direct(Direct),
    Tiled(Tiled),
}

/// The first elements of both operands and of the result.
#[derive(Clone, Copy)]
struct Arrays<T> {
    left: *const T,
    right: *const T,
    result: *mut T,
}

// SAFETY: threads only read the operands, and each writes its own blocks of the result.
unsafe impl<T: Sync> Sync for Arrays<T> {}

impl<T> Arrays<T> {
    #[inline(always)]
    fn at(self, offsets: Offsets) -> Self {
        Self {
            left: self.left.wrapping_add(offsets[LEFT]),
            right: self.right.wrapping_add(offsets[RIGHT]),
            result: self.result.wrapping_add(offsets[RESULT]),
        }
    }
}

impl Product {
    /// Chooses a kernel for axes whose strides in the operands are set. It returns the axes of the result, fastest
    /// first, with the strides that it has chosen for them, which leave no gaps.
    pub fn new<T: Scalar>(axes: &[Axis]) -> (Self, Vec<Axis>) {
        let width = T::PARTS as f64;
        let sides = [axes.to_vec(), axes.iter().map(Axis::swapped).collect()];
        let direct = [0, 1].map(|side| Direct::estimate(&sides[side], width));
        let mut side = usize::from(direct[1] < direct[0]);
        let (mut cycles, mut best) = (direct[side], None);
        if axes.iter().map(|axis| axis.size as f64).product::<f64>() >= LEAST_TILED {
            for (index, axes) in sides.iter().enumerate() {
                for tiling in Tiling::candidates(axes, width) {
                    let estimate = tiling.estimate(width);
                    if estimate < cycles {
                        (cycles, side, best) = (estimate, index, Some(tiling));
                    }
                }
            }
        }
        let (method, layout) = match best {
            Some(tiling) => (Method::Tiled(Tiled::new(&tiling)), tiling.layout()),
            None => (Method::Direct(Direct::new(&sides[side])), Direct::layout(&sides[side])),
        };
        let extents = [extent(axes, LEFT), extent(axes, RIGHT), volume(&layout)];
        (Self { method, swapped: side == 1, extents, cycles }, layout)
    }

    /// The elements of scratch space that each thread needs.
    pub fn scratch(&self) -> usize {
        match &self.method {
            Method::Direct(_) => 0,
            Method::Tiled(tiled) => tiled.scratch(),
        }
    }

    pub fn cycles(&self) -> f64 {
        self.cycles
    }

    /// How many of these threads it uses; 0 or 1 for the caller's alone.
    pub fn tasks(&self, threads: usize) -> usize {
        threads.min(self.blocks()).min((self.cycles / CYCLES_PER_THREAD) as usize)
    }

    fn blocks(&self) -> usize {
        match &self.method {
            Method::Direct(direct) => direct.blocks(),
            Method::Tiled(tiled) => tiled.blocks(),
        }
    }

    /// Overwrites `result`. `scratch` is cut into equal shares for up to `threads` threads. Returns whether any
    /// number overflowed or underflowed.
    pub fn run<T: Scalar>(&self, left: &[T], right: &[T], result: &mut [T], scratch: &mut [T], threads: usize) -> bool {
        let lengths = [left.len(), right.len(), result.len()];
        assert!(lengths.iter().zip(self.extents).all(|(&length, extent)| length >= extent));
        let (left, right) = if self.swapped { (right, left) } else { (left, right) };
        let arrays = Arrays { left: left.as_ptr(), right: right.as_ptr(), result: result.as_mut_ptr() };
        let run = |blocks: Range<usize>, scratch: &mut [T]| {
            let arrays = &arrays;
            // SAFETY: the arrays cover the extents of the method's axes. The result is borrowed uniquely and its
            // layout gives each element one block, which one call alone is given.
            unsafe {
                match &self.method {
                    Method::Direct(direct) => direct.run(*arrays, blocks),
                    Method::Tiled(tiled) => tiled.run(*arrays, blocks, scratch),
                }
            }
        };
        let (blocks, tasks) = (self.blocks(), self.tasks(threads));
        if tasks <= 1 {
            return leaves_range(|| run(0..blocks, scratch));
        }
        let (shares, start) =
            (scratch.len() / threads, |task: usize| task * (blocks / tasks) + task.min(blocks % tasks));
        let shares = scratch.par_chunks_exact_mut(shares).take(tasks);
        assert_eq!(shares.len(), tasks);
        let outcomes =
            shares.enumerate().map(|(task, scratch)| leaves_range(|| run(start(task)..start(task + 1), scratch)));
        outcomes.reduce(|| false, |first, second| first || second)
    }
}
