//! Where a matcher keeps its arrays: on the heap, or inside itself.

use core::ops::DerefMut;

/// A kind of memory for a matcher. Only this crate implements it.
pub trait Storage {
    #[doc(hidden)]
    type Array<T>: Array<T>;
}

/// What a matcher needs of a vector. Being unnameable outside, it seals [`Storage`].
pub trait Array<T>: DerefMut<Target = [T]> + Default {
    /// Appends an item; fewer than [`Array::LIMIT`] must be there.
    fn append(&mut self, item: T);

    /// The most items that it can hold.
    const LIMIT: usize;
}

/// Room for `N` receives and `N` messages, inside the matcher itself.
#[derive(Debug)]
pub enum Fixed<const N: usize> {}

impl<const N: usize> Storage for Fixed<N> {
    type Array<T> = heapless::Vec<T, N>;
}

impl<T, const N: usize> Array<T> for heapless::Vec<T, N> {
    const LIMIT: usize = N;

    fn append(&mut self, item: T) {
        let fitted = self.push(item).is_ok();
        debug_assert!(fitted, "callers check the limit");
    }
}

/// Room on the heap, which grows to the greatest depth reached and is then reused.
#[cfg(feature = "alloc")]
#[derive(Debug)]
pub enum Growing {}

#[cfg(feature = "alloc")]
impl Storage for Growing {
    type Array<T> = alloc::vec::Vec<T>;
}

#[cfg(feature = "alloc")]
impl<T> Array<T> for alloc::vec::Vec<T> {
    const LIMIT: usize = usize::MAX;

    fn append(&mut self, item: T) {
        self.push(item);
    }
}
