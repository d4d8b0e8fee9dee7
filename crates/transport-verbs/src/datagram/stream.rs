//! The messages to and from one peer: numbered, acknowledged, and repeated from the first that is missing.

use std::collections::VecDeque;
use std::time::Duration;

use rankwire_transport::LinkError;

use crate::wire::Numbers;

/// The messages that may be unacknowledged: one eager message of 64 KiB, at the largest MTU.
const WINDOW: usize = 17;
/// The pause before a repeat doubles between these. The first is a few time slices of a peer's thread.
const FIRST_PAUSE: Duration = Duration::from_millis(16);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Stream {
    /// Each with whether the peer needs it.
    unacknowledged: VecDeque<(Vec<u8>, bool)>,
    /// The number of the first of them.
    first: u32,
    /// How many of them are on their way.
    sent: usize,
    needed: usize,
    doublings: u32,
    /// After a timeout only one message is sent, as the peer may be overloaded.
    is_recovering: bool,
    /// The number of the next message from the peer.
    expected: u32,
    owes_acknowledgement: bool,
    owes_request: bool,
    /// A repeat from `expected` has been asked for.
    has_asked: bool,
}

impl Stream {
    pub(super) fn is_empty(&self) -> bool {
        self.unacknowledged.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.unacknowledged.len() < WINDOW
    }

    pub(super) fn needed(&self) -> usize {
        self.needed
    }

    pub(super) fn pause(&self) -> Duration {
        (FIRST_PAUSE * (1 << self.doublings)).min(LONGEST_PAUSE)
    }

    pub(super) fn push(&mut self, message: Vec<u8>, is_needed: bool) {
        self.unacknowledged.push_back((message, is_needed));
        self.needed += usize::from(is_needed);
    }

    pub(super) fn time_out(&mut self) {
        self.doublings += u32::from(self.pause() < LONGEST_PAUSE);
        (self.sent, self.is_recovering) = (0, true);
    }

    /// The timeouts so far were those of greetings.
    pub(super) fn start_afresh(&mut self) {
        (self.doublings, self.is_recovering) = (self.doublings.saturating_sub(1), false);
    }

    pub(super) fn acknowledge_again(&mut self) {
        self.owes_acknowledgement = true;
    }

    pub(super) fn ask_for_repeat(&mut self) {
        (self.owes_acknowledgement, self.owes_request, self.has_asked) = (true, true, true);
    }

    /// Says whether it acknowledges anything new.
    pub(super) fn take_acknowledgement(&mut self, numbers: &Numbers) -> bool {
        let count = numbers.expected.get().wrapping_sub(self.first) as usize;
        // It has been overtaken by a later one.
        if count > self.unacknowledged.len() {
            return false;
        }
        self.needed -= self.unacknowledged.drain(..count).filter(|&(_, is_needed)| is_needed).count();
        self.first = numbers.expected.get();
        self.sent = if numbers.asks_for_repeat == 0 { self.sent.saturating_sub(count) } else { 0 };
        if count > 0 {
            // Halved and not reset, so that a slow peer is not flooded with repeats.
            (self.doublings, self.is_recovering) = (self.doublings.saturating_sub(1), false);
        }
        count > 0
    }

    /// Says whether the segment holds the next message, which is then taken.
    pub(super) fn accept(&mut self, numbers: &Numbers, has_room: bool) -> bool {
        if numbers.has_message == 0 {
            return false;
        }
        self.owes_acknowledgement = true;
        match numbers.message.get().wrapping_sub(self.expected).cast_signed() {
            0 if has_room => {
                (self.expected, self.has_asked) = (self.expected.wrapping_add(1), false);
                return true;
            }
            1.. if has_room && !self.has_asked => self.ask_for_repeat(),
            _ => {}
        }
        false
    }

    /// Gives `send` the segments that are due until it has no room, and says whether that was all.
    pub(super) fn transmit(
        &mut self,
        mut send: impl FnMut(Numbers, &[u8]) -> Result<bool, LinkError>,
    ) -> Result<bool, LinkError> {
        loop {
            let window = if self.is_recovering { 1 } else { WINDOW };
            let message = self.unacknowledged.get(self.sent).filter(|_| self.sent < window);
            if message.is_none() && !self.owes_acknowledgement {
                return Ok(true);
            }
            let numbers = Numbers {
                has_message: message.is_some().into(),
                asks_for_repeat: self.owes_request.into(),
                message: self.first.wrapping_add(self.sent as u32).into(),
                expected: self.expected.into(),
            };
            if !send(numbers, message.map_or(&[], |(bytes, _)| bytes))? {
                return Ok(false);
            }
            self.sent += usize::from(message.is_some());
            (self.owes_acknowledgement, self.owes_request) = (false, false);
        }
    }
}
