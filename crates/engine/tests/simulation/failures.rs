//! Whatever goes wrong on one rank of a collective, no rank ends it with success and a wrong result.

use fastrand::Rng;
use rankwire_engine::{
    Blocks, Buffer, BufferOwner, BufferSize, Collective, CommId, Error, ErrorClass, Operands, Party, Rank, RequestId,
    RequestState, Root, SendMode, Tag,
};
use rankwire_transport::simulated::Link;
use rankwire_transport::{PeerId, Transport};

use crate::cluster::Engine;
use crate::nonblocking::{World, on_hosts, overlapping_collectives_agree_with_the_oracle, simulated};
use crate::oracle::{KINDS, call};
use crate::{WORLD, buffer};

/// Ends the requests of all ranks but `dead`, and says which of them failed. The others must have their results.
fn failed_ranks<T: Transport>(
    world: &mut World<T>,
    requests: &[RequestId],
    dead: Option<usize>,
    is_right: impl Fn(usize) -> bool,
    case: &str,
) -> Vec<usize> {
    let living: Vec<usize> = (0..requests.len()).filter(|&rank| Some(rank) != dead).collect();
    let is_pending =
        |world: &World<T>, rank: usize| world.engines[rank].state(requests[rank]) == Ok(RequestState::Pending);
    for turn in 0.. {
        assert!(turn < 100_000, "{case}: a rank hangs");
        if !living.iter().any(|&rank| is_pending(world, rank)) {
            break;
        }
        living.iter().for_each(|&rank| _ = world.engines[rank].progress());
    }
    let has_failed = |&rank: &usize| {
        let error = world.engines[rank].finish(requests[rank]).unwrap().error;
        assert!(error.is_some() || is_right(rank), "{case}: rank {rank} has succeeded with a wrong result");
        error.is_some()
    };
    living.into_iter().filter(has_failed).collect()
}

/// Kills `victim` once it has had so many turns, and says whether it had finished by then.
fn kill_after(turns: usize, victim: usize, (size, kind, count, hosts): (usize, u8, usize, u32)) -> bool {
    let seed = (size * count + victim) as u64 + u64::from(kind);
    let (network, mut world) = on_hosts(size as u32, hosts, seed);
    let mut call = call(size, kind, count, &mut world.rng);
    let case = format!("{:?} on {size} ranks, of which {victim} dies after {turns} turns", call.shape);
    let start = |(rank, engine): (usize, &mut Engine<Link>)| {
        let operands = call.operands(rank);
        let request = match seed % 2 {
            _ if turns == 0 && rank == victim => engine.prepare_collective(WORLD, &call.shape, operands),
            0 => engine.start_collective(WORLD, &call.shape, operands),
            _ => engine.prepare_collective(WORLD, &call.shape, operands).inspect(|&it| engine.start(it).unwrap()),
        };
        request.unwrap()
    };
    let requests: Vec<_> = world.engines.iter_mut().enumerate().map(start).collect();
    (1..turns).for_each(|_| world.engines.iter_mut().for_each(|engine| _ = engine.progress()));
    let had_finished = turns > 0 && world.engines[victim].state(requests[victim]) != Ok(RequestState::Pending);
    network.kill(PeerId(victim as u32));
    let failed =
        failed_ranks(&mut world, &requests, Some(victim), |rank| call.outputs[rank] == call.expected[rank], &case);
    assert!(turns > 0 || call.shape != Collective::Barrier || failed.len() == size - 1, "{case}");
    had_finished
}

#[test]
fn each_rank_is_killed_at_each_step() {
    for (size, count, hosts) in [(2, 1, 1), (4, 1, 1), (5, 3, 2), (6, 40, 3), (10, 1, 1), (18, 1, 1)] {
        for (kind, victim) in (0..KINDS).flat_map(|kind| (0..size).map(move |victim| (kind, victim))) {
            (0..).find(|&turns| kill_after(turns, victim, (size, kind, count, hosts)));
        }
    }
}

#[test]
fn each_rank_is_killed_in_the_algorithms_for_long_data() {
    for (size, kind, count) in [(4, 1, 16_384), (4, 2, 2500), (5, 2, 2500), (4, 3, 2500), (3, 4, 2500), (5, 8, 600)] {
        for victim in 0..size {
            (0..).map(|step| step * step * step).find(|&turns| kill_after(turns, victim, (size, kind, count, 1)));
        }
    }
}

#[test]
fn no_rank_hangs_when_one_is_lost_in_any_stage_of_a_large_duplication() {
    for (turns, victim) in (0..).map(|step| 1 + step * step).zip([0, 14, 33].into_iter().cycle()) {
        let (network, mut world) = on_hosts(66, 5, turns);
        world.engines[20].duplicate(CommId::SELF).unwrap();
        let requests = Vec::from_iter(world.engines.iter_mut().map(|engine| engine.start_duplicate(WORLD).unwrap().1));
        (0..turns).for_each(|_| world.engines.iter_mut().for_each(|engine| _ = engine.progress()));
        network.kill(PeerId(victim as u32));
        if failed_ranks(&mut world, &requests, Some(victim), |_| true, "a duplication").is_empty() {
            assert!(turns > 5);
            break;
        }
    }
}

/// One rank has another length, or a buffer that is too short, or nothing to give. Afterwards all is well again.
fn one_rank_errs<T: Transport>(world: &mut World<T>) {
    let (size, seed) = (world.engines.len(), world.rng.u64(..));
    let (kind, odd, how) = (world.rng.u8(1..KINDS), world.rng.usize(..size), world.rng.u8(..3));
    let [count, other] =
        [[0, 4], [4, 0], [4, 2], [2, 4]][world.rng.usize(..if how == 0 { 4 } else { 1 }) + usize::from(how > 0)];
    let mut calls =
        [count, if how == 0 { other } else { count }].map(|count| call(size, kind, count, &mut Rng::with_seed(seed)));
    let case = format!("{:?} on {size} ranks, of which {odd} errs in way {how}", calls[0].shape);
    let start = |(rank, engine): (usize, &mut Engine<T>)| {
        let call = &mut calls[usize::from(rank == odd)];
        let operands = call.operands(rank);
        let request = match how {
            1 if rank == odd => engine.start_collective(
                WORLD,
                &call.shape,
                Operands { reduction: operands.reduction, ..Operands::default() },
            ),
            2 if rank == odd => engine.fail_collective(WORLD, &call.shape, false, Error::new(ErrorClass::Other, "no")),
            _ => engine.start_collective(WORLD, &call.shape, operands),
        };
        request.unwrap()
    };
    let requests: Vec<_> = world.engines.iter_mut().enumerate().map(start).collect();
    // A rank that succeeds has needed nothing from one that differs from it.
    let needs_another = |rank: usize| match calls[0].shape {
        Collective::Broadcast { root: Root::Rank(root), .. } | Collective::Scatter { root: Root::Rank(root), .. } => {
            (rank == odd) != (root as usize == odd)
        }
        Collective::Reduce { root, .. } | Collective::Gather { root, .. } => root == Root::Rank(rank as u32),
        Collective::Scan { .. } => rank >= odd.max(1),
        _ => true,
    };
    let is_right = |rank| {
        let call = &calls[usize::from(rank == odd)];
        !needs_another(rank) && call.outputs[rank] == call.expected[rank]
    };
    assert!(!failed_ranks(world, &requests, None, is_right, &case).is_empty(), "{case}");
    overlapping_collectives_agree_with_the_oracle(world);
}

#[test]
fn a_rank_that_errs_fails_those_that_need_it() {
    for size in [2, 3, 4, 7, 9, 17] {
        let mut world = simulated(size, size.into()).1;
        (0..200 / size).for_each(|_| one_rank_errs(&mut world));
    }
}

#[cfg(feature = "shm")]
#[test]
fn a_failure_passes_through_slots() {
    for size in [2, 3, 5] {
        let mut world = crate::nonblocking::on_shared_memory(size, size.into());
        (0..150).for_each(|_| one_rank_errs(&mut world));
    }
}

#[test]
fn a_send_to_a_lost_rank_fails() {
    let (network, mut world) = simulated(2, 1);
    network.kill(PeerId(1));
    let (engine, mut word, lost) = (&mut world.engines[0], vec![1], Party::Rank(Rank(1)));
    while engine.probe(WORLD, lost, None).is_ok() {
        engine.progress();
    }
    engine.attach_buffer(BufferOwner::Process, BufferSize::Automatic).unwrap();
    for mode in [SendMode::Standard, SendMode::Synchronous, SendMode::Buffered] {
        let sent = engine.start_send(WORLD, lost, Tag(0), mode, buffer(&mut word));
        let error = sent.and_then(|request| engine.finish(request)?.into_result()).unwrap_err();
        assert_eq!(error.class(), ErrorClass::ProcAborted);
    }
}

/// The longer rank waits for ever, which a report explains. The shorter must not succeed, wherever its data end.
#[test]
fn a_vector_is_not_taken_for_the_start_of_a_longer_one() {
    for kind in [2, 4] {
        for count in (256..=264).step_by(4).flat_map(|kib| [kib * 128, kib * 256]) {
            let mut world = simulated(2, 1).1;
            let mut calls = [2 * count, count].map(|count| call(2, kind, count, &mut Rng::with_seed(1)));
            let [_, shorter] = [0, 1].map(|rank| {
                let operands = calls[rank].operands(rank);
                world.engines[rank].start_collective(WORLD, &calls[rank].shape, operands).unwrap()
            });
            assert!(world.wait(1, shorter).error.is_some(), "{:?}", calls[1].shape);
        }
    }
}

#[test]
fn a_sparse_exchange_in_a_large_team_notices_a_block_that_only_one_end_has() {
    const SIZE: usize = 35;
    let mut world = simulated(SIZE as u32, 1).1;
    for (sent, expected) in [(1, 1), (1, 0), (0, 1), (1, 1)] {
        let (mut out, mut into) = (vec![7; sent], vec![0; expected]);
        let start = |(rank, engine): (usize, &mut Engine<Link>)| {
            let side = |owner, peer, words: &mut Vec<u64>| -> Vec<Buffer> {
                (0..SIZE)
                    .map(|other| if (rank, other) == (owner, peer) { buffer(words) } else { Buffer::default() })
                    .collect()
            };
            let (send, receive) = (side(3, 20, &mut out), side(20, 3, &mut into));
            let lengths = |blocks: &[Buffer]| blocks.iter().map(Buffer::len).collect();
            let shape = Collective::Alltoallv { send: lengths(&send), receive: lengths(&receive), in_place: false };
            let operands = Operands { send: Blocks::Many(send), receive: Blocks::Many(receive), reduction: None };
            engine.start_collective(WORLD, &shape, operands).unwrap()
        };
        let requests: Vec<_> = world.engines.iter_mut().enumerate().map(start).collect();
        let failed = failed_ranks(&mut world, &requests, None, |_| into == out, "a sparse exchange");
        assert_eq!(failed.len(), if sent == expected { 0 } else { SIZE });
    }
}
