//! The wire format.

use std::net::SocketAddrV4;
use std::time::Duration;

use fastrand::Rng;
use rankwire_transport_roce::packet::*;

use crate::wire::ENVELOPE;

#[test]
fn a_congestion_notice_matches_one_from_an_adapter() {
    let mut captured = vec![0x81, 0, 0xff, 0xff, 0x40, 0, 0x01, 0x18];
    captured.extend([0; 20].iter().chain(&[0x82, 0xfd, 0x00, 0x2a]));
    let source = SocketAddrV4::new([10, 0, 17, 1].into(), 0);
    let destination = SocketAddrV4::new([10, 0, 18, 1].into(), PORT);
    let guess = Envelope { source, destination, identification: 0 };
    assert_eq!(guess.identify(&captured), Ok(0x718c));
    let mut emitted = Vec::new();
    let packet = Packet::parse(&captured, &guess).unwrap();
    packet.emit(&Envelope { identification: 0x718c, ..guess }, &mut emitted).unwrap();
    assert_eq!(emitted, captured);
}

#[test]
fn a_write_has_its_headers_in_order_and_is_padded() {
    let opcode = Opcode::new(Service::Reliable, Operation::Write, Position::Only, true).unwrap();
    let mut packet = Packet::new(opcode, PartitionKey(0x8001), Qpn::new(0x020304), Psn::new(0x050607));
    packet.reth = Reth { address: 8.into(), key: 9.into(), length: 1.into() };
    (packet.ack_request, packet.immediate, packet.payload) = (true, 10.into(), b"x");
    let mut bytes = Vec::new();
    packet.emit(&ENVELOPE, &mut bytes).unwrap();
    assert_eq!(bytes[..12], [0x0b, 0x30, 0x80, 1, 0, 2, 3, 4, 0x80, 5, 6, 7]);
    assert_eq!(bytes[12..36], [0, 0, 0, 0, 0, 0, 0, 8, 0, 0, 0, 9, 0, 0, 0, 1, 0, 0, 0, 10, b'x', 0, 0, 0]);
    assert_eq!((bytes.len(), packet.wire_length()), (40, 40));
    for bit in (0..320).filter(|bit| bit / 8 != 4) {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(Packet::parse(&damaged, &ENVELOPE), Err(Malformed::Crc));
    }
}

/// Appends the CRC as the specification describes it, so that random bytes get past that check.
fn seal(bytes: &mut Vec<u8>, identification: u16) {
    let length = |headers: usize| ((bytes.len() + 4 + headers) as u16).to_be_bytes();
    let (id, port) = (identification.to_be_bytes(), PORT.to_be_bytes());
    let ip = [&[0x45, 0xff][..], &length(28), &id, &[0x40, 0, 0xff, 17, 0xff, 0xff, 127, 0, 0, 1, 127, 0, 0, 1]];
    let mut covered = [&[0xff; 8][..], &ip.concat(), &port, &port, &length(8), &[0xff; 2], bytes].concat();
    if let Some(marks) = covered.get_mut(40) {
        *marks = 0xff;
    }
    bytes.extend(crc32fast::hash(&covered).to_le_bytes());
}

#[test]
fn any_bytes_are_refused_or_survive_a_round_trip() {
    let (mut rng, mut opcodes) = (Rng::with_seed(1), std::collections::BTreeSet::new());
    for round in 0..40_000 {
        let length = if round % 1000 == 0 { rng.usize(..70_000) } else { rng.usize(..12) * 4 + round % 7 / 6 };
        let (mut bytes, identification) = (vec![0; length], rng.u16(..));
        rng.fill(&mut bytes);
        _ = Packet::parse(&bytes, &ENVELOPE);
        if length > 1 && round % 4 != 0 {
            (bytes[0], bytes[1]) = (rng.u8(..0x82), bytes[1] & if rng.bool() { 0xf0 } else { 0 });
        }
        seal(&mut bytes, identification);
        assert_eq!(ENVELOPE.identify(&bytes).ok(), (12..=65_503).contains(&length).then_some(identification));
        if let Ok(packet) = Packet::parse(&bytes, &ENVELOPE) {
            let mut again = Vec::new();
            packet.emit(&ENVELOPE, &mut again).unwrap();
            assert_eq!((Packet::parse(&again, &ENVELOPE), again.len()), (Ok(packet), bytes.len()));
            opcodes.insert(packet.opcode.byte());
        }
    }
    assert_eq!(opcodes.len(), 21 + 12 + 2 + 1);
}

#[test]
fn sequence_numbers_wrap() {
    let last = Psn::new(0xff_ffff);
    assert_eq!((last.after(3), Psn::new(0).previous()), (Psn::new(2), last));
    assert_eq!((Psn::new(2).since(last), last.since(Psn::new(2))), (3, -3));
}

#[test]
fn credits_round_down_and_waits_round_up() {
    let said = |syndrome| Aeth::new(syndrome, 0).syndrome();
    for (asked, credits) in [(0, 0), (1, 1), (2, 2), (3, 3), (5, 4), (7, 6), (100, 96), (1 << 20, 32_768)] {
        assert_eq!(said(Syndrome::Ack(Some(asked))), Syndrome::Ack(Some(credits)));
    }
    let wait = |micros| Syndrome::NotReady(Duration::from_micros(micros));
    for (asked, micros) in [(0, 10), (50, 60), (1000, 1280), (400_000, 491_520), (500_000, 655_360)] {
        assert_eq!(said(wait(asked)), wait(micros));
    }
}
