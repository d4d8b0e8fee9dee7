//! The record of one send or receive.

use alloc::boxed::Box;

use rankwire_matching::{Envelope, ReceiveKey};
use rankwire_transport::PeerId;

use crate::message::{Metadata, NO_ENVELOPE, copy_envelope};
use crate::{Buffer, Combiner};

rankwire_slab::key! {
    /// Names a send or receive until it is finished or detached; after that it names nothing.
    TransferId
}

/// How a transfer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The message left, or arrived, perhaps cut to the buffer's length.
    Delivered,
    /// It was cancelled before it matched.
    Cancelled,
    /// This peer went down.
    Lost(PeerId),
    /// A receive has matched a [failure](crate::Endpoint::send_failure) with this cause, and no message.
    Failed(u32),
}

/// What became of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// The envelope of the message that a receive matched.
    pub received: Option<Envelope>,
    /// The length of that message, which did not fit if it exceeds `capacity`.
    pub length: usize,
    /// The length of the buffer.
    pub capacity: usize,
    /// The transfer's label.
    pub label: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// A send that waits for room for its envelope.
    Queued {
        synchronous: bool,
        is_annotated: bool,
    },
    /// The same for a failure.
    QueuedFailure {
        cause: u32,
    },
    /// A send whose eager frame is partly out.
    Leaving {
        synchronous: bool,
    },
    /// A send that waits to be matched.
    Offered,
    /// A matched send whose data frames are on their way.
    Streaming,
    /// A receive that waits to be matched.
    Posted(ReceiveKey),
    /// A matched receive that waits for data.
    Filling,
    /// An operation on the peer's memory, or a send that is being copied to it.
    Remote,
    Done(Ending),
}

/// Who hears of a transfer's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interest {
    /// Its owner will ask.
    Polled,
    /// Its owner will ask once it has had a [notice](crate::Endpoint::notify_at_end).
    Notified,
    /// Nobody will ask.
    Detached,
}

pub(crate) struct Transfer {
    pub state: State,
    pub interest: Interest,
    /// A receive that has matched `envelope`.
    pub matched: bool,
    pub peer: Option<PeerId>,
    pub envelope: Envelope,
    pub buffer: Buffer,
    pub combiner: Option<Box<Combiner>>,
    /// For a receive the message's length; for a send how much of it is wanted.
    pub length: usize,
    /// How many bytes have been sent or received.
    pub moved: usize,
    /// The peer's id for the other half of a rendezvous.
    pub partner: u64,
    pub label: u64,
    /// What its end is announced with, if it is [`Interest::Notified`].
    pub notice: u64,
}

impl Default for Transfer {
    fn default() -> Self {
        let (state, envelope, buffer) = (State::Done(Ending::Delivered), NO_ENVELOPE, Buffer::default());
        let (interest, matched, peer, combiner) = (Interest::Polled, false, None, None);
        let (length, moved, partner, label, notice) = Default::default();
        Self { state, interest, matched, peer, envelope, buffer, combiner, length, moved, partner, label, notice }
    }
}

impl Transfer {
    /// Readies a vacant record, field by field: building one elsewhere and moving it would stall on the stores.
    #[inline(always)]
    pub fn begin(&mut self, state: State, peer: Option<PeerId>, buffer: Buffer) {
        (self.state, self.peer, self.length, self.moved) = (state, peer, buffer.len(), 0);
        (self.interest, self.matched, self.label) = (Interest::Polled, false, 0);
        // A vacant record's buffer owns nothing, and needs no dropping.
        core::mem::forget(core::mem::replace(&mut self.buffer, buffer));
    }

    /// Whether its bytes lie in one piece and are only copied, so that it owns nothing.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.buffer.start().is_some() && self.combiner.is_none()
    }

    /// Lets go of what it owns.
    #[inline(always)]
    pub fn clear(&mut self) {
        #[cold]
        #[inline(never)]
        fn release(transfer: &mut Transfer) {
            (transfer.buffer, transfer.combiner) = (Buffer::default(), None);
        }
        if !self.is_plain() {
            release(self);
        }
    }

    /// Gives a receive the message that it has matched, of whose data `first` is here.
    #[inline(always)]
    pub fn accept(&mut self, message: &Metadata, first: &[u8]) {
        (self.state, self.matched, self.peer) = (State::Filling, true, Some(message.peer));
        copy_envelope(message.envelope, &mut self.envelope);
        self.buffer.begin_transfer(message.length.min(self.buffer.len()));
        (self.length, self.moved) = (message.length, 0);
        self.absorb(first);
    }

    /// Takes the next piece of a message; what does not fit the buffer is dropped.
    #[inline(always)]
    pub fn absorb(&mut self, piece: &[u8]) {
        self.absorb_by(
            piece,
            #[inline(always)]
            |buffer, offset, bytes| buffer.write(offset, bytes),
        );
    }

    /// The same, with its own way to `write` the buffer.
    #[inline(always)]
    pub fn absorb_by(&mut self, piece: &[u8], write: impl FnOnce(&mut Buffer, usize, &[u8])) {
        if let Some(room) = self.buffer.len().checked_sub(self.moved) {
            let fitting = &piece[..piece.len().min(room)];
            match &mut self.combiner {
                None => write(&mut self.buffer, self.moved, fitting),
                Some(combiner) => combiner.absorb(&self.buffer, self.moved, fitting),
            }
        }
        self.moved += piece.len();
    }

    /// The part of a receive's buffer that is still to come, if bytes can be written there as they are.
    pub fn unfilled(&mut self) -> Option<&mut [u8]> {
        let (moved, end) = (self.moved, self.length.min(self.buffer.len()));
        let rest = self.buffer.as_mut_slice()?.get_mut(moved..end)?;
        (self.combiner.is_none() && !rest.is_empty()).then_some(rest)
    }

    #[inline(always)]
    pub fn outcome(&self) -> Option<Outcome> {
        let State::Done(ending) = self.state else { return None };
        let (received, length) = if self.matched { (Some(self.envelope), self.length) } else { (None, 0) };
        Some(Outcome { ending, received, length, capacity: self.buffer.len(), label: self.label })
    }
}
