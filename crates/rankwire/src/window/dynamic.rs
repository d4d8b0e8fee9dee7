//! Windows to which items are attached, and from which they are detached, one vector at a time.

use std::collections::BTreeMap;
use std::{fmt, mem};

use rankwire_engine::{Lock, WindowMemory};

use super::strict_barrier::StrictBarrier;
use super::{Epoch, Window};
use crate::error::refuse;
use crate::{Comm, Group, Receivable, Result};

/// No address is as high, and an index that is a little higher still fits a displacement.
const ADDRESSES: usize = 1 << (usize::BITS - 2);

/// Addresses that leave the same remainder by an item's size share a stretch of so many indices. So the items of one
/// vector have consecutive indices wherever it starts.
const fn stretch<T>() -> usize {
    ADDRESSES / size_of::<T>() + 1
}

fn index_at<T>(address: usize) -> usize {
    address % size_of::<T>() * stretch::<T>() + address / size_of::<T>()
}

pub(super) fn address_at<T>(index: usize) -> Option<usize> {
    let (remainder, items) = (index / stretch::<T>(), index % stretch::<T>());
    (remainder < size_of::<T>()).then(|| items * size_of::<T>() + remainder)
}

/// A [`Window`] that starts empty, and owns the vectors that its rank attaches until they are detached.
///
/// Attaching gives the index of the first item, for the rank to tell the others; the rest follow it. An access to what
/// is not attached is an error. Dropping the window waits for nobody: its items stay until every rank has dropped or
/// [freed](Self::free) it.
///
/// ```
/// rankwire::run(|world| {
///     let mut window = world.dynamic_window::<f64>()?;
///     let own = window.attach(vec![0.0; 3])?;
///     let (firsts, next) = (world.all_gather(&own)?, (world.rank() + 1) % world.size());
///     window.fence(|epoch| epoch.put(&[1.5], next, firsts[next] + 2))?;
///     assert_eq!(window.detach(own)?, [0.0, 0.0, 1.5]);
///     Ok(())
/// });
/// ```
pub struct DynamicWindow<'m, T: Receivable> {
    window: Window<'m, T>,
    /// Passed before each fence, since a drop cannot wait to pass it.
    barrier: StrictBarrier<'m>,
    /// By the index of their first items. No reference to those exists but under the rank's exclusive lock.
    attached: BTreeMap<usize, Vec<T>>,
}

impl<'m> Comm<'m> {
    /// A window with no items yet. All ranks call it.
    pub fn dynamic_window<T: Receivable>(&self) -> Result<DynamicWindow<'m, T>> {
        let barrier = StrictBarrier::new(self)?;
        // SAFETY: no memory is given.
        let window = unsafe { Window::create(self, WindowMemory::Dynamic) }?;
        Ok(DynamicWindow { window, barrier, attached: BTreeMap::new() })
    }
}

impl<'m, T: Receivable> DynamicWindow<'m, T> {
    /// The caller's rank.
    pub fn rank(&self) -> usize {
        self.window.rank()
    }

    /// How many ranks it has.
    pub fn size(&self) -> usize {
        self.window.size()
    }

    /// Adds `items` to this rank's part, and gives the index of the first. The other ranks make no call.
    pub fn attach(&mut self, mut items: Vec<T>) -> Result<usize> {
        // Even a vector with no items needs an address of its own.
        items.reserve_exact(usize::from(items.is_empty()));
        let (base, size) = (items.as_mut_ptr().cast::<u8>(), size_of_val(&items[..]));
        // SAFETY: the vector is kept until it is detached, or no rank has the window. Any bytes are valid.
        unsafe { self.window.permit.engine()?.attach(self.window.id, base, size) }?;
        let index = index_at::<T>(base.addr());
        self.attached.insert(index, items);
        Ok(index)
    }

    /// Runs `body` on what is attached, which has `index`, under this rank's exclusive lock.
    fn exclusively<R>(
        &mut self,
        index: usize,
        body: impl FnOnce(&mut BTreeMap<usize, Vec<T>>) -> Result<R>,
    ) -> Result<R> {
        if !self.attached.contains_key(&index) {
            refuse!(RmaAttach, "no vector is attached to the window at index {index}");
        }
        self.window.locked(Some((self.window.checked(self.rank())?, Lock::Exclusive)), || body(&mut self.attached))
    }

    /// Takes back the vector that was attached at `index`, once no other rank has a lock on this one.
    pub fn detach(&mut self, index: usize) -> Result<Vec<T>> {
        let (permit, id) = (self.window.permit, self.window.id);
        self.exclusively(index, |attached| {
            permit.engine()?.detach(id, attached[&index].as_ptr().cast())?;
            Ok(attached.remove(&index).unwrap_or_default())
        })
    }

    /// Runs `body` on the items that were attached at `index`, under this rank's exclusive lock.
    pub fn local<R>(&mut self, index: usize, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        self.exclusively(index, |attached| Ok(body(attached.entry(index).or_default())))
    }

    /// See [`Window::lock`].
    pub fn lock<'env, R>(&mut self, rank: usize, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R>
    where
        'm: 'env,
    {
        self.window.lock(rank, body)
    }

    /// See [`Window::lock_shared`].
    pub fn lock_shared<'env, R>(&mut self, rank: usize, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R>
    where
        'm: 'env,
    {
        self.window.lock_shared(rank, body)
    }

    /// See [`Window::lock_all`].
    pub fn lock_all<'env, R>(&mut self, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R>
    where
        'm: 'env,
    {
        self.window.lock_all(body)
    }

    /// See [`Window::fence`].
    pub fn fence<'env, R>(&mut self, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R>
    where
        'm: 'env,
    {
        self.barrier.wait()?;
        self.window.fence(body)
    }

    /// See [`Window::exchange`].
    pub fn exchange<'env, R>(
        &mut self,
        origins: &Group,
        targets: &Group,
        body: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R>
    where
        'm: 'env,
    {
        self.window.exchange(origins, targets, body)
    }

    /// Waits until every rank has freed or dropped the window, and drops what is still attached.
    pub fn free(mut self) -> Result<()> {
        self.window.close().map(|()| self.attached.clear())
    }
}

impl<T: Receivable> Drop for DynamicWindow<'_, T> {
    fn drop(&mut self) {
        // A freed window counts as broken, and a box of nothing leaks nothing.
        let attached = mem::take(&mut self.attached);
        self.window.abandon(if attached.is_empty() { Box::new(()) } else { Box::new(StillAttached(attached)) });
    }
}

/// The vectors of a dropped window, which the engine keeps until no rank has the window.
struct StillAttached<T>(BTreeMap<usize, Vec<T>>);

impl<T> Drop for StillAttached<T> {
    fn drop(&mut self) {
        // Finalizing drops the engine, while another rank's session may still have the window.
        if !rankwire_engine::is_running() {
            mem::forget(mem::take(&mut self.0));
        }
    }
}

impl<T: Receivable> fmt::Debug for DynamicWindow<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indices = self.attached.keys();
        formatter.debug_struct("DynamicWindow").field("window", &self.window).field("attached", &indices).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn vectors_are_not_freed_by_the_end_of_mpi() {
        let item = Rc::new(());
        drop(StillAttached([(0, vec![Rc::clone(&item)])].into()));
        assert_eq!(Rc::strong_count(&item), 2);
    }
}
