//! Moves a tensor from one layout to another: a tile into scratch space, or a slice's result into the output.

use crate::exec::Scalar;
use crate::exec::axis::{Axis, LEFT, Nest, Offsets, RESULT, adjacent, extent, table, volume, within};

/// Enough runs to use whole cache lines on both sides, few enough that their table stays in the first cache.
const BLOCK_RUNS: usize = 128;

/// A walk from the `LEFT` strides to the `RESULT` strides.
#[derive(Debug)]
pub struct Permute {
    /// Elements that are adjacent on both sides.
    run: usize,
    block: Vec<Offsets>,
    blocks: Nest,
    extents: [usize; 2],
}

impl Permute {
    pub fn new(axes: &[Axis]) -> Self {
        let mut axes = axes.to_vec();
        axes.sort_by_key(|axis| axis.strides[RESULT]);
        let extents = [extent(&axes, LEFT), extent(&axes, RESULT)];
        let shared = adjacent(&axes, LEFT).min(adjacent(&axes, RESULT));
        let (run, rest) = axes.split_at_mut(shared);
        rest.sort_by_key(|axis| axis.strides[LEFT].min(axis.strides[RESULT]));
        let (block, blocks) = rest.split_at_mut(within(rest, BLOCK_RUNS));
        // The source is the side that comes from afar, so it is read in order.
        block.sort_by_key(|axis| axis.strides[LEFT]);
        blocks.sort_by_key(|axis| axis.strides[LEFT]);
        Self { run: volume(run), block: table(block), blocks: Nest::new(blocks), extents }
    }

    /// Adds each element of `source` to its place in `target`.
    pub fn add<T: Scalar>(&self, source: &[T], target: &mut [T::Double]) {
        self.add_mapped(source, target, |element| element);
    }

    /// Adds what `map` makes of each element of `source` to its place in `target`.
    pub fn add_mapped<T: Scalar>(&self, source: &[T], target: &mut [T::Double], map: impl Fn(T::Double) -> T::Double) {
        assert!(source.len() >= self.extents[0] && target.len() >= self.extents[1]);
        // SAFETY: both slices cover their extents, and each run lies within them.
        unsafe {
            self.for_each_run(source.as_ptr(), target.as_mut_ptr(), |from, to| {
                (0..self.run).for_each(|index| *to.add(index) += map((*from.add(index)).cast()));
            });
        }
    }

    /// Copies each element of `source` to its place in `target`.
    ///
    /// # Safety
    /// `source` must be readable over the extent of the `LEFT` strides, and apart from `target`.
    pub(super) unsafe fn copy<T: Scalar>(&self, source: *const T, target: &mut [T]) {
        assert!(target.len() >= self.extents[1]);
        let target = target.as_mut_ptr();
        // SAFETY: each run lies within both extents. Short runs of a fixed length are copied with no call.
        unsafe {
            match self.run {
                1 => self.for_each_run(source, target, |from, to| to.copy_from_nonoverlapping(from, 1)),
                2 => self.for_each_run(source, target, |from, to| to.copy_from_nonoverlapping(from, 2)),
                4 => self.for_each_run(source, target, |from, to| to.copy_from_nonoverlapping(from, 4)),
                8 => self.for_each_run(source, target, |from, to| to.copy_from_nonoverlapping(from, 8)),
                run => self.for_each_run(source, target, |from, to| to.copy_from_nonoverlapping(from, run)),
            }
        }
    }

    #[inline(always)]
    fn for_each_run<T, U>(&self, source: *const T, target: *mut U, visit: impl Fn(*const T, *mut U)) {
        for base in self.blocks.all([0; 3]) {
            let (source, target) = (source.wrapping_add(base[LEFT]), target.wrapping_add(base[RESULT]));
            for offsets in &self.block {
                visit(source.wrapping_add(offsets[LEFT]), target.wrapping_add(offsets[RESULT]));
            }
        }
    }
}
