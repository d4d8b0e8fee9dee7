//! The loop that applies an operation to arrays, compiled once for each instruction set.
//!
//! Every function has the contract of [`Kernel::apply`](super::Kernel::apply).

use core::{ptr, slice};

use super::arithmetic::Combine;

pub(super) type Function = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, bytes: usize);

#[cfg(target_arch = "x86_64")]
cpufeatures::new!(avx2_support, "avx2");

/// The fastest form of `C` on `T` that this processor runs. Every bit pattern must be a value of `T`.
pub(super) fn function<T: Copy, C: Combine<T>>() -> Function {
    #[cfg(target_arch = "x86_64")]
    if avx2_support::get() {
        return with_avx2::<T, C>;
    }
    apply::<T, C>
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn with_avx2<T: Copy, C: Combine<T>>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the same contract.
    unsafe { apply::<T, C>(left, right, out, bytes) }
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T: Copy>(T);

/// Each way of aliasing has its own loop: the compiler vectorises a loop only if its different pointers do not overlap.
#[inline(always)]
unsafe fn apply<T: Copy, C: Combine<T>>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    let count = bytes / size_of::<T>();
    if count == 0 {
        return;
    }
    // SAFETY: each pointer is valid for `count` elements, and becomes a slice only if it is apart from `out`.
    let operand =
        |at: *const u8| (at != out).then(|| unsafe { slice::from_raw_parts(at.cast::<Unaligned<T>>(), count) });
    let (left, right) = (operand(left), operand(right));
    let out = out.cast::<Unaligned<T>>();
    // SAFETY: `out` is valid for `count` elements, and is read only where it is an operand.
    unsafe {
        let (old, set) = (|index| out.add(index).read().0, |index, value| out.add(index).write(Unaligned(value)));
        match (left, right) {
            (Some(left), Some(right)) => (0..count).for_each(|i| set(i, C::combine(left[i].0, right[i].0))),
            (Some(left), None) => (0..count).for_each(|i| set(i, C::combine(left[i].0, old(i)))),
            (None, Some(right)) => (0..count).for_each(|i| set(i, C::combine(old(i), right[i].0))),
            (None, None) => (0..count).for_each(|i| set(i, C::combine(old(i), old(i)))),
        }
    }
}

pub(super) unsafe fn keep_left(left: *const u8, _: *const u8, out: *mut u8, bytes: usize) {
    if left != out && bytes > 0 {
        // SAFETY: both are valid for `bytes`, and being different they do not overlap.
        unsafe { ptr::copy_nonoverlapping(left, out, bytes) }
    }
}

pub(super) unsafe fn keep_right(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the contract is symmetric in the operands.
    unsafe { keep_left(right, left, out, bytes) }
}
