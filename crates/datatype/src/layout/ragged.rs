//! Long lists of runs of differing lengths.
//!
//! Taken in order, each run would cost a branch on its length that cannot be predicted. So the runs are grouped by
//! size class, and a range of the packed stream is copied in one loop for each group.
#![allow(unsafe_code)]

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use super::Part;
use super::moves::{self, Block, Direction};

/// `length` bytes at `offset` in memory and at `start` in the packed stream.
struct Run {
    offset: isize,
    start: usize,
    length: usize,
}

/// The runs of one size class, in packed order.
pub(super) struct Group {
    runs: Box<[Run]>,
    /// Entry `i` counts the runs that start before byte `i << shift`. It spares most steps of a binary search, each of
    /// which would wait for the cache.
    index: Box<[usize]>,
    shift: u32,
}

impl Group {
    /// The start in the packed stream, the offset and the length of each run.
    pub fn runs(&self) -> impl Iterator<Item = (usize, isize, usize)> {
        self.runs.iter().map(|run| (run.start, run.offset, run.length))
    }

    /// Groups `parts`, which are all runs and have `size` bytes together.
    pub fn all(parts: Vec<Part>, size: usize) -> Arc<[Self]> {
        let mut classes = [const { Vec::new() }; moves::SIZE_CLASSES];
        for Part { start, layout } in parts {
            classes[moves::size_class(layout.size)].push(Run { offset: layout.offset, start, length: layout.size });
        }
        classes.into_iter().filter(|runs| !runs.is_empty()).map(|runs| Self::new(runs.into(), size)).collect()
    }

    fn new(runs: Box<[Run]>, size: usize) -> Self {
        // At most one entry for each run, and two to close the index.
        let shift = (size / runs.len()).ilog2() + 1;
        let index = (0..(size >> shift) + 2).map(|entry| runs.partition_point(|run| run.start >> shift < entry));
        Self { index: index.collect(), runs, shift }
    }

    /// How many runs start before `byte`.
    #[inline(always)]
    fn before(&self, byte: usize) -> usize {
        let (least, most) = (self.index[byte >> self.shift], self.index[(byte >> self.shift) + 1]);
        least + self.runs[least..most].partition_point(|run| run.start < byte)
    }

    /// Copies what the group has in `range` of the packed stream, whose first byte is at `packed`.
    ///
    /// # Safety
    /// The range is not empty, and is valid on both sides.
    #[inline(never)]
    pub unsafe fn copy<D: Direction>(&self, memory: *mut u8, range: Range<usize>, packed: *mut u8) {
        let Range { start, end } = range;
        let part = move |run: &Run, skip: usize, length: usize| Block {
            memory: memory.wrapping_offset(run.offset).wrapping_add(skip),
            packed: packed.wrapping_add(run.start + skip - start),
            length,
        };
        let (earlier, mut inside) = self.runs[..self.before(end)].split_at(self.before(start));
        // SAFETY: each block is the part of a run that lies in the range; whole runs are of the group's class.
        unsafe {
            if let Some(run) = earlier.last().filter(|run| run.start + run.length > start) {
                moves::single::<D>(part(run, start - run.start, end.min(run.start + run.length) - start));
            }
            if let Some((run, others)) = inside.split_last().filter(|(run, _)| run.start + run.length > end) {
                moves::single::<D>(part(run, 0, end - run.start));
                inside = others;
            }
            let class = moves::size_class(self.runs[0].length);
            moves::similar::<D>(class, inside.iter().map(move |run| part(run, 0, run.length)));
        }
    }
}
