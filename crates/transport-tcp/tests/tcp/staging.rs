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

#[test]
fn filler_that_is_unread_when_the_receipt_comes_is_not_overwritten() {
    let [mut sender, mut slow, mut quick] = job();
    // The recorder has had enough after its third frame, whose end is read straight into place.
    [1, 1, 100_002].into_iter().for_each(|length| send(&mut sender, 1, &vec![1; length], Urgency::Now));
    receive(&mut slow, 3);
    send(&mut slow, 0, b"with the receipt", Urgency::Now);
    receive(&mut sender, 1);
    for _ in 0..64 {
        send(&mut sender, 2, &[7; 120_000], Urgency::Now);
        receive(&mut quick, 1);
        send(&mut quick, 0, b"with the receipt", Urgency::Now);
        receive(&mut sender, 1);
    }
    send(&mut sender, 1, b"next", Urgency::Now);
    let recorder = poll_until(&mut slow, |recorder| recorder.frames.len() + recorder.lost.len() > 0);
    assert_eq!(recorder.lost, []);
    assert_eq!(payloads(recorder), [b"next"]);
}

#[test]
fn long_frames_for_one_that_is_leaving_do_not_cost_its_last_frames() {
    let [mut leaving, mut staying] = job();
    send(&mut leaving, 1, b"x", Urgency::Now);
    receive(&mut staying, 1);
    let last: Vec<_> = (0..20).map(|byte| vec![byte; 20_000]).collect();
    last.iter().for_each(|frame| send(&mut leaving, 1, frame, Urgency::Now));
    std::thread::scope(|scope| {
        scope.spawn(|| drop(leaving));
        // More than the sockets hold, so that most of it has been read by the end.
        for _ in 0..80 {
            let (mut rest, mut progress) = (&[0; 200_000][..], Ok(Progress::Full));
            while let Ok(unfinished @ (Progress::Full | Progress::Partial)) = progress {
                std::thread::yield_now();
                progress = match unfinished {
                    Progress::Full => staying.send(PeerId(0), b"head", &mut rest, Urgency::Now),
                    _ => staying.resume(PeerId(0), &mut rest),
                };
            }
        }
        assert!(payloads(until_down(&mut staying)) == last);
    });
}
