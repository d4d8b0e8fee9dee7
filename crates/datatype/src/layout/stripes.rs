//! Lists where the bytes of a layout are, for those who move them by other means than a copy.

use alloc::vec::Vec;

use super::{Layout, Shape};
use crate::Datatype;

type Visit<'a> = dyn FnMut(isize, usize, usize, isize) + 'a;

impl Datatype {
    /// Tells where the data of `count` consecutive elements lie, in packed order. `visit(offset, length, times,
    /// stride)` stands for `times` runs of `length` bytes, the first at `offset` from the base. None is empty.
    pub fn stripes(&self, count: usize, mut visit: impl FnMut(isize, usize, usize, isize)) {
        if count > 0 && self.size() > 0 {
            self.map().layout.repeat(0, count, self.extent(), &mut visit);
        }
    }
}

impl Layout {
    fn repeat(&self, base: isize, count: usize, stride: isize, visit: &mut Visit) {
        match self.run_offset().map(|offset| base.wrapping_add(offset)) {
            Some(start) if stride == self.size as isize => visit(start, self.size * count, 1, 0),
            Some(start) => visit(start, self.size, count, stride),
            None => {
                (0..count as isize).for_each(|index| self.walk(base.wrapping_add(index.wrapping_mul(stride)), visit))
            }
        }
    }

    fn walk(&self, base: isize, visit: &mut Visit) {
        let base = base.wrapping_add(self.offset);
        match &self.shape {
            Shape::Run => visit(base, self.size, 1, 0),
            Shape::Strided { count, stride, inner } => inner.repeat(base, *count, *stride, visit),
            Shape::Listed { offsets, inner } => offsets.iter().for_each(|&at| inner.walk(base.wrapping_add(at), visit)),
            Shape::Sequence(parts) => parts.iter().for_each(|part| part.layout.walk(base, visit)),
            Shape::Ragged(groups) => {
                let mut runs: Vec<_> = groups.iter().flat_map(|group| group.runs()).collect();
                runs.sort_unstable();
                runs.into_iter().for_each(|(_, offset, length)| visit(base.wrapping_add(offset), length, 1, 0));
            }
        }
    }
}
