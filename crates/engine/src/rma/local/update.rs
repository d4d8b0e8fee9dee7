//! Accumulates and the other atomic updates, on memory of this host.
//!
//! An update of one aligned element is a processor atomic. Any other holds the target's guard and runs a vector
//! kernel. The two agree through [`Guarded::atomic_range`]: the first kind happens only there, and there the second
//! goes element by element with atomics too.

use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use rankwire_datatype::{Kernel, Operation, Primitive};
use rankwire_transport::copy;

use super::{Direction, Guarded, Helper, LocalMemory};
use crate::base::{Owned, Result, refuse};
use crate::rma::place::Place;

/// Another process's memory is updated in pieces that stay in the second-level cache.
const PIECE_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Add,
    Swap,
    Load,
    CompareSwap,
    Other(Kernel),
}

/// What is done to each element of a target, atomically.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub(crate) method: Method,
    /// `None` for a compare-and-swap.
    pub(crate) operation: Option<Operation>,
    pub(crate) primitive: Primitive,
}

impl Update {
    /// The target becomes `target op operand`.
    #[inline(always)]
    pub fn new(operation: Operation, primitive: Primitive) -> Result<Self> {
        let method = match operation {
            Operation::Sum if primitive.is_integer() => Method::Add,
            Operation::Replace => Method::Swap,
            Operation::NoOp => Method::Load,
            _ => match Kernel::new(operation, primitive) {
                Some(kernel) => Method::Other(kernel),
                None => refuse!(Op, "the operation {operation:?} is not defined for {}", primitive.name()),
            },
        };
        Ok(Self { method, operation: Some(operation), primitive })
    }

    /// The operand is two elements. The target, which is one, becomes the first if it equals the second.
    #[inline(always)]
    pub fn compare_and_swap(primitive: Primitive) -> Result<Self> {
        if !primitive.is_discrete() {
            refuse!(Type, "only integers, logicals and bytes can be compared and swapped, not {}", primitive.name());
        }
        Ok(Self { method: Method::CompareSwap, operation: None, primitive })
    }

    /// The size of the operand for `bytes` of the target.
    #[inline(always)]
    pub(crate) fn operand_bytes(&self, bytes: usize) -> usize {
        match self.method {
            Method::Load => 0,
            Method::CompareSwap => 2 * self.primitive.size(),
            _ => bytes,
        }
    }

    /// Whether it can work on `bytes` of the target.
    pub(crate) fn fits(&self, bytes: usize) -> bool {
        let size = self.primitive.size();
        if let Method::CompareSwap = self.method { bytes == size } else { bytes.is_multiple_of(size) }
    }

    /// Updates the element of `size` at `at` with a processor atomic, or says that there is none for it.
    ///
    /// # Safety
    /// `at` is an element, `operand` the operand for one, and `result` null or room for one.
    #[inline(always)]
    pub(crate) unsafe fn atomically(&self, size: usize, at: *mut u8, operand: *const u8, result: *mut u8) -> bool {
        macro_rules! with {
            ($atomic:ty, $integer:ty) => {{
                if !at.addr().is_multiple_of(size_of::<$integer>()) {
                    return false;
                }
                let (word, given) = (<$atomic>::from_ptr(at.cast()), operand.cast::<$integer>());
                let old = match self.method {
                    Method::Add => word.fetch_add(given.read_unaligned(), SeqCst),
                    Method::Swap => word.swap(given.read_unaligned(), SeqCst),
                    Method::Load => word.load(SeqCst),
                    Method::CompareSwap => word
                        .compare_exchange(given.add(1).read_unaligned(), given.read_unaligned(), SeqCst, SeqCst)
                        .unwrap_or_else(|old| old),
                    Method::Other(kernel) => {
                        let combined = word.fetch_update(SeqCst, SeqCst, |mut value| {
                            let left = (&raw mut value).cast();
                            kernel.apply(left, operand, left, size_of::<$integer>());
                            Some(value)
                        });
                        combined.unwrap_or_else(|old| old)
                    }
                };
                if !result.is_null() {
                    result.cast::<$integer>().write_unaligned(old);
                }
            }};
        }
        // SAFETY: the caller's promise, and the alignment is checked.
        unsafe {
            match size {
                8 => with!(AtomicU64, u64),
                4 => with!(AtomicU32, u32),
                2 => with!(AtomicU16, u16),
                1 => with!(AtomicU8, u8),
                _ => return false,
            }
        }
        true
    }

    /// # Safety
    /// As for [`Update::atomically`], with `bytes` of elements that nothing else updates meanwhile.
    unsafe fn plainly(&self, bytes: usize, at: *mut u8, operand: *const u8, result: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            if !result.is_null() {
                copy(at, result, bytes);
            }
            match self.method {
                Method::Load => {}
                Method::CompareSwap if (0..bytes).any(|byte| *at.add(byte) != *operand.add(bytes + byte)) => {}
                Method::Swap | Method::CompareSwap => copy(operand, at, bytes),
                Method::Other(kernel) => kernel.apply(at, operand, at, bytes),
                Method::Add => {
                    let sum = Kernel::new(Operation::Sum, self.primitive).expect("integers have a sum");
                    sum.apply(at, operand, at, bytes);
                }
            }
        }
    }

    /// Updates `place`. With `allows_atomics`, a single element is added to the atomic range.
    ///
    /// # Safety
    /// `place` lies in the part that `memory` and `guarded` belong to, and [fits](Self::fits). `operand` is valid for
    /// its size, and `result` is null or valid for the place's.
    pub(crate) unsafe fn apply(
        &self,
        (memory, guarded, allows_atomics): (LocalMemory, Guarded<'_>, bool),
        mut helper: Option<Helper>,
        place: &Place,
        operand: *const u8,
        result: *mut u8,
    ) -> Result<()> {
        let size = self.primitive.size();
        if let LocalMemory::Mapped(base) = memory {
            let range = guarded.atomic_range();
            let is_single = allows_atomics && place.bytes == size && size <= size_of::<u64>();
            if is_single {
                guarded.widen_atomic_range(&place.span);
            }
            let meets_range = is_single || (range.start < place.span.end && place.span.start < range.end);
            // A pair with padding is cut into two runs, and is never updated by an atomic.
            if meets_range && size <= size_of::<u64>() && place.runs().all(|(_, length)| length.is_multiple_of(size)) {
                let elements = place.runs().flat_map(|(offset, length)| (offset..offset + length).step_by(size));
                for (offset, done) in elements.zip((0..).step_by(size)) {
                    let (at, operand) = (base.wrapping_add(offset), operand.wrapping_add(done));
                    let result = past(result, done);
                    // SAFETY: one element of the place, with its operand and result.
                    unsafe {
                        if !self.atomically(size, at, operand, result) {
                            self.plainly(size, at, operand, result);
                        }
                    }
                }
                return Ok(());
            }
            if let Some(offset) = place.only_run() {
                // SAFETY: the caller's promise, and the guard is held.
                unsafe { self.plainly(place.bytes, base.wrapping_add(offset), operand, result) };
                return Ok(());
            }
        }
        // SAFETY: as above, and the copy has the place's size.
        unsafe {
            match self.method {
                Method::Load if result.is_null() => Ok(()),
                Method::Load => memory.copy_with(&mut helper, Direction::Get, place, result),
                Method::Swap if result.is_null() => {
                    memory.copy_with(&mut helper, Direction::Put, place, operand.cast_mut())
                }
                _ => {
                    let step = place.only_run().map_or(place.bytes, |_| PIECE_BYTES.next_multiple_of(size));
                    let elements = Owned::new(step.min(place.bytes))?;
                    (0..place.bytes).step_by(step).try_for_each(|done| {
                        let piece =
                            place.only_run().map(|offset| Place::run(offset + done, step.min(place.bytes - done)));
                        let piece = piece.as_ref().unwrap_or(place);
                        memory.copy_with(&mut helper, Direction::Get, piece, elements.start())?;
                        self.plainly(piece.bytes, elements.start(), operand.add(done), past(result, done));
                        memory.copy_with(&mut helper, Direction::Put, piece, elements.start())
                    })
                }
            }
        }
    }
}

/// The place for the result of an update that has none.
pub const NO_RESULT: *mut u8 = ptr::null_mut();

fn past(result: *mut u8, bytes: usize) -> *mut u8 {
    if result == NO_RESULT { result } else { result.wrapping_add(bytes) }
}
