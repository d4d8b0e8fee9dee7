//! Which parts of the [stage](crate::stage) a peer may not have read yet.

use std::collections::VecDeque;

use rankwire_transport::Stores;

use crate::receipts::PROMPT;
use crate::stage::{Granules, Stage};

/// The long frames to one peer that have no [receipt](crate::receipts) yet.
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
