//! Nonblocking calls, with the test itself giving each engine its turns: on the simulated network, and on shared memory
//! for its slots.

use fastrand::Rng;
use rankwire_engine::{
    Buffer, BufferOwner, BufferSize, Collective, CommId, Completion, ErrorClass, Operands, Party, Placement, Rank,
    RequestId, RequestState, SendMode, Tag,
};
use rankwire_protocol::Limits;
use rankwire_transport::simulated::{Link, Network};
use rankwire_transport::{PeerId, Transport};

use crate::cluster::{EAGER_LIMIT, Engine};
use crate::oracle::{Call, random_call};
use crate::{WORLD, buffer};

pub struct World<T: Transport + 'static> {
    pub engines: Vec<Engine<T>>,
    pub rng: Rng,
}

impl<T: Transport> World<T> {
    fn new(links: Vec<T>, hosts: u32, seed: u64) -> Self {
        let (size, mut rng) = (links.len() as u32, Rng::with_seed(seed));
        let is_crowded = rng.bool();
        let engine = |(rank, link)| {
            let mut placement = Placement::new(seed, rank, size);
            (placement.hosts, placement.is_crowded) = ((0..size).map(|rank| rank * hosts / size).collect(), is_crowded);
            Engine::new(link, placement, Limits::new(EAGER_LIMIT, size))
        };
        Self { engines: (0..).zip(links).map(engine).collect(), rng }
    }

    fn stir(&mut self) {
        let rank = self.rng.usize(..self.engines.len());
        self.engines[rank].progress();
    }

    pub fn wait(&mut self, rank: usize, request: RequestId) -> Completion {
        for _ in 0..10_000_000 {
            if self.engines[rank].state(request) != Ok(RequestState::Pending) {
                return self.engines[rank].finish(request).unwrap();
            }
            self.stir();
        }
        panic!("rank {rank} hangs");
    }

    fn duplicate(&mut self, comms: &[CommId]) -> Vec<CommId> {
        let started: Vec<_> =
            self.engines.iter_mut().zip(comms).map(|(e, &comm)| e.start_duplicate(comm).unwrap()).collect();
        let finish = |(rank, (copy, request))| self.wait(rank, request).into_result().map(|_| copy).unwrap();
        started.into_iter().enumerate().map(finish).collect()
    }
}

pub fn simulated(size: u32, seed: u64) -> (Network, World<Link>) {
    on_hosts(size, 1, seed)
}

pub fn on_hosts(size: u32, hosts: u32, seed: u64) -> (Network, World<Link>) {
    let network = Network::new(size, seed);
    let links = (0..size).map(|me| network.link(PeerId(me))).collect();
    (network, World::new(links, hosts, seed))
}

/// Starts several collectives at once, frees their communicator, and waits for them in reverse.
pub fn overlapping_collectives_agree_with_the_oracle<T: Transport>(world: &mut World<T>) {
    let size = world.engines.len();
    let comms = world.duplicate(&vec![WORLD; size]);
    let mut calls: Vec<Call> = (0..5).map(|_| random_call(size, &mut world.rng)).collect();
    let mut requests = Vec::new();
    for (rank, &comm) in comms.iter().enumerate() {
        for call in &mut calls {
            let operands = call.operands(rank);
            requests.push((rank, world.engines[rank].start_collective(comm, &call.shape, operands).unwrap()));
            world.stir();
        }
        world.engines[rank].free_communicator(comm).unwrap();
    }
    for (rank, request) in requests.into_iter().rev() {
        assert_eq!(world.wait(rank, request).error, None);
    }
    for call in calls {
        assert!(call.outputs == call.expected, "{:?} on {size} ranks", call.shape);
    }
}

#[test]
fn collectives_are_right_on_1_to_33_ranks() {
    for size in (1..=33).chain(2..=9) {
        overlapping_collectives_agree_with_the_oracle(&mut simulated(size, u64::from(size) * 77).1);
    }
}

#[cfg(feature = "shm")]
pub fn on_shared_memory(size: u32, seed: u64) -> World<rankwire_transport_shm::ShmTransport> {
    let link = |me| rankwire_transport_shm::ShmTransport::new(PeerId(me), size).unwrap();
    let mut links: Vec<_> = (0..size).map(link).collect();
    let first = links[0].address();
    links.iter_mut().for_each(|link| link.add_peer(PeerId(0), &first).unwrap());
    World::new(links, 1, seed)
}

#[cfg(feature = "shm")]
#[test]
fn slots_are_lent_again_and_again_without_mixing_notes() {
    for size in [2, 3, 5] {
        let mut world = on_shared_memory(size, size.into());
        (0..100).for_each(|_| overlapping_collectives_agree_with_the_oracle(&mut world));
    }
}

#[test]
fn members_with_different_histories_choose_different_contexts_and_still_talk() {
    let (_, mut world) = simulated(2, 1);
    let (_, alone) = world.engines[0].start_duplicate(CommId::SELF).unwrap();
    world.wait(0, alone);
    let copies = world.duplicate(&[WORLD; 2]);
    let (mut on_world, mut on_copy, mut received) = (vec![1], vec![2], vec![0]);
    for (comm, words) in [(WORLD, &mut on_world), (copies[1], &mut on_copy)] {
        world.engines[1].start_send(comm, Party::Rank(Rank(0)), Tag(0), SendMode::Standard, buffer(words)).unwrap();
    }
    let receive = world.engines[0].start_receive(copies[0], Party::Any, None, buffer(&mut received)).unwrap();
    assert_eq!((world.wait(0, receive).status.source, &received), (Party::Rank(Rank(1)), &on_copy));
    assert_eq!(world.engines[0].finish(receive).unwrap_err().class(), ErrorClass::Request);
}

#[test]
fn many_members_talk_on_a_duplicate_whatever_contexts_they_have_used() {
    const SIZE: usize = 66;
    let (_, mut world) = on_hosts(SIZE as u32, 5, 3);
    // All have the same context; then one is ahead; then another takes the highest before it hears of that.
    for (is_ahead, is_taken) in [(false, false), (true, false), (true, true), (false, false)] {
        let use_context = |world: &mut World<Link>, rank: usize| {
            let (_, request) = world.engines[rank].start_duplicate(CommId::SELF).unwrap();
            world.wait(rank, request);
        };
        is_ahead.then(|| use_context(&mut world, 20));
        let started = Vec::from_iter(world.engines.iter_mut().map(|engine| engine.start_duplicate(WORLD).unwrap()));
        is_taken.then(|| use_context(&mut world, 41));
        (0..SIZE).for_each(|rank| assert_eq!(world.wait(rank, started[rank].1).error, None));
        for (from, to) in [(0, 41), (41, 20), (20, 65)] {
            let (mut sent, mut received, peer) = (vec![from as u64], vec![u64::MAX], Party::Rank(Rank(to as u32)));
            world.engines[from]
                .start_send(started[from].0, peer, Tag(0), SendMode::Standard, buffer(&mut sent))
                .unwrap();
            let receive = world.engines[to].start_receive(started[to].0, Party::Any, None, buffer(&mut received));
            world.wait(to, receive.unwrap());
            assert_eq!(received, sent);
        }
    }
}

#[test]
fn a_partition_arrives_before_the_others_are_ready() {
    let (_, mut world) = simulated(2, 2);
    let (mut from, mut into) = ((0..600).collect::<Vec<u64>>(), vec![0; 600]);
    let send =
        world.engines[0].prepare_partitioned_send(WORLD, Party::Rank(Rank(1)), Tag(3), 6, buffer(&mut from)).unwrap();
    let receive = world.engines[1]
        .prepare_partitioned_receive(WORLD, Party::Rank(Rank(0)), Tag(3), 4, buffer(&mut into))
        .unwrap();
    for _ in 0..2 {
        into.fill(0);
        world.engines[0].start(send).unwrap();
        world.engines[1].start(receive).unwrap();
        [5, 4].into_iter().for_each(|partition| world.engines[0].mark_ready(send, partition).unwrap());
        (0..500).for_each(|_| world.stir());
        let arrived = [0, 1, 2, 3].map(|partition| world.engines[1].has_arrived(receive, partition).unwrap());
        assert_eq!((arrived, &into[450..]), ([false, false, false, true], &from[450..]));
        (0..4).for_each(|partition| world.engines[0].mark_ready(send, partition).unwrap());
        assert_eq!((world.wait(0, send).error, world.wait(1, receive).status.bytes), (None, 4800));
        assert_eq!(into, from);
    }
}

#[test]
fn a_buffered_send_needs_room_until_it_has_left() {
    let (_, mut world) = simulated(2, 3);
    let (mut from, mut into) = (vec![7; 100], vec![0; 100]);
    let from = buffer(&mut from);
    let send = |engine: &mut Engine<Link>| {
        engine
            .start_send(WORLD, Party::Rank(Rank(1)), Tag(0), SendMode::Buffered, from.clone())
            .map(drop)
            .map_err(|e| e.class())
    };
    assert_eq!(send(&mut world.engines[0]), Err(ErrorClass::Buffer));
    world.engines[0].attach_buffer(BufferOwner::Process, BufferSize::Bytes(1500)).unwrap();
    assert_eq!([send(&mut world.engines[0]), send(&mut world.engines[0])], [Ok(()), Err(ErrorClass::Buffer)]);
    let receive = world.engines[1].start_receive(WORLD, Party::Any, None, buffer(&mut into)).unwrap();
    world.wait(1, receive);
    assert_eq!((into, send(&mut world.engines[0])), (vec![7; 100], Ok(())));
}

#[test]
fn a_lost_rank_is_an_error_of_the_collective_and_no_hang() {
    let (network, mut world) = simulated(2, 4);
    let barrier = world.engines[0].start_collective(WORLD, &Collective::Barrier, Operands::default()).unwrap();
    network.kill(PeerId(1));
    let error = world.wait(0, barrier).error.unwrap();
    assert!(error.class() == ErrorClass::ProcAborted && error.to_string().contains("rank 1"), "{error}");
}

#[test]
fn partition_tags_that_wrap_avoid_a_live_send() {
    let (_, mut world) = simulated(1, 5);
    let (engine, me) = (&mut world.engines[0], Party::Rank(Rank(0)));
    let mut words = [vec![111], vec![222], vec![0], vec![0]];
    let [first, second, into_first, into_second] = words.each_mut().map(|words| buffer(words));
    let old = engine.prepare_partitioned_send(WORLD, me, Tag(1), 1, first).unwrap();
    for partitions in std::iter::repeat_n(1 << 24, 127).chain([(1 << 24) - 1]) {
        let passing = engine.prepare_partitioned_send(WORLD, Party::Nobody, Tag(0), partitions, Buffer::default());
        engine.free_request(passing.unwrap()).unwrap();
    }
    let new = engine.prepare_partitioned_send(WORLD, me, Tag(2), 1, second).unwrap();
    let receives = [(1, into_first), (2, into_second)]
        .map(|(tag, into)| engine.prepare_partitioned_receive(WORLD, me, Tag(tag), 1, into).unwrap());
    receives.into_iter().chain([new, old]).for_each(|request| engine.start(request).unwrap());
    [new, old].into_iter().for_each(|send| engine.mark_ready(send, 0).unwrap());
    receives.into_iter().for_each(|receive| drop(world.wait(0, receive)));
    assert_eq!(words[2..], [[111], [222]]);
}
