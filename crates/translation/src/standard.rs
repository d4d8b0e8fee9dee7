//! The standard ABI, which needs only the Fortran layer.

use crate::abi::{Abi, Kind, Meaning};
use rankwire_abi::{PREDEFINED_HANDLES, c_int};

macro_rules! prefix {
    () => {
        "standard_"
    };
}

/// A profiler of the C functions sees Fortran's calls too.
macro_rules! prefix_for_fortran {
    () => {
        ""
    };
}

#[rustfmt::skip]
#[allow(clippy::duplicate_mod, reason = "it is compiled for each ABI")]
#[path = "generated/fortran.rs"]
mod fortran_functions;

#[rustfmt::skip]
#[path = "generated/bound_to_c.rs"]
mod bound_to_c;

pub enum Standard {}
type A = Standard;

impl Abi for Standard {
    type Word<H: Kind> = u64;

    #[inline(always)]
    fn to_standard<H: Kind>(handle: u64) -> H {
        H::from_bits(handle)
    }

    #[inline(always)]
    fn from_standard<H: Kind>(handle: H) -> u64 {
        handle.to_bits()
    }

    #[inline(always)]
    fn handle_of<H: Kind>(integer: c_int) -> H {
        let bits = integer.cast_unsigned().into();
        if bits < PREDEFINED_HANDLES { H::from_bits(bits) } else { H::fromint(integer) }
    }

    #[inline(always)]
    fn integer_of<H: Kind>(handle: H) -> c_int {
        if handle.to_bits() < PREDEFINED_HANDLES { handle.to_bits() as c_int } else { handle.toint() }
    }

    #[inline(always)]
    fn value_to_standard(_: Meaning, value: c_int) -> c_int {
        value
    }

    #[inline(always)]
    fn value_from_standard(_: Meaning, value: c_int) -> c_int {
        value
    }
}
