//! The functions that do the same in every ABI: predefined callbacks, and the procedures of Fortran modules.

use crate::arguments::Pointer;
use rankwire_abi::{SUCCESS, c_int};

macro_rules! prefix {
    () => {
        "common_"
    };
}

/// Fortran may leave an argument out.
unsafe fn succeed(ierror: Pointer) {
    // SAFETY: the program's own argument.
    unsafe { crate::fortran::finish(ierror, SUCCESS) };
}

export! { nothing() -> c_int { SUCCESS } }

export! { copy_pointer(_of: usize, _key: c_int, _state: Pointer, value: Pointer, copy: *mut Pointer, flag: *mut c_int) -> c_int {
    (*copy, *flag) = (value, 1);
    SUCCESS
} }

export! { copy_no_pointer(_of: usize, _key: c_int, _state: Pointer, _value: Pointer, _copy: Pointer, flag: *mut c_int) -> c_int {
    *flag = 0;
    SUCCESS
} }

export! { copy_address(_of: Pointer, _key: Pointer, _state: Pointer, value: *const isize, copy: *mut isize, flag: *mut c_int, ierror: Pointer) {
    (*copy, *flag) = (*value, 1);
    succeed(ierror);
} }

export! { copy_integer(_of: Pointer, _key: Pointer, _state: Pointer, value: *const c_int, copy: *mut c_int, flag: *mut c_int, ierror: Pointer) {
    (*copy, *flag) = (*value, 1);
    succeed(ierror);
} }

export! { copy_no_value(_of: Pointer, _key: Pointer, _state: Pointer, _value: Pointer, _copy: Pointer, flag: *mut c_int, ierror: Pointer) {
    *flag = 0;
    succeed(ierror);
} }

export! { delete_no_value(_of: Pointer, _key: Pointer, _value: Pointer, _state: Pointer, ierror: Pointer) { succeed(ierror); } }

export! { are_equal(first: *const c_int, second: *const c_int) -> c_int { (*first == *second).into() } }

export! { differ(first: *const c_int, second: *const c_int) -> c_int { (*first != *second).into() } }

export! { copy_mpich_status(from: *const crate::mpich::Status, to: *mut crate::mpich::Status, ierror: Pointer) {
    *to = *from;
    succeed(ierror);
} }

/// `MPI_SIZEOF` has a procedure for each type and rank.
macro_rules! sizes {
    ($($name:ident $size:literal),*) => {$(
        export! { $name(_variable: Pointer, size: *mut c_int, ierror: Pointer) {
            *size = $size;
            succeed(ierror);
        } }
    )*};
}

sizes!(size_is_1 1, size_is_2 2, size_is_4 4, size_is_8 8, size_is_16 16, size_is_32 32);
