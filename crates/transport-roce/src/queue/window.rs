//! How many packets may be unacknowledged: halved on loss or congestion, and grown again by acknowledgements.

/// Two, so that the packet after a lost one can draw a NAK.
const SMALLEST: u64 = 2;
/// 128 KiB at the largest MTU, which fits Linux's default socket buffer.
const INITIAL: u64 = 32;
/// 1 MiB at the largest MTU: a round trip of 80 microseconds at 100 Gbit/s.
const LARGEST: u64 = 256;

#[derive(Debug)]
pub(super) struct Window {
    packets: u64,
    has_shrunk: bool,
    acknowledged: u64,
    /// Trouble with packets before this one has been answered already.
    calm_from: u64,
}

impl Window {
    pub(super) fn new() -> Self {
        Self { packets: INITIAL, has_shrunk: false, acknowledged: 0, calm_from: 0 }
    }

    pub(super) fn packets(&self) -> u64 {
        self.packets
    }

    /// It doubles each round trip until the first trouble, and then gains one packet each round trip.
    pub(super) fn grow(&mut self, acknowledged: u64) {
        self.acknowledged += acknowledged;
        let cost = if self.has_shrunk { self.packets } else { 1 };
        self.packets = LARGEST.min(self.packets + self.acknowledged / cost);
        self.acknowledged %= cost;
    }

    /// At most once for the packets from `oldest` to `sent` that are in flight.
    pub(super) fn shrink(&mut self, oldest: u64, sent: u64) {
        if oldest >= self.calm_from {
            *self =
                Self { packets: SMALLEST.max(self.packets / 2), has_shrunk: true, acknowledged: 0, calm_from: sent };
        }
    }
}
