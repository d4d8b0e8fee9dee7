//! The innermost copy loops: one for each class of block size, chosen once for many blocks.
#![allow(unsafe_code)]

use core::mem::MaybeUninit;
use core::ptr;

/// Which way bytes go between the user's memory and the packed stream.
pub(crate) trait Direction {
    const PACKS: bool;
}

pub(crate) struct Pack;
pub(crate) struct Unpack;

impl Direction for Pack {
    const PACKS: bool = true;
}

impl Direction for Unpack {
    const PACKS: bool = false;
}

/// One run of bytes to copy.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub memory: *mut u8,
    pub packed: *mut u8,
    pub length: usize,
}

impl Block {
    /// Copies `length` bytes, from byte `at` of the block on.
    #[inline(always)]
    unsafe fn copy<D: Direction>(self, at: usize, length: usize) {
        let (from, to) = if D::PACKS { (self.memory, self.packed) } else { (self.packed, self.memory) };
        // SAFETY: the caller keeps inside a valid block, whose two sides do not overlap.
        unsafe { ptr::copy_nonoverlapping(from.add(at), to.add(at), length) }
    }

    /// Copies `N` bytes through registers.
    #[inline(always)]
    unsafe fn copy_fixed<D: Direction, const N: usize>(self, at: usize) {
        let (from, to) = if D::PACKS { (self.memory, self.packed) } else { (self.packed, self.memory) };
        // SAFETY: the caller keeps inside a valid block; byte arrays need no alignment.
        unsafe { to.add(at).cast::<MaybeUninit<[u8; N]>>().write(from.add(at).cast::<MaybeUninit<[u8; N]>>().read()) }
    }
}

pub(super) const SIZE_CLASSES: usize = 9;

/// Blocks of class `k` have from 2^k to 2^(k+1) - 1 bytes, but for the last class, which has no limit.
#[inline]
pub(super) fn size_class(length: usize) -> usize {
    (length.ilog2() as usize).min(SIZE_CLASSES - 1)
}

/// Copies blocks that all have `length` bytes.
///
/// # Safety
/// Both sides of every block are valid for `length` bytes, which is not zero, and do not overlap.
#[inline(always)]
pub(super) unsafe fn equal<D: Direction>(length: usize, blocks: impl Iterator<Item = Block>) {
    // SAFETY: each arm moves exactly `length` bytes of each block.
    unsafe {
        match length {
            1 => blocks.for_each(|block| block.copy_fixed::<D, 1>(0)),
            2 => blocks.for_each(|block| block.copy_fixed::<D, 2>(0)),
            4 => blocks.for_each(|block| block.copy_fixed::<D, 4>(0)),
            8 => blocks.for_each(|block| block.copy_fixed::<D, 8>(0)),
            16 => blocks.for_each(|block| block.copy_fixed::<D, 16>(0)),
            24 => blocks.for_each(|block| block.copy_fixed::<D, 24>(0)),
            32 => blocks.for_each(|block| block.copy_fixed::<D, 32>(0)),
            48 => blocks.for_each(|block| block.copy_fixed::<D, 48>(0)),
            64 => blocks.for_each(|block| block.copy_fixed::<D, 64>(0)),
            128 => blocks.for_each(|block| block.copy_fixed::<D, 128>(0)),
            _ => similar::<D>(size_class(length), blocks),
        }
    }
}

/// Copies blocks that are all of size class `class`.
///
/// # Safety
/// Both sides of every block are valid for its length, which is in `class`, and do not overlap.
#[inline(always)]
pub(super) unsafe fn similar<D: Direction>(class: usize, blocks: impl Iterator<Item = Block>) {
    // SAFETY: a block of class k has between 2^k and 2^(k+1) bytes.
    unsafe {
        match class {
            0 => blocks.for_each(|block| block.copy_fixed::<D, 1>(0)),
            1 => both_ends::<D, 2>(blocks),
            2 => both_ends::<D, 4>(blocks),
            3 => both_ends::<D, 8>(blocks),
            4 => both_ends::<D, 16>(blocks),
            5 => both_ends::<D, 32>(blocks),
            6 => both_ends::<D, 64>(blocks),
            7 => both_ends::<D, 128>(blocks),
            _ => blocks.for_each(|block| block.copy::<D>(0, block.length)),
        }
    }
}

/// Covers each block of `N` to `2 * N` bytes with two moves that may overlap.
#[inline(always)]
unsafe fn both_ends<D: Direction, const N: usize>(blocks: impl Iterator<Item = Block>) {
    // SAFETY: the caller's blocks are valid and have at least `N` bytes.
    blocks.for_each(|block| unsafe {
        block.copy_fixed::<D, N>(0);
        block.copy_fixed::<D, N>(block.length - N);
    });
}

/// Copies one block.
///
/// # Safety
/// Both sides of the block are valid for its length and do not overlap.
#[inline(always)]
pub(super) unsafe fn single<D: Direction>(block: Block) {
    // SAFETY: the whole of a valid block.
    unsafe { block.copy::<D>(0, block.length) }
}
