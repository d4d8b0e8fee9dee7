//! Windows, and the scopes in which they are used.
//!
//! A reference to a window's items exists only under a lock that keeps every other access out. Fences and exposures
//! take no lock, but need their target to be inside the same scope, which borrows its window.

mod dynamic;
mod epoch;
mod lent;
mod shared;
mod strict_barrier;

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};

use rankwire_engine::{self as engine, Access, Lock, Rank, WindowId, WindowMemory};

use crate::data::types::require_any_bytes;
use crate::error::refuse;
use crate::message::address;
use crate::runtime::lifecycle::{PANIC_STATUS, Permit};
use crate::{Comm, Group, Receivable, Result, abort};
pub use dynamic::DynamicWindow;
pub use epoch::Epoch;
pub use shared::SharedWindow;

/// Items of each rank's that the others read, write and update without its help, in the scope of an [`Epoch`].
///
/// Dropping it waits for nobody: its memory stays until every rank has dropped or [freed](Self::free) it.
///
/// ```
/// use rankwire::reduce::Sum;
///
/// rankwire::run(|world| {
///     let mut counter = world.allocate_window::<u64>(1)?;
///     let ticket = counter.lock_shared(0, |epoch| epoch.fetch_and_op(1, 0, 0, Sum))?;
///     assert!(ticket < world.size() as u64);
///     Ok(())
/// });
/// ```
pub struct Window<'m, T> {
    permit: Permit<'m>,
    id: WindowId,
    rank: usize,
    size: usize,
    /// An epoch could not be opened or closed, so the ranks may disagree on which is open.
    is_broken: bool,
    memory: Memory,
    items: PhantomData<fn(T) -> T>,
}

/// Whose a window's items are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Memory {
    Allocated,
    /// The scope that borrows them frees the window.
    Lent,
    /// Their [`DynamicWindow`] gives the window up.
    Attached,
}

impl<'m> Comm<'m> {
    /// A window to which this rank gives `length` items, all zero. All ranks call it with one `T`; their lengths may
    /// differ.
    pub fn allocate_window<T: Receivable>(&self, length: usize) -> Result<Window<'m, T>> {
        Window::new(self, length, |size, alignment| WindowMemory::Allocated { size, alignment })
    }
}

impl<'m, T: Receivable> Window<'m, T> {
    fn new(comm: &Comm<'m>, length: usize, memory: fn(usize, usize) -> WindowMemory) -> Result<Self> {
        // No host has the saturated size, so all ranks fail together.
        let memory = memory(length.saturating_mul(size_of::<T>()), align_of::<T>());
        // SAFETY: no memory is given.
        unsafe { Self::create(comm, memory) }
    }

    /// # Safety
    /// Given memory stays lent until the window has been freed.
    unsafe fn create(comm: &Comm<'m>, given: WindowMemory) -> Result<Self> {
        const { crate::packed_size::<T>() };
        require_any_bytes::<T>();
        let (memory, unit) = match given {
            WindowMemory::Given { .. } => (Memory::Lent, size_of::<T>()),
            WindowMemory::Dynamic => (Memory::Attached, 1),
            WindowMemory::Allocated { .. } | WindowMemory::Shared { .. } => (Memory::Allocated, size_of::<T>()),
        };
        // SAFETY: passed on to the caller.
        let id = unsafe { comm.engine()?.create_typed_window(comm.id, given, unit, T::SHAPE.fingerprint()) }?;
        let (permit, rank, size) = (comm.permit, comm.rank(), comm.size());
        Ok(Self { permit, id, rank, size, is_broken: false, memory, items: PhantomData })
    }

    /// The caller's rank.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks it has.
    pub fn size(&self) -> usize {
        self.size
    }

    /// How many items `rank` gave.
    pub fn length(&self, rank: usize) -> Result<usize> {
        Ok(self.permit.engine()?.window_part(self.id, address::rank(rank)?)?.size / size_of::<T>())
    }

    fn synchronize(&mut self, call: impl FnOnce(&mut Access, WindowId) -> engine::Result<()>) -> Result<()> {
        if self.is_broken {
            refuse!(RmaSync, "the window cannot be used after one of its epochs has failed");
        }
        let outcome = call(&mut self.permit.engine()?, self.id);
        self.is_broken = outcome.is_err();
        Ok(outcome?)
    }

    /// Runs `body` under a lock, or with no rank under all shared ones. The epoch is closed even by a panic.
    fn locked<R>(&mut self, lock: Option<(Rank, Lock)>, body: impl FnOnce() -> Result<R>) -> Result<R> {
        self.synchronize(|engine, id| match lock {
            Some((rank, lock)) => engine.lock(id, rank, Some(lock)),
            None => engine.lock_all(id, true),
        })?;
        let outcome = panic::catch_unwind(AssertUnwindSafe(body));
        let closed = self.synchronize(|engine, id| match lock {
            Some((rank, _)) => engine.unlock(id, rank),
            None => engine.unlock_all(id),
        });
        outcome.unwrap_or_else(|cause| panic::resume_unwind(cause)).and_then(|value| closed.map(|()| value))
    }

    fn checked(&self, rank: usize) -> Result<Rank> {
        self.length(rank).and(address::rank(rank))
    }

    /// Runs `body` on the items of `rank` under its `lock`.
    fn with_items<R>(&mut self, rank: usize, lock: Lock, body: impl FnOnce(*mut [T]) -> R) -> Result<R> {
        let rank = address::rank(rank)?;
        let part = self.permit.engine()?.window_part(self.id, rank)?;
        let Some(base) = part.base.map(|base| base.cast::<T>()).filter(|base| base.is_aligned()) else {
            refuse!(Type, "rank {rank} made its part of the window for another type");
        };
        if part.size > 0 && engine::device::holds(base.cast()) {
            refuse!(Buffer, "the items of the window are on a GPU: put and get them");
        }
        let items = std::ptr::slice_from_raw_parts_mut(base, part.size / size_of::<T>());
        self.locked(Some((rank, lock)), || Ok(body(items)))
    }

    /// Runs `body` on this rank's own items, under its exclusive lock.
    pub fn local<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        // SAFETY: any bytes are valid, the lock keeps passive origins out, and the borrow of `self` active ones.
        self.with_items(self.rank, Lock::Exclusive, |items| body(unsafe { &mut *items }))
    }

    /// An epoch on `rank` alone, during which no other rank has a lock on it.
    pub fn lock<'env, R>(&mut self, rank: usize, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R>
    where
        'm: 'env,
    {
        let epoch = self.epoch();
        self.locked(Some((self.checked(rank)?, Lock::Exclusive)), || body(&epoch))
    }

    /// An epoch on `rank` alone, beside other shared ones.
    pub fn lock_shared<'env, R>(&mut self, rank: usize, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R>
    where
        'm: 'env,
    {
        let epoch = self.epoch();
        self.locked(Some((self.checked(rank)?, Lock::Shared)), || body(&epoch))
    }

    /// A shared epoch on every rank. The others need not call it.
    pub fn lock_all<'env, R>(&mut self, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R>
    where
        'm: 'env,
    {
        let epoch = self.epoch();
        self.locked(None, || body(&epoch))
    }

    /// An epoch on every rank, which all ranks open and close together. A panic in it ends the job.
    pub fn fence<'env, R>(&mut self, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R>
    where
        'm: 'env,
    {
        self.synchronize(|engine, id| engine.fence(id, false))?;
        let outcome = self.among_others(body);
        let closed = self.synchronize(|engine, id| engine.fence(id, true));
        outcome.and_then(|value| closed.map(|()| value))
    }

    /// An epoch on `targets`, during which `origins` may access this rank: post, start, complete and wait. Each of
    /// them makes the matching call, and either group may be empty. A panic in it ends the job.
    pub fn exchange<'env, R>(
        &mut self,
        origins: &Group,
        targets: &Group,
        body: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R>
    where
        'm: 'env,
    {
        let (origins, targets) = (&origins.members, &targets.members);
        let members = self.permit.engine()?.group(self.id.comm())?;
        if origins.union(targets).difference(&members).size() > 0 {
            refuse!(Group, "a group has a member that is not in the window");
        }
        self.synchronize(|engine, id| engine.post(id, origins).and_then(|()| engine.start_access(id, targets)))?;
        let outcome = self.among_others(body);
        let closed = self.synchronize(|engine, id| engine.complete_access(id).and(engine.await_origins(id)));
        outcome.and_then(|value| closed.map(|()| value))
    }

    fn epoch<'env>(&self) -> Epoch<'env, T>
    where
        'm: 'env,
    {
        Epoch::new(self.permit, self.id, self.memory == Memory::Attached)
    }

    fn among_others<'env, R>(&self, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R>
    where
        'm: 'env,
    {
        panic::catch_unwind(AssertUnwindSafe(|| body(&self.epoch())))
            .unwrap_or_else(|_| abort(PANIC_STATUS, "panicked in an epoch that other ranks take part in"))
    }

    /// Waits until every rank has freed or dropped the window, and gives its memory back at once.
    pub fn free(mut self) -> Result<()> {
        if self.memory == Memory::Lent {
            refuse!(Win, "a window on borrowed items is freed by the end of its scope");
        }
        self.close()
    }

    fn close(&mut self) -> Result<()> {
        let freed = self.synchronize(Access::free_window);
        self.is_broken = true;
        freed
    }
}

impl<T> Window<'_, T> {
    /// Gives the window up without waiting. If other ranks cannot be told, `owner` is never dropped.
    fn abandon(&mut self, owner: Box<dyn Send>) {
        let owner = ManuallyDrop::new(owner);
        if let (false, Ok(mut engine)) = (self.is_broken, self.permit.engine()) {
            // It fails only if a rank has been lost, and then the job is ending.
            let _ = engine.abandon_window(self.id, ManuallyDrop::into_inner(owner));
        }
    }
}

impl<T> Drop for Window<'_, T> {
    fn drop(&mut self) {
        if self.memory == Memory::Allocated {
            self.abandon(Box::new(()));
        }
    }
}

impl<T> fmt::Debug for Window<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Window").field("rank", &self.rank).field("size", &self.size).finish_non_exhaustive()
    }
}
