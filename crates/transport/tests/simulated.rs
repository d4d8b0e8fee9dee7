//! The simulated link, judged by the kit; and the kit, judged by a stray frame.

use rankwire_transport::kit::{self, Recorder};
use rankwire_transport::simulated::Network;
use rankwire_transport::{PeerDown, PeerId, Transport, Urgency};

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

#[test]
fn the_kit_catches_a_frame_that_it_did_not_send() {
    let network = Network::new(2, 0);
    let mut links = [0, 1].map(|me| network.link(PeerId(me)));
    links[0].send(PeerId(1), b"stray", &mut &b""[..], Urgency::Now).unwrap();
    let failure = kit::check(&mut links, 0).unwrap_err();
    assert!(failure.0.contains("were changed"), "{failure}");
}

#[test]
fn a_note_is_delayed_but_no_later_frame_overtakes_it() {
    let was_delayed = |&seed: &u64| {
        let network = Network::new(3, seed).with_slots(2);
        let [mut writer, mut reader, mut far] = [0, 1, 2].map(|me| network.link(PeerId(me)));
        assert!(!far.slots().unwrap().reaches(PeerId(0)));
        writer.slots().unwrap().publish_bytes(5, 1, b"note", &[PeerId(1)]);
        writer.send(PeerId(1), b"h", &mut &b""[..], Urgency::Now).unwrap();
        let is_late = reader.slots().unwrap().read(PeerId(0), 5, 1).is_none();
        while !reader.poll(None, &mut Recorder::default()) {}
        let slots = reader.slots().unwrap();
        assert_eq!([1, 2].map(|stamp| slots.read(PeerId(0), 5, stamp)), [Some(&b"note"[..]), None]);
        is_late
    };
    assert!((0..50).filter(was_delayed).count() > 10);
}
