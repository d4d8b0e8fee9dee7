//! The simulated link, judged by the kit; and the kit, judged by a link that is wrong.

use std::time::Duration;

use rankwire_transport::kit::{self, Recorder};
use rankwire_transport::simulated::{Link, Network};
use rankwire_transport::{Capabilities, LinkError, PeerDown, PeerId, Progress, Sink, Source, Transport, Urgency};

#[test]
fn the_simulated_link_passes_the_kit() {
    for seed in 0..3 {
        let network = Network::new(3, seed);
        assert_eq!(kit::check(&mut [0, 1, 2].map(|me| network.link(PeerId(me))), seed), Ok(()));
        assert!(network.is_quiet());
    }
}

#[test]
fn a_killed_peer_is_reported_once_after_its_last_frame() {
    let network = Network::new(2, 1);
    let (mut first, mut second) = (network.link(PeerId(0)), network.link(PeerId(1)));
    first.send(PeerId(1), b"h", &mut &b""[..], Urgency::Now).unwrap();
    network.kill(PeerId(0));
    let mut recorder = Recorder::default();
    for _ in 0..50 {
        second.poll(None, &mut recorder);
        assert!(recorder.lost.len() <= recorder.frames.len());
    }
    assert_eq!((recorder.frames.len(), recorder.lost.len()), (1, 1));
    assert_eq!(second.send(PeerId(0), b"h", &mut &b""[..], Urgency::Now), Err(PeerDown));
}

struct DropsHeaderBytes(Link);

impl Transport for DropsHeaderBytes {
    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }
    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        self.0.add_peer(peer, address)
    }
    fn send(
        &mut self,
        to: PeerId,
        head: &[u8],
        body: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown> {
        self.0.send(to, &head[..head.len().min(40)], body, urgency)
    }
    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        self.0.resume(peer, payload)
    }
    fn flush(&mut self) -> bool {
        self.0.flush()
    }
    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        self.0.poll(awaited, sink)
    }
    fn sleep(&mut self, limit: Duration) {
        self.0.sleep(limit)
    }
}

#[test]
fn the_kit_catches_a_link_that_changes_frames() {
    let network = Network::new(2, 0);
    let failure = kit::check(&mut [0, 1].map(|me| DropsHeaderBytes(network.link(PeerId(me)))), 0).unwrap_err();
    assert!(failure.0.contains("were changed"), "{failure}");
}
