//! Large arrays, taken straight from the system.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use super::{ExecError, Scalar};

/// The size of a huge page on x86-64, and on AArch64 with pages of 4 KiB.
const HUGE_PAGE: usize = 2 << 20;

/// An array that starts as zeros. It takes memory only where it is written, in huge pages if it is large.
#[derive(Debug)]
pub struct Buffer<T> {
    map: MmapMut,
    bytes: usize,
    element: PhantomData<T>,
}

impl<T: Scalar> Buffer<T> {
    /// An array of `elements` zeros, or an error if the system refuses them.
    pub fn zeroed(elements: usize) -> Result<Self, ExecError> {
        let bytes = super::addressable(Some(elements as u64))? * size_of::<T>();
        // Linux aligns a mapping to huge pages only if its length is a multiple of them.
        let length = if bytes < HUGE_PAGE / 2 { bytes.max(1) } else { bytes.next_multiple_of(HUGE_PAGE) };
        let map = MmapMut::map_anon(length).map_err(|_| ExecError::OutOfMemory(bytes as u64))?;
        // Only advice: without it there are more page faults.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { map, bytes, element: PhantomData })
    }

    /// Rounds sums to this type, in the memory that they had.
    pub(super) fn rounded(sums: Buffer<T::Double>) -> Self {
        let (elements, mut map) = (sums.len(), sums.map);
        if T::IS_SINGLE {
            let (double, single) = (size_of::<T::Double>(), size_of::<T>());
            for element in 0..elements {
                let sum: T::Double = bytemuck::pod_read_unaligned(&map[element * double..][..double]);
                map[element * single..][..single].copy_from_slice(bytemuck::bytes_of(&sum.cast::<T>()));
            }
        }
        Self { map, bytes: elements * size_of::<T>(), element: PhantomData }
    }
}

impl<T: Scalar> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map[..self.bytes])
    }
}

impl<T: Scalar> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map[..self.bytes])
    }
}
