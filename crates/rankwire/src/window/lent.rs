//! Windows on items of the program's own.

use std::panic::{self, AssertUnwindSafe};

use rankwire_engine::WindowMemory;

use super::Window;
use super::strict_barrier::StrictBarrier;
use crate::runtime::lifecycle::PANIC_STATUS;
use crate::{Comm, ErrorKind, Receivable, Result, abort};

impl Comm<'_> {
    /// Runs `body` with a window to which this rank lends `items`, and returns once every rank's `body` has. All ranks
    /// call it. A panic in it ends the job, as does the loss of a rank, since others might still write the items.
    ///
    /// Inside a host, a window from [`Comm::allocate_window`] is faster.
    ///
    /// ```
    /// rankwire::run(|world| {
    ///     let mut ranks = vec![0; world.size()];
    ///     world.with_window(&mut ranks, |window| {
    ///         window.fence(|epoch| (0..world.size()).try_for_each(|to| epoch.put(&[world.rank()], to, world.rank())))
    ///     })?;
    ///     assert!(ranks.into_iter().eq(0..world.size()));
    ///     Ok(())
    /// });
    /// ```
    pub fn with_window<T: Receivable, R>(
        &self,
        items: &mut [T],
        body: impl FnOnce(&mut Window<'_, T>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the borrow outlasts the call.
        unsafe { self.lend_to_window(items.as_mut_ptr(), items.len(), body) }
    }

    /// # Safety
    /// Other ranks may read and write the `count` items at `start` until this returns.
    pub(crate) unsafe fn lend_to_window<T: Receivable, R>(
        &self,
        start: *mut T,
        count: usize,
        body: impl FnOnce(&mut Window<'_, T>) -> Result<R>,
    ) -> Result<R> {
        let barrier = StrictBarrier::new(self)?;
        let memory = WindowMemory::Given { base: start.cast(), size: count * size_of::<T>() };
        // SAFETY: this returns only if no rank has made the window, or all have freed it.
        let mut window = match unsafe { Window::create(self, memory) } {
            Ok(window) => window,
            // All ranks find these together.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Communicator | ErrorKind::Window | ErrorKind::Type | ErrorKind::OutOfMemory
                ) =>
            {
                return Err(error);
            }
            Err(error) => abort(1, &format!("cannot make a window on borrowed items: {error}")),
        };
        // The body may swap the window for another, though it cannot keep this one.
        let id = window.id;
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(&mut window)))
            .unwrap_or_else(|_| abort(PANIC_STATUS, "panicked while a window borrowed its items"));
        if let Err(error) = barrier.wait().and_then(|()| Ok(self.engine()?.free_window(id)?)) {
            abort(1, &format!("cannot get back the items that a window borrowed: {error}"));
        }
        outcome
    }
}
