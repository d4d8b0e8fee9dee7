//! What one rank does in a collective: steps over spans of bytes.

use alloc::vec::Vec;

/// One of the three buffers of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    /// The caller's send buffer; never written.
    Send,
    /// The caller's receive buffer.
    Receive,
    /// [`Schedule::scratch_bytes`] bytes of the executor's, always written before they are read.
    Scratch,
}

/// A run of bytes in a buffer's packed stream. In a reduction, `offset` and `len` are whole elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The buffer that holds the bytes.
    pub buffer: Buffer,
    /// The block's number on the side of a v, w or neighbourhood collective that has a block a peer; otherwise 0.
    pub block: u32,
    /// Where the bytes start inside the block.
    pub offset: usize,
    /// How many bytes there are. An empty span may name a buffer that the collective does not have.
    pub len: usize,
}

impl Span {
    pub(crate) const EMPTY: Span = Buffer::Scratch.stream(0);

    pub(crate) fn part(self, offset: usize, len: usize) -> Span {
        debug_assert!(offset + len <= self.len);
        Span { offset: self.offset + offset, len, ..self }
    }

    /// Consecutive parts of `len` bytes, and then one that is shorter, even if it is empty. So a rank with less data than
    /// another cannot take a segment of the other's for the last.
    pub(crate) fn segments(self, len: usize) -> impl Iterator<Item = Span> {
        (0..=self.len).step_by(len).map(move |offset| self.part(offset, len.min(self.len - offset)))
    }
}

impl Buffer {
    pub(crate) const fn stream(self, len: usize) -> Span {
        self.block(0, len)
    }

    pub(crate) const fn block(self, block: usize, len: usize) -> Span {
        Span { buffer: self, block: block as u32, offset: 0, len }
    }

    /// The `index`th run of `len` bytes of a regular form's one stream.
    pub(crate) const fn nth(self, index: usize, len: usize) -> Span {
        Span { buffer: self, block: 0, offset: index * len, len }
    }
}

/// The other end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A rank of the own group. Only neighbourhood collectives name the rank itself.
    Local(u32),
    /// A rank of the remote group of an intercommunicator.
    Remote(u32),
}

/// One step of a schedule.
///
/// Steps start in order. Messages between two ranks match in order of starting, and are unfinished until the next
/// [`Step::Wait`]. No step writes bytes that an unfinished step uses, or reads bytes that one writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Starts a send, which may be synchronous.
    Send {
        /// The receiver.
        to: Peer,
        /// The message.
        from: Span,
    },
    /// Starts a receive.
    Receive {
        /// The sender.
        from: Peer,
        /// Where the message lands.
        into: Span,
    },
    /// Starts a receive whose message is reduced as it arrives.
    ReceiveReduce {
        /// The sender.
        from: Peer,
        /// The local operand: the same span as `into`, or disjoint from it.
        operand: Span,
        /// Where the result lands.
        into: Span,
        /// Whether the result is `incoming op operand` rather than `operand op incoming`.
        incoming_first: bool,
    },
    /// Computes `left op right` at once.
    Reduce {
        /// The first operand.
        left: Span,
        /// The second operand.
        right: Span,
        /// Where the result lands: `left`, `right`, or disjoint from both.
        into: Span,
    },
    /// Copies at once between disjoint spans of one length.
    Copy {
        /// The source.
        from: Span,
        /// The destination.
        into: Span,
    },
    /// Stores this rank's share of a checksum. Until [`Step::Verify`], reductions are the exclusive or of bytes.
    Checksum {
        /// Its value.
        share: u64,
        /// Eight bytes of scratch.
        into: Span,
    },
    /// Unless the checksum of all ranks is 0, their counts differ, and all end the collective here with an error.
    Verify {
        /// The checksum.
        sum: Span,
    },
    /// Waits for all started steps. One is implied at the end.
    Wait,
    /// Publishes this rank's next note to the other ranks of its host.
    ///
    /// In a round every rank of the host signals once and then awaits every other exactly once, so two alternating
    /// slots a rank need no acknowledgement.
    Signal {
        /// The note, copied at once: at most [`Team::slot_bytes`](crate::Team::slot_bytes), perhaps none.
        from: Span,
    },
    /// Blocks until a rank's note of the current round is there, and copies from it.
    Await {
        /// The rank, in the own group, that signals.
        from: u32,
        /// How long the note must be. A barrier's may be anything, so that its caller can send data along.
        length: Option<usize>,
        /// Where the wanted bytes start in the note.
        offset: usize,
        /// Where they land; perhaps empty.
        into: Span,
    },
}

/// All that one rank does in one collective.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    pub(crate) steps: Vec<Step>,
    pub(crate) scratch_bytes: usize,
}

impl Schedule {
    /// The steps, in order of starting.
    #[inline]
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The size of [`Buffer::Scratch`].
    #[inline]
    pub fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }
}
