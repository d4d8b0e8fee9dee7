//! Runs a [`Tiling`] through the `gemm` crate.

use std::ops::Range;

use gemm_common::Parallelism;

use super::carry::Carry;
use super::tiling::Tiling;
use super::{Arrays, Permute};
use crate::exec::Scalar;
use crate::exec::axis::{Axis, LEFT, Nest, RESULT, RIGHT, pack, volume};

/// A gathered line whose length is a multiple of this is padded, or the lines would all compete for a few cache sets.
const ALIASING: usize = 64;
/// A cache line or two of elements, which keeps alignment.
const PADDING: usize = 8;

#[derive(Debug)]
pub struct Tiled {
    left: Matrix,
    right: Matrix,
    depth: usize,
    passes: Nest,
    blocks: Nest,
}

/// One operand's tile, as `gemm` reads it.
#[derive(Debug)]
struct Matrix {
    /// Rows of the left operand, or columns of the right.
    open: usize,
    open_stride: isize,
    depth_stride: isize,
    gather: Option<Permute>,
    scratch: usize,
}

impl Matrix {
    fn new(tiling: &Tiling, operand: usize) -> Self {
        let as_source = |axis: &Axis| Axis { strides: [axis.strides[operand], 0, 0], ..*axis };
        let [mut open, mut depth] =
            [tiling.open(operand), &tiling.depth].map(|axes| axes.iter().map(as_source).collect::<Vec<_>>());
        let (mut gather, mut scratch, mut array) = (None, 0, LEFT);
        if tiling.gathers(operand) {
            let (fast, slow) = if tiling.is_deep(operand) { (&mut depth, &mut open) } else { (&mut open, &mut depth) };
            let line = volume(fast) + if volume(fast).is_multiple_of(ALIASING) { PADDING } else { 0 };
            pack(fast, RESULT, 1);
            pack(slow, RESULT, line);
            scratch = (line * volume(slow)).next_multiple_of(PADDING);
            (gather, array) = (Some(Permute::new(&[&open[..], &depth].concat())), RESULT);
        }
        let stride = |axes: &[Axis]| axes.first().map_or(1, |axis| axis.strides[array] as isize);
        Self { open: volume(&open), open_stride: stride(&open), depth_stride: stride(&depth), gather, scratch }
    }

    /// The tile that starts at `source`. `held` is the start of the one that `scratch` holds.
    unsafe fn tile<T: Scalar>(&self, source: *const T, scratch: &mut [T], held: &mut *const T) -> *const T {
        let Some(gather) = &self.gather else { return source };
        if std::mem::replace(held, source) != source {
            // SAFETY: the promise made to `Tiled::run`.
            unsafe { gather.copy(source, scratch) };
        }
        scratch.as_ptr()
    }
}

impl Tiled {
    pub fn new(tiling: &Tiling) -> Self {
        let layout = tiling.layout();
        let placed = |axis: &Axis| layout.iter().find(|placed| placed.name == axis.name).copied();
        Self {
            left: Matrix::new(tiling, LEFT),
            right: Matrix::new(tiling, RIGHT),
            depth: volume(&tiling.depth),
            passes: Nest::new(&tiling.passes),
            blocks: Nest::new(&tiling.blocks.iter().filter_map(placed).collect::<Vec<_>>()),
        }
    }

    pub fn scratch(&self) -> usize {
        self.left.scratch + self.right.scratch
    }

    pub fn blocks(&self) -> usize {
        self.blocks.turns()
    }

    /// # Safety
    /// The arrays must cover the extents of the axes, and nothing else may use these blocks of the result.
    pub unsafe fn run<T: Scalar>(&self, arrays: Arrays<T>, blocks: Range<usize>, scratch: &mut [T]) {
        let Self { left, right, .. } = self;
        let (gemm, one) = (T::gemm(), T::from_parts(1.0, 0.0));
        let (left_scratch, right_scratch) = scratch.split_at_mut(left.scratch);
        let (mut left_held, mut right_held) = (std::ptr::null(), std::ptr::null());
        let mut carry = Carry::new(left.open * right.open, self.passes.turns());
        for block in self.blocks.part(blocks) {
            for (pass, offsets) in self.passes.all(block).enumerate() {
                let tile = arrays.at(offsets);
                // SAFETY: the caller's promise. Each matrix is a tile of its array or fills its scratch space.
                unsafe {
                    gemm(
                        left.open,
                        right.open,
                        self.depth,
                        tile.result,
                        left.open as isize,
                        1,
                        pass > 0,
                        left.tile(tile.left, left_scratch, &mut left_held),
                        left.depth_stride,
                        left.open_stride,
                        right.tile(tile.right, right_scratch, &mut right_held),
                        right.open_stride,
                        right.depth_stride,
                        one,
                        one,
                        false,
                        false,
                        false,
                        Parallelism::None,
                    );
                    carry.after_pass(pass, tile.result);
                }
            }
        }
    }
}
