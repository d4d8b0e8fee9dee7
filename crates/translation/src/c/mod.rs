//! The layer from another MPI's C functions to the standard ABI.

mod callbacks;
mod queries;
mod status;
mod values;

pub use callbacks::*;
pub use queries::*;
pub use status::*;
pub use values::*;

use crate::abi::Abi;
use rankwire_abi::CStr;

/// An ABI other than the standard's.
pub trait Foreign: Abi {
    type Status: Status;
    /// What `MPI_Get_library_version` says.
    const DESCRIPTION: &CStr;
}

macro_rules! description {
    ($abi:literal) => {
        match CStr::from_bytes_with_nul(
            concat!("Rankwire ", env!("CARGO_PKG_VERSION"), ", with the ABI of ", $abi, "\0").as_bytes(),
        ) {
            Ok(text) => text,
            Err(_) => panic!("it has one terminator"),
        }
    };
}
pub(crate) use description;
