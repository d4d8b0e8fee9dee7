//! The half of a reliable connection that carries out each request once, in order, and answers it.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::time::Duration;

use super::inbound::{Inbound, Rejected};
use super::settings::MAX_FETCHES;
use super::{Completion, Fault, MAX_MESSAGE, Memory, Remote, Settings};
use crate::packet::{Aeth, Operation, Packet, Position, Psn, Syndrome};

/// An acknowledgement waits for no more packets than this: half of a new peer's window.
const ACK_EVERY: u32 = 16;

/// After trouble the peer's window is small. It takes half this many packets to grow back to twice [`ACK_EVERY`].
const PROMPT_PACKETS: u32 = 1024;

/// A response that is owed. An acknowledgement may not overtake it.
#[derive(Clone, Copy, Debug)]
enum Reply {
    Read { next: Remote, left: usize, started: bool },
    Atomic(u64),
}

#[derive(Debug, Default)]
pub(super) struct Responder {
    pub(super) inbound: Inbound,
    expected: Psn,
    messages: u32,
    replies: VecDeque<(Psn, Reply)>,
    /// The results of the latest atomics, for when they are asked for again.
    atomics: VecDeque<(Psn, u64)>,
    nak: Option<Syndrome>,
    /// The expected packet was asked for; those after it are dropped in silence.
    has_refused: bool,
    ack_due: Option<Duration>,
    unacknowledged: u32,
    /// For how many more packets no acknowledgement waits.
    prompt: u32,
    /// The peer was last told that no receive is posted.
    is_starved: bool,
}

impl Responder {
    pub(super) fn new(expected: Psn) -> Self {
        Self { expected, ..Self::default() }
    }

    pub(super) fn post(&mut self, id: u64, buffer: Vec<u8>, limit: usize) {
        self.inbound.post(id, buffer, limit);
        if core::mem::take(&mut self.is_starved) {
            self.ack_due = Some(Duration::ZERO);
        }
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.ack_due
    }

    /// The peer's window has shrunk, so it may be waiting for each acknowledgement.
    pub(super) fn acknowledge_promptly(&mut self) {
        self.prompt = PROMPT_PACKETS;
    }

    pub(super) fn receive(
        &mut self,
        settings: &Settings,
        now: Duration,
        packet: &Packet<'_>,
        memory: &mut Memory,
        done: &mut VecDeque<Completion>,
    ) -> Result<(), Fault> {
        let ahead = packet.psn.since(self.expected);
        self.prompt = if ahead == 0 { self.prompt.saturating_sub(1) } else { PROMPT_PACKETS };
        let outcome = match ahead {
            0 => self.execute(settings, now, packet, memory, done),
            ..0 => {
                self.repeat(settings, packet);
                return Ok(());
            }
            _ if self.has_refused => return Ok(()),
            _ => {
                (self.nak, self.has_refused) = (Some(Syndrome::SequenceError), true);
                return Ok(());
            }
        };
        let (nak, outcome) = match outcome {
            Ok(()) => (None, Ok(())),
            Err(Rejected::NoReceive) => (Some(Syndrome::NotReady(settings.not_ready_wait)), Ok(())),
            Err(Rejected::Fault(Fault::Access)) => (Some(Syndrome::AccessError), Err(Fault::Access)),
            Err(Rejected::Fault(fault)) => (Some(Syndrome::InvalidRequest), Err(fault)),
        };
        (self.nak, self.has_refused) = (nak, nak.is_some());
        outcome
    }

    fn execute(
        &mut self,
        settings: &Settings,
        now: Duration,
        packet: &Packet<'_>,
        memory: &mut Memory,
        done: &mut VecDeque<Completion>,
    ) -> Result<(), Rejected> {
        let (operation, position) = (packet.opcode.operation(), packet.opcode.position());
        let mut packets = 1;
        if matches!(operation, Operation::Send | Operation::Write) {
            self.inbound.take(packet, settings.remote.number, settings.mtu, memory, done)?;
            self.unacknowledged += 1;
            let may_wait = operation == Operation::Send && self.prompt == 0;
            if self.unacknowledged >= ACK_EVERY || (packet.ack_request && !may_wait) {
                self.ack_due = Some(now);
            } else if packet.ack_request {
                self.ack_due.get_or_insert(now.saturating_add(settings.ack_delay));
            }
        } else if !self.inbound.is_between_messages() || self.replies.len() >= 2 * MAX_FETCHES {
            // Twice, since replies to duplicates may be waiting too.
            return Err(Rejected::Fault(Fault::InvalidRequest));
        } else {
            let reply = match operation {
                Operation::Read => {
                    let length = packet.reth.length.get() as usize;
                    packets = settings.mtu.packets(length);
                    Self::read(packet).and_then(|reply| {
                        memory.readable(packet.reth.into(), length, 0).map(|_| reply).ok_or(Fault::Access)
                    })
                }
                _ => self.atomic(packet, memory),
            };
            self.replies.push_back((packet.psn, reply.map_err(Rejected::Fault)?));
        }
        self.expected = self.expected.after(packets);
        self.messages = self.messages.wrapping_add(position.ends().into());
        Ok(())
    }

    fn read(packet: &Packet<'_>) -> Result<Reply, Fault> {
        let (next, left) = (packet.reth.into(), packet.reth.length.get() as usize);
        if left <= MAX_MESSAGE { Ok(Reply::Read { next, left, started: false }) } else { Err(Fault::InvalidRequest) }
    }

    fn atomic(&mut self, packet: &Packet<'_>, memory: &mut Memory) -> Result<Reply, Fault> {
        let (request, operand) = (packet.atomic, packet.atomic.operand.get());
        if !request.address.get().is_multiple_of(8) {
            return Err(Fault::InvalidRequest);
        }
        let change = |word: u64| match packet.opcode.operation() {
            Operation::FetchAdd => word.wrapping_add(operand),
            _ if word == request.compare.get() => operand,
            _ => word,
        };
        let at = Remote { key: request.key.get(), address: request.address.get() };
        let original = memory.update(at, change).ok_or(Fault::Access)?;
        self.atomics.truncate(MAX_FETCHES - 1);
        self.atomics.push_front((packet.psn, original));
        Ok(Reply::Atomic(original))
    }

    /// A duplicate changes nothing: a read is done again, an atomic is answered from memory.
    fn repeat(&mut self, settings: &Settings, packet: &Packet<'_>) {
        let reply = match packet.opcode.operation() {
            Operation::Send | Operation::Write => {
                self.ack_due = Some(Duration::ZERO);
                None
            }
            Operation::Read => {
                let packets = settings.mtu.packets(packet.reth.length.get() as usize);
                Self::read(packet).ok().filter(|_| packets <= self.expected.since(packet.psn) as u64)
            }
            _ => self.atomics.iter().find(|(psn, _)| *psn == packet.psn).map(|&(_, value)| Reply::Atomic(value)),
        };
        if let Some(reply) = reply {
            // The requester has gone back, and will ask again for all that follows.
            self.replies.retain(|(psn, _)| psn.since(packet.psn) < 0);
            if self.replies.len() < MAX_FETCHES {
                self.replies.push_back((packet.psn, reply));
            }
        }
    }

    fn aeth(&self, nak: Option<Syndrome>) -> Aeth {
        let credits = u32::try_from(self.inbound.posted()).unwrap_or(u32::MAX);
        Aeth::new(nak.unwrap_or(Syndrome::Ack(Some(credits))), self.messages)
    }

    /// The next response to a read or an atomic.
    pub(super) fn reply<'a>(&mut self, settings: &Settings, memory: &'a Memory) -> Option<Packet<'a>> {
        let ((psn, reply), aeth) = (self.replies.pop_front()?, self.aeth(None));
        let response = |operation, position| Some(Packet { aeth, ..settings.response(operation, position, psn)? });
        match reply {
            Reply::Atomic(original) => {
                Some(Packet { original: original.into(), ..response(Operation::AtomicResponse, Position::Only)? })
            }
            Reply::Read { next, left, started } => {
                let Some(payload) = memory.readable(next, left, left.min(settings.mtu.bytes())) else {
                    // The region is gone. Only the requester knows whether it still wants this or it is a late
                    // duplicate, so this end does not fail.
                    let aeth = self.aeth(Some(Syndrome::AccessError));
                    return Some(Packet { aeth, ..response(Operation::Acknowledge, Position::Only)? });
                };
                let left = left - payload.len();
                if left > 0 {
                    let next = Remote { address: next.address + payload.len() as u64, ..next };
                    self.replies.push_front((psn.after(1), Reply::Read { next, left, started: true }));
                }
                Some(Packet { payload, ..response(Operation::ReadResponse, Position::new(!started, left == 0))? })
            }
        }
    }

    /// The ACK or NAK that is due. No reply may be waiting.
    pub(super) fn acknowledgement(&mut self, settings: &Settings, now: Duration) -> Option<Packet<'static>> {
        let nak = self.nak.take();
        if nak.is_none() && self.ack_due.is_none_or(|due| due > now) {
            return None;
        }
        (self.ack_due, self.unacknowledged, self.is_starved) = (None, 0, self.inbound.posted() == 0);
        let psn = if nak.is_some() { self.expected } else { self.expected.previous() };
        Some(Packet { aeth: self.aeth(nak), ..settings.response(Operation::Acknowledge, Position::Only, psn)? })
    }
}
