//! The transport, on real sockets.

use std::net::{Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use rankwire_transport::kit::{self, Recorder};
use rankwire_transport::{PeerDown, PeerId, Progress, Transport, Urgency};
use rankwire_transport_roce::packet::{Envelope, Packet, Service};
use rankwire_transport_roce::queue::Mtu;
use rankwire_transport_roce::{Config, RoceTransport};

pub const SECRET: [u8; 32] = [7; 32];

pub fn listen(rank: u32) -> RoceTransport {
    RoceTransport::listen(Config::new(PeerId(rank), SECRET, 1)).unwrap()
}

pub fn join<const N: usize>(mut links: [RoceTransport; N]) -> [RoceTransport; N] {
    let addresses = links.each_ref().map(RoceTransport::address);
    for (me, link) in links.iter_mut().enumerate() {
        (0..N)
            .filter(|&peer| peer != me)
            .for_each(|peer| link.add_peer(PeerId(peer as u32), &addresses[peer]).unwrap());
    }
    links
}

pub fn send(link: &mut RoceTransport, peer: u32, mut payload: &[u8], urgency: Urgency) -> Result<Progress, PeerDown> {
    link.send(PeerId(peer), b"head", &mut payload, urgency)
}

pub fn poll_until(link: &mut RoceTransport, is_done: impl Fn(&Recorder) -> bool) -> Recorder {
    let mut recorder = Recorder::default();
    for _ in 0..20_000 {
        if !link.poll(None, &mut recorder) {
            link.sleep(Duration::from_millis(2));
        }
        if is_done(&recorder) {
            return recorder;
        }
    }
    panic!("only {} frames arrived, and {:?}", recorder.frames.len(), recorder.lost);
}

#[test]
fn the_kit_passes() {
    assert_eq!(kit::check(&mut join([0, 1, 2].map(listen)), 1), Ok(()));
}

#[test]
fn the_kit_passes_between_different_mtus() {
    let mut config = Config::new(PeerId(1), SECRET, 1);
    config.mtu = Mtu::new(512);
    assert_eq!(kit::check(&mut join([listen(0), RoceTransport::listen(config).unwrap()]), 2), Ok(()));
}

#[test]
fn a_gathered_frame_leaves_with_no_further_call() {
    let [mut first, mut second] = join([0, 1].map(listen));
    for payload in [b"x", b"y"] {
        assert_eq!(send(&mut first, 1, payload, Urgency::Soon), Ok(Progress::Sent));
    }
    assert_eq!(poll_until(&mut second, |seen| seen.frames.len() == 2).frames[1].payload, b"y");
}

#[test]
fn a_computing_peer_acknowledges_and_keeps_frames_that_outlive_their_sender() {
    let [mut first, mut second] = join([0, 1].map(listen));
    assert_eq!(send(&mut first, 1, &[5; 1 << 20], Urgency::Now), Ok(Progress::Sent));
    std::thread::spawn(move || drop(first)).join().unwrap();
    assert!(poll_until(&mut second, |seen| !seen.frames.is_empty()).frames[0].payload == [5; 1 << 20]);
}

#[test]
fn a_peer_that_does_not_poll_holds_the_sender_back_and_loses_nothing() {
    let [mut first, mut second] = join([0, 1].map(listen));
    let (mut sent, mut refusals) = (0, 0);
    while refusals < 50 {
        if send(&mut first, 1, &[sent as u8; 50_000], Urgency::Now) == Ok(Progress::Sent) {
            sent += 1;
        } else {
            refusals += 1;
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(sent < 200, "more than 10 MB are waiting");
    }
    let seen = poll_until(&mut second, |seen| seen.frames.len() == sent);
    assert!(seen.frames.iter().enumerate().all(|(index, frame)| frame.payload == [index as u8; 50_000]));
}

#[test]
fn a_peer_that_ended_is_reported_even_to_a_process_that_only_waits() {
    let [mut first, mut second] = join([0, 1].map(listen));
    assert_eq!(send(&mut second, 0, b"x", Urgency::Now), Ok(Progress::Sent));
    drop(second);
    let seen = poll_until(&mut first, |seen| !seen.lost.is_empty());
    assert_eq!((seen.frames.len(), seen.lost.len()), (1, 1));
    assert!(seen.lost[0].1.0.contains("rank 1 at 127.0.0.1"), "{:?}", seen.lost);
    assert_eq!(send(&mut first, 1, b"x", Urgency::Now), Err(PeerDown));
    assert!(first.flush());
}

#[test]
fn a_stranger_is_not_heard() {
    let [mut first, mut second] = [0, 1].map(listen);
    let (stranger, mut rng) = (UdpSocket::bind("127.0.0.1:0").unwrap(), fastrand::Rng::with_seed(3));
    let (SocketAddr::V4(source), SocketAddr::V4(destination)) = (stranger.local_addr().unwrap(), second.local_addr())
    else {
        panic!("both are IPv4")
    };
    // Addresses are public, so a stranger can claim one. It cannot make the proof that follows.
    let claim = [first.address(), vec![0; 16]].concat();
    for opcode in [0x64, 0x04, 0x0a] {
        let opcode = rankwire_transport_roce::packet::Opcode::from_byte(opcode).unwrap();
        let settings = crate::wire::settings(0);
        let mut packet = Packet::new(opcode, settings.partition, settings.remote.number, settings.local.first);
        packet.payload = if opcode.service() == Service::Datagram { &claim } else { b"x" };
        let mut bytes = Vec::new();
        packet.emit(&Envelope { source, destination, identification: 0 }, &mut bytes).unwrap();
        stranger.send_to(&bytes, destination).unwrap();
        rng.fill(&mut bytes);
        stranger.send_to(&bytes[..rng.usize(..bytes.len())], destination).unwrap();
    }
    assert!(!second.poll(None, &mut Recorder::default()));
    assert_eq!(send(&mut second, 0, b"x", Urgency::Now), Err(PeerDown));

    first.add_peer(PeerId(1), &second.address()).unwrap();
    assert_eq!(send(&mut first, 1, b"genuine", Urgency::Now), Ok(Progress::Sent));
    assert_eq!(poll_until(&mut second, |seen| !seen.frames.is_empty()).frames[0].payload, b"genuine");
}

#[test]
fn a_port_is_taken_from_the_range_or_the_range_is_named() {
    let within = |ports| {
        let mut config = Config::new(PeerId(0), SECRET, 1);
        config.ports = Some(ports);
        RoceTransport::listen(config)
    };
    let first = within(20_000..=29_999).unwrap();
    let taken = first.local_addr().port();
    assert!((20_000..=29_999).contains(&taken));
    assert!((taken + 1..=29_999).contains(&within(taken..=29_999).unwrap().local_addr().port()));
    assert!(within(taken..=taken).is_err_and(|error| error.0.contains(&format!("{taken} to {taken} are all in use"))));
}

#[test]
fn a_wrong_address_is_refused_with_the_reason() {
    let address = |secret, version| RoceTransport::listen(Config::new(PeerId(1), secret, version)).unwrap().address();
    let cases = [
        (address([8; 32], 1), "another job's secret"),
        (address(SECRET, 2), "protocol version 2"),
        (listen(2).address(), "belongs to rank 2"),
        (vec![1], "1 bytes"),
    ];
    for (address, reason) in cases {
        let error = listen(0).add_peer(PeerId(1), &address).unwrap_err();
        assert!(error.0.contains(reason), "{error}");
    }
    let mut config = Config::new(PeerId(0), SECRET, 1);
    config.patience = Duration::ZERO;
    assert!(RoceTransport::listen(config.clone()).is_err_and(|error| error.0.contains("patience")));
    config.bind = Some(Ipv6Addr::LOCALHOST.into());
    assert!(RoceTransport::listen(config).is_err_and(|error| error.0.contains("IPv6")));
}
