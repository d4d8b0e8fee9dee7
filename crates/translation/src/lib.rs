//! Fortran, and the ABIs of MPICH and Open MPI, as thin layers over Rankwire's C library.
//!
//! ```text
//! libmpifort.so.12     libmpi_mpifh.so.40     librankwire_fortran.so.1      `fortran`
//!        |                     |                        |
//!   libmpi.so.12          libmpi.so.40                  |                   `c`
//!        |                     |                        |
//!        +-------------- libmpi_abi.so.1 ---------------+
//! ```
//!
//! Each layer is generated once from the standard's table, and compiled for each ABI. A function converts its
//! arguments, calls the same function of the layer below, and converts what that wrote. It checks nothing: a value
//! that it does not know becomes one that the C library refuses.
//!
//! The functions are exported under names that begin with their ABI's. `cargo xtask install` links each library from
//! this archive, and gives them their real names then.
#![allow(unsafe_code, reason = "all of it handles a C or Fortran program's pointers")]
#![allow(clashing_extern_declarations, reason = "each ABI's Fortran calls its own MPI_Send, in a library of its own")]

/// Defines a function whose exported name begins with the `prefix!()` of the ABI that it is compiled for.
macro_rules! export {
    ($name:ident($($parameter:ident: $type:ty),*) $(-> $returns:ty)? { $($body:tt)* }) => {
        #[allow(unused_unsafe, reason = "a few functions only compute")]
        #[unsafe(export_name = concat!(prefix!(), stringify!($name)))]
        unsafe extern "C-unwind" fn $name($($parameter: $type),*) $(-> $returns)? {
            // SAFETY: the standard obliges the program to pass valid memory.
            unsafe { $($body)* }
        }
    };
}

/// Calls a function of the layer below. Each argument is written after its type.
macro_rules! call {
    ($name:expr => $returns:ty $(, $type:ty = $argument:expr)*) => {{
        unsafe extern "C-unwind" {
            #[link_name = $name]
            fn below($(_: $type),*) -> $returns;
        }
        below($($argument),*)
    }};
}

/// A function of the layer below that takes five pointers, for code that is not compiled for each ABI.
macro_rules! function_below {
    ($name:expr) => {{
        unsafe extern "C-unwind" {
            #[link_name = $name]
            fn below(_: Pointer, _: Pointer, _: Pointer, _: Pointer, _: Pointer) -> c_int;
        }
        below
    }};
}

mod abi;
mod arguments;
mod c;
mod constant_functions;
mod engine;
mod fortran;
mod generated;
mod mpich;
mod openmpi;
mod openmpi_fortran;
mod standard;
