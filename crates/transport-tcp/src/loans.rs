//! Which parts of the [stage](crate::stage) a peer may not have read yet.
//!
//! TCP's own acknowledgement does not tell: between two sockets of one kernel, the pages wait at the reader. So the
//! reader gives a receipt for each long frame, in front of its own next frame, or alone once much is owed.

use std::collections::VecDeque;

use rankwire_transport::Stores;

use crate::stage::{Granules, Stage};

/// The shortest payload that is staged, and has a receipt. At half of this, staging gained nothing.
pub(crate) const LONG: usize = 16 << 10;

/// Receipts for this many bytes do not wait for a frame. Sent alone, they cost what about 30 KiB do.
pub(crate) const PROMPT: usize = 512 << 10;

/// The long frames to one peer that have no receipt yet.
#[derive(Default)]
pub(crate) struct Loans {
    /// The length and the granules of each, oldest first.
    frames: VecDeque<(usize, Granules)>,
    bytes: usize,
    pub(crate) stores: Stores,
}

impl Loans {
    pub(crate) fn begin_frame(&mut self, length: usize) {
        self.frames.push_back((length, 0));
        self.bytes += length;
    }

    /// Adds to the last frame.
    pub(crate) fn lend(&mut self, granules: Granules) {
        self.frames.back_mut().into_iter().for_each(|(_, lent)| *lent |= granules);
    }

    /// Whether a receipt is sure to come once the peer has read what was sent.
    pub(crate) fn expects_receipt(&self) -> bool {
        self.bytes >= PROMPT
    }

    pub(crate) fn take_receipts(&mut self, receipts: usize, mut stage: Option<&mut Stage>) {
        for (length, granules) in self.frames.drain(..receipts.min(self.frames.len())) {
            self.bytes -= length;
            stage.iter_mut().for_each(|stage| stage.take_back(granules));
        }
    }
}

/// The receipts that this process has yet to give one peer.
#[derive(Default)]
pub(crate) struct Debt {
    pub(crate) receipts: usize,
    bytes: usize,
}

impl Debt {
    /// All of a frame of `length` has been read.
    #[inline]
    pub(crate) fn add(&mut self, length: usize) {
        if length >= LONG {
            (self.receipts, self.bytes) = (self.receipts + 1, self.bytes + length);
        }
    }

    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.bytes >= PROMPT
    }
}
