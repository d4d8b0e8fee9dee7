//! Remote direct memory access: reading and writing a peer's memory while it does something else.

use crate::PeerId;

/// A place in exposed memory, as the peers name it. Adding to `address` names a later place in the same memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Region {
    /// Where it starts.
    pub address: u64,
    /// What lets a peer in. It is never 0.
    pub key: u64,
}

/// What peers may do to exposed memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rights {
    /// Only [`Operation::Read`]. The memory may be mapped read-only.
    Read,
    /// Every [`Operation`].
    All,
}

/// Which way bytes go, as the process sees it that asks for the copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the peer's memory.
    Get,
    /// To it.
    Put,
}

/// What is done to a peer's memory. A length may be anything but 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Operation {
    /// Copies `length` bytes from there to `into`.
    Read { into: *mut u8, length: usize },
    /// Copies `length` bytes from `from` to there.
    Write { from: *const u8, length: usize },
    /// Adds to the aligned word there, and stores what it held in `old`.
    FetchAdd { addend: u64, old: *mut u64 },
    /// Replaces the aligned word there with `new` if it holds `expected`, and stores what it held in `old`.
    CompareSwap { expected: u64, new: u64, old: *mut u64 },
}

/// The rest of a frame's payload, in memory that a transport with [`RemoteMemory`] may go on using between calls.
#[derive(Debug)]
pub struct Lasting(*mut [u8]);

// SAFETY: the promise of `new` holds whichever thread has the transport.
unsafe impl Send for Lasting {}

impl Lasting {
    /// # Safety
    /// The memory must stay valid, and be left alone, until the transport has passed over it or said that it has landed,
    /// the peer has been reported down or [abandoned](RemoteMemory::abandon), or the transport is dropped. Only a sink's
    /// is written.
    pub unsafe fn new(memory: *mut [u8]) -> Self {
        Self(memory)
    }

    /// Where it is.
    pub fn memory(&self) -> *mut [u8] {
        self.0
    }
}

/// What a transport offers if its peers can reach memory with no copy and no help from the process that owns it.
pub trait RemoteMemory {
    /// Opens `length` bytes at `start` to the peers. `None` means that it cannot now: send the bytes in frames.
    ///
    /// # Safety
    /// The memory must stay valid for what `rights` allows until it is withdrawn or the transport is dropped.
    unsafe fn expose(&mut self, start: *mut u8, length: usize, rights: Rights) -> Option<Region>;

    /// Closes what [`RemoteMemory::expose`] returned. No peer changes the memory after this, but one may
    /// still be able to read it, if its registration is kept for later.
    fn withdraw(&mut self, region: Region);

    /// Whether the peers' atomics on exposed memory are atomic against this process's own. Few adapters' are.
    fn shares_atomics(&mut self) -> bool {
        false
    }

    /// Starts an operation, however many are under way; `false` means that it cannot now, and nothing has happened.
    ///
    /// A poll gives `token` to [`Sink::completed`](crate::Sink::completed) once it has taken effect on both sides.
    /// Operations are ordered neither among themselves nor with frames. If the peer refuses one, the peer is down.
    ///
    /// # Safety
    /// The operation's local memory must stay valid until it has completed, the peer has been reported down or
    /// abandoned, or the transport is dropped.
    unsafe fn start(&mut self, peer: PeerId, target: Region, operation: Operation, token: u64) -> bool;

    /// Takes the peer for down, on news from elsewhere. Operations with it touch no local memory after this.
    fn abandon(&mut self, peer: PeerId);
}
