//! Long frames, whose pages the kernel shares with the sender until they have been read.

use super::*;
use crate::descriptors::alone;

/// Sends frames of `length`, each of its own byte, until one does not go whole. Gives those that did.
fn fill(link: &mut TcpTransport, to: u32, length: usize) -> Vec<Vec<u8>> {
    let frames = (1..=255).map(|byte| vec![byte; length]);
    frames
        .take_while(|frame| link.send(PeerId(to), b"head", &mut &frame[..], Urgency::Now) == Ok(Progress::Sent))
        .collect()
}

#[test]
fn what_a_slow_reader_has_yet_to_read_is_not_overwritten_by_frames_for_others() {
    let [mut sender, mut slow, mut quick] = job();
    let waiting: Vec<_> = (1..4).map(|byte| vec![byte; 20_000]).collect();
    waiting.iter().for_each(|frame| send(&mut sender, 1, frame, Urgency::Now));
    for byte in 4..250 {
        send(&mut sender, 2, &[byte; 20_000], Urgency::Now);
        assert!(receive(&mut quick, 1) == [[byte; 20_000]]);
        sender.poll(None, &mut Recorder::default());
    }
    assert!(receive(&mut slow, 3) == waiting);
}

#[test]
fn two_that_both_wait_for_receipts_get_them() {
    let mut links = job::<2>();
    let (mut recorders, start) = ([Recorder::default(), Recorder::default()], Instant::now());
    let frames: Vec<_> = (0..24).map(|byte| vec![byte; 500_001]).collect();
    let mut cursors = [(0, &frames[0][..], false); 2];
    while recorders.iter().any(|recorder| recorder.frames.len() < frames.len()) {
        for (me, (link, (next, rest, is_partial))) in links.iter_mut().zip(&mut cursors).enumerate() {
            let peer = PeerId(1 - me as u32);
            while *next < frames.len() {
                let progress =
                    if *is_partial { link.resume(peer, rest) } else { link.send(peer, b"head", rest, Urgency::Now) };
                *is_partial = progress == Ok(Progress::Partial);
                if progress != Ok(Progress::Sent) {
                    break;
                }
                (*next, *rest) = (*next + 1, &frames[(*next + 1) % frames.len()]);
            }
            link.poll(None, &mut recorders[me]);
        }
        assert!(start.elapsed() < PATIENCE, "stuck at frames {:?}", cursors.map(|cursor| cursor.0));
    }
    assert!(recorders.map(payloads) == [frames.clone(), frames]);
}

#[test]
#[allow(unsafe_code)]
fn a_long_frame_for_a_peer_that_has_gone_raises_no_signal() {
    alone(|| {
        // SAFETY: this only restores what a C program starts with.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let [mut sender, mut peer] = job();
        send(&mut sender, 1, b"x", Urgency::Now);
        receive(&mut peer, 1);
        drop(peer);
        assert!(fill(&mut sender, 1, 20_000).len() < 255);
        assert_eq!(until_down(&mut sender).lost[0].0, PeerId(1));
    });
}
