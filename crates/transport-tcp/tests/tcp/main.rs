//! The TCP transport, driven through its public interface on loopback.

mod delivery;
mod descriptors;
mod staging;
mod strangers;

use std::net::IpAddr;
use std::time::{Duration, Instant};

use rankwire_transport::kit::Recorder;
use rankwire_transport::{PeerId, Progress, Transport, Urgency};
use rankwire_transport_tcp::{Config, TcpTransport};

const SECRET: [u8; 32] = *b"thirty-two bytes that stay here.";

/// Only ends a test that would hang.
const PATIENCE: Duration = Duration::from_secs(60);

fn listen(rank: u32, bind: Option<IpAddr>) -> TcpTransport {
    let mut config = Config::new(PeerId(rank), SECRET, 1);
    config.addresses.extend(bind);
    TcpTransport::listen(config).unwrap()
}

fn job_on<const N: usize>(bind: Option<IpAddr>) -> [TcpTransport; N] {
    let mut links: [_; N] = std::array::from_fn(|rank| listen(rank as u32, bind));
    let addresses = links.each_ref().map(TcpTransport::address);
    for (me, link) in links.iter_mut().enumerate() {
        for peer in (0..N).filter(|&peer| peer != me) {
            link.add_peer(PeerId(peer as u32), &addresses[peer]).unwrap();
        }
    }
    links
}

fn job<const N: usize>() -> [TcpTransport; N] {
    job_on(None)
}

fn send(link: &mut TcpTransport, to: u32, mut payload: &[u8], urgency: Urgency) {
    assert_eq!(link.send(PeerId(to), b"head", &mut payload, urgency), Ok(Progress::Sent));
}

/// Polls and sleeps until `done`. A missed wake-up fails it.
fn poll_until(link: &mut TcpTransport, done: impl Fn(&Recorder) -> bool) -> Recorder {
    let (mut recorder, start) = (Recorder::default(), Instant::now());
    loop {
        let arrived = link.poll(None, &mut recorder);
        if done(&recorder) {
            return recorder;
        }
        if !arrived {
            link.sleep(PATIENCE);
        }
        assert!(start.elapsed() < PATIENCE, "stuck after {} frames, with {:?}", recorder.frames.len(), recorder.lost);
    }
}

fn payloads(recorder: Recorder) -> Vec<Vec<u8>> {
    recorder.frames.into_iter().map(|frame| frame.payload).collect()
}

fn receive(link: &mut TcpTransport, count: usize) -> Vec<Vec<u8>> {
    payloads(poll_until(link, |recorder| recorder.frames.len() >= count))
}

fn until_down(link: &mut TcpTransport) -> Recorder {
    poll_until(link, |recorder| !recorder.lost.is_empty())
}
