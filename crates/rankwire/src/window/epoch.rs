//! The accesses that an open epoch allows.

use std::fmt;
use std::marker::PhantomData;

use rankwire_datatype::Operation;
use rankwire_engine::{self as engine, Access, Items, Target, Update, WindowId};

use super::dynamic::address_at;
use crate::data::buffer::{Raw, raw};
use crate::data::shape::datatype;
use crate::data::staging::Staging;
use crate::error::refuse;
use crate::message::address;
use crate::reduce::{Accumulator, BitOr, Replace};
use crate::runtime::lifecycle::Permit;
use crate::{Data, Input, Output, Receivable, Result, packed_size};

/// The right to access a [`Window`](crate::Window), inside one of its scopes. Each access names a rank and the index
/// of its first item there, and has taken effect when the scope ends or is [flushed](Self::flush).
///
/// Where a put meets another access to the same item with nothing to order them, the item that results is some mix
/// of their bytes. Accumulates are atomic for each number, and one rank's take effect in their order.
pub struct Epoch<'env, T> {
    permit: Permit<'env>,
    window: WindowId,
    is_dynamic: bool,
    /// Invariant, so that the lifetime cannot be shortened to fit a local buffer.
    borrows: PhantomData<&'env mut &'env mut T>,
}

impl<'env, T: Receivable> Epoch<'env, T> {
    pub(super) fn new(permit: Permit<'env>, window: WindowId, is_dynamic: bool) -> Self {
        Self { permit, window, is_dynamic, borrows: PhantomData }
    }

    /// Makes an access to `count` items. If it is to `wait`, its buffers are free afterwards even if it fails.
    #[inline(always)]
    fn access(
        &self,
        (rank, index, count): (usize, usize, usize),
        wait: bool,
        access: impl FnOnce(&mut Access, Target) -> engine::Result<()>,
    ) -> Result<()> {
        let displacement = if self.is_dynamic { address_at::<T>(index) } else { Some(index) };
        let (rank, Some(Ok(displacement))) = (address::rank(rank)?, displacement.map(i64::try_from)) else {
            refuse!(RmaRange, "index {index} is outside the window of rank {rank}");
        };
        let items =
            if T::SHAPE.dense { Items::Bytes(count * size_of::<T>()) } else { Items::Typed(count, datatype::<T>()) };
        let mut engine = self.permit.engine()?;
        let started = access(&mut engine, Target { window: self.window, rank, displacement, items });
        let ended = if wait { engine.complete_accesses(self.window, Some(rank.0), false) } else { Ok(()) };
        Ok(started.and(ended)?)
    }

    /// Writes `data`, and returns when it can be reused.
    #[inline]
    pub fn put(&self, data: &[T], rank: usize, index: usize) -> Result<()> {
        // SAFETY: the access is waited for.
        self.access((rank, index, data.len()), true, |engine, target| engine.put(unsafe { lend(data) }, target))
    }

    /// Reads enough to fill `into`, and returns when that is there.
    #[inline]
    pub fn get(&self, into: &mut [T], rank: usize, index: usize) -> Result<()> {
        // SAFETY: the access is waited for.
        self.access((rank, index, into.len()), true, |engine, target| engine.get(unsafe { lend_mut(into) }, target))
    }

    /// Like [`put`](Self::put), but waits for nothing, and borrows `data` until the scope ends.
    #[inline]
    pub fn start_put(&self, data: &'env [T], rank: usize, index: usize) -> Result<()> {
        // SAFETY: the borrow outlasts the scope, whose end completes the access.
        self.access((rank, index, data.len()), false, |engine, target| engine.put(unsafe { lend(data) }, target))
    }

    /// Like [`get`](Self::get), but waits for nothing, and borrows `into` until the scope ends.
    #[inline]
    pub fn start_get(&self, into: &'env mut [T], rank: usize, index: usize) -> Result<()> {
        // SAFETY: the borrow outlasts the scope, whose end completes the access.
        self.access((rank, index, into.len()), false, |engine, target| engine.get(unsafe { lend_mut(into) }, target))
    }

    /// Like [`Epoch::put`], from anything that an operation reads, such as a [`View`](crate::View) or a slice on a GPU.
    pub fn put_from(&self, data: impl Input<Item = T>, rank: usize, index: usize) -> Result<()> {
        // SAFETY: the access is waited for, and a window's items are never staged.
        let origin = unsafe { data.raw(&mut Staging::default()) };
        self.access((rank, index, origin.len() / packed_size::<T>()), true, |engine, target| engine.put(origin, target))
    }

    /// Like [`Epoch::get`], into anything that an operation writes.
    pub fn get_into(&self, mut into: impl Output<Item = T>, rank: usize, index: usize) -> Result<()> {
        // SAFETY: the access is waited for, and a window's items are never staged.
        let origin = unsafe { into.raw_mut(&mut Staging::default()) };
        self.access((rank, index, origin.len() / packed_size::<T>()), true, |engine, target| engine.get(origin, target))
    }

    #[inline(always)]
    fn update(&self, update: Update, operand: &[T], old: Option<&mut [T]>, place: (usize, usize, usize)) -> Result<()> {
        self.access(place, old.is_some(), |engine, target| {
            // SAFETY: an operand is free at once, and a result is waited for.
            unsafe { engine.update(update, lend(operand), old.map(|old| lend_mut(old)), target) }
        })
    }

    /// Combines `data` into the items there.
    #[inline]
    pub fn accumulate<A: Accumulator<T>>(&self, data: &[T], rank: usize, index: usize, _how: A) -> Result<()> {
        self.update(Update::new(A::OPERATION, A::PRIMITIVE)?, data, None, (rank, index, data.len()))
    }

    /// Like [`accumulate`](Self::accumulate), and returns what the items held.
    pub fn get_accumulate<A: Accumulator<T>>(&self, data: &[T], rank: usize, index: usize, _how: A) -> Result<Vec<T>> {
        let mut old = crate::data::types::blanks(data.len())?;
        self.update(Update::new(A::OPERATION, A::PRIMITIVE)?, data, Some(&mut old), (rank, index, data.len()))?;
        Ok(old)
    }

    #[inline(always)]
    fn fetch(&self, update: Update, operand: &[T], rank: usize, index: usize) -> Result<T> {
        let mut old = [crate::data::types::blank()];
        self.update(update, operand, Some(&mut old), (rank, index, 1)).map(|()| old[0])
    }

    /// Combines `value` into one item, and returns what that held.
    #[inline]
    pub fn fetch_and_op<A: Accumulator<T>>(&self, value: T, rank: usize, index: usize, _how: A) -> Result<T> {
        self.fetch(Update::new(A::OPERATION, A::PRIMITIVE)?, &[value], rank, index)
    }

    /// Reads one number, atomically against accumulates.
    #[inline]
    pub fn load(&self, rank: usize, index: usize) -> Result<T>
    where
        Replace: Accumulator<T>,
    {
        self.fetch(Update::new(Operation::NoOp, <Replace as Accumulator<T>>::PRIMITIVE)?, &[], rank, index)
    }

    /// Replaces one integer with `new` if it is `expected`, and returns what it was.
    #[inline]
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, index: usize) -> Result<T>
    where
        T: Data<Item = T>,
        BitOr: Accumulator<T>,
    {
        self.fetch(Update::compare_and_swap(<BitOr as Accumulator<T>>::PRIMITIVE)?, &[new, expected], rank, index)
    }

    /// Returns when all accesses so far have taken effect at their targets.
    #[inline]
    pub fn flush(&self) -> Result<()> {
        let mut engine = self.permit.engine()?;
        engine.complete_accesses(self.window, None, true)?;
        Ok(engine.sync_window(self.window)?)
    }
}

/// # Safety
/// The items stay as they are while the engine uses them.
#[inline(always)]
unsafe fn lend<T: Data>(items: &[T]) -> Raw {
    // SAFETY: passed on to the caller.
    unsafe { raw(items.as_ptr(), items.len()) }
}

/// # Safety
/// The items are left alone while the engine uses them.
#[inline(always)]
unsafe fn lend_mut<T: Receivable>(items: &mut [T]) -> Raw {
    // SAFETY: passed on to the caller, and any bytes are valid.
    unsafe { raw(items.as_mut_ptr(), items.len()) }
}

impl<T> fmt::Debug for Epoch<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Epoch").finish_non_exhaustive()
    }
}
