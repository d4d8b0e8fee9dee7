//! Frames between transports that stay alive.

use std::thread;
use std::time::{Duration, Instant};

use rankwire_transport::kit::{self, Recorder};
use rankwire_transport::{PeerId, Transport};

use crate::{assert_says, links, loss, random_bytes, run, send};

/// All ends begin to send at once, so their greetings cross.
#[test]
fn the_kit_passes() {
    let Some(mut links) = links::<3>() else { return };
    kit::check(&mut links, 1).unwrap();
}

/// Together they send more than the shared receive queue holds.
#[test]
fn a_peer_that_computes_is_connected_to_and_loses_nothing() {
    const FRAMES: usize = 60;
    let Some([mut receiver, mut senders @ ..]) = links::<6>() else { return };
    let mut recorder = Recorder::default();
    for sender in &mut senders {
        assert!((0..FRAMES).all(|index| send(sender, &mut recorder, 0, &[index as u8])));
    }
    assert!(!senders.iter_mut().all(|sender| sender.flush()), "a frame with no buffer needs its sender");
    run(&mut receiver, &mut recorder, |_, recorder| recorder.frames.len() == 5 * FRAMES);
    for (rank, sender) in (1..).zip(&mut senders) {
        let frames = recorder.frames.iter().filter(|frame| frame.peer == PeerId(rank));
        assert!(frames.map(|frame| usize::from(frame.payload[0])).eq(0..FRAMES));
        run(sender, &mut recorder, |sender, _| sender.flush());
    }
    assert_eq!(recorder.lost, []);
}

#[test]
fn what_was_sent_before_closing_arrives_before_the_news_of_it() {
    let Some([mut first, mut second]) = links() else { return };
    let (mut recorder, payload) = (Recorder::default(), random_bytes(2, 3000));
    assert!(send(&mut first, &mut recorder, 1, &payload) && send(&mut first, &mut recorder, 1, b"last"));
    drop(first);
    assert_says(&loss(&mut second, &mut recorder), &["rank 0 on host node0", "closed"]);
    assert!(recorder.frames.iter().map(|frame| &*frame.payload).eq([&*payload, b"last"]));
    assert!(!send(&mut second, &mut recorder, 0, b"late"));
}

#[test]
fn a_sleeper_blocks_until_a_frame_comes() {
    let Some([mut first, mut second]) = links() else { return };
    let mut recorder = Recorder::default();
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_secs(1));
            assert!(send(&mut first, &mut Recorder::default(), 1, b"wake"));
        });
        let (mut sleeps, start) = (0, Instant::now());
        while recorder.frames.is_empty() {
            second.sleep(Duration::MAX);
            second.poll(None, &mut recorder);
            sleeps += 1;
            assert!(sleeps < 20 && start.elapsed() < crate::HANG, "it woke {sleeps} times");
        }
    });
}
