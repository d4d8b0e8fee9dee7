//! Short packets that are written into the receiver's memory.

use std::thread;
use std::time::Duration;

use rankwire_transport::Transport;
use rankwire_transport::kit::{self, Recorder};
use rankwire_transport_verbs::{Config, VerbsTransport};

use crate::{assert_says, connected, links_with, loss, random_bytes, run, send};

/// Enough to earn a connection and then a ring.
const FRAMES_TO_EARN: usize = 120;

/// However slow the machine is.
fn always_write(config: &mut Config) {
    config.ring_pause = Duration::MAX;
}

/// Sends short frames one at a time, and says whether any was written into a ring.
fn earn_ring(sender: &mut VerbsTransport, receiver: &mut VerbsTransport, rank: u32) -> bool {
    let (mut recorder, before) = (Recorder::default(), sender.statistics().ring_packets);
    for count in 1..=FRAMES_TO_EARN {
        assert!(send(sender, &mut recorder, rank, b"short"));
        run(receiver, &mut recorder, |_, recorder| recorder.frames.len() == count);
        receiver.poll(None, &mut recorder);
        sender.poll(None, &mut recorder);
    }
    sender.statistics().ring_packets > before
}

#[test]
fn the_kit_passes_with_rings() {
    let Some([mut first, mut second]) = connected(always_write) else { return };
    assert!(earn_ring(&mut first, &mut second, 1) && earn_ring(&mut second, &mut first, 0));
    kit::check(&mut [first, second], 1).unwrap();
}

/// The receiver sleeps whenever it has nothing, and the last frames are in its ring when the sender closes.
#[test]
fn written_and_sent_packets_keep_their_order_up_to_the_end() {
    let Some([mut sender, mut receiver]) = connected(always_write) else { return };
    assert!(earn_ring(&mut sender, &mut receiver, 1));
    let (mut random, mut recorder) = (fastrand::Rng::with_seed(1), Recorder::default());
    let lengths = (0..600).map(|index| if index < 590 && random.bool() { random.usize(..500) } else { index % 20 });
    let payloads: Vec<_> = lengths.zip(0..).map(|(length, seed)| random_bytes(seed, length)).collect();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut sender = sender;
            assert!(payloads.iter().all(|payload| send(&mut sender, &mut Recorder::default(), 1, payload)));
            assert!((300..600).contains(&sender.statistics().ring_packets), "{:?}", sender.statistics());
        });
        assert_says(&loss(&mut receiver, &mut recorder), &["closed"]);
    });
    assert!(recorder.frames.iter().map(|frame| &frame.payload).eq(&payloads));
}

#[test]
fn rings_are_bounded_and_unused_after_a_pause() {
    let set = |config: &mut Config| {
        config.rings = 1;
        config.ring_pause = if config.host == "node3" { Duration::ZERO } else { Duration::MAX };
    };
    let Some([mut receiver, mut first, mut second, mut pausing]) = links_with(set) else { return };
    assert!(earn_ring(&mut first, &mut receiver, 0) && !earn_ring(&mut second, &mut receiver, 0));
    assert!(!earn_ring(&mut pausing, &mut first, 1));
}
