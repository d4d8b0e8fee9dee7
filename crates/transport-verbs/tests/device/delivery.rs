//! Frames between transports that stay alive.

use std::thread;
use std::time::{Duration, Instant};

use rankwire_transport::kit::{self, Recorder};
use rankwire_transport::{PeerId, Transport};

use crate::{FRAMES_TO_CONNECT, assert_says, connected, links, links_with, loss, random_bytes, run, send};

/// All ends begin to send at once, so their greetings and offers cross. Some pairs switch to a connection in the middle of
/// a frame, and with room for one connection at each end, some cannot.
#[test]
fn the_kit_passes_in_datagrams_and_on_connections() {
    let Some(mut links) = links_with::<3>(|config| config.connections = 1) else { return };
    kit::check(&mut links, 1).unwrap();
    assert!(links.iter().all(|link| link.statistics().connections <= 1));
}

#[test]
fn a_peer_that_computes_is_sent_to_and_loses_nothing() {
    const FRAMES: usize = 60;
    let Some([mut receiver, mut senders @ ..]) = links_with::<6>(|config| config.connections = 3) else { return };
    let mut recorder = Recorder::default();
    for sender in &mut senders {
        assert!((0..FRAMES).all(|index| send(sender, &mut recorder, 0, &[index as u8])));
        run(sender, &mut recorder, |sender, _| sender.flush());
    }
    run(&mut receiver, &mut recorder, |link, seen| {
        seen.frames.len() == 5 * FRAMES && link.statistics().connections == 3
    });
    for rank in 1..=5 {
        let frames = recorder.frames.iter().filter(|frame| frame.peer == PeerId(rank));
        assert!(frames.map(|frame| usize::from(frame.payload[0])).eq(0..FRAMES));
    }
    assert_eq!((recorder.lost, receiver.statistics().connections), (vec![], 3));
}

#[test]
fn a_peer_that_is_little_used_gets_no_connection() {
    let Some([mut first, mut second]) = links() else { return };
    let mut recorder = Recorder::default();
    assert!((1..FRAMES_TO_CONNECT).all(|_| send(&mut first, &mut recorder, 1, b"x")));
    run(&mut second, &mut recorder, |_, recorder| recorder.frames.len() == FRAMES_TO_CONNECT - 1);
    assert_eq!([first, second].map(|link| link.statistics().connections), [0, 0]);
}

#[test]
fn what_was_sent_before_closing_arrives_before_the_news_of_it() {
    for links in [links(), connected(|_| {})] {
        let Some([mut first, mut second]) = links else { return };
        let (mut recorder, payload) = (Recorder::default(), random_bytes(2, 3000));
        assert!(send(&mut first, &mut recorder, 1, &payload) && send(&mut first, &mut recorder, 1, b"last"));
        drop(first);
        assert_says(&loss(&mut second, &mut recorder), &["rank 0 on host node0", "closed"]);
        assert!(recorder.frames.iter().map(|frame| &*frame.payload).eq([&*payload, b"last"]));
        assert!(!send(&mut second, &mut recorder, 0, b"late"));
    }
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
