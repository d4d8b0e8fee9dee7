//! The shared-memory transport, with all its ends in one process.

use std::time::Duration;

use rankwire_transport::kit::{self, Frame, Recorder};
use rankwire_transport::{PeerId, Progress, Sink, Transport, Urgency};
use rankwire_transport_shm::ShmTransport;

/// The first `used` ends of a transport for `processes`.
fn ends(used: u32, processes: u32) -> Vec<ShmTransport> {
    let mut links: Vec<_> = (0..used).map(|me| ShmTransport::new(PeerId(me), processes).unwrap()).collect();
    let addresses: Vec<_> = links.iter().map(ShmTransport::address).collect();
    for (me, link) in (0..).zip(&mut links) {
        for (peer, address) in (0..).zip(&addresses).filter(|&(peer, _)| peer != me) {
            link.add_peer(PeerId(peer), address).unwrap();
        }
    }
    links
}

/// Ends whose next rings are the smallest, since each has many already.
fn ends_with_small_rings(used: u32) -> Vec<ShmTransport> {
    let mut links = ends(used, 300);
    for link in &mut links {
        for absent in (100..300).flat_map(|absent| [absent; 16]) {
            assert_eq!(link.send(PeerId(absent), b"h", &mut &[][..], Urgency::Now), Ok(Progress::Sent));
        }
    }
    links
}

#[test]
fn it_passes_the_kit_with_the_largest_and_the_smallest_rings() {
    for (seed, links) in
        (0..).zip([ends(2, 2), ends(3, 3), ends(5, 5), ends_with_small_rings(2), ends_with_small_rings(4)])
    {
        assert_eq!(kit::check(&mut { links }, seed), Ok(()));
    }
}

/// What each of five ends receives from each other, in a seeded run where most frames are replies.
fn converse(seed: u64, takes_shortcuts: bool) -> Vec<Vec<Frame>> {
    let (mut links, mut rng) = (ends(5, 5), fastrand::Rng::with_seed(seed));
    let mut recorders: Vec<_> = links.iter().map(|_| Recorder::default()).collect();
    let (mut from, mut to, mut shortcuts, mut taken) = (0, 1, 0, 0);
    for number in 0..2000_u32 {
        (from, to) = match rng.u8(..8) {
            0 => (to, (to + rng.usize(1..5)) % 5),
            1 => (from, to),
            _ => (to, from),
        };
        let longest = [8, 60, 60, 300, 3000][rng.usize(..5)];
        let (header, mut payload) = (number.to_le_bytes(), vec![0; rng.usize(..=longest)]);
        rng.fill(&mut payload);
        if takes_shortcuts && links[from].send_short(PeerId(to as u32), &header, &payload) {
            shortcuts += 1;
        } else {
            let progress = links[from].send(PeerId(to as u32), &header, &mut &payload[..], Urgency::Now);
            assert_eq!(progress, Ok(Progress::Sent));
        }
        // Some frames stay pending while others pass.
        if rng.u8(..4) > 0 {
            let awaited = takes_shortcuts.then_some(PeerId(from as u32));
            awaited.into_iter().for_each(|peer| links[to].watch(peer));
            let mut take = |header: &[u8], payload: &[u8]| {
                let is_wanted = !header[0].is_multiple_of(3);
                is_wanted.then(|| recorders[to].begin(PeerId(from as u32), header, payload.len(), payload)).is_some()
            };
            while takes_shortcuts && links[to].take_next(PeerId(from as u32), &mut take) {
                taken += 1;
            }
            while links[to].poll(awaited, &mut recorders[to]) {}
        }
    }
    assert_eq!([shortcuts > 1000, taken > 500], [takes_shortcuts; 2]);
    let received = links.iter_mut().zip(recorders).map(|(link, mut recorder)| {
        while link.poll(None, &mut recorder) {}
        recorder.frames.sort_by_key(|frame| frame.peer);
        recorder.frames
    });
    received.collect()
}

#[test]
fn short_sends_the_reply_line_and_watching_deliver_what_the_general_path_does() {
    for seed in 0..10 {
        let general = converse(seed, false);
        assert_eq!(general.iter().map(Vec::len).sum::<usize>(), 2000);
        assert!(converse(seed, true) == general, "seed {seed}");
    }
}

#[test]
fn a_note_published_as_bytes_equals_one_published_from_a_source() {
    let [first, second] = &mut ends(2, 2)[..] else { unreachable!() };
    let (writer, reader, mut rng) = (first.slots().unwrap(), second.slots().unwrap(), fastrand::Rng::with_seed(3));
    for stamp in 1..500 {
        let note: Vec<u8> = (0..rng.usize(..100)).map(|_| rng.u8(..)).collect();
        writer.publish(0, stamp, &mut &note[..], &[PeerId(1)]);
        writer.publish_bytes(1, stamp, &note, &[PeerId(1)]);
        assert_eq!([0, 1].map(|slot| reader.read(PeerId(0), slot, stamp)), [Some(&note[..]); 2]);
    }
}

#[test]
fn old_payload_never_passes_for_a_record() {
    let [first, second] = &mut ends_with_small_rings(2)[..] else { unreachable!() };
    let mut recorder = Recorder::default();
    for sent in 1..2000 {
        let payload = vec![if sent % 7 < 3 { 0xff } else { 0xfe }; if sent % 100 < 10 { sent % 900 } else { 0 }];
        assert_eq!(first.send(PeerId(1), b"h", &mut &payload[..], Urgency::Now), Ok(Progress::Sent));
        while second.poll(None, &mut recorder) {}
        assert_eq!((recorder.frames.len(), &recorder.frames[sent - 1].payload), (sent, &payload));
    }
}

/// Sends a whole frame, and checks that it arrives as the only one.
fn deliver(links: &mut [ShmTransport], (from, to): (usize, usize), payload: &[u8]) {
    let (peer, mut rest, mut recorder) = (PeerId(to as u32), payload, Recorder::default());
    if !links[from].send_short(peer, b"h", payload) {
        assert_ne!(links[from].send(peer, b"h", &mut rest, Urgency::Now), Ok(Progress::Full));
        while !rest.is_empty() {
            links[to].poll(None, &mut recorder);
            links[from].resume(peer, &mut rest).unwrap();
        }
    }
    while links[to].poll(None, &mut recorder) {}
    assert!(matches!(&recorder.frames[..], [frame] if frame.payload == payload), "{} bytes", payload.len());
}

#[test]
fn replies_of_every_size_and_alignment_arrive() {
    let (mut links, mut bytes) = (ends(3, 3), vec![0; 2 << 20]);
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    for length in (0..=20).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]) {
        for (turn, ends) in [(0, 1), (1, 0), (0, 1), (1, 2), (2, 0), (0, 2)].repeat(5).into_iter().enumerate() {
            // Some are shorter, so that the next finds a part of its buffer unused.
            deliver(&mut links, ends, &bytes[21 * turn..][..if turn % 7 == 6 { length * 5 / 8 } else { length }]);
        }
    }
}

#[test]
fn buffers_that_pile_up_at_a_receiver_are_used_again_without_mixing_payloads() {
    let (mut links, mut rng) = (ends(5, 5), fastrand::Rng::with_seed(2));
    for length in [200, 5000, 100_000] {
        for _ in 0..60 {
            // Ranks 1 to 3 use a migrating buffer for each payload from rank 0, and rank 4 never passes one on.
            let mut sent = Vec::new();
            for middle in (0..rng.u8(1..5)).map(|_| rng.usize(1..4)).collect::<Vec<_>>() {
                let mut payload = vec![0; length];
                deliver(&mut links, (0, middle), &payload);
                rng.fill(&mut payload);
                assert_eq!(links[middle].send(PeerId(4), b"h", &mut &payload[..], Urgency::Now), Ok(Progress::Sent));
                sent.push((PeerId(middle as u32), payload));
            }
            let mut recorder = Recorder::default();
            while links[4].poll(None, &mut recorder) {}
            let mut arrived: Vec<_> = recorder.frames.into_iter().map(|frame| (frame.peer, frame.payload)).collect();
            arrived.sort_by_key(|frame| frame.0);
            sent.sort_by_key(|frame| frame.0);
            assert!(arrived == sent, "{length} bytes");
        }
    }
}

#[test]
fn receivers_that_hold_the_whole_pool_do_not_stop_another() {
    let mut links = ends(4, 4);
    let payload = vec![7; 4 << 20];
    for away in [1, 2] {
        assert_eq!(links[0].send(PeerId(away), b"h", &mut &payload[..], Urgency::Now), Ok(Progress::Partial));
    }
    let (mut rest, mut recorder) = (&payload[..], Recorder::default());
    links[0].send(PeerId(3), b"h", &mut rest, Urgency::Now).unwrap();
    while links[3].poll(None, &mut recorder) && !rest.is_empty() {
        links[0].resume(PeerId(3), &mut rest).unwrap();
    }
    assert!(recorder.frames[0].payload == payload);
}

#[test]
fn a_frame_wakes_a_sleeper() {
    let mut links = ends(2, 2);
    let mut receiver = links.pop().unwrap();
    let sleeper = std::thread::spawn(move || {
        let mut recorder = Recorder::default();
        while recorder.frames.len() < 200 {
            if !receiver.poll(None, &mut recorder) {
                receiver.sleep(Duration::MAX);
            }
        }
        recorder.frames.iter().map(|frame| frame.header[0]).collect::<Vec<_>>()
    });
    for number in 0..200 {
        std::thread::sleep(Duration::from_micros(3 * u64::from(number)));
        links[0].send(PeerId(1), &[number], &mut &[][..], Urgency::Now).unwrap();
    }
    assert_eq!(sleeper.join().unwrap(), (0..200).collect::<Vec<_>>());
}

#[test]
fn a_slot_keeps_its_last_two_notes() {
    let [first, second] = &mut ends(2, 2)[..] else { unreachable!() };
    let (writer, reader) = (first.slots().unwrap(), second.slots().unwrap());
    for stamp in 1..5 {
        assert_eq!(reader.read(PeerId(0), 3, stamp), None);
        writer.publish(3, stamp, &mut &[stamp as u8; 100][..], &[PeerId(1)]);
        assert_eq!(reader.read(PeerId(0), 3, stamp).unwrap()[..100], [stamp as u8; 100]);
    }
    assert_eq!(reader.read(PeerId(0), 3, 3).unwrap()[0], 3);
    assert_eq!(reader.read(PeerId(0), 2, 1), None);
}

#[test]
fn bad_addresses_and_sizes_are_refused() {
    assert!(ShmTransport::new(PeerId(0), 100_000).err().unwrap().0.contains("at most 16384"));
    let (first, mut second) = (ShmTransport::new(PeerId(0), 3).unwrap(), ShmTransport::new(PeerId(1), 2).unwrap());
    assert!(second.add_peer(PeerId(0), b"short").is_err());
    assert!(second.add_peer(PeerId(0), &first.address()).unwrap_err().0.contains("another number of processes"));
    assert!(!second.read_remote(PeerId(0), 8, &mut [0; 4]));
}

#[test]
#[allow(unsafe_code)]
fn a_peer_copies_for_another_while_it_polls_and_never_once_a_request_has_been_taken_back() {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    use rankwire_transport::{Direction, MOST_HELPED_BYTES};

    let [mut asker, mut helper] = <[_; 2]>::try_from(ends(2, 2)).ok().unwrap();
    let (mut memory, mut rng) = (vec![0_u8; 4 * MOST_HELPED_BYTES], fastrand::Rng::with_seed(5));
    let (base, mut expected, is_over) =
        (memory.as_mut_ptr().expose_provenance(), memory.clone(), AtomicBool::new(false));
    // SAFETY: the runs lie in `memory`, and `packed` has their bytes.
    let mut copy = |direction, runs: &[[u64; 2]], packed: &mut [u8]| unsafe {
        asker.copy_with_help(PeerId(1), direction, runs, packed.as_mut_ptr())
    };
    assert!(!copy(Direction::Put, &[[base as u64, 3]], &mut [1, 2, 3]));
    assert!(!helper.poll(None, &mut Recorder::default()));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                helper.poll(None, &mut Recorder::default());
            }
        });
        for _ in 0..2000 {
            let (longest, direction) =
                ([8, 40, 3000, 16_000][rng.usize(..4)], [Direction::Get, Direction::Put][rng.usize(..2)]);
            let runs = Vec::from_iter(
                (0..rng.usize(1..5)).map(|run| (run * MOST_HELPED_BYTES + rng.usize(..99), rng.usize(1..=longest))),
            );
            let mut packed = vec![0; runs.iter().map(|run| run.1).sum()];
            rng.fill(&mut packed);
            let addresses =
                Vec::from_iter(runs.iter().map(|&(offset, length)| [(base + offset) as u64, length as u64]));
            let offsets = runs.iter().flat_map(|&(offset, length)| offset..offset + length);
            match (copy(direction, &addresses, &mut packed), direction) {
                (true, Direction::Put) => offsets.zip(&packed).for_each(|(offset, &byte)| expected[offset] = byte),
                (true, Direction::Get) if offsets.map(|offset| expected[offset]).ne(packed) => {
                    is_over.store(true, Relaxed);
                    panic!("other bytes were got");
                }
                _ => {}
            }
        }
        is_over.store(true, Relaxed);
    });
    assert!(memory == expected);
}
