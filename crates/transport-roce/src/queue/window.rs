//! How many packets may be unacknowledged: halved on loss or congestion, and grown again by acknowledgements.

/// Two, so that the packet after a lost one can draw a NAK.
const SMALLEST: u64 = 2;
/// 128 KiB at the largest MTU, which fits Linux's default socket buffer.
const INITIAL: u64 = 32;

#[derive(Debug, Default)]
pub(super) struct Window {
    packets: u64,
    /// Up to here it doubles each round trip; then it gains one packet each round trip.
    threshold: u64,
    largest: u64,
    acknowledged: u64,
    /// Trouble with packets before this one has been answered already.
    calm_from: u64,
}

impl Window {
    pub(super) fn new(largest: u32) -> Self {
        let largest = SMALLEST.max(largest.into());
        Self { packets: INITIAL.min(largest), threshold: largest, largest, acknowledged: 0, calm_from: 0 }
    }

    pub(super) fn packets(&self) -> u64 {
        self.packets
    }

    pub(super) fn grow(&mut self, acknowledged: u64) {
        if self.packets < self.threshold {
            self.packets = self.threshold.min(self.packets + acknowledged);
        } else if self.packets < self.largest {
            let earned = self.acknowledged + acknowledged;
            self.acknowledged = earned % self.packets;
            self.packets = self.largest.min(self.packets + earned / self.packets);
        }
    }

    /// At most once for the packets from `oldest` to `sent` that are in flight.
    pub(super) fn shrink(&mut self, oldest: u64, sent: u64) {
        if oldest >= self.calm_from {
            self.threshold = SMALLEST.max(self.packets / 2);
            (self.packets, self.acknowledged, self.calm_from) = (self.threshold, 0, sent);
        }
    }

    /// After silence. The peer may only have been kept from its processor, so the window may come back quickly.
    pub(super) fn restart(&mut self) {
        (self.threshold, self.packets) = (self.threshold.max(self.packets), SMALLEST);
    }
}
