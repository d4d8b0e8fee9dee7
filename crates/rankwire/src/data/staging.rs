//! Packed copies that stand in for the items which the engine must not touch itself.
//!
//! The engine never writes to a type that has invalid values. It writes to a copy, which is checked and only then
//! [delivered](Staging::deliver). So an operation that is cancelled, fails or is forgotten leaves valid items too.
//! A type whose memory layout is unknown, such as an `Option`, is also sent from a copy.

use std::any::type_name;
use std::{ptr, slice};

use crate::data::buffer::{Raw, raw};
use crate::data::shape::packed_datatype;
use crate::error::refuse;
use crate::rare_list::RareList;
use crate::{BufferMut, Data, Receivable, Result, packed_size};

/// The start and the count of each run of consecutive items, in the order in which they travel.
pub(crate) type Runs<T> = Vec<(*mut T, usize)>;

/// [`deliver`] for some type of item.
pub(crate) type Deliver = unsafe fn(&[u8], &[(*mut (), usize)]) -> Result<()>;

struct Staged {
    packed: Vec<u8>,
    /// Where it belongs, if it is received into.
    destination: Option<(Runs<()>, Deliver)>,
}

/// The copies of one operation, which must be kept until the engine is done. For plain numbers there are none.
#[derive(Default)]
pub struct Staging(RareList<Staged>);

// SAFETY: it points only to `Data`, which is `Send`.
unsafe impl Send for Staging {}

impl Staging {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_unused()
    }

    /// Memory to send from: the items `in_place`, or a copy of the same items as `runs`.
    ///
    /// # Safety
    /// The runs can be read.
    #[inline(always)]
    pub(crate) unsafe fn source<T: Data>(
        &mut self,
        in_place: impl FnOnce() -> Raw,
        runs: impl FnOnce() -> Runs<T>,
    ) -> Raw {
        // SAFETY: passed on to the caller.
        if T::SHAPE.has_known_layout { in_place() } else { unsafe { self.stage(runs(), None) } }
    }

    /// The same, to receive into. A copy starts with what the items hold, as an operation may read or skip some.
    ///
    /// # Safety
    /// `deliver` is that of `T`. The runs can be read, and can be written if this is delivered.
    #[inline(always)]
    pub(crate) unsafe fn target<T: Data>(
        &mut self,
        deliver: Deliver,
        in_place: impl FnOnce() -> Raw,
        runs: impl FnOnce() -> Runs<T>,
    ) -> Raw {
        // SAFETY: passed on to the caller.
        if T::SHAPE.takes_any_bytes { in_place() } else { unsafe { self.stage(runs(), Some(deliver)) } }
    }

    /// # Safety
    /// As for [`Self::source`], and for [`raw`].
    #[inline(always)]
    pub(crate) unsafe fn source_slice<T: Data>(&mut self, items: &[T]) -> Raw {
        let (start, count) = (items.as_ptr().cast_mut(), items.len());
        // SAFETY: passed on to the caller.
        unsafe { self.source(|| raw(start, count), || vec![(start, count)]) }
    }

    /// # Safety
    /// As for [`Self::target`], and for [`raw`].
    #[inline(always)]
    pub(crate) unsafe fn target_slice<B: BufferMut + ?Sized>(&mut self, buffer: &mut B) -> Raw {
        let items = buffer.items_mut();
        let (start, count) = (items.as_mut_ptr(), items.len());
        // SAFETY: passed on to the caller.
        unsafe { self.target(B::DELIVER, || raw(start, count), || vec![(start, count)]) }
    }

    unsafe fn stage<T: Data>(&mut self, runs: Runs<T>, deliver: Option<Deliver>) -> Raw {
        let count: usize = runs.iter().map(|run| run.1).sum();
        let mut packed = Vec::with_capacity(count.saturating_mul(packed_size::<T>()));
        for &(start, count) in &runs {
            // SAFETY: the caller says that they can be read.
            unsafe { slice::from_raw_parts(start, count) }.iter().for_each(|item| T::__pack(item, &mut packed));
        }
        // SAFETY: the bytes stay where they are, and any are valid.
        let memory = unsafe { Raw::typed(packed.as_mut_ptr(), count, packed_datatype::<T>()) };
        let destination = deliver.map(|how| (runs.iter().map(|&(start, count)| (start.cast(), count)).collect(), how));
        self.0.to_mut().push(Staged { packed, destination });
        memory
    }

    /// Moves what has arrived to where it belongs. A buffer for which any item is invalid is left as it was.
    ///
    /// # Safety
    /// The engine is done, and the buffers have been kept and not used.
    #[inline(always)]
    pub(crate) unsafe fn deliver(self) -> Result<()> {
        // SAFETY: passed on to the caller.
        if self.is_empty() { Ok(()) } else { unsafe { self.deliver_each() } }
    }

    #[inline(never)]
    unsafe fn deliver_each(self) -> Result<()> {
        let mut outcome = Ok(());
        for Staged { packed, destination } in self.0.iter() {
            if let Some((runs, deliver)) = destination {
                // SAFETY: `stage` made the three for each other, and the rest is passed on to the caller.
                outcome = outcome.and(unsafe { deliver(packed, runs) });
            }
        }
        outcome
    }
}

/// # Safety
/// The runs are of `T`, and can be written.
pub(crate) unsafe fn deliver<T: Receivable>(packed: &[u8], runs: &[(*mut (), usize)]) -> Result<()> {
    let items = packed.chunks_exact(packed_size::<T>()).map(|mut item| T::__unpack(&mut item));
    if let Some(index) = items.clone().position(|item| item.is_none()) {
        refuse!(Type, "item {index} of what has arrived is not a valid {}", type_name::<T>());
    }
    let places = runs.iter().flat_map(|&(start, count)| (0..count).map(move |at| start.cast::<T>().wrapping_add(at)));
    // SAFETY: the caller says that the runs can be written.
    places.zip(items.flatten()).for_each(|(place, item)| unsafe { ptr::write(place, item) });
    Ok(())
}
