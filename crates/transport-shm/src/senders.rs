//! Which rings a poll looks at: those whose writers have lately sent.
//!
//! A ring that stays silent for a period is told so, and its writer then announces the next record in the inbox. A record
//! that was written at that very moment is unannounced, but visible well within a microsecond. So the ring is polled for one
//! more period. And so that nothing rests on that time alone, the rings that are no longer polled get a look in turn.

use crate::peer::Peer;

/// So many rings are all polled for ever, which costs less than their writers' announcements would.
const FEW: usize = 8;
/// In polls, each of which takes at least ten nanoseconds.
const PERIOD: u32 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Polling {
    /// The writer counts on it.
    Promised,
    /// The writer has been told to announce its next record.
    Stopping,
    Stopped,
}

/// The peers that have a ring to this process.
#[derive(Default)]
pub(crate) struct Senders {
    all: Vec<u32>,
    /// Those whose [`Polling`] has not stopped.
    pub polled: Vec<u32>,
    polls: u32,
    /// The place in `all` of the one that had the last look.
    turn: usize,
}

impl Senders {
    pub fn add(&mut self, sender: usize) {
        self.all.push(sender as u32);
    }

    /// The cell of the sender's ring has come.
    pub fn promise(&mut self, sender: usize, peer: &mut Peer) {
        if peer.polling.replace(Polling::Promised) == Some(Polling::Stopped) {
            self.polled.push(sender as u32);
        }
        peer.has_sent = true;
    }

    /// Comes before each poll of the rings.
    #[inline(always)]
    pub fn count_poll(&mut self, peers: &mut [Option<Box<Peer>>]) {
        if self.all.len() > FEW {
            self.polls += 1;
            if self.polls == PERIOD {
                self.end_period(peers);
            }
        }
    }

    #[cold]
    fn end_period(&mut self, peers: &mut [Option<Box<Peer>>]) {
        self.polls = 0;
        self.polled.retain(|&sender| {
            let Some(peer) = &mut peers[sender as usize] else { return false };
            if !std::mem::take(&mut peer.has_sent) {
                peer.polling = Some(if peer.polling == Some(Polling::Promised) {
                    peer.inbound_cell.stop_polling();
                    Polling::Stopping
                } else {
                    Polling::Stopped
                });
            }
            peer.polling != Some(Polling::Stopped)
        });
        self.look_at_next(peers);
    }

    /// Polls the next ring again, if it has a record.
    pub fn look_at_next(&mut self, peers: &mut [Option<Box<Peer>>]) {
        self.turn = if self.turn + 1 < self.all.len() { self.turn + 1 } else { 0 };
        if let Some(&sender) = self.all.get(self.turn)
            && let Some(peer) = &mut peers[sender as usize]
            && peer.polling == Some(Polling::Stopped)
            && peer.channel.peek().is_some()
        {
            peer.polling = Some(Polling::Stopping);
            self.polled.push(sender);
        }
    }
}
