//! Tables whose keys stop working when their entries are removed.
//!
//! A key holds an entry's index and its *generation*, which rises whenever the entry is taken or given back. So a
//! handle that a program has freed never reaches the object that took its place.
//!
//! ```
//! rankwire_slab::key! {
//!     /// Names a file.
//!     FileId
//! }
//!
//! let mut files = rankwire_slab::Table::<FileId, _>::new();
//! let closed = files.insert("first");
//! assert_eq!(files.remove(closed), Some("first"));
//! let open = files.insert("second");
//! assert_eq!((files.get(closed), files.get(open)), (None, Some(&"second")));
//! ```
#![no_std]

extern crate alloc;

mod slab;
mod table;

pub use slab::Slab;
pub use table::Table;

/// A number with a generation in its high half and an index in its low half. Live generations are odd.
pub trait Key: Copy {
    /// The key that is this number.
    fn from_bits(bits: u64) -> Self;
    /// The number.
    fn to_bits(self) -> u64;
}

/// Declares a public [`Key`] whose generation is always odd, so that an `Option` of it is no larger.
#[macro_export]
macro_rules! key {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(core::num::NonZeroU64);

        impl $name {
            /// The id as a number: a generation, always odd, in the high half and a small index in the low.
            #[inline(always)]
            pub fn to_bits(self) -> u64 {
                self.0.get()
            }

            /// The inverse of [`Self::to_bits`]. Any number is safe.
            #[inline(always)]
            pub fn from_bits(bits: u64) -> Self {
                Self(const { core::num::NonZeroU64::new(1 << 32).unwrap() } | bits)
            }
        }

        impl $crate::Key for $name {
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                Self::from_bits(bits)
            }

            #[inline(always)]
            fn to_bits(self) -> u64 {
                self.to_bits()
            }
        }
    };
}
