//! Rings in this process's memory, into which frequent peers write their short packets. That spares a receive request
//! and a completion.
//!
//! A packet costs a credit whichever way it travels, so a sender that has one also has a free slot.

use std::time::{Duration, Instant};

use rankwire_transport::PeerId;

use crate::credit;
use crate::layer::{Access, Buffer, ProtectionDomain, Target};
use crate::slot::{self, OVERHEAD, SLOT_BYTES};
use crate::wire::Head;

/// Every poll reads a byte of each.
pub(super) const RINGS: usize = 16;
/// A peer is offered a ring when it has sent this many packets that would fit one.
pub(super) const PACKETS_BEFORE_RING: u32 = 64;
/// A write wakes nobody. So a packet that comes longer than this after the one before is sent, and a reader that has
/// heard nothing for much longer can sleep soundly.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(1);
/// A sleeper looks at its rings after this fraction of the time that it has heard nothing.
const NAP_DIVISOR: u32 = 8;
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const SLOTS: usize = credit::WIDE_WINDOW as usize;

/// Each slot serves the packets with certain numbers, so those that are sent leave theirs out.
fn offset_of(sequence: u8) -> usize {
    const { assert!(256 % SLOTS == 0) };
    usize::from(sequence) % SLOTS * SLOT_BYTES
}

/// The sender's side of a peer's ring.
pub(super) struct RingWriter {
    start: Target,
    longest_pause: Duration,
    last_packet: Option<Instant>,
}

impl RingWriter {
    pub(super) fn new(start: Target, longest_pause: Duration) -> Self {
        Self { start, longest_pause, last_packet: None }
    }

    /// Notes the packet with this head, and gives its slot unless the reader may be asleep.
    pub(super) fn slot_for(&mut self, head: &Head) -> Option<Target> {
        let now = Instant::now();
        self.last_packet.replace(now).filter(|&last| now - last < self.longest_pause)?;
        Some(Target { address: self.start.address.wrapping_add(offset_of(head.sequence) as u64), ..self.start })
    }
}

pub(super) struct Ring {
    pub(super) writer: PeerId,
    slots: Buffer,
}

impl Ring {
    /// Copies out the packet with this number, if it is all there.
    pub(super) fn peek<'a>(&self, sequence: u8, copy: &'a mut [u8; SLOT_BYTES]) -> Option<&'a [u8]> {
        self.slots.read(offset_of(sequence), copy);
        slot::decode(copy)
    }

    /// Whether the packet with this number has begun to arrive.
    pub(super) fn has_begun(&self, sequence: u8) -> bool {
        let mut length = [0];
        self.slots.read(offset_of(sequence), &mut length);
        length != [0]
    }

    /// It must be done before the packet's credit is returned.
    pub(super) fn free(&mut self, sequence: u8, packet: &[u8]) {
        self.slots.write(offset_of(sequence), &[0; SLOT_BYTES][..OVERHEAD + packet.len()]);
    }
}

pub(super) struct Rings {
    pub(super) open: Vec<Ring>,
    most: usize,
    /// `None` if a packet has come since the last sleep.
    pub(super) silent_since: Option<Instant>,
}

impl Rings {
    pub(super) fn new(most: usize) -> Self {
        Self { open: Vec::new(), most, silent_since: None }
    }

    /// Makes one for `writer`, if there is room and memory, and says where it is.
    pub(super) fn add(&mut self, domain: &ProtectionDomain, writer: PeerId) -> Option<Target> {
        let make = || Buffer::new(domain, (SLOTS * SLOT_BYTES) as u32, Access::LOCAL_WRITE | Access::REMOTE_WRITE).ok();
        let slots = (self.open.len() < self.most).then(make)??;
        let start = slots.target(0);
        self.open.push(Ring { writer, slots });
        Some(start)
    }

    /// How long a sleep may last. No bound holds for a packet's way, so there is always a next look.
    pub(super) fn longest_sleep(&mut self) -> Duration {
        if self.open.is_empty() {
            return Duration::MAX;
        }
        (self.silent_since.get_or_insert_with(Instant::now).elapsed() / NAP_DIVISOR).max(SHORTEST_NAP)
    }
}
