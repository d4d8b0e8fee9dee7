//! The copy of one packet's payload, which is most often followed by that of the next.

use alloc::vec::Vec;

const LINE: usize = 64;

/// The processor's own prefetch stops at each page, and cannot run during the CRC between two packets. Fetching this
/// far ahead halved the processor time of the copies in a read of 1 MiB on AMD EPYC.
#[cfg(target_arch = "x86_64")]
const AHEAD: usize = 4096;

#[inline(always)]
fn prefetch(_place: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses nothing, so any address will do, and every x86-64 processor has it.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_place.wrapping_add(AHEAD).cast());
    }
}

/// # Safety
/// `to` is valid for writing as many bytes, and does not overlap them.
unsafe fn copy_to(bytes: &[u8], to: *mut u8) {
    let (head, rest) = bytes.split_at(bytes.len().min(to.addr().wrapping_neg() % LINE));
    let (lines, tail) = rest.as_chunks::<LINE>();
    // SAFETY: the three parts together are as long as `bytes`.
    unsafe {
        to.copy_from_nonoverlapping(head.as_ptr(), head.len());
        let mut to = to.add(head.len());
        for line in lines {
            prefetch(line.as_ptr());
            prefetch(to);
            to.cast::<[u8; LINE]>().write(*line);
            to = to.add(LINE);
        }
        to.copy_from_nonoverlapping(tail.as_ptr(), tail.len());
    }
}

/// As [`slice::copy_from_slice`].
pub(crate) fn fill(buffer: &mut [u8], bytes: &[u8]) {
    assert_eq!(buffer.len(), bytes.len());
    // SAFETY: two slices of one length, which cannot overlap.
    unsafe { copy_to(bytes, buffer.as_mut_ptr()) }
}

/// As [`Vec::extend_from_slice`].
pub(crate) fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.reserve(bytes.len());
    // SAFETY: there is room for the bytes, which cannot overlap it, and the copy initialises what is added.
    unsafe {
        copy_to(bytes, buffer.spare_capacity_mut().as_mut_ptr().cast());
        buffer.set_len(buffer.len() + bytes.len());
    }
}
