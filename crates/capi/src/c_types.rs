//! The C types that the generated definitions are made of: handles and the status.

pub(crate) use rankwire_slab::Key;
pub(crate) use std::cell::Cell;
pub(crate) use std::ffi::{CStr, c_char, c_int, c_void};

/// A handle: one of the ABI's small constants, or a slot in its low half and a generation in its high half.
pub(crate) trait Handle: Key + Eq + 'static {
    /// The name of the C type.
    const TYPE: &str;
    /// The predefined values and their C names.
    const PREDEFINED: &[(Self, &str)];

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
        }

        impl Key for $handle {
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
