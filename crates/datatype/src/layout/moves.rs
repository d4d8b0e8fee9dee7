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
    #[inline(always)]
    fn source_and_target<D: Direction>(self) -> (*mut u8, *mut u8) {
        if D::PACKS { (self.memory, self.packed) } else { (self.packed, self.memory) }
    }

    /// Copies `N` bytes through registers.
    #[inline(always)]
    unsafe fn copy_fixed<D: Direction, const N: usize>(self, at: usize) {
        let (from, to) = self.source_and_target::<D>();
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
            1 => exactly::<D, 1>(blocks),
            2 => exactly::<D, 2>(blocks),
            4 => exactly::<D, 4>(blocks),
            8 => exactly::<D, 8>(blocks),
            16 => exactly::<D, 16>(blocks),
            24 => exactly::<D, 24>(blocks),
            32 => exactly::<D, 32>(blocks),
            48 => exactly::<D, 48>(blocks),
            64 => exactly::<D, 64>(blocks),
            128 => exactly::<D, 128>(blocks),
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
            0 => exactly::<D, 1>(blocks),
            1 => both_ends::<D, 2>(blocks),
            2 => both_ends::<D, 4>(blocks),
            3 => both_ends::<D, 8>(blocks),
            4 => both_ends::<D, 16>(blocks),
            #[cfg(target_arch = "x86_64")]
            _ if crate::processor::has_avx2() => wide_with_avx2::<D>(class, blocks),
            _ => wide::<D>(class, blocks),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn wide_with_avx2<D: Direction>(class: usize, blocks: impl Iterator<Item = Block>) {
    // SAFETY: the same contract.
    unsafe { wide::<D>(class, blocks) }
}

/// As [`similar`], for the classes that gain from 32-byte registers.
#[inline(always)]
unsafe fn wide<D: Direction>(class: usize, blocks: impl Iterator<Item = Block>) {
    // SAFETY: a block of class k has between 2^k and 2^(k+1) bytes.
    unsafe {
        match class {
            5 => both_ends::<D, 32>(blocks),
            6 => both_ends::<D, 64>(blocks),
            7 => both_ends::<D, 128>(blocks),
            _ => blocks.for_each(|block| single::<D>(block)),
        }
    }
}

// These are `for` loops because `for_each` is not always inlined, and then reloads its state for every block.

/// Copies blocks of `N` bytes.
#[inline(always)]
unsafe fn exactly<D: Direction, const N: usize>(blocks: impl Iterator<Item = Block>) {
    for block in blocks {
        // SAFETY: the caller's blocks are valid and have `N` bytes.
        unsafe { block.copy_fixed::<D, N>(0) }
    }
}

/// Covers each block of `N` to `2 * N` bytes with two moves that may overlap.
#[inline(always)]
unsafe fn both_ends<D: Direction, const N: usize>(blocks: impl Iterator<Item = Block>) {
    for block in blocks {
        // SAFETY: the caller's blocks are valid and have at least `N` bytes.
        unsafe {
            block.copy_fixed::<D, N>(0);
            block.copy_fixed::<D, N>(block.length - N);
        }
    }
}

/// Copies one block of any length.
///
/// # Safety
/// Both sides of the block are valid for its length and do not overlap.
#[inline(always)]
pub(super) unsafe fn single<D: Direction>(block: Block) {
    let (from, to) = block.source_and_target::<D>();
    // SAFETY: the whole of a valid block.
    unsafe { ptr::copy_nonoverlapping(from, to, block.length) }
}

/// Takes up `STORES` places in the processor's queue of stores, and so keeps fewer blocks under way at once.
#[inline(always)]
pub(super) fn hold_back<const STORES: usize>() {
    let mut spacer = 0usize;
    for _ in 0..STORES {
        // SAFETY: a local variable.
        unsafe { ptr::write_volatile(&raw mut spacer, 0) }
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
