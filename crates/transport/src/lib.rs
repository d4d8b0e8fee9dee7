//! What Rankwire asks of a link between processes.
//!
//! A [`Transport`] carries *frames*, each a short header and a payload, reliably and in order for each peer. It
//! knows nothing of tags. A payload is pulled from a [`Source`] and pushed into a [`Sink`] in pieces that the
//! transport chooses, so it is copied once on each side whatever its layout.
//!
//! Invariant: only [`Transport::sleep`] blocks, and a transport keeps no reference to a caller's memory but what
//! is lent through [`RemoteMemory`] or as [`Lasting`].
//!
//! [`kit`] checks an implementation, and [`simulated`] is one that delays and cuts frames from a seed.
//!
//! ```
//! use rankwire_transport::{PeerId, Progress, Transport, Urgency, kit::Recorder, simulated::Network};
//!
//! let network = Network::new(2, 7);
//! let (mut first, mut second) = (network.link(PeerId(0)), network.link(PeerId(1)));
//! let mut payload: &[u8] = b"x";
//! assert_eq!(first.send(PeerId(1), b"head", &mut payload, Urgency::Now), Ok(Progress::Sent));
//!
//! let mut recorder = Recorder::default();
//! while recorder.frames.is_empty() {
//!     second.poll(None, &mut recorder);
//! }
//! assert_eq!(recorder.frames[0].payload, b"x");
//! ```
#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[cfg(feature = "std")]
mod adapters;
#[cfg(feature = "std")]
mod address;
#[cfg(feature = "std")]
#[allow(unsafe_code)]
mod background;
#[allow(unsafe_code)]
mod copy;
#[cfg(feature = "std")]
#[allow(unsafe_code)]
mod faults;
#[cfg(feature = "interfaces")]
pub mod interfaces;
pub mod kit;
#[cfg(feature = "std")]
pub mod liveness;
mod payload;
#[cfg(feature = "std")]
mod ports;
#[allow(unsafe_code)]
mod remote;
#[cfg(feature = "secret")]
mod secret;
pub mod simulated;
mod slots;
#[allow(unsafe_code)]
mod stores;
#[allow(unsafe_code)]
mod table;

use alloc::string::String;
use core::time::Duration;

#[cfg(feature = "std")]
pub use adapters::{Adapter, active_adapters};
#[cfg(feature = "std")]
pub use address::AddressHeader;
#[cfg(feature = "std")]
pub use background::{BackgroundThread, spawn_background};
pub use copy::{copy, copy_slice, move_string, stream};
#[cfg(feature = "std")]
pub use faults::fault_in;
pub use payload::{Discard, Flow, Sink, Source};
#[cfg(feature = "std")]
pub use ports::{bind_in_range, ips_to_bind};
pub use remote::{Direction, Lasting, Operation, Region, RemoteMemory, Rights};
#[cfg(feature = "secret")]
pub use secret::Secret;
pub use slots::Slots;
pub use stores::{Stores, Timer, TrialPiece};
pub use table::PeerTable;

/// The longest header of a frame. With a word of framing it fits a cache line.
pub const MAX_HEADER: usize = 48;

/// The longest payload of a frame.
pub const MAX_PAYLOAD: usize = 1 << 30;

/// A [segment](Transport::segment) of which a network can have several in flight, and whose header does not matter.
pub const USUAL_SEGMENT: usize = 512 << 10;

/// The most bytes, and the most bytes of runs, that are sure to fit one [`Transport::copy_with_help`].
pub const MOST_HELPED_BYTES: usize = 64 << 10;

/// A process's place in this process's table of peers. The ranks of its own job come first, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PeerId(pub u32);

impl PeerId {
    /// The position in a table of peers.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// What the layers above should know of a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// The name that users select it by.
    pub name: &'static str,
    /// The longest message for which sending at once beats asking the receiver first.
    pub eager_limit: usize,
}

impl Capabilities {
    /// The capabilities that every transport states.
    pub const fn new(name: &'static str, eager_limit: usize) -> Self {
        Self { name, eager_limit }
    }
}

/// Whether a frame may wait for others to share a packet with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// It leaves at once, with all that was held back before it.
    Now,
    /// More may follow. It leaves at the next poll or flush, and within milliseconds even if neither comes.
    Soon,
    /// The same, but nothing waits for it until then, so it is always held back if it can be.
    Later,
}

/// How much of a frame a transport took.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// All of it.
    Sent,
    /// The header but not all of the payload. Only [`Transport::resume`] may follow for this peer.
    Partial,
    /// Nothing, for want of room. Poll, then send it again.
    Full,
}

/// What a process does to bytes in its memory, for a [simulator's clock](Transport::only_counts).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// It copies its own.
    Copy,
    /// It copies those of the note that it has just read.
    CopyNote,
    /// It reduces two operands of that length.
    Reduce,
}

/// The peer cannot be reached any more. A poll tells the sink why, once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the peer cannot be reached")]
pub struct PeerDown;

/// Why a transport could not be set up, or lost a peer, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LinkError(pub String);

/// Reliable, ordered frames between this process and its peers. A process is not its own peer.
pub trait Transport {
    /// What this transport can do.
    fn capabilities(&self) -> Capabilities;

    /// Records the address of a peer. Memory and connections are spent on it only once it is used.
    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError>;

    /// Whether `peer` must be added before anything is sent to it. One that has made contact by itself need not be.
    fn needs_address(&self, _peer: PeerId) -> bool {
        false
    }

    /// The length of the frames that a long message to `peer` is best cut into. Other frames to it wait for at most this much.
    fn segment(&self, _peer: PeerId) -> usize {
        USUAL_SEGMENT
    }

    /// Starts a frame: `header`, of 1 to [`MAX_HEADER`] bytes, and all that remains of `payload`.
    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        payload: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown>;

    /// A shortcut for a short frame: sends all of it at once, or nothing and answers `false`.
    #[inline(always)]
    fn send_short(&mut self, _peer: PeerId, _header: &[u8], _payload: &[u8]) -> bool {
        false
    }

    /// A shortcut for a frame that is awaited: if the next from `peer` is here whole, shows `take` its header and its
    /// payload. If that says `true`, so does this, and no poll will deliver the frame.
    #[inline(always)]
    fn take_next(&mut self, _peer: PeerId, _take: impl FnOnce(&[u8], &[u8]) -> bool) -> bool {
        false
    }

    /// Continues the frame that was left [`Progress::Partial`]. It never answers [`Progress::Full`].
    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown>;

    /// Pushes out what was held back, and says whether nothing is left that needs this process.
    fn flush(&mut self) -> bool;

    /// Flushes, hands what has arrived to `sink`, and says whether anything arrived.
    ///
    /// `awaited` names the peer to try first. The others may be tried less often, but are never starved.
    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool;

    /// Spins until a poll would find something from `peer`, for about a microsecond at most. It takes nothing.
    ///
    /// It is a hint from a caller that has a core to itself: one tight loop notices a frame sooner than repeated polls
    /// do. A transport that wraps others should pass it on.
    #[inline(always)]
    fn watch(&mut self, _peer: PeerId) {}

    /// Waits, using no processor, until there may be something to poll, or room for a frame that did not fit, or
    /// until `limit` has passed. It may return early for no reason.
    fn sleep(&mut self, limit: Duration);

    /// Copies from `address` in the peer's memory without its help. `false` means that this is not possible, and
    /// leaves `into` holding anything. After it, polls find all that the peer had sent by the time it returned.
    fn read_remote(&mut self, _peer: PeerId, _address: u64, _into: &mut [u8]) -> bool {
        false
    }

    /// A key with which `peer` can [map](Transport::map_remote) these bytes, if there is one. It is never 0.
    fn mapping_key(&mut self, _peer: PeerId, _bytes: &[u8]) -> Option<u64> {
        None
    }

    /// `length` bytes of the peer's memory, for which it has given the key, if they can be read directly.
    ///
    /// # Safety
    /// The peer must neither change nor free them while the result is used.
    #[allow(unsafe_code)]
    unsafe fn map_remote(&mut self, _peer: PeerId, _source: Region, _length: usize) -> Option<&[u8]> {
        None
    }

    /// Has `peer` copy between `runs` of its memory, each an address and a length, and as many bytes at `packed`. That
    /// takes a few microseconds at most unless the peer has begun, which it does only while it polls. `false` means that
    /// nothing has happened, or that the peer has died.
    ///
    /// # Safety
    /// The runs and the packed bytes must be valid for the copy.
    #[allow(unsafe_code)]
    unsafe fn copy_with_help(&mut self, _peer: PeerId, _: Direction, _runs: &[[u64; 2]], _packed: *mut u8) -> bool {
        false
    }

    /// Readies memory that a long payload is about to fill. Its contents stay as they are.
    fn prepare_landing(_memory: &mut [u8]) {}

    /// Remote direct memory access, if there is any between this process and `peer`.
    #[inline]
    fn remote_memory(&mut self, _peer: PeerId) -> Option<&mut dyn RemoteMemory> {
        None
    }

    /// Tells a simulator of work that is about to be done. `true` means that it has been counted, and must be left out.
    #[inline(always)]
    fn only_counts(_work: Work, _bytes: usize) -> bool {
        false
    }

    /// The slots shared with the peers on this host, if there are any.
    fn slots(&mut self) -> Option<&mut dyn Slots> {
        None
    }
}
