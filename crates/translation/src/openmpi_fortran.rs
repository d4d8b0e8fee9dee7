//! Open MPI's Fortran. Its calls never reach a profiler of the C functions, so they need not take the way through C's
//! addresses: they go to a copy of the C layer that takes Fortran's own handles.

use crate::abi::{Abi, Kind};
use crate::fortran::{Terminated, Trim};
use crate::openmpi::OpenMpi;
use rankwire_abi::c_int;

macro_rules! prefix {
    () => {
        "openmpi_fortran_"
    };
}

macro_rules! prefix_for_fortran {
    () => {
        prefix!()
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

pub enum InFortran {}
type A = OpenMpi<InFortran>;

impl Abi for A {
    type Word<H: Kind> = c_int;

    const TRIM_F08_ARGUMENT: Trim = Terminated::new;

    #[inline(always)]
    fn to_standard<H: Kind>(handle: c_int) -> H {
        Self::handle_of(handle)
    }

    #[inline(always)]
    fn from_standard<H: Kind>(handle: H) -> c_int {
        Self::integer_of(handle)
    }

    #[inline(always)]
    fn from_fortran<H: Kind>(integer: c_int) -> c_int {
        integer
    }

    #[inline(always)]
    fn to_fortran<H: Kind>(handle: c_int) -> c_int {
        handle
    }
}
