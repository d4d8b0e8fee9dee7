//! Which parts of the [staging buffer](crate::sending::staging_buffer) a peer may not have read yet.

use std::collections::VecDeque;

use rankwire_transport::Stores;

use crate::receipts::MOST_OWED_BYTES;
use crate::sending::staging_buffer::{Granules, StagingBuffer};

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
        self.bytes >= MOST_OWED_BYTES
    }

    pub(crate) fn take_receipts(&mut self, receipts: usize, mut staging: Option<&mut StagingBuffer>) {
        for (length, granules) in self.frames.drain(..receipts.min(self.frames.len())) {
            self.bytes -= length;
            staging.iter_mut().for_each(|staging| staging.take_back(granules));
        }
    }
}
