//! The side of a collective that has a block of its own length for each rank.

use std::ops::{Deref, DerefMut};

use crate::data::buffer::Raw;
use crate::data::staging::Staging;
use crate::error::refuse;
use crate::{Buffer, BufferMut, Data, Input, Output, Receivable, Result, packed_size};

mod sealed {
    pub trait Blocks {}
}

/// A block for each rank or neighbour: a [`Split`] buffer, a `Vec` or array of [`Input`]s, or a reference to a
/// `Vec<Vec<T>>`. Blocks that are [`View`](crate::View)s or [`Region`](crate::Region)s make MPI's `w` forms.
pub trait Blocks: sealed::Blocks + Send + Sync {
    /// What the blocks hold.
    type Item: Data;

    /// # Safety
    /// As for [`Input::raw`].
    #[doc(hidden)]
    unsafe fn raw_blocks(&self, staging: &mut Staging) -> Vec<Raw>;
}

/// [`Blocks`] that can be received into.
pub trait BlocksMut: Blocks {
    /// # Safety
    /// As for [`Output::raw_mut`].
    #[doc(hidden)]
    unsafe fn raw_blocks_mut(&mut self, staging: &mut Staging) -> Vec<Raw>;
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty => $item:ty;)*) => {$(
        impl<$($generics)*> sealed::Blocks for $type {}
        impl<$($generics)*> Blocks for $type {
            type Item = $item;

            unsafe fn raw_blocks(&self, staging: &mut Staging) -> Vec<Raw> {
                // SAFETY: the caller keeps every block.
                self.iter().map(|block| unsafe { block.raw(staging) }).collect()
            }
        }
    )*};
}

lists! {
    [B: Input] Vec<B> => B::Item;
    [B: Input, const N: usize] [B; N] => B::Item;
    [T: Data] &Vec<Vec<T>> => T;
    [T: Data] &[Vec<T>] => T;
    [T: Data] &mut Vec<Vec<T>> => T;
    [T: Data] &mut [Vec<T>] => T;
}

macro_rules! mutable_lists {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<$($generics)*> BlocksMut for $type {
            unsafe fn raw_blocks_mut(&mut self, staging: &mut Staging) -> Vec<Raw> {
                // SAFETY: the caller keeps every block.
                self.iter_mut().map(|block| unsafe { block.raw_mut(staging) }).collect()
            }
        }
    )*};
}

mutable_lists! {
    [B: Output] Vec<B>;
    [B: Output, const N: usize] [B; N];
    [T: Receivable] &mut Vec<Vec<T>>;
    [T: Receivable] &mut [Vec<T>];
}

/// One buffer cut into consecutive blocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split<B> {
    pub(crate) buffer: B,
    counts: Vec<usize>,
}

impl<B: Input + Deref<Target: Buffer<Item = B::Item>>> Split<B> {
    /// Cuts `buffer` into blocks of `counts` items, which must add up to its length.
    pub fn new(buffer: B, counts: impl Into<Vec<usize>>) -> Result<Self> {
        let (counts, length) = (counts.into(), buffer.items().len());
        let total: u128 = counts.iter().map(|&count| count as u128).sum();
        if total != length as u128 {
            refuse!(Count, "the counts add up to {total}, but the buffer holds {length} items");
        }
        Ok(Self { buffer, counts })
    }

    /// The items of all blocks.
    pub fn items(&self) -> &[B::Item] {
        self.buffer.items()
    }

    /// The items of all blocks.
    pub fn items_mut(&mut self) -> &mut [B::Item]
    where
        B: DerefMut<Target: BufferMut>,
    {
        self.buffer.items_mut()
    }

    /// Each block in turn.
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = &[B::Item]> {
        let mut rest = self.items();
        self.counts.iter().map(move |&count| rest.split_off(..count).expect("the counts add up"))
    }
}

impl<B> Split<B> {
    /// The length of each block.
    pub fn counts(&self) -> &[usize] {
        &self.counts
    }

    /// The whole buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

impl<B: Input> Split<B> {
    pub(crate) fn cut(&self, whole: &Raw) -> Vec<Raw> {
        let mut end = 0;
        let block = |count: &usize| {
            let bytes = count * packed_size::<B::Item>();
            end += bytes;
            whole.part(end - bytes, bytes)
        };
        self.counts.iter().map(block).collect()
    }
}

impl<B: Input> sealed::Blocks for Split<B> {}

impl<B: Input> Blocks for Split<B> {
    type Item = B::Item;

    unsafe fn raw_blocks(&self, staging: &mut Staging) -> Vec<Raw> {
        // SAFETY: the caller keeps the buffer.
        self.cut(&unsafe { self.buffer.raw(staging) })
    }
}

impl<B: Output> BlocksMut for Split<B> {
    unsafe fn raw_blocks_mut(&mut self, staging: &mut Staging) -> Vec<Raw> {
        // SAFETY: the caller keeps the buffer.
        let whole = unsafe { self.buffer.raw_mut(staging) };
        self.cut(&whole)
    }
}

impl<B: Input> sealed::Blocks for &Split<B> {}

impl<B: Input> Blocks for &Split<B> {
    type Item = B::Item;

    unsafe fn raw_blocks(&self, staging: &mut Staging) -> Vec<Raw> {
        // SAFETY: the caller keeps the borrow.
        unsafe { (**self).raw_blocks(staging) }
    }
}

impl<B: Input> sealed::Blocks for &mut Split<B> {}

impl<B: Input> Blocks for &mut Split<B> {
    type Item = B::Item;

    unsafe fn raw_blocks(&self, staging: &mut Staging) -> Vec<Raw> {
        // SAFETY: the caller keeps the borrow.
        unsafe { (**self).raw_blocks(staging) }
    }
}

impl<B: Output> BlocksMut for &mut Split<B> {
    unsafe fn raw_blocks_mut(&mut self, staging: &mut Staging) -> Vec<Raw> {
        // SAFETY: the caller keeps the borrow.
        unsafe { (**self).raw_blocks_mut(staging) }
    }
}

/// The length in items of each of the blocks, which must be `expected` in number.
pub(crate) fn counts_of<B: Blocks>(blocks: &B, expected: usize) -> Result<Vec<usize>> {
    // SAFETY: the memory is not used.
    let blocks = unsafe { blocks.raw_blocks(&mut Staging::default()) };
    if blocks.len() != expected {
        refuse!(Count, "there are {} blocks for {expected} ranks", blocks.len());
    }
    Ok(blocks.iter().map(|block| block.len() / packed_size::<B::Item>()).collect())
}
