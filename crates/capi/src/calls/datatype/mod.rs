//! Datatypes. The rest of the library needs only [`buffer`], [`elements`] and [`committed`].

pub(crate) mod constructors;
pub(crate) mod decoding;
pub(crate) mod fortran;
pub(crate) mod loan;
pub(crate) mod packing;
pub(super) mod predefined;
pub(crate) mod properties;
pub(crate) mod registry;

pub(crate) use registry::{buffer, committed, elements, unfreed};

use crate::abi::*;
use crate::failure::Failure;
use rankwire_datatype::Error;

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        let class = match error {
            Error::BufferTooShort { .. } => ERR_TRUNCATE,
            Error::NotRepresentable { .. } => ERR_CONVERSION,
            Error::TooDeep | Error::Empty { .. } => ERR_TYPE,
            _ => ERR_ARG,
        };
        Self::new(class, error)
    }
}
