//! Statuses. A call may write only some of the fields, and the others must stay as they are.

use super::Foreign;
use super::values::conversion;
use crate::abi::{Abi, Meaning};
use crate::arguments::{Conversion, Pointer};
use crate::engine::raise;
use rankwire_abi::*;
use std::ptr::null_mut;

/// The public fields, which every ABI has in this order.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Envelope {
    source: c_int,
    tag: c_int,
    error: c_int,
}

/// The status of an ABI. Its *outcome* is the size of the message, and whether that was cancelled.
pub trait Status: Copy + Default {
    fn envelope(status: *mut Self) -> *mut Envelope;
    fn read_outcome(&self, standard: &CStatus);
    /// # Safety
    /// `status` is valid, but need not be initialized.
    unsafe fn write_outcome(status: *mut Self, bytes: Option<[u32; 2]>, is_cancelled: Option<bool>);
}

const UNWRITTEN: c_int = c_int::MIN;

conversion!(Statuses<A>);

impl<A: Foreign> Conversion for Statuses<A> {
    type Outer = A::Status;
    type Inner = CStatus;

    #[inline]
    fn inward(self, mut status: A::Status) -> CStatus {
        // SAFETY: it points into the local copy.
        let Envelope { source, tag, error } = unsafe { *Status::envelope(&raw mut status) };
        let standard = CStatus::default();
        standard.source.set(A::value_to_standard(Meaning::Rank, source));
        standard.tag.set(A::value_to_standard(Meaning::Tag, tag));
        standard.error.set(A::value_to_standard(Meaning::Error, error));
        status.read_outcome(&standard);
        standard
    }

    #[inline(always)]
    fn unwritten() -> CStatus {
        let [source, tag, error, cancelled] = [UNWRITTEN; 4].map(Cell::new);
        CStatus { source, tag, error, cancelled, bytes: Cell::new([u32::MAX; 2]), reserved: Cell::default() }
    }

    #[inline(always)]
    unsafe fn write(self, status: &CStatus, place: *mut A::Status) {
        let (source, tag, bytes) = (status.source.get(), status.tag.get(), status.bytes.get());
        let (error, envelope) = (status.error.get(), Status::envelope(place));
        // What is unwritten or special is negative, and a message that has arrived has none of that.
        let is_plain =
            (source | tag | bytes[1].cast_signed()) >= 0 && (status.cancelled.get() | error & !UNWRITTEN) == 0;
        // SAFETY: the caller's promise.
        unsafe {
            if !is_plain {
                return write_each::<A>(status, place);
            }
            ((*envelope).source, (*envelope).tag) = (source, tag);
            Status::write_outcome(place, Some(bytes), Some(false));
            if error == SUCCESS {
                (*envelope).error = SUCCESS;
            }
        }
    }
}

#[cold]
#[inline(never)]
unsafe fn write_each<A: Foreign>(status: &CStatus, place: *mut A::Status) {
    let written = |field: &Cell<c_int>| Some(field.get()).filter(|&value| value != UNWRITTEN);
    let envelope = Status::envelope(place);
    // SAFETY: the caller's promise.
    unsafe {
        written(&status.source).inspect(|&rank| (*envelope).source = A::value_from_standard(Meaning::Rank, rank));
        written(&status.tag).inspect(|&tag| (*envelope).tag = A::value_from_standard(Meaning::Tag, tag));
        written(&status.error).inspect(|&error| (*envelope).error = A::code(error));
        let bytes = Some(status.bytes.get()).filter(|[_, high]| *high != u32::MAX);
        let is_cancelled = written(&status.cancelled).map(|flag| flag != 0);
        if bytes.is_some() || is_cancelled.is_some() {
            Status::write_outcome(place, bytes, is_cancelled);
        }
    }
}

/// The program's status or statuses, or null if it ignores them.
#[inline(always)]
pub fn convert_status<A: Abi>(address: Pointer) -> Pointer {
    if address.addr() == A::STATUS_IGNORE.cast_unsigned() { null_mut() } else { address }
}

/// `MPI_Status_c2f` and its like: an ABI's statuses are laid out alike in C and in Fortran.
pub unsafe fn copy_status<A: Foreign>(call: &'static CStr, from: Pointer, to: Pointer) -> c_int {
    let [from, to] = [from, to].map(|address| convert_status::<A>(address).cast::<A::Status>());
    if from.is_null() || to.is_null() {
        return raise(call, COMM_NULL, ERR_ARG, c"a status is MPI_STATUS_IGNORE or a null pointer");
    }
    // SAFETY: the program's own arguments.
    unsafe { to.copy_from(from, 1) };
    SUCCESS
}
