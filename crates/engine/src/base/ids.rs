//! The numbers by which a program names the engine's objects.

use rankwire_protocol::TransferId;
use rankwire_slab::Key;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(u64);

        impl $name {
            /// The id as a number: a generation, never 0, in the high half and an index in the low.
            #[inline]
            pub const fn to_bits(self) -> u64 {
                self.0
            }

            /// The inverse of [`Self::to_bits`]. Any number is safe.
            #[inline]
            pub const fn from_bits(bits: u64) -> Self {
                Self(bits)
            }
        }

        impl Key for $name {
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

id! {
    /// Names a communicator until it is freed; after that it names nothing.
    CommId
}

id! {
    /// Names a request until it is finished or freed; after that it names nothing.
    RequestId
}

id! {
    /// Names a request that is more than one send or receive.
    TaskKey
}

/// Names a session. No two of a process ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(pub(crate) u64);

impl CommId {
    /// All ranks of the job.
    pub const WORLD: Self = Self(1 << 32);
    /// This rank alone.
    pub const SELF: Self = Self(1 << 32 | 1);
    /// Names no communicator.
    pub(crate) const NONE: Self = Self(0);

    /// A small number that no other live communicator has.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as u32 as usize
    }
}

/// The bit of a [`RequestId`] that tells its kind.
const TASK: u64 = 1 << 31;

pub(crate) enum Kind {
    /// One send or receive, which the endpoint keeps.
    Transfer(TransferId),
    Task(TaskKey),
}

impl RequestId {
    #[inline]
    pub(crate) fn kind(self) -> Kind {
        // Live generations are odd, and a `TransferId` would round an even one up.
        match (self.0 >> 32 & 1, self.0 & TASK) {
            (1, 0) => Kind::Transfer(TransferId::from_bits(self.0)),
            _ => Kind::Task(TaskKey(self.0 & !TASK)),
        }
    }
}

impl From<TransferId> for RequestId {
    #[inline]
    fn from(transfer: TransferId) -> Self {
        Self(transfer.to_bits())
    }
}

impl From<TaskKey> for RequestId {
    #[inline]
    fn from(key: TaskKey) -> Self {
        Self(key.0 | TASK)
    }
}
