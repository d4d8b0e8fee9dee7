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
    let from = bytes.as_ptr();
    // SAFETY: every line lies inside both ranges.
    unsafe {
        let line = |offset: usize| to.add(offset).copy_from_nonoverlapping(from.add(offset), LINE);
        let Some(last) = bytes.len().checked_sub(LINE) else { return to.copy_from_nonoverlapping(from, bytes.len()) };
        // The first and the last line overlap those between, which are aligned where they land.
        line(0);
        let mut offset = LINE - to.addr() % LINE;
        while offset < last {
            prefetch(from.add(offset));
            prefetch(to.add(offset));
            line(offset);
            offset += LINE;
        }
        line(last);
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

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    #[test]
    fn every_length_and_alignment_is_copied_exactly() {
        let bytes: Vec<u8> = (1..=200).collect();
        for (length, start) in (0..200).flat_map(|length| (0..64).map(move |start| (length, start))) {
            let (mut copied, mut expected) = ([0; 300], [0; 300]);
            super::fill(&mut copied[start..][..length], &bytes[..length]);
            expected[start..][..length].copy_from_slice(&bytes[..length]);
            assert_eq!(copied, expected);
        }
    }
}
