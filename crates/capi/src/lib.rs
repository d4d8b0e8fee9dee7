//! `libmpi_abi.so.1`: Rankwire for C programs, with the standard ABI of MPI 5.0.
//!
//! The tables in `abi/` give every prototype and constant. From them `cargo xtask codegen` writes `include/mpi.h` and
//! one shim for each function, which checks its arguments and calls the function of the same name under `src/calls`.
//! What the objects and arguments mean is left to `rankwire-objects`.
//!
//! Invariant: no panic crosses into C, and no handle is ever followed as a pointer, so a stale or invented one is an
//! error and not a crash.
//!
//! ```
//! # use mpi_abi as _;
//! unsafe extern "C" {
//!     fn MPI_Get_version(version: *mut i32, subversion: *mut i32) -> i32;
//! }
//! let (mut version, mut subversion) = (0, 0);
//! // SAFETY: both pointers are to live integers.
//! assert_eq!(unsafe { MPI_Get_version(&mut version, &mut subversion) }, 0);
//! assert_eq!((version, subversion), (5, 0));
//! ```

mod abi;
mod argument;
mod boundary;
mod calls;
mod extensions;
mod failure;
mod generated;
mod handles;
