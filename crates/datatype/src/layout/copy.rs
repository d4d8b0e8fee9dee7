//! Walking a layout to copy a range of its packed stream.
//!
//! A range is a cut element, whole elements, and another cut element. Only the cuts descend one element at a time;
//! whole elements go to the loops of [`moves`] many at once.
//!
//! Every function here has one contract: the bytes that the layout names for the range are valid at `memory`, the
//! range's bytes are valid at `packed`, and the two do not overlap. `memory` itself may be anything, even null.
#![allow(unsafe_code)]

use core::ops::Range;

use super::moves::{self, Block, Direction};
use super::{Layout, Shape};

/// Records are copied field by field in batches of this many packed bytes, few enough to stay in the first-level cache.
/// From 1 to 4 KiB the time hardly changed.
const BATCH_BYTES: usize = 2048;

/// An inner loop shorter than this costs more to enter than to run, so it is swapped with a longer one around it.
const SHORT_LOOP: usize = 8;

/// Strides for which prefetching pays. On a Zen 3 core it saved about a fifth at 272 and 800 bytes, nothing at 128,
/// and cost time at 4096 and 16384.
const PREFETCHED_STRIDES: Range<usize> = 256..4096;

/// How many blocks ahead to prefetch: of 2 to 64, 8 was the best. Much further, and blocks whose stride is a power of
/// two evict each other.
const PREFETCH_DISTANCE: isize = 8;

/// Blocks a multiple of this apart fall in few sets of the first-level cache, and those under way evict each other.
/// Holding back speeds up packing on Zen 3 and 4. Unpacking loses a seventh on Zen 4, so it is never held back.
const CLASHING_STRIDE: usize = 2048;
/// Longer blocks hold each other back.
const LONGEST_HELD_BACK: usize = 32;

/// How to go from block to block.
enum Pace {
    Plain,
    /// Asks for the memory so far ahead.
    Prefetching(isize),
    Slower,
    Slowest,
}

/// Where the copies of a repeated layout are.
trait Places: Copy {
    fn offset(self, index: usize) -> isize;
    fn offsets(self, indices: Range<usize>) -> impl Iterator<Item = isize>;

    /// For runs of `length`.
    fn pace<D: Direction>(self, _length: usize) -> Pace {
        Pace::Plain
    }
}

#[derive(Clone, Copy)]
struct Stride(isize);

impl Places for Stride {
    #[inline(always)]
    fn offset(self, index: usize) -> isize {
        self.0.wrapping_mul(index as isize)
    }

    #[inline(always)]
    fn offsets(self, indices: Range<usize>) -> impl Iterator<Item = isize> {
        indices.map(move |index| self.offset(index))
    }

    #[inline(always)]
    fn pace<D: Direction>(self, length: usize) -> Pace {
        let stride = self.0.unsigned_abs();
        let may_hold_back = cfg!(target_arch = "x86_64") && D::PACKS && length <= LONGEST_HELD_BACK;
        match stride {
            _ if may_hold_back && stride.is_multiple_of(2 * CLASHING_STRIDE) => Pace::Slowest,
            _ if may_hold_back && stride.is_multiple_of(CLASHING_STRIDE) => Pace::Slower,
            _ if PREFETCHED_STRIDES.contains(&stride) => Pace::Prefetching(self.0 * PREFETCH_DISTANCE),
            _ => Pace::Plain,
        }
    }
}

impl Places for &[isize] {
    #[inline(always)]
    fn offset(self, index: usize) -> isize {
        self[index]
    }

    #[inline(always)]
    fn offsets(self, indices: Range<usize>) -> impl Iterator<Item = isize> {
        self[indices].iter().copied()
    }
}

impl Layout {
    /// Copies `length` bytes, from `skip` on, of the packed stream of elements that are `extent` bytes apart.
    ///
    /// # Safety
    /// See the module.
    #[inline]
    pub unsafe fn copy<D: Direction>(
        &self,
        extent: isize,
        memory: *mut u8,
        skip: usize,
        packed: *mut u8,
        length: usize,
    ) {
        if length == 0 {
            return;
        }
        // SAFETY: the caller's range, unchanged.
        unsafe {
            match self.shape {
                Shape::Run if extent == self.size as isize => self.cut::<D>(memory, skip, packed, length),
                _ => self.repeated::<D>(Stride(extent), memory, skip, packed, length),
            }
        }
    }

    /// Copies a range of the stream of copies at `places`.
    unsafe fn repeated<D: Direction>(
        &self,
        places: impl Places,
        memory: *mut u8,
        skip: usize,
        packed: *mut u8,
        length: usize,
    ) {
        let (mut index, within) = if skip < self.size { (0, skip) } else { (skip / self.size, skip % self.size) };
        let element = |index| memory.wrapping_offset(places.offset(index));
        let mut done = 0;
        // SAFETY: the three steps divide the caller's range among them.
        unsafe {
            if within > 0 {
                done = length.min(self.size - within);
                self.cut::<D>(element(index), within, packed, done);
                index += 1;
            }
            if length - done > self.size {
                let count = (length - done) / self.size;
                self.whole::<D>(places, index..index + count, memory, packed.add(done), self.size);
                index += count;
                done += count * self.size;
            }
            if done < length {
                self.cut::<D>(element(index), 0, packed.add(done), length - done);
            }
        }
    }

    /// Copies a range, not empty, of one copy.
    unsafe fn cut<D: Direction>(&self, memory: *mut u8, skip: usize, packed: *mut u8, length: usize) {
        let memory = memory.wrapping_offset(self.offset);
        let end = skip + length;
        // SAFETY: each arm passes on the caller's range, or divides it among parts.
        unsafe {
            match &self.shape {
                Shape::Run => moves::single::<D>(Block { memory: memory.wrapping_add(skip), packed, length }),
                Shape::Strided { stride, inner, .. } => {
                    inner.repeated::<D>(Stride(*stride), memory, skip, packed, length)
                }
                Shape::Listed { offsets, inner } => inner.repeated::<D>(&offsets[..], memory, skip, packed, length),
                Shape::Ragged(groups) => groups.iter().for_each(|group| group.copy::<D>(memory, skip..end, packed)),
                Shape::Sequence(parts) => {
                    let first = if skip == 0 { 0 } else { parts.partition_point(|part| part.start <= skip) - 1 };
                    for part in parts[first..].iter().take_while(|part| part.start < end) {
                        let (from, to) = (part.start.max(skip), (part.start + part.layout.size).min(end));
                        part.layout.cut::<D>(memory, from - part.start, packed.add(from - skip), to - from);
                    }
                }
            }
        }
    }

    /// Copies whole the copies at `indices` of `places`, whose packed forms are `pitch` bytes apart.
    unsafe fn whole<D: Direction>(
        &self,
        places: impl Places,
        indices: Range<usize>,
        memory: *mut u8,
        packed: *mut u8,
        pitch: usize,
    ) {
        let origin = memory.wrapping_offset(self.offset);
        let batches = || {
            let (Range { start, end }, batch) = (indices.clone(), (BATCH_BYTES / self.size).max(1));
            (start..end).step_by(batch).map(move |first| {
                (first..end.min(first.saturating_add(batch)), packed.wrapping_add((first - start) * pitch))
            })
        };
        let swaps = |count: usize| count < SHORT_LOOP && count < indices.len() && count * self.size < BATCH_BYTES;
        // SAFETY: each arm visits every part of every copy once, at its own place on both sides.
        unsafe {
            let column = |inner: &Self, position: usize, offset: isize, (indices, packed): (Range<usize>, *mut u8)| {
                inner.whole::<D>(places, indices, origin.wrapping_offset(offset), packed.add(position), pitch);
            };
            match &self.shape {
                Shape::Run => runs::<D>(self.size, places, indices, origin, packed, pitch),
                Shape::Sequence(parts) => {
                    for batch in batches() {
                        parts.iter().for_each(|part| column(&part.layout, part.start, 0, batch.clone()));
                    }
                }
                Shape::Strided { count, stride, inner } if swaps(*count) => {
                    for batch in batches() {
                        for index in 0..*count {
                            column(inner, index * inner.size, Stride(*stride).offset(index), batch.clone());
                        }
                    }
                }
                Shape::Listed { offsets, inner } if swaps(offsets.len()) => {
                    for batch in batches() {
                        for (index, &offset) in offsets.iter().enumerate() {
                            column(inner, index * inner.size, offset, batch.clone());
                        }
                    }
                }
                _ => {
                    for (index, offset) in places.offsets(indices).enumerate() {
                        let packed = packed.add(index * pitch);
                        let origin = origin.wrapping_offset(offset);
                        match &self.shape {
                            Shape::Strided { count, stride, inner } => {
                                inner.whole::<D>(Stride(*stride), 0..*count, origin, packed, inner.size);
                            }
                            Shape::Listed { offsets, inner } => {
                                inner.whole::<D>(&offsets[..], 0..offsets.len(), origin, packed, inner.size);
                            }
                            _ => self.cut::<D>(memory.wrapping_offset(offset), 0, packed, self.size),
                        }
                    }
                }
            }
        }
    }
}

/// Copies runs of `length` bytes. Kept out of line so that the frames of the recursion stay small.
#[inline(never)]
unsafe fn runs<D: Direction>(
    length: usize,
    places: impl Places,
    indices: Range<usize>,
    memory: *mut u8,
    packed: *mut u8,
    pitch: usize,
) {
    let blocks = places.offsets(indices).enumerate().map(move |(index, offset)| Block {
        memory: memory.wrapping_offset(offset),
        packed: packed.wrapping_add(index * pitch),
        length,
    });
    // SAFETY: these are the caller's blocks, and no layout has an empty run.
    unsafe {
        match places.pace::<D>(length) {
            Pace::Prefetching(ahead) => moves::equal::<D>(
                length,
                blocks.inspect(move |block| moves::prefetch(block.memory.wrapping_offset(ahead))),
            ),
            Pace::Slower => moves::equal::<D>(length, blocks.inspect(|_| moves::hold_back::<2>())),
            Pace::Slowest => moves::equal::<D>(length, blocks.inspect(|_| moves::hold_back::<5>())),
            Pace::Plain => moves::equal::<D>(length, blocks),
        }
    }
}
