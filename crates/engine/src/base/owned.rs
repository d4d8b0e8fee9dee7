//! Memory of the engine's own that transfers read and write.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use super::{Buffer, Result, refuse};

/// A cache line, which suits every element type too.
pub(crate) const ALIGNMENT: usize = 64;

/// Zeroed bytes that never move. Whoever holds them keeps them until every transfer on a [`Owned::buffer`] has
/// ended, or else leaks them.
#[derive(Default)]
pub(crate) struct Owned(Option<(NonNull<u8>, Layout)>);

impl Owned {
    pub fn new(length: usize) -> Result<Self> {
        if length == 0 {
            return Ok(Self(None));
        }
        let allocated = Layout::from_size_align(length, ALIGNMENT).ok().and_then(|layout| {
            // SAFETY: the layout is not empty.
            Some((NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?, layout))
        });
        if allocated.is_none() {
            refuse!(NoMem, "there is no memory for a temporary buffer of {length} bytes");
        }
        Ok(Self(allocated))
    }

    /// The packed bytes of `original`.
    pub fn copy_of(original: &Buffer) -> Result<Self> {
        let copy = Self::new(original.len())?;
        copy.buffer().copy_from(original);
        Ok(copy)
    }

    pub fn of_bytes(bytes: &[u8]) -> Result<Self> {
        let copy = Self::new(bytes.len())?;
        copy.buffer().write(0, bytes);
        Ok(copy)
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.buffer().to_vec()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.map_or(0, |(_, layout)| layout.size())
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.buffer().start().unwrap_or_default()
    }

    #[inline]
    pub fn buffer(&self) -> Buffer {
        // SAFETY: the holder keeps the bytes while they are in use, and no reference to them exists.
        self.0.map_or_else(Buffer::default, |(start, layout)| unsafe { Buffer::bytes(start.as_ptr(), layout.size()) })
    }
}

impl Drop for Owned {
    #[inline]
    fn drop(&mut self) {
        if let Some((start, layout)) = self.0 {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(start.as_ptr(), layout) }
        }
    }
}
