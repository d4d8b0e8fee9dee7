//! The layer from Fortran to the C functions of the same ABI.
//!
//! One function serves `mpif.h`, `use mpi` and `use mpi_f08`, which pass their arguments alike. Fortran's constants and
//! statuses are C's, so what differs is handles, special addresses, strings, indices and callbacks.

mod attributes;
mod callbacks;
mod descriptors;
mod strings;
mod values;

pub use attributes::*;
pub use callbacks::*;
pub use descriptors::*;
pub use strings::*;
pub use values::*;

use crate::arguments::Pointer;
use rankwire_abi::c_int;

/// Gives the program its error code, unless it has left that argument out.
#[inline(always)]
pub unsafe fn finish(ierror: Pointer, code: c_int) {
    if !ierror.is_null() {
        // SAFETY: the program's own argument.
        unsafe { ierror.cast::<c_int>().write(code) };
    }
}

/// The value of an argument, which Fortran passes by its address.
#[inline(always)]
pub unsafe fn read<T>(argument: Pointer) -> T {
    // SAFETY: the program's own argument.
    unsafe { argument.cast::<T>().read() }
}
