//! Memory that the ranks of one host load and store.

use rankwire_engine::{Lock, WindowMemory};

use super::Window;
use crate::{Comm, Receivable, Result};

/// Items of each rank's that all ranks of one host use in place, as through a reader-writer lock for each rank's.
///
/// ```
/// rankwire::run(|world| {
///     let host = world.split_by_host()?;
///     let mut table = host.allocate_shared_window::<f64>(if host.rank() == 0 { 1000 } else { 0 })?;
///     table.write(host.rank(), |items| items.fill(0.5))?;
///     host.barrier()?;
///     assert_eq!(table.read(0, |items| items.iter().sum::<f64>())?, 500.0);
///     Ok(())
/// });
/// ```
#[derive(Debug)]
pub struct SharedWindow<'m, T>(Window<'m, T>);

impl<'m> Comm<'m> {
    /// A shared window to which this rank gives `length` items, all zero. All ranks call it, and are on one host.
    pub fn allocate_shared_window<T: Receivable>(&self, length: usize) -> Result<SharedWindow<'m, T>> {
        Window::new(self, length, |size, alignment| WindowMemory::Shared { size, alignment }).map(SharedWindow)
    }
}

impl<T: Receivable> SharedWindow<'_, T> {
    /// Runs `body` on the items of `rank`, while nobody writes them.
    pub fn read<R>(&mut self, rank: usize, body: impl FnOnce(&[T]) -> R) -> Result<R> {
        // SAFETY: any bytes are valid, and the only way to write them takes the exclusive lock.
        self.0.with_items(rank, Lock::Shared, |items| body(unsafe { &*items }))
    }

    /// Runs `body` on the items of `rank`, while nobody else uses them.
    pub fn write<R>(&mut self, rank: usize, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        // SAFETY: any bytes are valid, and every way to use them takes the lock.
        self.0.with_items(rank, Lock::Exclusive, |items| body(unsafe { &mut *items }))
    }

    /// See [`Window::free`].
    pub fn free(self) -> Result<()> {
        self.0.free()
    }
}
