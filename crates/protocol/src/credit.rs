//! Bounds what one peer's eager messages can take of a receiver's memory.
//!
//! A message costs its sender credit, which comes back once a receive has matched it: with the next message the
//! other way, or in a frame of its own when much is owed.

/// Credit is counted in units of this many bytes.
const UNIT: usize = 64;
/// About what the receiver's record of a message takes.
const RECORD_UNITS: usize = 3;
/// What all peers together may leave unmatched at a receiver, while each has between the two bounds below.
const ALL_WINDOWS: usize = 64 << 20;
const SMALLEST_WINDOW: usize = 256 << 10;
const LARGEST_WINDOW: usize = 4 << 20;
/// From this many times the eager limit, the wait for an answer is a few percent of a message's time.
const LONGEST_WITH_HEAD: usize = 4;

/// Set in the credit that is spent on a lost peer, so that every send to it is queued and finds the loss.
const CLOSED: usize = 1 << (usize::BITS - 2);

/// When messages are sent eagerly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The longest eager message, in bytes.
    pub eager: usize,
    /// The same from a device that the receiver may be able to read.
    pub device_eager: usize,
    /// How many bytes of unmatched eager messages a receiver holds for one sender.
    pub window: usize,
    /// This many owed units are due at once: a quarter of the narrowest window that a peer has.
    due: usize,
}

impl Limits {
    /// From a device, a longer message goes by one copy between the devices in place of two through the host. Programs that
    /// count on short sends not waiting have had this much from other MPIs.
    pub const DEVICE_EAGER: usize = 8 << 10;

    /// The limits for a job of `ranks`. An `eager` past the longest frame is lowered to that.
    pub fn new(eager: usize, ranks: u32) -> Self {
        let eager = eager.min(rankwire_transport::MAX_PAYLOAD);
        let share = (ALL_WINDOWS / ranks.max(1) as usize).clamp(SMALLEST_WINDOW, LARGEST_WINDOW);
        Self {
            eager,
            device_eager: eager.min(Self::DEVICE_EAGER),
            window: share.max(eager.saturating_mul(4)),
            due: usize::MAX,
        }
    }

    /// Repays soon enough for a sender with this window.
    pub(crate) fn serve(&mut self, window: usize) {
        self.due = self.due.min(window / UNIT / 4);
    }
}

#[inline]
pub(crate) fn cost(length: usize) -> usize {
    RECORD_UNITS + length / UNIT
}

/// The account with one peer, in both directions.
#[derive(Default)]
pub(crate) struct Credit {
    spent: usize,
    pub owed: usize,
}

impl Credit {
    #[inline]
    pub fn allows(&self, length: usize, limits: &Limits) -> bool {
        length <= limits.eager && self.spent + cost(length) <= limits.window / UNIT
    }

    /// How much of a message that is too long to be eager may go with its announcement, so that the link is busy while
    /// the answer is on its way. Half of the window is kept for eager messages.
    pub fn head(&self, length: usize, limits: &Limits) -> usize {
        let gains = length > limits.eager && length / LONGEST_WITH_HEAD < limits.eager;
        if !gains || self.spent + cost(limits.eager) > limits.window / UNIT / 2 {
            0
        } else if (limits.eager / 2..limits.eager).contains(&(length - limits.eager)) {
            // Two frames of nearly one length would share a link's buffers, each leaving a part of the other's cold.
            length.div_ceil(2)
        } else {
            limits.eager
        }
    }

    pub fn close(&mut self) {
        self.spent |= CLOSED;
    }

    pub fn spent(&self) -> usize {
        self.spent & !CLOSED
    }

    #[inline]
    pub fn spend(&mut self, length: usize) {
        self.spent += cost(length);
    }

    #[inline]
    pub fn regain(&mut self, units: usize) {
        self.spent = self.spent.saturating_sub(units);
    }

    /// Records that a message was matched. Returns units that are due in a frame of their own.
    #[inline]
    pub fn consume(&mut self, length: usize, limits: &Limits) -> Option<usize> {
        self.owed += cost(length);
        (self.owed >= limits.due).then(|| core::mem::take(&mut self.owed))
    }

    /// What the next envelope can carry back; [`Credit::repaid`] follows if it leaves.
    #[inline]
    pub fn repayment(&self) -> u16 {
        u16::try_from(self.owed).unwrap_or(u16::MAX)
    }

    #[inline]
    pub fn repaid(&mut self, units: u16) {
        self.owed -= usize::from(units);
    }
}
