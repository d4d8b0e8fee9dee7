//! Packing and unpacking any range of the packed stream, from raw pointers or from checked slices.
#![allow(unsafe_code)]

use crate::layout::{Pack, Unpack};
use crate::{Datatype, Error};

impl Datatype {
    /// Fills `into` with the bytes from `offset` on of the packed stream of consecutive elements at `base`.
    ///
    /// # Safety
    /// The bytes of memory that this range of the stream comes from are readable and are not in `into`; for an empty
    /// type, `into` is empty. `base` may be null if the displacements are addresses.
    #[inline]
    pub unsafe fn pack(&self, base: *const u8, offset: usize, into: &mut [u8]) {
        // SAFETY: the caller vouches for the memory, which `Pack` only reads.
        unsafe { self.map().layout.copy::<Pack>(self.extent(), base.cast_mut(), offset, into.as_mut_ptr(), into.len()) }
    }

    /// Stores `from` as the bytes from `offset` on of the packed stream of consecutive elements at `base`.
    ///
    /// Gaps are not touched. If the type names a byte twice, which of its values stays is not specified.
    ///
    /// # Safety
    /// The bytes of memory that this range of the stream goes to are writable and are not in `from`; for an empty
    /// type, `from` is empty. `base` may be null if the displacements are addresses.
    #[inline]
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, from: &[u8]) {
        // SAFETY: the caller vouches for the memory, and `Unpack` only reads `from`.
        unsafe { self.map().layout.copy::<Unpack>(self.extent(), base, offset, from.as_ptr().cast_mut(), from.len()) }
    }

    /// As [`pack`](Self::pack), with the base at index `base` of `memory`, which must hold every element that the
    /// range touches.
    pub fn pack_slice(&self, memory: &[u8], base: usize, offset: usize, into: &mut [u8]) -> Result<(), Error> {
        self.check_range(memory.len(), base, offset, into.len())?;
        // SAFETY: the elements lie in `memory`, which the borrows keep apart from `into`.
        unsafe { self.pack(memory.as_ptr().wrapping_add(base), offset, into) };
        Ok(())
    }

    /// As [`unpack`](Self::unpack), with the base at index `base` of `memory`, which must hold every element that the
    /// range touches.
    pub fn unpack_slice(&self, memory: &mut [u8], base: usize, offset: usize, from: &[u8]) -> Result<(), Error> {
        self.check_range(memory.len(), base, offset, from.len())?;
        // SAFETY: the elements lie in `memory`, which the borrows keep apart from `from`.
        unsafe { self.unpack(memory.as_mut_ptr().wrapping_add(base), offset, from) };
        Ok(())
    }

    /// Checks that a buffer of `length` holds the elements that `bytes` of the stream from `offset` on belong to.
    pub(crate) fn check_range(&self, length: usize, base: usize, offset: usize, bytes: usize) -> Result<(), Error> {
        if bytes == 0 {
            return Ok(());
        }
        let data = self.map().data.ok_or(Error::Empty { bytes })?;
        let end = offset.checked_add(bytes).ok_or(Error::Overflow { quantity: "packed offset" })?;
        let [first, last] = [offset, end - 1].map(|byte| (byte / self.size()) as i128 * self.extent() as i128);
        let span = data.spread(first, last)?;
        let (start, end) = (base as i128 + span.lower as i128, base as i128 + span.upper as i128);
        if start < 0 || end > length as i128 { Err(Error::OutOfBounds { start, end, length }) } else { Ok(()) }
    }
}
