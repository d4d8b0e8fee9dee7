//! Only holders of the secret get in.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

fn connect(link: &TcpTransport) -> TcpStream {
    TcpStream::connect(link.local_addr()).unwrap()
}

/// A rank 1 that has ended, its address, and a plain listener that has taken its port.
fn squatter() -> (Vec<u8>, TcpListener) {
    let attempt = |_| {
        let link = listen(1, None);
        let (address, socket) = (link.address(), link.local_addr());
        drop(link);
        Some((address, TcpListener::bind(socket).ok()?))
    };
    (0..100).find_map(attempt).unwrap()
}

#[test]
fn another_secret_is_turned_away() {
    let [mut member, mut friend] = job();
    let mut outsider = TcpTransport::listen(Config::new(PeerId(1), [0; 32], 1)).unwrap();
    outsider.add_peer(PeerId(0), &member.address()).unwrap();
    send(&mut outsider, 0, b"false", Urgency::Now);
    send(&mut friend, 0, b"true", Urgency::Now);
    assert_eq!(receive(&mut member, 1), [b"true"]);
    assert!(until_down(&mut outsider).lost[0].1.0.contains("another secret"));
}

#[test]
fn garbage_and_silence_do_not_disturb_the_job() {
    let [mut member, mut friend] = job();
    let mut recorder = Recorder::default();
    let stranger = |n: usize| {
        let mut stream = connect(&member);
        stream.write_all(&vec![n as u8; [0, 1, 35, 36, 500][n % 5]]).unwrap();
        member.poll(None, &mut recorder);
        stream
    };
    let _strangers: Vec<_> = (0..300).map(stranger).collect();
    send(&mut friend, 0, b"through", Urgency::Now);
    assert_eq!(receive(&mut member, 1), [b"through"]);
    assert!(recorder.frames.is_empty() && recorder.lost.is_empty());
}

#[test]
fn a_stranger_on_a_peers_port_learns_no_secret_and_is_not_believed() {
    let (address, squatter) = squatter();
    let mut link = listen(0, None);
    link.add_peer(PeerId(1), &address).unwrap();
    send(&mut link, 1, b"payload", Urgency::Now);
    let (mut stream, _) = squatter.accept().unwrap();
    let mut heard = [0; 52];
    stream.read_exact(&mut heard).unwrap();
    assert!(heard.ends_with(b"headpayload"));
    assert!(![&heard[..], &link.address()].concat().windows(8).any(|window| window == &SECRET[..8]));

    stream.write_all(&heard).unwrap();
    let recorder = until_down(&mut link);
    assert!(recorder.frames.is_empty() && recorder.lost[0].1.0.contains("does not hold the job's secret"));
}
