//! A copy that costs a short message no call.

/// [`core::ptr::copy_nonoverlapping`], inlined for up to 32 bytes.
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
        match length {
            33.. => to.copy_from_nonoverlapping(from, length),
            16.. => ends::<u128>(from, to, length),
            8.. => ends::<u64>(from, to, length),
            4.. => ends::<u32>(from, to, length),
            2.. => ends::<u16>(from, to, length),
            1 => to.copy_from_nonoverlapping(from, 1),
            0 => {}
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
