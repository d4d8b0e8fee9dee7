//! What the two ends of a connection agree on, and how patient each is.

use core::time::Duration;

use crate::packet::{Opcode, Operation, Packet, PartitionKey, Position, Psn, Qpn, Service};

/// How many reads and atomics may be unanswered. The peer must be set up for as many, and send no more.
pub(super) const MAX_FETCHES: usize = 16;

/// The most payload in one packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mtu(u16);

impl Mtu {
    /// The largest that fits a standard Ethernet frame.
    pub const ETHERNET: Self = Self(1024);
    /// The largest there is.
    pub const MAX: Self = Self(4096);

    /// `bytes` must be 256, 512, 1024, 2048 or 4096.
    pub fn new(bytes: usize) -> Option<Self> {
        (bytes.is_power_of_two() && (256..=4096).contains(&bytes)).then_some(Self(bytes as u16))
    }

    /// In bytes.
    pub const fn bytes(self) -> usize {
        self.0 as usize
    }

    /// An empty message takes a packet too.
    pub(super) fn packets(self, length: usize) -> u64 {
        length.div_ceil(self.bytes()).max(1) as u64
    }
}

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct End {
    /// Its queue pair.
    pub number: Qpn,
    /// The sequence number of the first request that it sends.
    pub first: Psn,
}

impl End {
    /// Queue pair `number`, whose requests start at `first`.
    pub const fn new(number: Qpn, first: Psn) -> Self {
        Self { number, first }
    }
}

/// The attributes of a connected queue pair. Those about time matter only to a reliable one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// This end.
    pub local: End,
    /// The other end.
    pub remote: End,
    /// This end's P_Key.
    pub partition: PartitionKey,
    /// The same at both ends.
    pub mtu: Mtu,
    /// The silence after which packets are sent again. It doubles with each retry, up to 32 times this.
    pub timeout: Duration,
    /// A shorter start for the timeout, used for a while after the peer has shown that packets get lost.
    pub lossy_timeout: Option<Duration>,
    /// How many retries in a row may bring no progress. `None` is no limit.
    pub retries: Option<u32>,
    /// How many times in a row the peer may have no receive posted. `None` is no limit.
    pub not_ready_retries: Option<u32>,
    /// How long the peer is asked to wait when no receive is posted here.
    pub not_ready_wait: Duration,
    /// How long the acknowledgement of a send may wait to cover others too, unless the path has had trouble lately.
    pub ack_delay: Duration,
    /// The most packets that the window grows to. One read may be longer; it then goes alone.
    pub window: u32,
}

impl Settings {
    /// The default partition, an MTU for Ethernet, and retries that give a silent peer about 22 seconds.
    pub const fn new(local: End, remote: End) -> Self {
        Self {
            local,
            remote,
            partition: PartitionKey::DEFAULT,
            mtu: Mtu::ETHERNET,
            timeout: Duration::from_millis(25),
            lossy_timeout: None,
            retries: Some(30),
            not_ready_retries: None,
            not_ready_wait: Duration::from_millis(10),
            ack_delay: Duration::ZERO,
            // 1 MiB at the largest MTU: a round trip of 80 microseconds at 100 Gbit/s.
            window: 256,
        }
    }

    pub(super) fn admits(&self, packet: &Packet<'_>) -> bool {
        packet.destination == self.local.number && self.partition.admits(packet.partition)
    }

    pub(super) fn packet(&self, opcode: Opcode, psn: Psn) -> Packet<'static> {
        Packet::new(opcode, self.partition, self.remote.number, psn)
    }

    pub(super) fn response(&self, operation: Operation, position: Position, psn: Psn) -> Option<Packet<'static>> {
        Some(self.packet(Opcode::new(Service::Reliable, operation, position, false)?, psn))
    }
}
