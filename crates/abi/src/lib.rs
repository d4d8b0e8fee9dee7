//! The types and constants of the standard ABI of MPI 5.0, without the prefix `MPI_`.
//!
//! Rankwire's C library implements that ABI. The libraries for Fortran and for other MPIs' ABIs call it, and use the few
//! [`extensions`] that it has for them.
//!
//! ```
//! use rankwire_abi::{COMM_WORLD, Handle};
//!
//! assert_eq!((COMM_WORLD.0, COMM_WORLD.name()), (0x101, Some("MPI_COMM_WORLD")));
//! ```
#![no_std]

mod c_types;
#[rustfmt::skip]
#[allow(missing_docs, reason = "each is the standard's item of that name")]
mod definitions;
pub mod extensions;

pub use c_types::*;
pub use definitions::*;
