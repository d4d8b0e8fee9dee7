//! The memory that calls read and write, and the ways to hand it to an operation.

use std::slice;
use std::sync::Arc;

use crate::data::shape::datatype;
use crate::data::staging::{Deliver, Staging, deliver};
use crate::{Data, Receivable, packed_size};

/// The engine's view of memory. It has no lifetime: whoever makes one keeps the memory until the engine is done.
pub(crate) type Raw = rankwire_engine::Buffer;

pub(crate) mod sealed {
    pub trait Buffer {}
    pub trait Input {}
}

/// Consecutive items that can be sent: one value, a slice, an array, a vector or a string.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent",
    note = "pass a reference to a value, slice, array, vector or string of plain data",
    note = "what owns memory, as a `String` in a struct does, goes by the `_serialized` calls of the feature `serde`"
)]
pub trait Buffer: sealed::Buffer + Send + Sync {
    /// What it holds, and what its counts count.
    type Item: Data;

    /// The items.
    fn items(&self) -> &[Self::Item];
}

/// A [`Buffer`] that can be received into. Its length stays as it is.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be received into",
    note = "receive text with `receive_string`, and other values that own memory with `receive_serialized`"
)]
pub trait BufferMut: Buffer {
    #[doc(hidden)]
    const DELIVER: Deliver;

    /// The items.
    fn items_mut(&mut self) -> &mut [Self::Item];
}

impl<T: Data> sealed::Buffer for T {}

impl<T: Data> Buffer for T {
    type Item = T::Item;

    #[inline]
    fn items(&self) -> &[T::Item] {
        // SAFETY: a value is its own item, or an array of them.
        unsafe {
            slice::from_raw_parts((&raw const *self).cast(), const { T::SHAPE.packed_size / packed_size::<T::Item>() })
        }
    }
}

impl<T: Receivable> BufferMut for T {
    const DELIVER: Deliver = T::__DELIVER_ITEMS;

    #[inline]
    fn items_mut(&mut self) -> &mut [T::Item] {
        let count = self.items().len();
        // SAFETY: as for `items`.
        unsafe { slice::from_raw_parts_mut((&raw mut *self).cast(), count) }
    }
}

macro_rules! sequences {
    ($($type:ty),*) => {$(
        impl<T: Data> sealed::Buffer for $type {}
        impl<T: Data> Buffer for $type {
            type Item = T;

            #[inline]
            fn items(&self) -> &[T] {
                self
            }
        }
        impl<T: Receivable> BufferMut for $type {
            const DELIVER: Deliver = deliver::<T>;

            #[inline]
            fn items_mut(&mut self) -> &mut [T] {
                self
            }
        }
    )*};
}

sequences!([T], Vec<T>, Box<[T]>);

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl sealed::Buffer for $type {}
        impl Buffer for $type {
            type Item = u8;

            #[inline]
            fn items(&self) -> &[u8] {
                self.as_bytes()
            }
        }
    )*};
}

texts!(str, String);

/// `count` items at `start`. Padding is left out, so it is never read.
///
/// # Safety
/// As for [`Raw::bytes`], and the layout of `T` is known.
#[inline]
pub(crate) unsafe fn raw<T: Data>(start: *const T, count: usize) -> Raw {
    // SAFETY: passed on to the caller.
    unsafe {
        match (T::SHAPE.dense, T::SHAPE.uniform) {
            (true, Some(primitive)) => Raw::array(start.cast(), count * packed_size::<T>(), primitive),
            (true, None) if !Raw::keeps_datatypes() => Raw::bytes(start.cast(), count * packed_size::<T>()),
            _ => Raw::typed(start.cast(), count, datatype::<T>()),
        }
    }
}

/// What an [operation](crate::op) reads: a reference to a [`Buffer`], a `Vec`, `String`, `Box` or `Arc`, a
/// [`View`](crate::View) or a [`Region`](crate::Region). With the feature `ndarray`, also an array or a view.
#[diagnostic::on_unimplemented(
    message = "an operation cannot read from `{Self}`",
    note = "pass a reference to the data, or a `Vec`, `String`, `Box` or `Arc` that holds them",
    note = "what owns memory, as a `String` in a struct does, goes by the `_serialized` calls of the feature `serde`"
)]
pub trait Input: sealed::Input + Send + Sync {
    /// What it holds, and what its counts count.
    type Item: Data;

    /// The memory, which stays where it is when `self` moves.
    ///
    /// # Safety
    /// While the result is in use, `self` and `staging` must be kept and not changed. The result must only be read.
    #[doc(hidden)]
    unsafe fn raw(&self, staging: &mut Staging) -> Raw;
}

/// What an [operation](crate::op) writes: a `&mut` to a [`BufferMut`], a `Vec` or `Box`, a [`View`](crate::View) of
/// one of those, or a [`Region`](crate::Region). With the feature `ndarray`, also an array or a mutable view.
#[diagnostic::on_unimplemented(
    message = "an operation cannot write to `{Self}`",
    note = "pass a `&mut` to the data, or a `Vec` or `Box` that holds them",
    note = "receive text with `receive_string`, and other values that own memory with `receive_serialized`"
)]
pub trait Output: Input {
    /// The memory, which stays where it is when `self` moves.
    ///
    /// # Safety
    /// While the result is in use, `self` and `staging` must be kept and not used. Then `staging` is to be delivered.
    #[doc(hidden)]
    unsafe fn raw_mut(&mut self, staging: &mut Staging) -> Raw;
}

/// How many items it has.
#[inline]
pub(crate) fn count_of<B: Input>(data: &B) -> usize {
    // SAFETY: the memory is not used.
    unsafe { data.raw(&mut Staging::default()) }.len() / packed_size::<B::Item>()
}

macro_rules! inputs {
    ($([$($generics:tt)*] $type:ty => $item:ty;)*) => {$(
        impl<$($generics)*> sealed::Input for $type {}
        impl<$($generics)*> Input for $type {
            type Item = $item;

            #[inline(always)]
            unsafe fn raw(&self, staging: &mut Staging) -> Raw {
                // SAFETY: the caller keeps the items.
                unsafe { staging.source_slice((**self).items()) }
            }
        }
    )*};
}

inputs! {
    [B: Buffer + ?Sized] &B => B::Item;
    [B: Buffer + ?Sized] &mut B => B::Item;
    [B: Buffer + ?Sized] Box<B> => B::Item;
    [B: Buffer + ?Sized] Arc<B> => B::Item;
    [T: Data] Vec<T> => T;
    [] String => u8;
}

macro_rules! outputs {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<$($generics)*> Output for $type {
            #[inline(always)]
            unsafe fn raw_mut(&mut self, staging: &mut Staging) -> Raw {
                // SAFETY: the caller keeps the items.
                unsafe { staging.target_slice(&mut **self) }
            }
        }
    )*};
}

outputs! {
    [B: BufferMut + ?Sized] &mut B;
    [B: BufferMut + ?Sized] Box<B>;
    [T: Receivable] Vec<T>;
}
