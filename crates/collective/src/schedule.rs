//! What one rank does in a collective: steps over spans of bytes.

use alloc::vec::Vec;
use core::ops::Range;

/// A message up to this length most likely arrives in one piece, so an executor may wait for it without posting a receive.
pub const LONGEST_AWAITED: usize = 16 << 10;

/// One of the three buffers of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    /// The caller's send buffer; never written.
    Send,
    /// The caller's receive buffer.
    Receive,
    /// [`Schedule::scratch_bytes`] bytes of the executor's. Only padding is read before it is written.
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

/// Who reads whose note in a round of slots. Member 0 leads the group.
///
/// Each [`Round::Up`] is followed by a [`Round::Down`]. So before a rank replaces a note with its next but one, it has
/// heard that all have read it, and two notes a rank need no acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// Every member reads every other's.
    All,
    /// The leader reads those of the others.
    Up,
    /// The others read the leader's.
    Down,
}

impl Round {
    /// Which of a group's `size` members read the note of `member`, perhaps with itself among them, and how many notes
    /// it reads.
    #[inline(always)]
    pub fn part_of(self, member: u32, size: u32) -> (Range<u32>, u32) {
        match (self, member) {
            (Round::All, _) => (0..size, size - 1),
            (Round::Up, 0) => (0..0, size - 1),
            (Round::Up, _) => (0..1, 0),
            (Round::Down, 0) => (1..size, 0),
            (Round::Down, _) => (0..0, 1),
        }
    }
}

/// Counts that differ, of which no message will show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// A block for this rank does not have the length that this rank has given.
    Block {
        /// The rank that it comes from.
        sender: u32,
        /// Its length there.
        sent: usize,
        /// Its length here.
        expected: usize,
    },
    /// Some rank does not expect what another sends it.
    Somewhere,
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
    /// Copies `count` runs of bytes, of one length, at once. Each span reaches from its first run to the end of its last.
    CopyRuns {
        /// The source.
        from: Span,
        /// The destination, disjoint from the source.
        into: Span,
        /// The distance from one run to the next, in the source and in the destination.
        strides: [usize; 2],
        /// At least 2.
        count: u32,
        /// Whether the first run lands last.
        reverses: bool,
    },
    /// Stores a number. A collective with no operation reduces only these, by a sum that wraps.
    Store {
        /// Its value.
        value: u64,
        /// Eight bytes of scratch.
        into: Span,
    },
    /// Waits for all started steps. One is implied at the end.
    Wait,
    /// Begins the next round in the slots of one of [this rank's groups](crate::Hierarchy::groups), and publishes this
    /// rank's note if the round has one of it. The rank then awaits each note that it reads, exactly once.
    Signal {
        /// Which group.
        level: u8,
        /// Who writes and who reads.
        round: Round,
        /// The note, copied at once: at most [`Team::slot_bytes`](crate::Team::slot_bytes), perhaps none.
        from: Span,
    },
    /// Blocks until a rank's note of the current round is there, and copies from it.
    Await {
        /// The member of the round's group that signals.
        from: u32,
        /// How long the note must be. A barrier's may be anything, so that its caller can send data along.
        length: Option<usize>,
        /// Where the wanted bytes start in the note.
        offset: usize,
        /// Where they land; perhaps empty.
        into: Span,
    },
}

impl Step {
    /// The source and destination of each run of a [`Step::CopyRuns`]. Other steps have none.
    #[inline]
    pub fn runs(&self) -> impl Iterator<Item = (Span, Span)> + use<> {
        let (from, into, [from_stride, into_stride], count, reverses) = match *self {
            Step::CopyRuns { from, into, strides, count, reverses } => (from, into, strides, count as usize, reverses),
            _ => (Span::EMPTY, Span::EMPTY, [0; 2], 0, false),
        };
        let len = from.len - count.saturating_sub(1) * from_stride;
        (0..count).map(move |run| {
            let place = if reverses { count - 1 - run } else { run };
            (from.part(run * from_stride, len), into.part(place * into_stride, len))
        })
    }
}

/// All that one rank does in one collective.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    pub(crate) steps: Vec<Step>,
    pub(crate) scratch_bytes: usize,
    pub(crate) findings: Option<Span>,
}

impl Schedule {
    /// A first stage with no steps, for an executor that chooses the second by what it is given in each run.
    pub fn empty_first_stage() -> Schedule {
        Schedule { findings: Some(Span::EMPTY), ..Schedule::default() }
    }

    /// The steps, in order of starting.
    #[inline]
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// If this is only the first stage: the scratch from which [`Collective::plan_rest`](crate::Collective::plan_rest)
    /// plans the second, once this one has ended.
    #[inline]
    pub fn findings(&self) -> Option<Span> {
        self.findings
    }

    /// The size of [`Buffer::Scratch`].
    #[inline]
    pub fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }
}
