//! The reliable connection.

use std::time::Duration;

use fastrand::Rng;
use rankwire_transport_roce::packet::*;
use rankwire_transport_roce::queue::*;

use crate::wire::*;

/// What running one side's work serially gives: its completions, the peer's, and the peer's memory.
struct Oracle {
    requested: Vec<Done>,
    received: Vec<Done>,
    memory: Vec<u8>,
}

/// Reads keep to the half of the region that nothing changes, since later work may overtake them.
fn post_random_work(wire: &mut Wire, side: usize, rng: &mut Rng) -> Oracle {
    let region = wire.memories[1 - side].region(START.key).unwrap();
    rng.fill(region);
    let mut oracle = Oracle { requested: Vec::new(), received: Vec::new(), memory: region.to_vec() };
    for id in 0..150 {
        let length = [0, 1, 256, 512, rng.usize(..3000)][rng.usize(..5)];
        let (mut data, immediate, offset) = (vec![0; length], rng.bool().then(|| rng.u32(..)), rng.usize(..8) * 8);
        rng.fill(&mut data);
        let word = u64::from_ne_bytes(*oracle.memory[offset..].first_chunk().unwrap());
        let (work, done) = match rng.u8(..5) {
            0 => {
                let source = settings(side).local.number;
                oracle.received.push(Done::Received { data: data.clone(), immediate, source });
                (Work::Send { data: data.clone(), immediate }, Done::Sent(data))
            }
            1 => {
                oracle.memory[offset..][..length].copy_from_slice(&data);
                oracle.received.extend(immediate.map(|immediate| Done::Written { length, immediate }));
                (Work::Write { to: at(offset), data: data.clone(), immediate }, Done::Sent(data))
            }
            2 => {
                let offset = REGION / 2 + offset;
                (Work::Read { from: at(offset), length }, Done::Read(oracle.memory[offset..][..length].to_vec()))
            }
            3 => {
                let add = rng.u64(..);
                oracle.memory[offset..][..8].copy_from_slice(&word.wrapping_add(add).to_ne_bytes());
                (Work::FetchAdd { at: at(offset), add }, Done::Atomic(word))
            }
            _ => {
                let (expected, new) = (word ^ rng.u64(..2), rng.u64(..));
                oracle.memory[offset..][..8].copy_from_slice(&if expected == word { new } else { word }.to_ne_bytes());
                (Work::CompareSwap { at: at(offset), expected, new }, Done::Atomic(word))
            }
        };
        wire.ends[side].post(id, work).unwrap();
        oracle.requested.push(done);
    }
    oracle
}

#[test]
fn every_operation_happens_once_and_in_order_on_a_bad_wire() {
    for seed in 0..24 {
        let (mut wire, mut rng) = (Wire::new(seed), Rng::with_seed(seed));
        (wire.loss, wire.mischief) = [(0, 0), (5, 0), (0, 5), (15, 10)][seed as usize % 4];
        let oracles = [0, 1].map(|side| post_random_work(&mut wire, side, &mut rng));
        while wire.step() {
            assert!(wire.now < Duration::from_secs(300), "stuck with seed {seed}");
            for end in wire.ends.iter_mut().filter(|end| end.receives() < 3).filter(|_| rng.u8(..3) == 0) {
                end.post_receive(0, Vec::new(), 3000).unwrap();
            }
        }
        for side in 0..2 {
            let (received, requested): (Vec<_>, Vec<_>) = (wire.outcomes(side).into_iter().map(Result::unwrap))
                .partition(|done| matches!(done, Done::Received { .. } | Done::Written { .. }));
            assert!(requested == oracles[side].requested, "work, seed {seed}");
            assert!(received == oracles[1 - side].received, "receives, seed {seed}");
            assert!(wire.memories[1 - side].region(START.key).unwrap() == oracles[side].memory, "memory, seed {seed}");
        }
    }
}

#[test]
fn a_dead_peer_is_an_error_within_thirty_seconds() {
    let mut wire = Wire::new(0);
    wire.loss = 100;
    (0..2).for_each(|id| wire.ends[0].post(id, send(b"x")).unwrap());
    wire.run(60);
    assert!((20..25).contains(&wire.now.as_secs()), "{:?}", wire.now);
    assert_eq!(wire.outcomes(0), [Err(Fault::RetriesExceeded), Err(Fault::Flushed)]);
    assert_eq!(wire.ends[0].post(2, send(b"x")), Err(Refused::Failed(Fault::RetriesExceeded)));
}

#[test]
fn a_peer_with_no_receive_is_probed_one_packet_at_a_time_and_not_given_up() {
    let mut wire = Wire::new(0);
    wire.ends[0].post(0, send(&[1; 2560])).unwrap();
    wire.run(40);
    assert!(wire.packets[0] <= 11 + 40_000_000 / 10_240, "{:?}", wire.packets);
    wire.ends[1].post_receive(0, Vec::new(), 2560).unwrap();
    wire.run(1);
    assert_eq!(wire.outcomes(0), [Ok(Done::Sent(vec![1; 2560]))]);
}

#[test]
fn not_ready_retries_can_be_limited() {
    let (mut wire, mut impatient) = (Wire::new(0), settings(0));
    impatient.not_ready_retries = Some(3);
    wire.ends[0] = Reliable::new(impatient);
    wire.ends[0].post(0, send(b"x")).unwrap();
    wire.run(1);
    assert_eq!((wire.outcomes(0), wire.packets[0]), (vec![Err(Fault::NotReady)], 4));
}

#[test]
fn a_request_outside_its_rights_fails_both_ends_and_touches_nothing() {
    let write = |to, length| Work::Write { to, data: vec![1; length], immediate: None };
    let add = |at| Work::FetchAdd { at, add: 1 };
    let cases = [
        (write(Remote { key: 78, ..START }, 1), Access::ALL, Fault::Access),
        (write(at(REGION - 999), 1000), Access::ALL, Fault::Access),
        (write(Remote { address: START.address - 1, ..START }, 2), Access::ALL, Fault::Access),
        (write(Remote { address: u64::MAX, ..START }, 9000), Access::ALL, Fault::Access),
        (write(START, 1), Access { write: false, ..Access::ALL }, Fault::Access),
        (Work::Read { from: START, length: 1 }, Access { read: false, ..Access::ALL }, Fault::Access),
        (Work::Read { from: at(1), length: REGION }, Access::ALL, Fault::Access),
        (add(START), Access { atomic: false, ..Access::ALL }, Fault::Access),
        (add(at(REGION)), Access::ALL, Fault::Access),
        (add(at(4)), Access::ALL, Fault::InvalidRequest),
    ];
    for (work, access, fault) in cases {
        let mut wire = Wire::new(0);
        wire.memories[1] = memory(access);
        wire.ends[0].post(0, work).unwrap();
        wire.run(1);
        assert_eq!((wire.outcomes(0), wire.ends[1].fault()), (vec![Err(fault)], Some(fault)));
        assert!(wire.memories[1].region(START.key).unwrap() == [0; REGION]);
    }
}

#[test]
fn a_message_longer_than_its_receive_is_an_error_at_both_ends() {
    let mut wire = Wire::new(0);
    wire.ends[1].post_receive(0, Vec::new(), 299).unwrap();
    wire.ends[0].post(0, send(&[0; 300])).unwrap();
    wire.run(1);
    assert_eq!([wire.outcomes(0), wire.outcomes(1)], [[Err(Fault::InvalidRequest)], [Err(Fault::TooLong(299))]]);
}

#[test]
fn a_stray_packet_touches_nothing() {
    let Wire { ends: [mut first, mut second], memories: [own, mut memory], now, .. } = Wire::new(0);
    first.post(0, Work::Write { to: START, data: vec![1], immediate: None }).unwrap();
    let genuine = first.transmit(now, &own).unwrap();
    let mut strays = [genuine; 5];
    strays[0].partition = PartitionKey(0x8001);
    strays[1].destination = Qpn::new(19);
    strays[2].psn = genuine.psn.after(1);
    strays[3].psn = genuine.psn.previous();
    strays[4].opcode = Opcode::new(Service::Unreliable, Operation::Write, Position::Only, false).unwrap();
    for stray in strays {
        second.receive(now, &stray, &mut memory);
        assert_eq!(memory.region(START.key).unwrap()[0], 0);
    }
    second.receive(now, &genuine, &mut memory);
    assert_eq!(memory.region(START.key).unwrap()[0], 1);
    assert!(!PartitionKey(1).admits(PartitionKey(1)) && PartitionKey(1).admits(PartitionKey(0x8001)));
}

#[test]
fn the_window_backs_off_on_congestion_and_loss_and_grows_again() {
    let write = || Work::Write { to: START, data: vec![0; REGION], immediate: None };
    let mut wire = Wire::new(0);
    let initial = wire.ends[0].window();
    wire.ends[1].congestion_experienced(wire.now);
    wire.run(1);
    assert_eq!(wire.ends[0].window(), initial / 2);
    wire.loss = 100;
    wire.ends[0].post(0, write()).unwrap();
    wire.run(1);
    assert_eq!(wire.ends[0].window(), 2);
    wire.loss = 0;
    (1..20).for_each(|id| wire.ends[0].post(id, write()).unwrap());
    wire.run(5);
    assert!(wire.ends[0].window() > initial / 2);
}

#[test]
fn reads_wait_for_room_in_the_window_and_slow_down_when_their_responses_are_marked() {
    let Wire { ends: [mut first, mut second], memories: [mut own, mut memory], now, .. } = Wire::new(0);
    let window = first.window();
    (0..8).for_each(|id| first.post(id, Work::Read { from: START, length: window as usize / 2 * 256 }).unwrap());
    let mut requests = 0;
    while let Some(packet) = first.transmit(now, &own) {
        requests += u32::from(second.receive(now, &packet, &mut memory));
    }
    assert_eq!(requests, 2);
    first.receive(now, &second.transmit(now, &memory).unwrap(), &mut own);
    first.congestion_experienced(now);
    assert_eq!(first.window(), window / 2);
}

#[test]
fn a_read_of_a_region_that_is_withdrawn_under_it_fails_at_once() {
    let mut wire = Wire::new(0);
    wire.ends[0].post(0, Work::Read { from: START, length: 1000 }).unwrap();
    wire.step();
    wire.memories[1].deregister(START.key);
    wire.run(1);
    assert_eq!(wire.outcomes(0), [Err(Fault::Access)]);
}

#[test]
fn late_duplicates_of_a_read_and_an_atomic_do_no_harm() {
    let mut wire = Wire::new(0);
    wire.ends[0].post(0, Work::FetchAdd { at: START, add: 1 }).unwrap();
    wire.ends[0].post(1, Work::Read { from: START, length: 8 }).unwrap();
    let mut duplicates = Vec::new();
    while let Some(packet) = wire.ends[0].transmit(wire.now, &wire.memories[0]) {
        duplicates.push((Duration::ZERO, 1, Vec::new()));
        packet.emit(&ENVELOPE, &mut duplicates.last_mut().unwrap().2).unwrap();
    }
    wire.flying = [duplicates.clone(), duplicates.clone()].concat();
    wire.run(1);
    assert_eq!(wire.memories[1].deregister(START.key).unwrap()[..8], 1u64.to_ne_bytes());
    wire.flying = duplicates.into_iter().map(|(_, side, bytes)| (wire.now, side, bytes)).collect();
    wire.run(1);
    assert_eq!(wire.outcomes(0), [Ok(Done::Atomic(0)), Ok(Done::Read(1u64.to_ne_bytes().into()))]);
    assert_eq!(wire.ends.each_ref().map(Reliable::fault), [None; 2]);
}

#[test]
fn a_sender_keeps_within_the_credits_that_it_was_given() {
    let mut wire = Wire::new(0);
    (0..5).for_each(|id| wire.ends[1].post_receive(id, Vec::new(), 1).unwrap());
    wire.ends[0].post(0, send(b"x")).unwrap();
    wire.run(1);
    (1..20).for_each(|id| wire.ends[0].post(id, send(b"x")).unwrap());
    wire.step();
    assert_eq!(wire.packets[0], 5);
}

#[test]
fn a_path_that_has_lost_packets_is_retried_sooner() {
    let (mut wire, mut hasty) = (Wire::new(0), settings(0));
    hasty.lossy_timeout = Some(Duration::from_millis(1));
    wire.ends[0] = Reliable::new(hasty);
    // The first packet of each write never reaches the wire.
    let mut timeout = || {
        wire.ends[0].post(0, Work::Write { to: START, data: vec![0; 1000], immediate: None }).unwrap();
        let start = wire.now;
        wire.ends[0].transmit(start, &wire.memories[0]).unwrap();
        let timeout = wire.ends[0].deadline().unwrap() - start;
        wire.run(1);
        timeout
    };
    assert_eq!([timeout(), timeout()], [hasty.timeout, Duration::from_millis(1)]);
}
