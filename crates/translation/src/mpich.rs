//! MPICH's ABI, whose handles are the same integers in C and in Fortran.

use crate::abi::{Abi, Kind, Word};
use crate::c::{self, Foreign};
use rankwire_abi::{CStatus, CStr, c_int};

macro_rules! prefix {
    () => {
        "mpich_"
    };
}

/// As with MPICH, a profiler of the C functions sees Fortran's calls too.
macro_rules! prefix_for_fortran {
    () => {
        ""
    };
}

#[rustfmt::skip]
#[allow(clippy::duplicate_mod, reason = "it is compiled for each ABI")]
#[path = "generated/c.rs"]
mod c_functions;

#[rustfmt::skip]
#[allow(clippy::duplicate_mod, reason = "as above")]
#[path = "generated/fortran.rs"]
mod fortran_functions;

pub enum Mpich {}
type A = Mpich;

impl Abi for Mpich {
    type Word<H: Kind> = H::InMpich;

    #[inline(always)]
    fn to_standard<H: Kind>(handle: H::InMpich) -> H {
        Self::handle_of(handle.integer())
    }

    #[inline(always)]
    fn from_standard<H: Kind>(handle: H) -> H::InMpich {
        Word::from_integer(Self::integer_of(handle))
    }

    #[inline(always)]
    fn from_fortran<H: Kind>(integer: c_int) -> H::InMpich {
        Word::from_integer(integer)
    }

    #[inline(always)]
    fn to_fortran<H: Kind>(handle: H::InMpich) -> c_int {
        handle.integer()
    }
}

impl Foreign for Mpich {
    type Status = Status;
    const DESCRIPTION: &CStr = c::description!("MPICH");
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Status {
    low_bytes: u32,
    /// The lowest bit says whether it was cancelled.
    high_bytes: u32,
    envelope: c::Envelope,
}

impl c::Status for Status {
    #[inline(always)]
    fn envelope(status: *mut Self) -> *mut c::Envelope {
        status.wrapping_byte_add(std::mem::offset_of!(Self, envelope)).cast()
    }

    #[inline(always)]
    fn read_outcome(&self, standard: &CStatus) {
        standard.bytes.set([self.low_bytes, self.high_bytes >> 1]);
        standard.cancelled.set((self.high_bytes & 1).cast_signed());
    }

    #[inline(always)]
    unsafe fn write_outcome(status: *mut Self, bytes: Option<[u32; 2]>, is_cancelled: Option<bool>) {
        // SAFETY: the caller's promise.
        unsafe {
            let high = bytes.map_or_else(|| (*status).high_bytes & !1, |[_, high]| high << 1);
            (*status).high_bytes = high | is_cancelled.map_or_else(|| (*status).high_bytes & 1, u32::from);
            bytes.inspect(|[low, _]| (*status).low_bytes = *low);
        }
    }
}
