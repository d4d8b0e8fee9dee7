//! What only the inside shows: which rings are polled, and how much memory is taken.

use rankwire_transport::kit::Recorder;
use rankwire_transport::{PeerId, Progress, Transport, Urgency};

use crate::ShmTransport;
use crate::link::Mapped;
use crate::memory::layout::{LINE, Layout, PAGE};

/// The first `used` ends of a transport for `processes`.
fn ends(used: u32, processes: u32) -> Vec<ShmTransport> {
    let mut links: Vec<_> = (0..used).map(|me| ShmTransport::new(PeerId(me), processes).unwrap()).collect();
    let address = links[0].address();
    links[1..].iter_mut().for_each(|link| link.add_peer(PeerId(0), &address).unwrap());
    links
}

fn inside(link: &ShmTransport) -> &Mapped {
    link.mapped.as_ref().unwrap()
}

/// What all ends have taken from the heap.
fn heap_bytes(link: &ShmTransport) -> usize {
    inside(link).tables.word(Layout::HEAP_DEALT).load(std::sync::atomic::Ordering::Relaxed) as usize
}

fn send(link: &mut ShmTransport, to: usize, number: u32) {
    let (to, header) = (PeerId(to as u32), number.to_le_bytes());
    if !link.send_short(to, &header, &[]) {
        assert_eq!(link.send(to, &header, &mut &[][..], Urgency::Now), Ok(Progress::Sent));
    }
}

/// The senders and numbers of the frames that so many polls find.
fn poll(link: &mut ShmTransport, polls: usize) -> Vec<(usize, u32)> {
    let mut recorder = Recorder::default();
    (0..polls).for_each(|_| _ = link.poll(None, &mut recorder));
    let number = |header: &[u8]| u32::from_le_bytes(header.try_into().unwrap());
    recorder.frames.iter().map(|frame| (frame.peer.index(), number(&frame.header))).collect()
}

#[test]
fn frames_keep_their_order_when_a_pair_gets_its_ring() {
    let mut links = ends(2, 2);
    (0..50).for_each(|number| send(&mut links[1], 0, number));
    assert_eq!(inside(&links[1]).rings, 1);
    assert_eq!(poll(&mut links[0], 50), (0..50).map(|number| (1, number)).collect::<Vec<_>>());
}

#[test]
fn only_rings_that_have_lately_been_written_are_polled_and_one_poll_finds_a_frame_in_any() {
    let (mut links, mut rng) = (ends(20, 20), fastrand::Rng::with_seed(1));
    for sender in &mut links[1..] {
        (0..20).for_each(|number| send(sender, 0, number));
    }
    assert_eq!((poll(&mut links[0], 20).len(), inside(&links[0]).senders.polled.len()), (19 * 20, 19));
    for number in 0..2000 {
        send(&mut links[7], 0, number);
        assert_eq!(poll(&mut links[0], 1), [(7, number)]);
    }
    assert_eq!(inside(&links[0]).senders.polled, [7]);
    for number in 0..300 {
        let sender = rng.usize(1..20);
        assert_eq!(poll(&mut links[0], rng.usize(..600)), []);
        send(&mut links[sender], 0, number);
        assert_eq!(poll(&mut links[0], 1), [(sender, number)]);
    }
}

#[test]
fn a_record_that_was_not_announced_is_found_all_the_same() {
    use crate::ring::{Place, Record};

    let mut links = ends(12, 12);
    for sender in &mut links[1..] {
        (0..20).for_each(|number| send(sender, 0, number));
    }
    poll(&mut links[0], 2000);
    assert_eq!(inside(&links[0]).senders.polled, []);
    let peer = links[5].mapped.as_mut().unwrap().peers[0].as_mut().unwrap();
    peer.channel.writer.publish(Record::new(4, 0, 0, Place::Whole), |line| line[..4].fill(0));
    assert_eq!(poll(&mut links[0], 12 * 512), [(5, 0)]);
}

#[test]
fn repeated_exchanges_of_all_with_all_take_a_line_for_each_frame_and_no_ring() {
    const ALL: usize = 128;
    let mut links = ends(ALL as u32, ALL as u32);
    for number in 0..20 {
        for (from, link) in links.iter_mut().enumerate() {
            (0..ALL).filter(|&to| to != from).for_each(|to| send(link, to, number));
        }
        for (to, link) in links.iter_mut().enumerate() {
            assert!(poll(link, 1).into_iter().eq((0..ALL).filter(|&from| from != to).map(|from| (from, number))));
        }
    }
    assert!(links.iter().all(|link| inside(link).peers.iter().all(Option::is_none)));
    assert!(heap_bytes(&links[0]) <= ALL * (ALL * LINE + PAGE) + PAGE, "{}", heap_bytes(&links[0]));
}

#[test]
fn slots_take_memory_only_for_the_long_notes_that_they_have_had() {
    let mut links = ends(2, 1024);
    let (count, longest) = links[0].slots().map(|slots| (slots.count(), slots.bytes())).unwrap();
    for slot in 0..count {
        links[1].slots().unwrap().publish_bytes(slot, 1, &slot.to_le_bytes(), &[]);
    }
    assert!((0..count).all(|slot| links[0].slots().unwrap().read(PeerId(1), slot, 1) == Some(&slot.to_le_bytes())));
    assert_eq!(heap_bytes(&links[0]), 0);

    let (mut bytes, mut rng) = (vec![0; longest], fastrand::Rng::with_seed(2));
    rng.fill(&mut bytes);
    let mut before: &[u8] = &(count - 1).to_le_bytes();
    for stamp in 2..500 {
        let note = &bytes[longest - (longest >> rng.u8(..18))..];
        links[1].slots().unwrap().publish_bytes(count - 1, stamp, note, &[]);
        let reader = links[0].slots().unwrap();
        assert!([stamp - 1, stamp].map(|stamp| reader.read(PeerId(1), count - 1, stamp)) == [Some(before), Some(note)]);
        before = note;
    }
    assert!(heap_bytes(&links[0]) < 4 * 3 * longest);
}
