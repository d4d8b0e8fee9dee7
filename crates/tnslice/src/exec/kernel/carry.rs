//! Keeps long sums accurate in single precision, where a running sum stops growing at 2^24 times its terms.

use crate::exec::Scalar;

/// The most passes over a block of the result that add up in the block itself. A carry takes less than one pass.
const PASSES_PER_CARRY: usize = 64;

/// Moves a block's partial sums into double precision every so many passes, and back after the last.
pub struct Carry<T: Scalar> {
    passes: usize,
    /// Empty if the sum needs no carrying.
    sums: Vec<T::Double>,
}

impl<T: Scalar> Carry<T> {
    /// For blocks of `elements` adjacent results.
    #[inline(always)]
    pub fn new(elements: usize, passes: usize) -> Self {
        let is_needed = T::IS_SINGLE && passes > PASSES_PER_CARRY;
        Self { passes, sums: if is_needed { vec![T::zeroed().cast(); elements] } else { Vec::new() } }
    }

    /// # Safety
    /// `block` must have the elements given to `new`, and nothing else may use them.
    #[inline(always)]
    pub unsafe fn after_pass(&mut self, pass: usize, block: *mut T) {
        let is_last = pass + 1 == self.passes;
        if !T::IS_SINGLE || self.sums.is_empty() || !(is_last || (pass + 1).is_multiple_of(PASSES_PER_CARRY)) {
            return;
        }
        // SAFETY: the caller's promise.
        let block = unsafe { std::slice::from_raw_parts_mut(block, self.sums.len()) };
        for (sum, partial) in self.sums.iter_mut().zip(block) {
            *sum += std::mem::replace(partial, T::zeroed()).cast();
            if is_last {
                *partial = std::mem::replace(sum, T::zeroed().cast()).cast();
            }
        }
    }
}
