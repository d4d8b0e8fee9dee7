//! The vocabulary of the C interface: handles, constants, the status and the two widths of a count.

pub(crate) use rankwire_abi::*;
use rankwire_engine::{Party, Status};

const _: () = assert!(size_of::<usize>() == 8, "MPI_Aint and handles are taken to have 64 bits");

/// Writes the engine's status in C's.
pub(crate) trait SetStatus {
    /// Writes all but `MPI_ERROR`, which only calls that complete several requests may touch.
    fn set(&self, status: &Status);
    /// The status of a null or inactive request.
    fn set_empty(&self);
}

impl SetStatus for CStatus {
    #[inline(always)]
    fn set(&self, status: &Status) {
        self.source.set(match status.source {
            Party::Rank(rank) => rank.0 as c_int,
            Party::Any => ANY_SOURCE,
            Party::Nobody => PROC_NULL,
        });
        self.tag.set(status.tag.map_or(ANY_TAG, |tag| tag.0 as c_int));
        self.set_byte_count(status.bytes);
        self.cancelled.set(status.cancelled.into());
    }

    fn set_empty(&self) {
        self.set(&Status::EMPTY);
        self.error.set(SUCCESS);
    }
}

/// Which form of a function the program called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Int,
    /// The twin whose name ends in `_c`.
    Large,
}

/// An integer that is an `int` in one form of a function and has 64 bits in the other.
pub(crate) trait Width: Copy + Into<i64> + TryFrom<i64> + From<c_int> + 'static {
    /// `value`, or `MPI_UNDEFINED` if it does not fit.
    fn or_undefined(value: impl TryInto<i64>) -> Self {
        value.try_into().ok().and_then(|value| Self::try_from(value).ok()).unwrap_or(UNDEFINED.into())
    }
}

impl Width for c_int {}
impl Width for i64 {}
