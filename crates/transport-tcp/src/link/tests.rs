//! Races that loopback is too quick to produce, so they are staged from inside.

use std::io::Write;
use std::net::TcpStream;

use rankwire_transport::kit::{self, Recorder};
use rankwire_transport::{Progress, Transport, Urgency};
use zerocopy::IntoBytes;

use super::*;
use crate::{Config, TcpTransport};

fn pair() -> [TcpTransport; 2] {
    let mut links = [0, 1].map(|rank| TcpTransport::listen(Config::new(PeerId(rank), [1; 32], 1)).unwrap());
    for (me, peer) in [(0, 1), (1, 0)] {
        let address = links[peer].address();
        links[me].add_peer(PeerId(peer as u32), &address).unwrap();
    }
    links
}

/// Two ranks that have each dialed before seeing the other's connection.
fn crossed() -> [TcpTransport; 2] {
    let mut links = pair();
    links[0].peers.connect(PeerId(1));
    links[1].peers.connect(PeerId(0));
    assert!(links.iter_mut().all(|link| link.peers.links().all(|link| link.is_unanswered())));
    links
}

fn send(link: &mut TcpTransport, to: usize, byte: u8) {
    assert_eq!(link.send(PeerId(to as u32), &[byte], &mut &b""[..], Urgency::Now), Ok(Progress::Sent));
}

fn poll_until(link: &mut TcpTransport, done: impl Fn(&Recorder) -> bool) -> Vec<u8> {
    let mut recorder = Recorder::default();
    for _ in 0..10_000 {
        link.poll(None, &mut recorder);
        if done(&recorder) {
            return recorder.frames.iter().map(|frame| frame.header[0]).collect();
        }
        link.sleep(std::time::Duration::from_millis(5));
    }
    panic!("stuck with {recorder:?}");
}

#[test]
fn crossed_connections_end_as_one() {
    let mut links = crossed();
    for round in 0..4 {
        send(&mut links[0], 1, round);
        send(&mut links[1], 0, round);
        links.iter_mut().for_each(|link| assert_eq!(poll_until(link, |seen| !seen.frames.is_empty()), [round]));
    }
    let has_one_socket = |link: &Link| Arc::ptr_eq(&link.input, &link.outbox.lock().socket);
    assert_eq!(links.each_mut().map(|link| link.peers.links().filter(|link| has_one_socket(link)).count()), [1, 1]);
}

#[test]
fn crossed_connections_keep_order() {
    (0..6).for_each(|seed| kit::check(&mut crossed(), seed).unwrap());
}

#[test]
fn a_crossed_peer_that_leaves_is_heard_out() {
    for (leaver, stayer) in [(0, 1), (1, 0)] {
        let mut links = Vec::from(crossed());
        send(&mut links[leaver], stayer, 7);
        send(&mut links[stayer], leaver, 8);
        links.remove(leaver);
        assert_eq!(poll_until(&mut links[0], |seen| !seen.lost.is_empty()), [7]);
    }
}

#[test]
fn a_greeting_is_good_once_and_at_one_listener() {
    let ([mut listener, dialer], [elsewhere, _]) = (pair(), pair());
    let socket = listener.local_addr();
    let call = |meant_for: Address, byte| {
        let mut stream = TcpStream::connect(socket).unwrap();
        let greeting = dialer.peers.credentials.greet(&meant_for, PeerId(1));
        stream.write_all(&[greeting.as_bytes(), &[1, 0, 0, 0, 0, byte]].concat()).unwrap();
        stream
    };
    let own = listener.peers.credentials.own;
    let mut renewed = own;
    renewed.header.nonce = elsewhere.peers.credentials.own.header.nonce;
    drop([call(renewed, 1), call(own, 2), call(own, 3)]);
    assert_eq!(poll_until(&mut listener, |seen| !seen.lost.is_empty()), [2]);
}
