//! The C types that the generated definitions are made of: handles and the status.

pub use core::cell::Cell;
pub use core::ffi::{CStr, c_char, c_int, c_void};
pub use rankwire_slab::Key;

/// The ABI keeps the values below this for predefined handles.
pub const PREDEFINED_HANDLES: u64 = 4096;

/// The least integer that `MPI_Comm_toint` and its like give for a handle that is not predefined. It lies above the
/// predefined handles of MPICH and Open MPI too, so one integer names an object in every ABI and language.
pub const FIRST_INTEGER_HANDLE: c_int = 0x7000_0000;

/// A handle: one of the ABI's small constants, or a slot in its low half and a generation in its high half.
pub trait Handle: Key + Eq + 'static {
    /// The name of the C type.
    const TYPE: &str;
    /// Its place among the types of handle.
    const TYPE_INDEX: usize;
    /// The predefined values and their C names. The null handle is the first.
    const PREDEFINED: &[(Self, &str)];

    /// The C name of a predefined handle.
    fn name(self) -> Option<&'static str> {
        Self::PREDEFINED.iter().find(|(handle, _)| *handle == self).map(|(_, name)| *name)
    }

    /// A handle that names no object, and shows `value` in its low bits when it is refused.
    fn invalid(value: c_int) -> Self {
        Self::from_bits((value | c_int::MIN).cast_unsigned().into())
    }
}

macro_rules! handle_type {
    ($handle:ident, $c_type:literal, $index:literal, $predefined:expr) => {
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $handle(pub u64);

        impl Handle for $handle {
            const TYPE: &str = $c_type;
            const TYPE_INDEX: usize = $index;
            const PREDEFINED: &[(Self, &str)] = &$predefined;
        }

        impl Key for $handle {
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                Self(bits)
            }

            #[inline(always)]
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
pub struct CStatus {
    /// `MPI_SOURCE`.
    pub source: Cell<c_int>,
    /// `MPI_TAG`.
    pub tag: Cell<c_int>,
    /// `MPI_ERROR`.
    pub error: Cell<c_int>,
    /// What `MPI_Test_cancelled` gives.
    pub cancelled: Cell<c_int>,
    /// The size of the message, low half first: a status is aligned only as an `int`.
    pub bytes: Cell<[u32; 2]>,
    /// Unused.
    pub reserved: Cell<[c_int; 2]>,
}

const _: () = assert!(size_of::<CStatus>() == 32 && align_of::<CStatus>() == 4);

impl CStatus {
    /// Sets the size of the message.
    #[inline(always)]
    pub fn set_byte_count(&self, bytes: usize) {
        self.bytes.set([bytes as u32, (bytes >> 32) as u32]);
    }

    /// The size of the message.
    #[inline(always)]
    pub fn byte_count(&self) -> usize {
        let [low, high] = self.bytes.get();
        (high as usize) << 32 | low as usize
    }
}
