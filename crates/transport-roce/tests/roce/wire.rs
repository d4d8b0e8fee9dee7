//! Two reliable queue pairs on a virtual clock, joined by a wire with seeded faults.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use fastrand::Rng;
use rankwire_transport_roce::packet::*;
use rankwire_transport_roce::queue::*;

const HERE: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, PORT);
pub const ENVELOPE: Envelope = Envelope { source: HERE, destination: HERE, identification: 0 };
pub const START: Remote = Remote { key: 77, address: 0x1000 };
pub const REGION: usize = 8192;

/// The sequence numbers wrap within the first messages.
pub fn settings(side: usize) -> Settings {
    let ends = [End::new(Qpn::new(17), Psn::new(0xff_fffd)), End::new(Qpn::new(18), Psn::new(0xff_ffc0))];
    let mut settings = Settings::new(ends[side], ends[1 - side]);
    settings.mtu = Mtu::new(256).unwrap();
    settings
}

pub fn memory(access: Access) -> Memory {
    let mut memory = Memory::default();
    memory.register(START, access, vec![0; REGION]).unwrap();
    memory
}

pub fn at(offset: usize) -> Remote {
    Remote { address: START.address + offset as u64, ..START }
}

pub fn send(data: &[u8]) -> Work {
    Work::Send { data: data.to_vec(), immediate: None }
}

pub struct Wire {
    pub ends: [Reliable; 2],
    pub memories: [Memory; 2],
    pub now: Duration,
    /// The chance, in percent, of loss, and of each of duplication, delay and corruption.
    pub loss: u8,
    pub mischief: u8,
    pub packets: [usize; 2],
    pub rng: Rng,
    pub flying: Vec<(Duration, usize, Vec<u8>)>,
}

impl Wire {
    pub fn new(seed: u64) -> Self {
        Self {
            ends: [0, 1].map(|side| Reliable::new(settings(side))),
            memories: [0, 1].map(|_| memory(Access::ALL)),
            now: Duration::ZERO,
            loss: 0,
            mischief: 0,
            packets: [0; 2],
            rng: Rng::with_seed(seed),
            flying: Vec::new(),
        }
    }

    /// Goes to the next event, if there is one.
    pub fn step(&mut self) -> bool {
        for side in 0..2 {
            while let Some(packet) = self.ends[side].transmit(self.now, &self.memories[side]) {
                self.packets[side] += 1;
                for _ in 0..1 + u8::from(self.rng.u8(..100) < self.mischief) {
                    let mut bytes = Vec::new();
                    packet.emit(&Envelope { identification: self.rng.u16(..), ..ENVELOPE }, &mut bytes).unwrap();
                    if self.rng.u8(..100) < self.mischief {
                        let index = self.rng.usize(..bytes.len());
                        bytes[index] ^= 1 << self.rng.u8(..8);
                    }
                    let delay = if self.rng.u8(..100) < self.mischief { self.rng.u64(..500) } else { 0 };
                    if self.rng.u8(..100) >= self.loss {
                        self.flying.push((self.now + Duration::from_micros(50 + delay), 1 - side, bytes));
                    }
                }
            }
        }
        let arrivals = self.flying.iter().map(|flight| flight.0);
        let Some(next) = arrivals.chain(self.ends.iter().filter_map(Reliable::deadline)).min() else { return false };
        self.now = next;
        for (_, side, bytes) in self.flying.extract_if(.., |flight| flight.0 <= next) {
            if let Ok(packet) = Packet::parse(&bytes, &ENVELOPE) {
                self.ends[side].receive(next, &packet, &mut self.memories[side]);
            }
        }
        true
    }

    pub fn run(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while self.now < end && self.step() {}
    }

    pub fn outcomes(&mut self, side: usize) -> Vec<Result<Done, Fault>> {
        std::iter::from_fn(|| self.ends[side].completion()).map(|completion| completion.outcome).collect()
    }
}
