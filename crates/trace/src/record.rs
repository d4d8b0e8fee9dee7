//! What a chunk holds: its [`ChunkNumber`], then records, each a [`Kind`] and that kind's struct. All is little-endian.

use zerocopy::little_endian::{I32, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

/// The most bytes in a chunk, which is room for about 300 calls with a message each.
pub const MAX_CHUNK: usize = 32 << 10;

/// A text that one [`Recorder`](crate::Recorder) has interned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub(crate) u16);

impl Name {
    /// Stands for no name in a record.
    pub(crate) const NONE: Self = Self(u16::MAX);
}

/// How a message moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
#[non_exhaustive]
pub enum Protocol {
    /// With its envelope.
    Eager,
    /// Once a receive has matched it.
    Rendezvous,
}

/// Counts a rank's chunks from 0, and wraps. A lost chunk would otherwise pair later messages wrongly.
pub(crate) type ChunkNumber = U32;

#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
pub(crate) enum Kind {
    /// A length in 16 bits, then the text of the next [`Name`].
    Name = 1,
    /// [`Begin`].
    Begin,
    /// The [`Moment`] at which a thread leaves its innermost call.
    End,
    /// [`Transfer`].
    Send,
    /// [`Match`].
    Match,
    /// The [`Channel`] of a send that is not shown.
    HiddenSend,
    /// The [`Channel`] of a match that is not shown.
    HiddenMatch,
    /// [`Moment`].
    Pause,
    /// [`Moment`].
    Resume,
    /// How many ranks share a core on this rank's host, in 32 bits.
    SharedCore,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Moment {
    pub time: U64,
    pub thread: U32,
}

impl Moment {
    pub fn new(time: u64, thread: u32) -> Self {
        Self { time: time.into(), thread: thread.into() }
    }
}

/// `peer` and `tag` are [`Self::NO_NUMBER`], and `bytes` is all ones, in a call that has none.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Begin {
    pub moment: Moment,
    pub name: U16,
    pub site: U16,
    pub communicator: U16,
    pub peer: I32,
    pub tag: I32,
    pub bytes: U64,
}

impl Begin {
    pub const NO_NUMBER: i32 = i32::MIN;
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Channel {
    pub peer: U32,
    pub context: U32,
    pub tag: U32,
}

#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Transfer {
    pub moment: Moment,
    pub channel: Channel,
    pub bytes: U64,
    pub protocol: Protocol,
    pub transport: U16,
}

#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Match {
    pub transfer: Transfer,
    pub unexpected: bool,
    pub waited: U64,
    pub site: U16,
}
