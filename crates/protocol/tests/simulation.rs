//! Seeded random programs on a simulated network, judged by the standard's matching rules.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "every buffer outlives its endpoint's transfers")]

mod devices;
mod shortcuts;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use devices::Devices;
use fastrand::Rng;
use rankwire_datatype::{Datatype, Kernel, Primitive};
use rankwire_matching::{ContextId, Envelope, Pattern, Rank, Tag};
use rankwire_protocol::{Buffer, Combiner, Ending, Endpoint, Limits, Outcome, Outgoing, TransferId};
use rankwire_transport::simulated::{Link, Network};
use rankwire_transport::{
    Capabilities, LinkError, Operation, PeerDown, PeerId, Progress, Region, RemoteMemory, Rights, Sink, Slots, Source,
    Transport, Urgency,
};

const EVERYTHING: Pattern = Pattern { context: ContextId(0), source: None, tag: None };

/// The start and length of all that is exposed, by key.
type Exposures = Rc<RefCell<BTreeMap<u64, (u64, usize)>>>;

/// A simulated link that can read its peers' memory, which is this process's: at once, or as remote memory.
struct TestLink {
    link: Link,
    remote: Option<Remote>,
    /// It has no room for any frame.
    is_full: bool,
    /// It delivers each header before any of its payload.
    splits_frames: bool,
}

/// It refuses now and then, and completes a read some polls later.
struct Remote {
    exposures: Exposures,
    reads: Vec<(PeerId, Region, Operation, u64)>,
    rng: Rng,
}

impl RemoteMemory for Remote {
    unsafe fn expose(&mut self, start: *mut u8, length: usize, _: Rights) -> Option<Region> {
        let region = Region { address: start.expose_provenance() as u64, key: self.rng.u64(1..) };
        (self.rng.u8(..8) > 0).then(|| self.exposures.borrow_mut().insert(region.key, (region.address, length)))?;
        Some(region)
    }
    fn withdraw(&mut self, region: Region) {
        self.exposures.borrow_mut().remove(&region.key).unwrap();
    }
    fn abandon(&mut self, peer: PeerId) {
        self.reads.retain(|read| read.0 != peer);
    }
    unsafe fn start(&mut self, peer: PeerId, target: Region, operation: Operation, token: u64) -> bool {
        (self.rng.u8(..8) > 0).then(|| self.reads.push((peer, target, operation, token))).is_some()
    }
}

impl Remote {
    fn complete_one(&mut self, sink: &mut impl Sink) {
        let (peer, from, operation, token) = self.reads.swap_remove(self.rng.usize(..self.reads.len()));
        let (Operation::Read { into, length }, (start, exposed)) = (operation, self.exposures.borrow()[&from.key])
        else {
            panic!("{operation:?}")
        };
        assert!(from.address == start && length <= exposed);
        unsafe { into.copy_from(std::ptr::with_exposed_provenance(start as usize), length) };
        sink.completed(peer, token);
    }
}

impl Transport for TestLink {
    fn capabilities(&self) -> Capabilities {
        self.link.capabilities()
    }
    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        self.link.add_peer(peer, address)
    }
    fn send(
        &mut self,
        to: PeerId,
        head: &[u8],
        body: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown> {
        if self.is_full { Ok(Progress::Full) } else { self.link.send(to, head, body, urgency) }
    }
    fn send_short(&mut self, peer: PeerId, header: &[u8], payload: &[u8]) -> bool {
        !self.is_full && !self.splits_frames && self.link.send_short(peer, header, payload)
    }
    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        self.link.resume(peer, payload)
    }
    fn flush(&mut self) -> bool {
        self.link.flush()
    }
    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        let reading = self.remote.as_mut().filter(|remote| !remote.reads.is_empty());
        reading.map(|remote| remote.rng.bool().then(|| remote.complete_one(sink))).is_some()
            | if self.splits_frames {
                self.link.poll(awaited, &mut shortcuts::Splitting(sink))
            } else {
                self.link.poll(awaited, sink)
            }
    }
    fn sleep(&mut self, limit: Duration) {
        self.link.sleep(limit)
    }
    fn read_remote(&mut self, _: PeerId, address: u64, into: &mut [u8]) -> bool {
        unsafe { into.as_mut_ptr().copy_from(std::ptr::with_exposed_provenance(address as usize), into.len()) };
        self.link.sleep(Duration::ZERO);
        true
    }
    fn remote_memory(&mut self, _: PeerId) -> Option<&mut dyn RemoteMemory> {
        self.remote.as_mut().map(|remote| remote as _)
    }
    fn slots(&mut self) -> Option<&mut dyn Slots> {
        self.link.slots()
    }
}

struct World {
    exposures: Exposures,
    network: Network,
    ranks: Vec<Endpoint<TestLink>>,
}

impl World {
    fn new(size: u32, seed: u64, limits: Limits) -> Self {
        let network = Network::new(size, seed).with_slots(size);
        let link = |me| TestLink { link: network.link(PeerId(me)), remote: None, is_full: false, splits_frames: false };
        let ranks = (0..size).map(|me| Endpoint::new(link(me), PeerId(me), size, limits));
        Self { ranks: ranks.collect(), network, exposures: Exposures::default() }
    }

    fn offer_remote_memory(&mut self, rng: &mut Rng) {
        for rank in &mut self.ranks {
            rank.link().remote = Some(Remote { exposures: self.exposures.clone(), reads: Vec::new(), rng: rng.fork() });
        }
    }

    fn settle(&mut self) {
        let step = |moved, rank: &mut Endpoint<_>| rank.progress(None) | rank.awaits_device() | moved;
        while self.ranks.iter_mut().fold(false, step) || !self.network.is_quiet() {}
    }

    fn send(&mut self, from: u32, to: u32, tag: u32, synchronous: bool, buffer: Buffer) -> Option<TransferId> {
        let mut outgoing =
            Outgoing::new(PeerId(to), Envelope { context: ContextId(0), source: Rank(from), tag: Tag(tag) });
        outgoing.synchronous = synchronous;
        self.ranks[from as usize].send(outgoing, buffer)
    }
}

/// Memory for `length` bytes, which may lie in runs of 3 with gaps between.
struct Memory {
    _bytes: Vec<u8>,
    buffer: Buffer,
}

impl Memory {
    fn new(length: usize, scattered: bool) -> Self {
        let mut bytes = vec![0; 2 * length + 5];
        let run = Datatype::contiguous(3, &Datatype::primitive(Primitive::Byte)).unwrap();
        let spaced = Datatype::resized(&run, 0, if scattered { 5 } else { 3 }).unwrap();
        let buffer = unsafe { Buffer::typed(bytes.as_mut_ptr(), length.div_ceil(3), &spaced) }.part(0, length);
        Self { _bytes: bytes, buffer }
    }

    /// Moves it to a device half of the time, if there are any.
    fn perhaps_on(mut self, devices: Option<&Devices>, rng: &mut Rng) -> Self {
        if let Some(devices) = devices.filter(|_| rng.bool()) {
            self.buffer = devices.hold(&self.buffer, rng.fork());
        }
        self
    }

    fn holding(contents: &[u8]) -> Self {
        let memory = Self::new(contents.len(), false);
        memory.buffer.write(0, contents);
        memory
    }
}

struct Sent {
    to: u32,
    envelope: Envelope,
    contents: Vec<u8>,
    memory: Memory,
    transfer: Option<TransferId>,
    ending: Ending,
    taken: bool,
}

struct Posted {
    at: u32,
    pattern: Pattern,
    memory: Memory,
    transfer: TransferId,
}

fn random_length(rng: &mut Rng) -> usize {
    let longest = [0, 20, 300, 300, 3000][rng.usize(..5)];
    rng.usize(..=longest)
}

fn post(world: &mut World, at: u32, pattern: Pattern, memory: Memory, claim: bool) -> Posted {
    let rank = &mut world.ranks[at as usize];
    let transfer = match claim.then(|| rank.claim(&pattern, 0)).flatten() {
        Some(message) => rank.receive_claimed(message, memory.buffer.clone()).unwrap().0,
        None => rank.receive(pattern, pattern.source.map(|source| PeerId(source.0)), memory.buffer.clone()),
    };
    Posted { at, pattern, memory, transfer }
}

/// A send's buffer is overwritten the moment it ends, as a user may.
fn reap(world: &mut World, sends: &mut [Sent]) {
    for sent in sends {
        let rank = &mut world.ranks[sent.envelope.source.0 as usize];
        if let Some(outcome) = sent.transfer.and_then(|id| rank.finish(id)) {
            (sent.transfer, sent.ending) = (None, outcome.ending);
        }
        if sent.transfer.is_none() {
            sent.memory.buffer.write(0, &vec![0xee; sent.contents.len()]);
        }
    }
}

fn run_random_program(seed: u64, devices: Option<&Devices>) {
    let mut rng = Rng::with_seed(seed);
    let size = rng.u32(1..=4);
    let mut limits = Limits::new(rng.usize(..400), size);
    (limits.window, limits.device_eager) = (rng.usize(..4000), limits.eager / 3);
    let mut world = World::new(size, seed, limits);
    if seed % 2 == 1 {
        world.offer_remote_memory(&mut rng);
    }
    let (mut sends, mut receives): (Vec<Sent>, Vec<Posted>) = Default::default();
    for _ in 0..150 {
        let (me, other, tag) = (rng.u32(..size), rng.u32(..size), rng.u32(..3));
        match rng.u8(..20) {
            0..5 => {
                let contents: Vec<u8> = (0..random_length(&mut rng)).map(|_| rng.u8(..)).collect();
                let memory = Memory::new(contents.len(), rng.u8(..4) == 0).perhaps_on(devices, &mut rng);
                memory.buffer.write(0, &contents);
                let transfer = world.send(me, other, tag, rng.u8(..4) == 0, memory.buffer.clone());
                let envelope = Envelope { context: ContextId(0), source: Rank(me), tag: Tag(tag) };
                sends.push(Sent {
                    to: other,
                    envelope,
                    contents,
                    memory,
                    transfer,
                    ending: Ending::Delivered,
                    taken: false,
                });
            }
            5..9 => {
                let pattern = Pattern {
                    source: rng.bool().then_some(Rank(other)),
                    tag: rng.bool().then_some(Tag(tag)),
                    ..EVERYTHING
                };
                let memory =
                    Memory::new(if rng.u8(..5) == 0 { random_length(&mut rng) } else { 3000 }, rng.u8(..4) == 0);
                receives.push(post(&mut world, me, pattern, memory.perhaps_on(devices, &mut rng), rng.bool()));
            }
            9 => {
                if let Some(Sent { envelope, transfer: Some(id), .. }) = rng.choice(&sends) {
                    world.ranks[envelope.source.0 as usize].cancel(*id);
                }
            }
            10 => rng
                .choice(&receives)
                .into_iter()
                .for_each(|posted| world.ranks[posted.at as usize].cancel(posted.transfer)),
            11..13 => drop(world.ranks[me as usize].pull()),
            _ => drop(world.ranks[me as usize].progress(rng.choice(&receives).map(|posted| posted.transfer))),
        }
        reap(&mut world, &mut sends);
    }
    world.settle();
    for posted in &receives {
        world.ranks[posted.at as usize].cancel(posted.transfer);
    }
    for at in 0..size {
        while world.ranks[at as usize].probe(&EVERYTHING).is_some() {
            receives.push(post(&mut world, at, EVERYTHING, Memory::new(3000, false), false));
        }
    }
    world.settle();
    reap(&mut world, &mut sends);

    // In order of posting, each receive has the first message of its sender's that it matches and that is left.
    for Posted { at, pattern, memory, transfer } in &receives {
        let outcome =
            world.ranks[*at as usize].finish(*transfer).unwrap_or_else(|| panic!("seed {seed}: a receive hangs"));
        let Some(envelope) = outcome.received else { continue };
        let eligible = |sent: &&mut Sent| {
            let live = !sent.taken && sent.ending == Ending::Delivered;
            live && sent.to == *at && sent.envelope.source == envelope.source && pattern.matches(&sent.envelope)
        };
        let sent = sends.iter_mut().find(eligible).unwrap_or_else(|| panic!("seed {seed}: a message from nowhere"));
        sent.taken = true;
        assert_eq!((envelope, outcome.length), (sent.envelope, sent.contents.len()), "seed {seed}");
        let kept = outcome.length.min(outcome.capacity);
        let mut expected = sent.contents[..kept].to_vec();
        expected.resize(outcome.capacity, 0);
        assert!(memory.buffer.to_vec() == expected, "seed {seed}: wrong bytes");
    }
    assert!(!world.ranks.iter().any(Endpoint::is_busy), "seed {seed}: a transfer is left");
    let traffic: Vec<_> = world.ranks.iter().map(Endpoint::traffic).collect();
    let between = |own: usize, other: usize| traffic[own].get(&PeerId(other as u32)).copied().unwrap_or_default();
    for (from, to) in (0..size as usize).flat_map(|from| (0..size as usize).map(move |to| (from, to))) {
        assert_eq!(between(from, to).sent, between(to, from).received, "seed {seed}: credit or a frame is missing");
    }
    for sent in &sends {
        assert!(sent.transfer.is_none(), "seed {seed}: a send hangs");
        assert_eq!(sent.taken, sent.ending == Ending::Delivered, "seed {seed}: a message was lost");
    }
    assert!(world.exposures.borrow().is_empty(), "seed {seed}: a buffer is still exposed");
}

#[test]
fn random_programs_match_in_order_and_lose_nothing() {
    (0..600).for_each(|seed| run_random_program(seed, None));
}

#[test]
fn random_programs_lose_nothing_between_devices() {
    let devices = Devices::default();
    (0..400).for_each(|seed| run_random_program(seed, Some(&devices)));
    assert!(devices.were_described());
}

#[test]
fn a_synchronous_send_ends_only_once_it_is_matched() {
    let mut world = World::new(2, 1, Limits::new(100, 2));
    let send = world.send(0, 1, 0, true, Buffer::default()).unwrap();
    world.settle();
    assert_eq!(world.ranks[0].is_done(send), Some(false));
    world.ranks[1].receive(EVERYTHING, None, Buffer::default());
    world.settle();
    assert_eq!(world.ranks[0].is_done(send), Some(true));
}

#[test]
fn a_message_too_long_for_the_caches_arrives_whole() {
    let contents: Vec<u8> = (0..251).collect::<Vec<u8>>().repeat(134_000);
    let (mut world, sent) = (World::new(2, 3, Limits::new(100, 2)), Memory::holding(&contents));
    let into = Memory::new(contents.len() + 1, false);
    world.send(0, 1, 0, false, sent.buffer.clone());
    world.ranks[1].receive(EVERYTHING, None, into.buffer.part(1, contents.len()));
    world.settle();
    assert!(into.buffer.to_vec()[1..] == contents);
}

#[test]
fn a_flood_turns_to_rendezvous_and_back_when_credit_returns() {
    let mut limits = Limits::new(1000, 2);
    limits.window = 10_000;
    let (mut world, memory, into) = (World::new(2, 2, limits), Memory::new(1000, false), Memory::new(1000, false));
    for _ in 0..2 {
        let sends: Vec<_> = (0..50).map(|_| world.send(0, 1, 0, false, memory.buffer.clone())).collect();
        world.settle();
        let eager = sends.iter().filter(|send| send.is_none_or(|id| world.ranks[0].is_done(id) == Some(true))).count();
        assert!((6..=10).contains(&eager), "{eager} messages of 1,000 bytes were held in a window of 10,000");
        for _ in &sends {
            world.ranks[1].receive(EVERYTHING, None, into.buffer.clone());
        }
        world.settle();
    }
}

#[test]
fn a_message_of_several_segments_is_reduced_as_it_arrives() {
    let count = 400_000;
    let pairs = |value: fn(i32) -> f64, place: fn(i32) -> i32| -> Vec<u8> {
        (0..count).flat_map(|i| [&value(i).to_ne_bytes()[..], &place(i).to_ne_bytes()].concat()).collect()
    };
    let theirs = Memory::holding(&pairs(|i| f64::from(i % 2 * 10), |_| 1));
    let ours = Memory::holding(&pairs(|_| 5.0, |_| 2));
    let mut world = World::new(2, 3, Limits::new(100, 2));
    let kernel = Kernel::new(rankwire_datatype::Operation::MaxLoc, Primitive::DoubleInt).unwrap();
    let combiner = Combiner::new(kernel, &ours.buffer, &ours.buffer, true).unwrap();
    world.ranks[1].receive_combining(EVERYTHING, PeerId(0), ours.buffer.clone(), combiner);
    world.send(0, 1, 0, false, theirs.buffer.clone());
    world.settle();
    assert!(ours.buffer.to_vec() == pairs(|i| f64::from(5 + i % 2 * 5), |i| 2 - i % 2));
}

#[test]
fn a_long_message_is_pulled_from_a_sender_that_is_away() {
    let (mut world, from, into) =
        (World::new(2, 4, Limits::new(10, 2)), Memory::holding(&[9; 500]), Memory::new(500, false));
    let send = world.send(0, 1, 0, false, from.buffer.clone()).unwrap();
    let receive = world.ranks[1].receive(EVERYTHING, None, into.buffer.clone());
    while !world.ranks[1].pull() {
        world.ranks[1].progress(None);
    }
    assert_eq!((world.ranks[1].is_done(receive), into.buffer.to_vec()), (Some(true), vec![9; 500]));
    world.settle();
    assert_eq!(world.ranks[0].is_done(send), Some(true));
}

#[test]
fn a_send_that_was_pulled_halfway_ends_while_its_receiver_is_away() {
    let step = |world: &mut World, rank: usize| (0..50).for_each(|_| _ = world.ranks[rank].progress(None));
    let pulled_halfway = |&seed: &u64| {
        let (mut world, from, into) =
            (World::new(2, seed, Limits::new(10, 2)), Memory::holding(&[9; 5000]), Memory::new(5000, false));
        let send = world.send(0, 1, 0, false, from.buffer.clone()).unwrap();
        world.ranks[1].receive(EVERYTHING, None, into.buffer.clone());
        step(&mut world, 1);
        // These leave the link room for one piece of the data.
        (0..7).for_each(|_| _ = world.send(0, 1, 1, false, Buffer::default()));
        step(&mut world, 0);
        let is_halfway = world.ranks[0].is_done(send) == Some(false) && world.ranks[1].pull();
        step(&mut world, 0);
        assert_eq!(world.ranks[0].is_done(send), Some(true));

        world.send(0, 1, 2, false, from.buffer.part(0, 3));
        world.settle();
        let next = world.ranks[1].probe(&Pattern { tag: Some(Tag(2)), ..EVERYTHING });
        assert!(next.is_some_and(|(_, length)| length == 3) && into.buffer.to_vec() == [9; 5000]);
        is_halfway
    };
    assert!((0..40).filter(pulled_halfway).count() > 5);
}

#[test]
fn a_peer_that_is_given_up_has_no_way_left_into_a_buffer() {
    let (mut world, from, into) =
        (World::new(2, 4, Limits::new(10, 2)), Memory::holding(&[9; 500]), Memory::new(500, false));
    let reads = |world: &mut World| world.ranks[1].link().remote.as_ref().unwrap().reads.len();
    world.offer_remote_memory(&mut Rng::with_seed(1));
    for _ in 0..20 {
        world.send(0, 1, 0, false, from.buffer.clone());
    }
    world.settle();
    for _ in 0..20 {
        world.ranks[1].receive(EVERYTHING, None, into.buffer.clone());
    }
    assert!(reads(&mut world) > 1 && world.exposures.borrow().len() > 1);
    world.ranks[1].lose(PeerId(0), LinkError("news".into()));
    world.ranks[0].lose(PeerId(1), LinkError("news".into()));
    assert_eq!((reads(&mut world), world.exposures.borrow().len()), (0, 0));
}

#[test]
fn a_lost_peer_ends_all_that_needs_it_but_keeps_its_whole_messages() {
    let (mut world, memory) = (World::new(2, 5, Limits::new(10, 2)), Memory::new(500, false));
    let from_first = |tag| Pattern { source: Some(Rank(0)), tag: Some(Tag(tag)), ..EVERYTHING };
    world.send(0, 1, 1, false, Buffer::default());
    world.send(0, 1, 2, false, memory.buffer.clone());
    let mut doomed = vec![world.send(1, 0, 0, true, Buffer::default()).unwrap()];
    doomed.push(world.ranks[1].receive(from_first(3), Some(PeerId(0)), Buffer::default()));
    world.settle();
    assert!(!world.ranks[1].has_losses());
    world.network.kill(PeerId(0));
    world.settle();
    assert!(world.ranks[1].has_losses());
    doomed.extend(world.send(1, 0, 0, false, Buffer::default()));
    doomed.extend([2, 4].map(|tag| world.ranks[1].receive(from_first(tag), Some(PeerId(0)), memory.buffer.clone())));
    let ending = |outcome: Option<Outcome>| outcome.map(|outcome| outcome.ending);
    let endings: Vec<_> = doomed.iter().map(|&id| ending(world.ranks[1].finish(id))).collect();
    assert_eq!(endings, [Some(Ending::Lost(PeerId(0))); 5]);
    let kept = world.ranks[1].receive(from_first(1), Some(PeerId(0)), Buffer::default());
    assert_eq!(ending(world.ranks[1].finish(kept)), Some(Ending::Delivered));
}

#[test]
fn a_synchronous_send_fails_if_its_peer_is_lost_though_the_link_is_up() {
    let (mut world, memory) = (World::new(2, 5, Limits::new(10, 2)), Memory::new(3, false));
    world.ranks[0].lose(PeerId(1), LinkError("it has ended".into()));
    for _ in 0..20 {
        let send = world.send(0, 1, 0, true, memory.buffer.clone()).unwrap();
        assert_eq!(world.ranks[0].finish(send).map(|outcome| outcome.ending), Some(Ending::Lost(PeerId(1))));
    }
}

#[test]
fn a_malformed_frame_is_a_lost_peer_and_no_panic() {
    let mut world = World::new(2, 6, Limits::new(10, 2));
    world.ranks[0].link().send(PeerId(1), &[200, 1, 2], &mut &b"noise"[..], Urgency::Now).unwrap();
    world.settle();
    assert!(world.ranks[1].loss(PeerId(0)).unwrap().0.contains("malformed"));
}

#[test]
fn a_rank_that_only_sends_gets_its_credit_back() {
    let mut limits = Limits::new(1000, 2);
    limits.window = 10_000;
    let (mut world, memory, into) = (World::new(2, 7, limits), Memory::new(1000, false), Memory::new(1000, false));
    for _ in 0..20 {
        let send = world.send(0, 1, 0, false, memory.buffer.clone());
        let receive = world.ranks[1].receive(EVERYTHING, None, into.buffer.clone());
        for _ in 0..100 {
            world.ranks[1].progress(None);
        }
        assert_eq!((send, world.ranks[1].is_done(receive), world.ranks[1].is_busy()), (None, Some(true), false));
    }
}
