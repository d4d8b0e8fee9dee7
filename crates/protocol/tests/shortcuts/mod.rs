//! One seeded program gives the same results with the endpoint's shortcuts, without them, and with annotations.

use std::collections::BTreeMap;

use fastrand::Rng;
use rankwire_matching::{ContextId, Envelope, Pattern, Rank, Tag};
use rankwire_protocol::{Buffer, Endpoint, Event, Limits, Outcome, Outgoing, TransferId};
use rankwire_transport::{Flow, LinkError, PeerId, Sink, Transport};

use crate::{Memory, World, random_length};

const MESSAGES: usize = 60;

/// Delivers a frame's header before any of its payload.
pub struct Splitting<'a, S>(pub &'a mut S);

impl<S: Sink> Sink for Splitting<'_, S> {
    fn begin(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow {
        let flow = self.0.begin(peer, header, length, &[]);
        if first.is_empty() { flow } else { self.0.more(peer, first) }
    }
    fn more(&mut self, peer: PeerId, piece: &[u8]) -> Flow {
        self.0.more(peer, piece)
    }
    fn landing(&mut self, _: PeerId) -> Option<&mut [u8]> {
        None
    }
    fn landed(&mut self, peer: PeerId, bytes: usize) -> Flow {
        self.0.landed(peer, bytes)
    }
    fn down(&mut self, peer: PeerId, cause: LinkError) {
        self.0.down(peer, cause);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Path {
    Shortcuts,
    /// Each send is queued, each receive searches the unexpected messages, and no frame arrives whole.
    General,
    Annotated,
}

fn envelope(source: u32, tag: u32) -> Envelope {
    Envelope { context: ContextId(0), source: Rank(source), tag: Tag(tag) }
}

/// From nothing to several pieces.
fn annotation_for(length: usize) -> Vec<u8> {
    length.to_le_bytes().repeat(length % 20)
}

/// The annotation that each receive has been given, and how many annotated messages have left.
fn read_events(rank: &mut Endpoint<impl Transport>) -> (BTreeMap<TransferId, Vec<u8>>, usize) {
    let (mut matched, mut unexpected, mut left) = (BTreeMap::new(), BTreeMap::new(), 0);
    while let Some(event) = rank.next_event() {
        match event {
            Event::Left(_) => left += 1,
            Event::Matched(_, annotation, receive) => drop(matched.insert(receive, annotation)),
            Event::Unexpected(_, annotation, message) => drop(unexpected.insert(message, annotation)),
            Event::Taken(message, receive) => drop(matched.insert(receive, unexpected.remove(&message).unwrap())),
            other => panic!("{other:?}"),
        }
    }
    (matched, left)
}

/// The outcome and bytes of each receive. None is from any source, so the network's timing cannot change them.
fn run(seed: u64, path: Path) -> Vec<(Outcome, Vec<u8>)> {
    let mut rng = Rng::with_seed(seed);
    let size = rng.u32(3..=5);
    let mut limits = Limits::new(rng.usize(..400), size);
    limits.window = rng.usize(..4000);
    let mut world = World::new(size, seed, limits);
    for (me, rank) in (0..).zip(&mut world.ranks) {
        if path == Path::General {
            rank.link().splits_frames = true;
            let unwanted = Envelope { context: ContextId(1), ..envelope(me, 0) };
            rank.send(Outgoing::new(PeerId(me), unwanted), Buffer::default());
        } else if path == Path::Annotated {
            rank.observe();
        }
    }
    let ends: Vec<_> = (0..MESSAGES).map(|_| (rng.u32(..size), rng.u32(..size), rng.u32(..3))).collect();
    let mut steps: Vec<_> = ends.iter().flat_map(|&ends| [(true, ends), (false, ends)]).collect();
    rng.shuffle(&mut steps);
    let (mut sent, mut receives) = (Vec::new(), Vec::new());
    for (is_send, (from, to, tag)) in steps {
        let memory = Memory::new(random_length(&mut rng), rng.u8(..4) == 0);
        if is_send {
            let (rank, buffer) = (&mut world.ranks[from as usize], memory.buffer.clone());
            buffer.write(0, &(0..buffer.len()).map(|_| rng.u8(..)).collect::<Vec<_>>());
            let mut outgoing = Outgoing::new(PeerId(to), envelope(from, tag));
            outgoing.synchronous = rng.u8(..4) == 0;
            rank.link().is_full = path == Path::General;
            match path {
                Path::Annotated => rank.send_annotated(outgoing, buffer, annotation_for(memory.buffer.len())),
                _ => rank.send(outgoing, buffer),
            };
            rank.link().is_full = false;
            sent.push(memory);
        } else {
            let tag = (from < to).then_some(Tag(tag));
            let pattern = Pattern { context: ContextId(0), source: Some(Rank(from)), tag };
            let id = world.ranks[to as usize].receive(pattern, Some(PeerId(from)), memory.buffer.clone());
            receives.push((to as usize, id, memory));
        }
        if let Some(&(at, id, _)) = rng.choice(&receives) {
            world.ranks[at].progress((path != Path::General).then_some(id));
        }
    }
    world.settle();
    assert!(!world.ranks.iter().any(Endpoint::is_busy), "seed {seed}: a transfer is left");

    let events: Vec<_> = world.ranks.iter_mut().map(read_events).collect();
    assert_eq!(events.iter().map(|(_, left)| left).sum::<usize>(), if path == Path::Annotated { MESSAGES } else { 0 });
    let result = |(at, id, memory): (usize, TransferId, Memory)| {
        let rank = &mut world.ranks[at];
        let whole = (path != Path::General).then(|| rank.finish_if_delivered(id)).flatten();
        let outcome = whole.or_else(|| rank.finish(id)).unwrap();
        let annotation = (path == Path::Annotated).then(|| annotation_for(outcome.length));
        assert_eq!(events[at].0.get(&id), annotation.as_ref(), "seed {seed}");
        (outcome, memory.buffer.to_vec())
    };
    receives.into_iter().map(result).collect()
}

#[test]
fn shortcuts_give_the_results_of_the_general_path() {
    (0..150).for_each(|seed| assert!(run(seed, Path::Shortcuts) == run(seed, Path::General), "seed {seed}"));
}

#[test]
fn annotations_reach_their_receives_and_change_no_result() {
    (0..150).for_each(|seed| assert!(run(seed, Path::Shortcuts) == run(seed, Path::Annotated), "seed {seed}"));
}

#[test]
fn an_annotated_send_is_over_at_once_and_a_memo_follows_it() {
    let mut world = World::new(3, 1, Limits::new(100, 3));
    world.ranks[1].observe();
    assert_eq!(
        world.ranks[0].send_annotated(Outgoing::new(PeerId(1), envelope(0, 0)), Buffer::default(), vec![1]),
        None
    );
    world.ranks[0].send_memo(PeerId(1), vec![2; 1000]);
    world.settle();
    let events: Vec<_> = std::iter::from_fn(|| world.ranks[1].next_event()).collect();
    let [Event::Unexpected(_, annotation, _), Event::Memo(PeerId(0), memo)] = &events[..] else { panic!("{events:?}") };
    assert_eq!((annotation, memo), (&vec![1], &vec![2; 1000]));
}
