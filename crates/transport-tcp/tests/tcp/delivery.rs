//! Frames arrive whole, in order, and with no further help from their sender.

use std::net::{Ipv6Addr, TcpListener};
use std::thread;

use rankwire_transport::{PeerDown, kit};

use super::*;

#[test]
fn it_passes_the_kit_with_few_peers_and_with_many() {
    (0..4).for_each(|seed| kit::check(&mut job::<2>(), seed).unwrap());
    kit::check(&mut job::<5>(), 9).unwrap();
}

#[test]
fn it_passes_the_kit_over_ipv6() {
    if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_err() {
        assert!(std::env::var_os("CI").is_none(), "this host has no IPv6 loopback");
        return eprintln!("skipped: this host has no IPv6 loopback");
    }
    let mut links = job_on::<2>(Some(Ipv6Addr::LOCALHOST.into()));
    assert!(links[0].local_addr().is_ipv6());
    kit::check(&mut links, 5).unwrap();
}

#[test]
fn a_burst_arrives_though_its_sender_makes_no_more_calls() {
    let [mut sender, mut receiver] = job();
    // The pauses take the flusher from ticking to parked.
    for pause in [0, 3, 40] {
        thread::sleep(Duration::from_millis(pause));
        let burst: Vec<_> = (0..100).map(|n| vec![n; 8]).collect();
        burst.iter().for_each(|payload| send(&mut sender, 1, payload, Urgency::Soon));
        assert_eq!(receive(&mut receiver, 100), burst);
    }
}

#[test]
fn no_peer_starves_behind_the_awaited_one() {
    let [mut receiver, mut busy, mut quiet] = job();
    send(&mut quiet, 0, b"once", Urgency::Now);
    let (mut recorder, start) = (Recorder::default(), Instant::now());
    while !recorder.frames.iter().any(|frame| frame.peer == PeerId(2)) {
        (0..3).for_each(|_| send(&mut busy, 0, b"again", Urgency::Now));
        receiver.poll(Some(PeerId(1)), &mut recorder);
        assert!(start.elapsed() < PATIENCE);
    }
}

#[test]
fn sleep_ends_when_a_frame_that_did_not_fit_has_room() {
    let [mut sender, mut receiver] = job();
    let large: Vec<u8> = (0..32 << 20).map(|n: u32| (n % 251) as u8).collect();
    let mut rest = &large[..];
    assert_eq!(sender.send(PeerId(1), b"head", &mut rest, Urgency::Now), Ok(Progress::Partial));
    let receiving = thread::spawn(move || receive(&mut receiver, 1));
    let start = Instant::now();
    while sender.resume(PeerId(1), &mut rest) == Ok(Progress::Partial) {
        sender.sleep(PATIENCE);
        assert!(start.elapsed() < PATIENCE);
    }
    assert!(receiving.join().unwrap() == [large]);
}

#[test]
fn dropping_loses_nothing_even_if_the_peer_still_writes() {
    let [mut sender, mut receiver] = job();
    let mut sent = 0;
    while sender.send(PeerId(1), b"head", &mut &[sent as u8; 1000][..], Urgency::Soon) == Ok(Progress::Sent) {
        sent += 1;
    }
    let dropping = thread::spawn(move || drop(sender));
    send(&mut receiver, 0, b"never read", Urgency::Now);
    let arrived = payloads(until_down(&mut receiver));
    assert!(arrived.into_iter().eq((0..sent).map(|n| vec![n as u8; 1000])));
    dropping.join().unwrap();
}

#[test]
fn a_peer_that_left_before_it_was_accepted_is_heard_out_then_down_once() {
    let [mut sender, mut receiver] = job();
    (0..3).for_each(|n| send(&mut sender, 1, &[n], Urgency::Soon));
    drop(sender);
    let mut recorder = until_down(&mut receiver);
    assert_eq!(receiver.send(PeerId(0), b"head", &mut &b""[..], Urgency::Now), Err(PeerDown));
    receiver.poll(Some(PeerId(0)), &mut recorder);
    assert_eq!(recorder.lost.len(), 1);
    assert_eq!(payloads(recorder), [[0], [1], [2]]);
}

#[test]
fn a_peer_without_an_address_is_down_with_the_reason() {
    let mut link = listen(0, None);
    assert_eq!(link.send(PeerId(3), b"head", &mut &b""[..], Urgency::Now), Err(PeerDown));
    assert_eq!(until_down(&mut link).lost[0].1.0, "no TCP connection to rank 3: its address was never given");
}

#[test]
fn bad_addresses_are_refused_with_the_values_at_fault() {
    let mut link = listen(0, None);
    let mut refusal = |peer, address: &[u8]| link.add_peer(PeerId(peer), address).unwrap_err().0;
    let newer = TcpTransport::listen(Config::new(PeerId(1), SECRET, 9)).unwrap().address();
    assert!(refusal(1, &newer).contains("protocol version 9 and this process version 1"));
    assert!(refusal(1, &newer[..5]).contains("protocol version 9"));
    assert!(refusal(1, b"").contains("0 bytes"));
    assert!(refusal(1, &listen(2, None).address()).contains("belongs to rank 2"));

    let mut config = Config::new(PeerId(0), SECRET, 1);
    config.addresses = vec![[0; 4].into()];
    assert!(TcpTransport::listen(config).err().unwrap().0.contains("0.0.0.0: peers cannot dial that"));
}
