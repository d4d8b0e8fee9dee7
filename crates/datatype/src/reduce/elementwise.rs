//! The loop that applies an operation to arrays, compiled once for each instruction set.
//!
//! Every function has the contract of [`Kernel::apply`](super::Kernel::apply).

use core::mem::MaybeUninit;
use core::ptr;

use super::arithmetic::Combine;

pub(super) type Function = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, bytes: usize);

/// The fastest form of `C` on `T` that this processor runs. Every bit pattern must be a value of `T`.
pub(super) fn function<T: Copy, C: Combine<T>>() -> Function {
    #[cfg(target_arch = "x86_64")]
    if crate::processor::has_avx2() {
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

/// Two AVX2 registers.
const GROUP_BYTES: usize = 64;
/// One operand usually lies in another core's cache, and the processor's own prefetching stops at each page.
#[cfg(target_arch = "x86_64")]
const GROUPS_AHEAD: usize = 32;

/// A group's results are all computed before any is stored. The compiler can then vectorise it whether or not `out` is
/// an operand, which it will not do for a plain loop.
#[inline(always)]
unsafe fn apply<T: Copy, C: Combine<T>>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    let (count, lanes) = (bytes / size_of::<T>(), GROUP_BYTES / size_of::<T>());
    // SAFETY: every index is below `count`, and a group's `lanes` results fit its buffer.
    unsafe {
        let result = |index| C::combine(left.add(index).read_unaligned(), right.add(index).read_unaligned());
        for group in 0..count / lanes {
            #[cfg(target_arch = "x86_64")]
            if group + GROUPS_AHEAD < count / lanes {
                use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
                _mm_prefetch::<_MM_HINT_T0>(left.add((group + GROUPS_AHEAD) * lanes).cast());
                _mm_prefetch::<_MM_HINT_T0>(right.add((group + GROUPS_AHEAD) * lanes).cast());
            }
            let mut buffer = MaybeUninit::<[u8; GROUP_BYTES]>::uninit();
            let results = buffer.as_mut_ptr().cast::<T>();
            for lane in 0..lanes {
                results.add(lane).write_unaligned(result(group * lanes + lane));
            }
            ptr::copy_nonoverlapping(results.cast::<u8>(), out.add(group * lanes).cast(), lanes * size_of::<T>());
        }
        for index in count - count % lanes..count {
            out.add(index).write_unaligned(result(index));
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
