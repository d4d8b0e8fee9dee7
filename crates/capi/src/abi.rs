//! The vocabulary of the C interface: handles, constants, the status and the two widths of a count.

pub(crate) use crate::generated::definitions::*;
pub(crate) use std::cell::Cell;
pub(crate) use std::ffi::{CStr, c_char, c_int, c_void};

const _: () = assert!(size_of::<usize>() == 8, "MPI_Aint and handles are taken to have 64 bits");

/// The ABI keeps the values below this for predefined handles.
pub(crate) const PREDEFINED_HANDLES: u64 = 4096;

/// A handle: one of the ABI's small constants, or a slot in its low half and a generation in its high half.
pub(crate) trait Handle: Copy + Eq + 'static {
    /// The name of the C type.
    const TYPE: &str;
    /// The predefined values and their C names.
    const PREDEFINED: &[(Self, &str)];

    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;

    /// The C name of a predefined handle.
    fn name(self) -> Option<&'static str> {
        Self::PREDEFINED.iter().find(|(handle, _)| *handle == self).map(|(_, name)| *name)
    }
}

macro_rules! handle_type {
    ($handle:ident, $c_type:literal, $predefined:expr) => {
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $handle(pub u64);

        impl Handle for $handle {
            const TYPE: &str = $c_type;
            const PREDEFINED: &[(Self, &str)] = &$predefined;

            fn from_bits(bits: u64) -> Self {
                Self(bits)
            }

            fn to_bits(self) -> u64 {
                self.0
            }
        }
    };
}
pub(crate) use handle_type;

/// `MPI_Status`. Its fields are cells because C may pass one status for two parameters.
#[repr(C)]
#[derive(Clone, Default)]
pub(crate) struct CStatus {
    pub source: Cell<c_int>,
    pub tag: Cell<c_int>,
    pub error: Cell<c_int>,
    pub cancelled: Cell<c_int>,
    /// The size of the message, low half first: a status is aligned only as an `int`.
    pub bytes: Cell<[u32; 2]>,
    pub reserved: Cell<[c_int; 2]>,
}

const _: () = assert!(size_of::<CStatus>() == 32 && align_of::<CStatus>() == 4);

/// Which form of a function the program called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Int,
    /// The twin whose name ends in `_c`.
    Large,
}

/// An integer that is an `int` in one form of a function and has 64 bits in the other.
pub(crate) trait Width: Copy + Into<i64> + TryFrom<i64> + From<c_int> + 'static {
    /// `value`, or `MPI_UNDEFINED` if it does not fit.
    fn or_undefined(value: impl TryInto<i64>) -> Self {
        value.try_into().ok().and_then(|value| Self::try_from(value).ok()).unwrap_or(UNDEFINED.into())
    }
}

impl Width for c_int {}
impl Width for i64 {}
