//! The unreliable connection: sends and writes, each dropped from its first missing packet on.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::inbound::Inbound;
use super::{Completion, Done, MAX_MESSAGE, Memory, Refused, Settings, Work};
use crate::packet::{Packet, Psn, Service};

/// A UC queue pair that is ready to send. As the specification has it, a duplicated message may arrive twice.
#[derive(Debug)]
pub struct Unreliable {
    settings: Settings,
    queue: VecDeque<(u64, Work)>,
    /// How many packets of the oldest work have gone.
    sent: u64,
    next: Psn,
    expected: Psn,
    inbound: Inbound,
    done: VecDeque<Completion>,
}

impl Unreliable {
    /// One end of a connection.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            queue: VecDeque::new(),
            sent: 0,
            next: settings.local.first,
            expected: settings.remote.first,
            inbound: Inbound::default(),
            done: VecDeque::new(),
        }
    }

    /// Queues a send or write. It completes once it has been transmitted.
    pub fn post(&mut self, id: u64, work: Work) -> Result<(), Refused> {
        if work.fetches() {
            return Err(Refused::Unsupported);
        }
        Refused::unless_within(work.length(), MAX_MESSAGE).map(|()| self.queue.push_back((id, work)))
    }

    /// Queues a receive for up to `limit` bytes, which replace what `buffer` holds.
    pub fn post_receive(&mut self, id: u64, buffer: Vec<u8>, limit: usize) -> Result<(), Refused> {
        Refused::unless_within(limit, MAX_MESSAGE).map(|()| self.inbound.post(id, buffer, limit))
    }

    /// Takes a packet, and says whether it was for this queue pair. Any other has no effect.
    pub fn receive(&mut self, packet: &Packet<'_>, memory: &mut Memory) -> bool {
        if packet.opcode.service() != Service::Unreliable || !self.settings.admits(packet) {
            return false;
        }
        if packet.psn != self.expected || packet.opcode.position().starts() {
            self.inbound.abandon();
        }
        self.expected = packet.psn.after(1);
        if self.inbound.take(packet, self.settings.remote.number, self.settings.mtu, memory, &mut self.done).is_err() {
            self.inbound.abandon();
        }
        true
    }

    fn retire(&mut self) {
        let (mtu, sent) = (self.settings.mtu, self.sent);
        if let Some((id, work)) = self.queue.pop_front_if(|(_, work)| mtu.packets(work.length()) == sent) {
            self.sent = 0;
            self.done.push_back(Completion { id, outcome: Ok(Done::Sent(work.into_data())) });
        }
    }

    /// The next packet to send.
    pub fn transmit(&mut self) -> Option<Packet<'_>> {
        self.retire();
        let packet = self.queue.front()?.1.packet(Service::Unreliable, &self.settings, self.sent, self.next);
        (self.sent, self.next) = (self.sent + 1, self.next.after(1));
        packet
    }

    /// The oldest completion that has not been taken.
    pub fn completion(&mut self) -> Option<Completion> {
        self.retire();
        self.done.pop_front()
    }
}
