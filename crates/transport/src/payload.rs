//! The two ends of a payload, as a transport sees them.

use crate::{Lasting, LinkError, PeerId};

/// The part of a payload that has not been sent yet.
pub trait Source {
    /// How many bytes are left.
    fn remaining(&self) -> usize;

    /// All the bytes that are left, if they lie in one piece. If not, they have to be packed by [`Source::fill`].
    fn contiguous(&self) -> Option<&[u8]>;

    /// The same bytes, if they stay where they are for as long as the frame is [partly out](crate::Progress::Partial).
    fn lasting(&self) -> Option<Lasting> {
        None
    }

    /// Passes over bytes that were taken from [`Source::contiguous`] or [`Source::lasting`].
    fn advance(&mut self, bytes: usize);

    /// Copies the next bytes to `into`, which is no longer than what remains, and passes over them.
    fn fill(&mut self, into: &mut [u8]);
}

impl Source for &[u8] {
    #[inline]
    fn remaining(&self) -> usize {
        self.len()
    }

    #[inline]
    fn contiguous(&self) -> Option<&[u8]> {
        Some(self)
    }

    #[inline]
    fn advance(&mut self, bytes: usize) {
        *self = &self[bytes..];
    }

    #[inline]
    fn fill(&mut self, into: &mut [u8]) {
        crate::copy_slice(&self[..into.len()], into);
        self.advance(into.len());
    }
}

/// Whether a poll should look for more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Deliver whatever else has arrived.
    Continue,
    /// The caller has what it waited for: return as soon as that is convenient.
    Enough,
}

/// Takes whatever arrives; it cannot refuse.
///
/// A frame is one call of [`Sink::begin`], then calls of [`Sink::more`] or [`Sink::landed`] until the payload is
/// whole. The frames of one peer never interleave; those of different peers may.
pub trait Sink {
    /// A frame whose payload has `length` bytes, of which `first` are here already (perhaps none).
    fn begin(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow;

    /// The next bytes of the peer's unfinished payload.
    fn more(&mut self, peer: PeerId, piece: &[u8]) -> Flow;

    /// Where the next bytes of the peer's unfinished payload may be written directly: not empty, and no longer
    /// than the rest of the payload.
    fn landing(&mut self, peer: PeerId) -> Option<&mut [u8]>;

    /// The same place, if it may be written between polls too.
    fn lasting_landing(&mut self, _peer: PeerId) -> Option<Lasting> {
        None
    }

    /// The first `bytes` of the last landing have been written.
    fn landed(&mut self, peer: PeerId, bytes: usize) -> Flow;

    /// Whether the peer's unfinished payload is reduced as it arrives, which a simulator charges for.
    fn is_reducing(&self, _peer: PeerId) -> bool {
        false
    }

    /// The operation that [`RemoteMemory::start`](crate::RemoteMemory::start) began with `token` has taken effect.
    fn completed(&mut self, _peer: PeerId, _token: u64) -> Flow {
        Flow::Continue
    }

    /// Nothing more will come from this peer, and nothing can be sent to it.
    fn down(&mut self, peer: PeerId, cause: LinkError);
}

/// Where frames go while a transport closes.
pub struct Discard;

impl Sink for Discard {
    fn begin(&mut self, _: PeerId, _: &[u8], _: usize, _: &[u8]) -> Flow {
        Flow::Continue
    }

    fn more(&mut self, _: PeerId, _: &[u8]) -> Flow {
        Flow::Continue
    }

    fn landing(&mut self, _: PeerId) -> Option<&mut [u8]> {
        None
    }

    fn landed(&mut self, _: PeerId, _: usize) -> Flow {
        Flow::Continue
    }

    fn down(&mut self, _: PeerId, _: LinkError) {}
}
