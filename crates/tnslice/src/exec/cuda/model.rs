//! Estimates in seconds. They only rank the ways to do a step, so a bad one costs time and never correctness.
//!
//! Rates come from the GPU's own figures. The constants are round numbers. On an H100, steps of over a millisecond
//! took 0.9 to 1.25 times their estimates, and those of some microseconds up to about twice.

use super::fused::{Shape, THREADS};
use crate::exec::Scalar;

/// From one small kernel of a graph to the next.
pub const LAUNCH_SECONDS: f64 = 2e-6;
/// A load from the second-level cache.
const LOAD_SECONDS: f64 = 0.3e-6;
/// What a multiprocessor reads from its first-level cache or shared memory in a cycle.
const CACHE_BYTES_PER_CYCLE: f64 = 128.0;
/// The second-level cache's bandwidth, over that of memory.
const CACHE_SPEEDUP: f64 = 2.0;
/// The instructions that find a row's offsets.
const INSTRUCTIONS_PER_ROW: f64 = 100.0;
/// The shares of their peak rates that cuBLAS and a permutation reach.
const GEMM_EFFICIENCY: f64 = 0.75;
const PERMUTE_EFFICIENCY: f64 = 0.8;
/// cuBLAS pads rows, columns and terms to tiles of at least these sizes.
const GEMM_TILE: [f64; 3] = [32.0, 32.0, 16.0];

/// The figures of a GPU that estimates need.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    pub processors: usize,
    /// Cycles a second.
    pub clock: f64,
    /// Multiply-adds of `f32` that a multiprocessor does in a cycle.
    pub lanes: f64,
    /// How many times as long those of `f64` take: in our kernels, and in those of cuBLAS.
    pub double_slowdown: f64,
    pub gemm_double_slowdown: f64,
    /// Bytes a second, reads and writes together.
    pub bandwidth: f64,
}

/// A step as `blocks` products of matrices, of `rows` by `terms` and `terms` by `columns`.
#[derive(Clone, Copy, Debug)]
pub struct Volumes {
    pub rows: f64,
    pub columns: f64,
    pub terms: f64,
    pub blocks: f64,
}

impl Volumes {
    pub fn operands(&self) -> [f64; 2] {
        [self.rows, self.columns].map(|open| open * self.terms * self.blocks)
    }

    pub fn results(&self) -> f64 {
        self.rows * self.columns * self.blocks
    }

    fn elements(&self) -> f64 {
        self.operands().iter().sum::<f64>() + self.results()
    }
}

/// A GPU and a type of number.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub hardware: Hardware,
    pub element_bytes: usize,
    /// Multiply-adds of `f32` that take as long as one of this type: in our kernels, and in those of cuBLAS.
    multiplication: f64,
    gemm_multiplication: f64,
}

impl Model {
    pub fn new<T: Scalar>(hardware: Hardware) -> Self {
        let cost = |slowdown: f64| (T::PARTS * T::PARTS) as f64 * if T::IS_SINGLE { 1.0 } else { slowdown };
        Self {
            hardware,
            element_bytes: size_of::<T>(),
            multiplication: cost(hardware.double_slowdown),
            gemm_multiplication: cost(hardware.gemm_double_slowdown),
        }
    }

    pub fn fused(&self, step: Volumes, shape: Shape) -> f64 {
        let Hardware { processors, clock, lanes, .. } = self.hardware;
        let (rows, columns, unrolled) = (shape.rows as f64, shape.columns as f64, shape.terms as f64);
        let (threads, reloads, loads) = if shape.is_staged {
            let column_tiles = (step.columns / columns).ceil();
            // A staged number is read once for a whole warp.
            (padded(step.rows / rows, THREADS as f64) * column_tiles * step.blocks, column_tiles, rows + columns / 4.0)
        } else {
            // Both operands and their offsets, of which the smaller operand is seldom read in order.
            (padded(step.results(), THREADS as f64), 1.0, 6.0)
        };
        let per_term =
            rows * columns * self.multiplication / lanes + loads * self.element_bytes as f64 / CACHE_BYTES_PER_CYCLE;
        let per_thread = (step.terms * per_term + rows * INSTRUCTIONS_PER_ROW / lanes) / clock;
        let moving = self.moving(step.elements().max(step.operands()[0] * reloads / CACHE_SPEEDUP));
        // With few threads, what counts is how long one block takes.
        let alone = (step.terms / unrolled).ceil() * LOAD_SECONDS + per_thread * THREADS as f64;
        LAUNCH_SECONDS + overlapped(moving, per_thread * threads / processors as f64).max(alone)
    }

    pub fn gemm(&self, step: Volumes) -> f64 {
        let Hardware { processors, clock, lanes, .. } = self.hardware;
        let sizes = [step.rows, step.columns, step.terms].into_iter().zip(GEMM_TILE);
        let multiplications = sizes.map(|(size, tile)| padded(size, tile)).product::<f64>() * step.blocks;
        let rate = GEMM_EFFICIENCY * processors as f64 * clock * lanes / self.gemm_multiplication;
        2.0 * LAUNCH_SECONDS + overlapped(self.moving(step.elements()), multiplications / rate)
    }

    pub fn permute(&self, elements: f64) -> f64 {
        LAUNCH_SECONDS + self.moving(2.0 * elements) / PERMUTE_EFFICIENCY
    }

    /// For a step whose layouts are not known yet.
    pub fn quickest(&self, step: Volumes) -> f64 {
        let step = Volumes { rows: step.rows.max(step.columns), columns: step.rows.min(step.columns), ..step };
        let permuted = self.gemm(step) + step.operands().map(|elements| self.permute(elements)).iter().sum::<f64>();
        Shape::all(self.element_bytes).map(|shape| self.fused(step, shape)).fold(permuted, f64::min)
    }

    pub fn moving(&self, elements: f64) -> f64 {
        elements * self.element_bytes as f64 / self.hardware.bandwidth
    }
}

fn padded(size: f64, tile: f64) -> f64 {
    (size / tile).ceil() * tile
}

/// Between the longer of two times and their sum, since loads and arithmetic never overlap fully.
fn overlapped(moving: f64, computing: f64) -> f64 {
    moving.hypot(computing)
}
