//! Unreliable datagrams: messages of one packet, between any queue pairs that share a Q_Key.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::inbound::Inbound;
use super::{Completion, End, Memory, Mtu, Refused};
use crate::packet::{Deth, Opcode, Operation, Packet, PartitionKey, Position, Qpn, Service};

/// A UD queue pair that is ready to send. Receives get the message alone, with no routing header in front.
#[derive(Debug)]
pub struct Datagram {
    end: End,
    partition: PartitionKey,
    key: u32,
    mtu: Mtu,
    inbound: Inbound,
    done: VecDeque<Completion>,
}

impl Datagram {
    /// One that hears only datagrams with the Q_Key `key`.
    pub fn new(end: End, partition: PartitionKey, key: u32, mtu: Mtu) -> Self {
        Self { end, partition, key, mtu, inbound: Inbound::default(), done: VecDeque::new() }
    }

    /// The packet that carries `payload` to a queue pair. A `key` with its top bit set stands for this one's own.
    pub fn send<'a>(
        &mut self,
        to: Qpn,
        key: u32,
        payload: &'a [u8],
        immediate: Option<u32>,
    ) -> Result<Packet<'a>, Refused> {
        Refused::unless_within(payload.len(), self.mtu.bytes())?;
        let opcode = Opcode::new(Service::Datagram, Operation::Send, Position::Only, immediate.is_some());
        let packet = Packet::new(opcode.ok_or(Refused::Unsupported)?, self.partition, to, self.end.first);
        self.end.first = self.end.first.after(1);
        let deth = Deth::new(if key >> 31 == 0 { key } else { self.key }, self.end.number);
        Ok(Packet { deth, immediate: immediate.unwrap_or(0).into(), payload, ..packet })
    }

    /// Queues a receive for up to `limit` bytes, which replace what `buffer` holds.
    pub fn post_receive(&mut self, id: u64, buffer: Vec<u8>, limit: usize) {
        self.inbound.post(id, buffer, limit);
    }

    /// Takes a packet, and says whether it filled a receive.
    pub fn receive(&mut self, packet: &Packet<'_>) -> bool {
        packet.opcode.service() == Service::Datagram
            && packet.destination == self.end.number
            && self.partition.admits(packet.partition)
            && packet.deth.key() == self.key
            && self.inbound.take(packet, packet.deth.source(), self.mtu, &mut Memory::default(), &mut self.done).is_ok()
    }

    /// The oldest completion that has not been taken.
    pub fn completion(&mut self) -> Option<Completion> {
        self.done.pop_front()
    }
}
