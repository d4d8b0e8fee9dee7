//! Puts the packets of sends and writes, given in order, where they belong.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::{Completion, Done, Fault, Memory, Mtu, Remote};
use crate::copy::{self, append};
use crate::packet::{Operation, Packet, Position, Qpn};

/// Room made at the first of several packets: enough that messages of one UDP datagram never move as they grow.
const FIRST_RESERVE: usize = 64 << 10;

#[derive(Debug)]
struct Receive {
    id: u64,
    data: Vec<u8>,
    limit: usize,
}

#[derive(Clone, Copy, Debug, Default)]
enum Message {
    #[default]
    None,
    Send,
    Write {
        next: Remote,
        left: usize,
        length: usize,
    },
}

/// Why a packet was not taken. It has changed no memory.
pub(super) enum Rejected {
    NoReceive,
    Fault(Fault),
}

const INVALID: Rejected = Rejected::Fault(Fault::InvalidRequest);

#[derive(Debug, Default)]
pub(super) struct Inbound {
    receives: VecDeque<Receive>,
    message: Message,
}

impl Inbound {
    pub(super) fn post(&mut self, id: u64, data: Vec<u8>, limit: usize) {
        self.receives.push_back(Receive { id, data, limit });
    }

    pub(super) fn posted(&self) -> usize {
        self.receives.len()
    }

    pub(super) fn is_between_messages(&self) -> bool {
        matches!(self.message, Message::None)
    }

    /// Forgets an unfinished message. Its receive is used for the next one.
    pub(super) fn abandon(&mut self) {
        self.message = Message::None;
    }

    pub(super) fn flush(&mut self, done: &mut VecDeque<Completion>) {
        done.extend(self.receives.drain(..).map(|Receive { id, .. }| Completion { id, outcome: Err(Fault::Flushed) }));
    }

    pub(super) fn take(
        &mut self,
        packet: &Packet<'_>,
        source: Qpn,
        mtu: Mtu,
        memory: &mut Memory,
        done: &mut VecDeque<Completion>,
    ) -> Result<(), Rejected> {
        let (position, payload) = (packet.opcode.position(), packet.payload);
        let shortest = match position {
            Position::First | Position::Middle => mtu.bytes(),
            Position::Last => 1,
            Position::Only => 0,
        };
        if !(shortest..=mtu.bytes()).contains(&payload.len()) || position.starts() != self.is_between_messages() {
            return Err(INVALID);
        }
        let immediate = packet.opcode.has_immediate().then_some(packet.immediate.get());
        let (next, left, length) = match (packet.opcode.operation(), self.message) {
            (Operation::Send, Message::None | Message::Send) => return self.fill(packet, immediate, source, done),
            (Operation::Write, Message::Write { next, left, length }) => (next, left, length),
            (Operation::Write, Message::None) => {
                let length = packet.reth.length.get() as usize;
                (packet.reth.into(), length, length)
            }
            _ => return Err(INVALID),
        };
        if payload.len() > left || position.ends() != (payload.len() == left) {
            return Err(INVALID);
        }
        // All that is left is checked, so a write that would run out of bounds changes nothing.
        let target = memory.writable(next, left, payload.len()).ok_or(Rejected::Fault(Fault::Access))?;
        if let Some(immediate) = immediate {
            let Receive { id, .. } = self.receives.pop_front().ok_or(Rejected::NoReceive)?;
            done.push_back(Completion { id, outcome: Ok(Done::Written { length, immediate }) });
        }
        copy::fill(target, payload);
        self.message = match left - payload.len() {
            0 => Message::None,
            left => {
                Message::Write { next: Remote { address: next.address + payload.len() as u64, ..next }, left, length }
            }
        };
        Ok(())
    }

    fn fill(
        &mut self,
        packet: &Packet<'_>,
        immediate: Option<u32>,
        source: Qpn,
        done: &mut VecDeque<Completion>,
    ) -> Result<(), Rejected> {
        let Receive { id, mut data, limit } = self.receives.pop_front().ok_or(Rejected::NoReceive)?;
        if packet.opcode.position().starts() {
            data.clear();
        }
        if packet.opcode.position() == Position::First {
            data.reserve(limit.min(FIRST_RESERVE));
        }
        self.message = Message::None;
        if packet.payload.len() > limit - data.len() {
            done.push_back(Completion { id, outcome: Err(Fault::TooLong(limit)) });
            return Err(Rejected::Fault(Fault::TooLong(limit)));
        }
        append(&mut data, packet.payload);
        if packet.opcode.position().ends() {
            done.push_back(Completion { id, outcome: Ok(Done::Received { data, immediate, source }) });
        } else {
            self.receives.push_front(Receive { id, data, limit });
            self.message = Message::Send;
        }
        Ok(())
    }
}
