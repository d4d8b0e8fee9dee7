//! Open MPI's ABI, whose C handles are addresses.
//!
//! A predefined handle is the address of one of the library's objects, or of the executable's copy of it. It is looked
//! up, and never followed: programs leave a handle unset where the standard ignores it. Any other handle is the
//! standard's with its halves exchanged, which is odd because a live generation is.

use crate::abi::{Abi, Kind};
use crate::c::{self, Foreign};
use crate::engine::EXTENSIONS;
use crate::fortran::{Terminated, Trim};
use crate::generated::openmpi::{OBJECTS, object_of};
use rankwire_abi::{CStatus, CStr, PREDEFINED_HANDLES, c_int};
use std::sync::LazyLock;

macro_rules! prefix {
    () => {
        "openmpi_"
    };
}

/// As with Open MPI, a profiler of the C functions does not see Fortran's calls.
macro_rules! prefix_for_fortran {
    () => {
        "P"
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

pub enum OpenMpi {}
type A = OpenMpi;

/// Five times as many as there are objects, so that a search mostly ends at its first place.
const PLACES: usize = 512;

/// The addresses of the objects with the standard's handles, in a hash table. An address of 0 marks a free place.
static BY_ADDRESS: LazyLock<Box<[(u64, u64); PLACES]>> = LazyLock::new(|| {
    // This is the first use of the ABI.
    (EXTENSIONS.be_lenient)();
    let mut table: Box<[_; PLACES]> = vec![(0, 0); PLACES].try_into().expect("it has that length");
    for &handle in OBJECTS {
        let address = object_of(handle).expect("each has an object");
        table[place_of(&table, address)] = (address, handle);
    }
    table
});

/// Where `address` is, or would be put.
#[inline(always)]
fn place_of(table: &[(u64, u64); PLACES], address: u64) -> usize {
    // The golden ratio spreads objects that lie at equal distances.
    let mut place = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - PLACES.ilog2())) as usize;
    while table[place].0 != address && table[place].0 != 0 {
        place = (place + 1) % PLACES;
    }
    place
}

impl Abi for OpenMpi {
    const TRIM_F08_ARGUMENT: Trim = Terminated::new;

    type Word<H: Kind> = u64;

    #[inline]
    fn to_standard<H: Kind>(handle: u64) -> H {
        if handle & 1 == 1 {
            return H::from_bits(handle.rotate_left(32));
        }
        let table = &**BY_ADDRESS;
        match table[place_of(table, handle)] {
            (0, _) => H::invalid(handle as c_int),
            (_, standard) => H::from_bits(standard),
        }
    }

    #[inline]
    fn from_standard<H: Kind>(handle: H) -> u64 {
        match handle.to_bits() {
            bits @ ..PREDEFINED_HANDLES => {
                object_of(bits).or_else(|| object_of(H::PREDEFINED[0].0.to_bits())).unwrap_or(0)
            }
            bits => bits.rotate_left(32),
        }
    }
}

impl Foreign for OpenMpi {
    type Status = Status;
    /// PETSc looks here for the release that it was built with.
    const DESCRIPTION: &CStr = c::description!("Open MPI v5.0, v4.1 and v4.0");
}

/// Its size has two halves, because Fortran's status is aligned only as an integer.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Status {
    envelope: c::Envelope,
    cancelled: c_int,
    bytes: [u32; 2],
}

const _: () = assert!(cfg!(target_endian = "little"), "the low half of the size is taken to come first");

impl c::Status for Status {
    #[inline(always)]
    fn envelope(status: *mut Self) -> *mut c::Envelope {
        status.cast()
    }

    #[inline(always)]
    fn read_outcome(&self, standard: &CStatus) {
        standard.bytes.set(self.bytes);
        standard.cancelled.set(self.cancelled);
    }

    #[inline(always)]
    unsafe fn write_outcome(status: *mut Self, bytes: Option<[u32; 2]>, is_cancelled: Option<bool>) {
        // SAFETY: the caller's promise.
        unsafe {
            bytes.inspect(|&bytes| (*status).bytes = bytes);
            is_cancelled.inspect(|&flag| (*status).cancelled = flag.into());
        }
    }
}
