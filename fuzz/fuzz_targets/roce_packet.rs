//! Parses any bytes as a RoCE packet, and feeds them, with the CRC repaired, to a queue pair of each kind.
//!
//! Nothing may panic, a packet must survive being written and read again, and memory that was not opened to a request
//! must be neither changed nor shown.
#![no_main]

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;
use std::time::Duration;

use rankwire_transport_roce::packet::{Envelope, Operation, PORT, Packet, PartitionKey, Psn, Qpn};
use rankwire_transport_roce::queue::{
    Access, Datagram, End, Lent, Memory, Mtu, Reliable, Remote, Settings, Unreliable, Work,
};

const HERE: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, PORT);
const ENVELOPE: Envelope = Envelope { source: HERE, destination: HERE, identification: 0 };

/// The parts of one arena that are lent, with guards between them. Addresses are offsets, and keys count from 0.
const OPEN: Range<usize> = 64..704;
const READ_ONLY: Range<usize> = 768..1408;
const WITHDRAWN: Range<usize> = 1472..1536;
const READ_INTO: Range<usize> = 1600..1900;
const GUARD: u8 = 0xa5;
const PUBLIC: u8 = 0x11;

#[repr(align(8))]
struct Arena([u8; 2048]);

/// Appends the invariant CRC as the specification describes it.
fn seal(bytes: &mut Vec<u8>) {
    let length = |headers: usize| ((bytes.len() + 4 + headers) as u16).to_be_bytes();
    let (ip, port) = (HERE.ip().octets(), PORT.to_be_bytes());
    let ip_header = [&[0x45, 0xff][..], &length(28), &[0, 0, 0x40, 0, 0xff, 17, 0xff, 0xff], &ip, &ip].concat();
    let mut covered = [&[0xff; 8][..], &ip_header, &port, &port, &length(8), &[0xff; 2], bytes].concat();
    if let Some(marks) = covered.get_mut(40) {
        *marks = 0xff;
    }
    bytes.extend(crc32fast::hash(&covered).to_le_bytes());
}

fn round_trip(packet: Packet<'_>) {
    let mut bytes = Vec::new();
    packet.emit(&ENVELOPE, &mut bytes).unwrap();
    assert_eq!(Packet::parse(&bytes, &ENVELOPE), Ok(packet));
}

struct Victim {
    reliable: Reliable,
    unreliable: Unreliable,
    datagram: Datagram,
    memory: Memory,
    now: Duration,
    /// Whether a peer may have put the guards' value where it can be read.
    has_written: bool,
}

impl Victim {
    /// `lend` gives a part of the arena. The peer's sequence numbers wrap after its first packet.
    fn new(lend: impl Fn(Range<usize>) -> Lent) -> Self {
        let local = End::new(Qpn::new(0), Psn::new(0));
        let mut settings = Settings::new(local, End::new(Qpn::new(2), Psn::new(0xff_ffff)));
        settings.mtu = Mtu::new(256).unwrap();
        let (mut memory, read_only) = (Memory::default(), Access { read: true, ..Access::default() });
        for (key, (part, access)) in (0..).zip([(OPEN, Access::ALL), (READ_ONLY, read_only), (WITHDRAWN, Access::ALL)])
        {
            memory.lend(Remote { key, address: part.start as u64 }, access, lend(part)).unwrap();
        }
        memory.deregister(2);

        let (mut reliable, mut unreliable) = (Reliable::new(settings), Unreliable::new(settings));
        let mut datagram = Datagram::new(local, PartitionKey::DEFAULT, 0, settings.mtu);
        for limit in [600, 8] {
            reliable.post_receive(0, Vec::new(), limit).unwrap();
            unreliable.post_receive(0, Vec::new(), limit).unwrap();
            datagram.post_receive(0, Vec::new(), limit);
        }
        let far = Remote::default();
        let works = [
            Work::Send { data: vec![0; 300], immediate: None },
            Work::ReadLent { from: far, into: lend(READ_INTO) },
            Work::FetchAdd { at: far, add: 1 },
            Work::Read { from: far, length: 4 },
            Work::Send { data: Vec::new(), immediate: Some(1) },
        ];
        works.into_iter().for_each(|work| reliable.post(0, work).unwrap());
        Self { reliable, unreliable, datagram, memory, now: Duration::ZERO, has_written: false }
    }

    fn receive(&mut self, packet: &Packet<'_>) {
        self.has_written |=
            matches!(packet.opcode.operation(), Operation::Write | Operation::FetchAdd | Operation::CompareSwap);
        self.reliable.receive(self.now, packet, &mut self.memory);
        self.unreliable.receive(packet, &mut self.memory);
        self.datagram.receive(packet);
    }

    fn transmit(&mut self) {
        while let Some(packet) = self.reliable.transmit(self.now, &self.memory) {
            assert!(self.has_written || !packet.payload.contains(&GUARD), "closed memory was shown");
            packet.emit(&ENVELOPE, &mut Vec::new()).unwrap();
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    _ = Packet::parse(input, &ENVELOPE).map(round_trip);

    let mut arena = Arena([GUARD; 2048]);
    arena.0[OPEN].fill(PUBLIC);
    arena.0[READ_ONLY].fill(PUBLIC);
    let (mut expected, start) = (arena.0, arena.0.as_mut_ptr());
    // SAFETY: every part lies in the arena, which is left alone until the victim is dropped.
    let mut victim = Victim::new(|part| unsafe { Lent::new(start.add(part.start), part.len()) });
    victim.transmit();

    // The input is a series of packets, each behind a byte that says what else happens and its length in words.
    let mut rest = input;
    while let Some((&[flags, words], tail)) = rest.split_first_chunk() {
        let (head, tail) = tail.split_at(tail.len().min(4 * usize::from(words)));
        let mut bytes = head.to_vec();
        // A whole MTU of payload, which chance would seldom give.
        bytes.resize(head.len() + if flags & 1 != 0 { 256 } else { 0 }, 0);
        seal(&mut bytes);
        if let Ok(packet) = Packet::parse(&bytes, &ENVELOPE) {
            round_trip(packet);
            victim.receive(&packet);
        }
        if flags & 2 != 0 {
            victim.reliable.congestion_experienced(victim.now);
        }
        if flags & 4 == 0 {
            victim.transmit();
        }
        victim.now += Duration::from_millis(u64::from(flags >> 3).pow(2));
        rest = tail;
    }
    drop(victim);
    for part in [OPEN, READ_INTO] {
        expected[part.clone()].copy_from_slice(&arena.0[part]);
    }
    assert!(arena.0 == expected, "closed memory was changed");
});
