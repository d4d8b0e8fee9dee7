//! The copy of a message's bytes.

/// [`core::ptr::copy_nonoverlapping`], inlined for up to 64 bytes, and as quick at any alignment.
///
/// # Safety
/// As for that function.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, length: usize) {
    /// Copies the first and the last `T`, which between them cover the range.
    #[inline(always)]
    unsafe fn ends<T>(from: *const u8, to: *mut u8, length: usize) {
        let last = length - size_of::<T>();
        // SAFETY: the range holds at least one `T`.
        unsafe {
            to.copy_from_nonoverlapping(from, size_of::<T>());
            to.add(last).copy_from_nonoverlapping(from.add(last), size_of::<T>());
        }
    }
    // SAFETY: every arm stays inside the range that the caller vouches for.
    unsafe {
        if length <= 16 {
            if length >= 8 {
                ends::<u64>(from, to, length);
            } else if length >= 4 {
                ends::<u32>(from, to, length);
            } else if length > 0 {
                [0, length / 2, length - 1].into_iter().for_each(|at| to.add(at).copy_from(from.add(at), 1));
            }
        } else if length <= 32 {
            ends::<[u8; 16]>(from, to, length);
        } else if length <= 64 {
            ends::<[u8; 32]>(from, to, length);
        } else {
            machine::copy(from, to, length);
        }
    }
}

/// The same for slices. Panics if their lengths differ.
#[inline(always)]
pub fn copy_slice(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: two slices of this length, which cannot overlap.
    unsafe { copy(from.as_ptr(), to.as_mut_ptr(), to.len()) }
}

/// Like [`copy_slice`], but writes past the caches where the processor can. It is complete when it returns.
#[inline]
pub fn stream(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    machine::stream(from, to);
}

/// Like [`copy_slice`], but by the processor's own instruction for copies where it has one.
#[inline]
pub fn move_string(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    machine::move_string(from, to);
}

/// Like [`copy_slice`], but always by ordinary stores.
#[inline]
pub(crate) fn move_vectors(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    machine::move_vectors(from, to);
}

#[cfg(not(target_arch = "x86_64"))]
mod machine {
    pub use core::ptr::copy_nonoverlapping as copy;

    pub use self::{stream as move_string, stream as move_vectors};

    pub fn stream(from: &[u8], to: &mut [u8]) {
        to.copy_from_slice(from);
    }
}

#[cfg(target_arch = "x86_64")]
mod machine {
    use core::arch::x86_64::{
        __m256i, _MM_HINT_T0, _mm_prefetch, _mm_sfence, _mm256_loadu_si256, _mm256_storeu_si256, _mm256_stream_si256,
    };

    /// The C library copies more than this with `rep movsb`, which on AMD processors is over ten times slower when the
    /// two addresses differ by a few bytes within their pages, as a ring and a large `malloc` do.
    const SHORTEST: usize = 2048;
    /// From here `rep movsb` has made up for its start, if both sides lie alike in their lines. It is then as quick inside a
    /// core's caches, and a tenth quicker outside them, since it does not fetch the lines that it overwrites.
    const SHORTEST_STRING: usize = 8 << 10;
    const VECTOR: usize = size_of::<__m256i>();
    const LINE: usize = 2 * VECTOR;
    /// How far ahead the source is prefetched: about what another core sends while one line is on its way.
    const AHEAD: usize = 2048;
    const PAGE: usize = 4096;
    const STRIDE: usize = 4 * VECTOR;

    cpufeatures::new!(avx, "avx");

    /// # Safety
    /// As for [`super::copy`].
    #[inline(never)]
    pub unsafe fn copy(from: *const u8, to: *mut u8, length: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if length >= SHORTEST_STRING && from.addr() % LINE == to.addr() % LINE {
                string(from, to, length);
            } else {
                vectors(from, to, length);
            }
        }
    }

    /// # Safety
    /// As for [`super::copy`].
    #[inline(always)]
    unsafe fn vectors(from: *const u8, to: *mut u8, length: usize) {
        // SAFETY: the caller's promise, and the processor has the instructions.
        unsafe {
            if length >= SHORTEST && avx::get() {
                with_avx(from, to, length);
            } else {
                to.copy_from_nonoverlapping(from, length);
            }
        }
    }

    /// # Safety
    /// As for [`super::copy`].
    #[inline(always)]
    unsafe fn string(from: *const u8, to: *mut u8, length: usize) {
        // SAFETY: the caller's promise, and the direction flag is clear outside inline assembly.
        unsafe {
            core::arch::asm!(
                "rep movsb",
                inout("rsi") from => _,
                inout("rdi") to => _,
                inout("rcx") length => _,
                options(nostack, preserves_flags),
            );
        }
    }

    pub fn move_vectors(from: &[u8], to: &mut [u8]) {
        // SAFETY: two slices of this length.
        unsafe { vectors(from.as_ptr(), to.as_mut_ptr(), to.len()) }
    }

    pub fn move_string(from: &[u8], to: &mut [u8]) {
        // That is where `rep movsb` is slow: see `SHORTEST`.
        if (1..LINE).contains(&(to.as_ptr().addr().wrapping_sub(from.as_ptr().addr()) % PAGE)) {
            return move_vectors(from, to);
        }
        // SAFETY: two slices of this length.
        unsafe { string(from.as_ptr(), to.as_mut_ptr(), to.len()) }
    }

    pub fn stream(from: &[u8], to: &mut [u8]) {
        // SAFETY: the processor has the instructions.
        if avx::get() { unsafe { stream_with_avx(from, to) } } else { to.copy_from_slice(from) }
    }

    #[target_feature(enable = "avx")]
    fn stream_with_avx(from: &[u8], to: &mut [u8]) {
        let start = to.as_ptr().align_offset(LINE).min(to.len());
        let end = to.len() - (to.len() - start) % LINE;
        super::copy_slice(&from[..start], &mut to[..start]);
        super::copy_slice(&from[end..], &mut to[end..]);
        for (from, to) in from[start..end].as_chunks::<LINE>().0.iter().zip(to[start..end].as_chunks_mut::<LINE>().0) {
            let (from, to) = (from.as_ptr().cast::<__m256i>(), to.as_mut_ptr().cast::<__m256i>());
            // SAFETY: each is two vectors long, `to` is aligned, and the fence below ends the stores.
            unsafe {
                let vectors = [_mm256_loadu_si256(from), _mm256_loadu_si256(from.add(1))];
                _mm256_stream_si256(to, vectors[0]);
                _mm256_stream_si256(to.add(1), vectors[1]);
            }
        }
        _mm_sfence();
    }

    #[target_feature(enable = "avx")]
    unsafe fn with_avx(from: *const u8, to: *mut u8, length: usize) {
        // SAFETY: every stride lies inside the range.
        let stride = |offset: usize| unsafe {
            let (from, to) = (from.add(offset).cast::<__m256i>(), to.add(offset).cast::<__m256i>());
            let vectors = [
                _mm256_loadu_si256(from),
                _mm256_loadu_si256(from.add(1)),
                _mm256_loadu_si256(from.add(2)),
                _mm256_loadu_si256(from.add(3)),
            ];
            for (index, vector) in vectors.into_iter().enumerate() {
                _mm256_storeu_si256(to.add(index), vector);
            }
        };
        stride(0);
        // An aligned source is most likely shared memory, whose loads are the slow ones and should not be split.
        let first = if from.addr().is_multiple_of(VECTOR) { 0 } else { to.addr().wrapping_neg() % LINE };
        for offset in (first..length - STRIDE).step_by(STRIDE) {
            // The processor's own prefetching stops at each page. What lies past the end may be another's to write.
            if offset + AHEAD + STRIDE <= length {
                _mm_prefetch::<_MM_HINT_T0>(from.wrapping_add(offset + AHEAD).cast());
                _mm_prefetch::<_MM_HINT_T0>(from.wrapping_add(offset + AHEAD + LINE).cast());
            }
            stride(offset);
        }
        stride(length - STRIDE);
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;
    use alloc::vec::Vec;

    #[test]
    fn every_length_and_alignment_is_copied_exactly() {
        let from: Vec<u8> = (0..2500).map(|index| (index % 251 + 1) as u8).collect();
        for (length, start) in (0..140).chain(2040..2320).flat_map(|length| [0, 1, 16, 31].map(|start| (length, start)))
        {
            let skip = if length % 3 == 0 { from.as_ptr().align_offset(32) } else { 3 };
            for copy in [super::copy_slice, super::stream, super::move_string] {
                let (mut to, mut expected) = (vec![0; 2400], vec![0; 2400]);
                copy(&from[skip..][..length], &mut to[start..][..length]);
                expected[start..][..length].copy_from_slice(&from[skip..][..length]);
                assert!(to == expected, "{length} bytes at {start}");
            }
        }
    }
}
