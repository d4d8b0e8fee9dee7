//! Tells a sender that its long frames have been read, so that it can use their pages again.
//!
//! TCP's own acknowledgement does not: between two sockets of one kernel, the pages wait at the reader. So the reader
//! gives a receipt for each long frame, in front of its own next frame, or alone once much is owed.

/// The shortest payload that is staged, and has a receipt. Staging made a shorter one a tenth slower, and 6 MiB a quarter
/// quicker.
pub(crate) const LONG: usize = 384 << 10;

/// Receipts for this many bytes do not wait for a frame. Sent alone, they cost what about 30 KiB do.
pub(crate) const MOST_OWED_BYTES: usize = 512 << 10;

/// The receipts that this process has yet to give one peer.
#[derive(Default)]
pub(crate) struct OwedReceipts {
    pub(crate) receipts: usize,
    bytes: usize,
}

impl OwedReceipts {
    /// All of a frame of `length` has been read.
    #[inline]
    pub(crate) fn add(&mut self, length: usize) {
        if length >= LONG {
            (self.receipts, self.bytes) = (self.receipts + 1, self.bytes + length);
        }
    }

    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.bytes >= MOST_OWED_BYTES
    }
}
