//! Each shortcut of the engine against the general path, with more than two ranks and with other traffic pending.

use std::cell::Cell;

use rankwire_datatype::{Kernel, Operation, Primitive};
use rankwire_engine::{
    Blocks, Collective, CommId, Error, ErrorClass, Operands, Party, Reduction, RequestId, RequestState, Result, Root,
    SendMode, Status, Tag,
};

use crate::cluster::{Cluster, Engine, LENGTHS, clusters, gather_at, small_clusters};
use crate::construction::{diverge, join};
use crate::messages::{pass_messages, random_messages};
use crate::oracle::{allreduce, random_doubles, sum_in_rank_order};
use crate::scheduler::{dawdle, die_after};
use crate::{WORLD, buffer, party, source};

/// The next rank and the one before.
fn ring(engine: &Engine, comm: CommId) -> Result<(usize, usize)> {
    let (me, size) = (engine.rank(comm)?.0 as usize, engine.size(comm)? as usize);
    Ok(((me + 1) % size, (me + size - 1) % size))
}

/// Runs `work` while a short and a long message wait for their receives, and a wildcard receive for its message. With
/// `has_task`, a barrier waits for rank 0 too. All that is on a duplicate of `comm`, and must come through unharmed.
fn amid_traffic<R>(
    engine: &mut Engine,
    comm: CommId,
    has_task: bool,
    work: impl FnOnce(&mut Engine) -> Result<R>,
) -> Result<R> {
    let comm = engine.duplicate(comm)?;
    let ((next, before), is_late) = (ring(engine, comm)?, engine.rank(comm)?.0 == 0);
    let sent = [vec![1], vec![2; LENGTHS[4]], vec![3]];
    let mut received = sent.each_ref().map(|words| vec![0; words.len()]);
    let send = |engine: &mut Engine, tag: usize| {
        engine.start_send(comm, party(next), Tag(tag as u32), SendMode::Standard, source(&sent[tag]))
    };
    let barrier = |engine: &mut Engine| engine.start_collective(comm, &Collective::Barrier, Operands::default());
    let mut requests = vec![send(engine, 0)?, send(engine, 1)?];
    requests.push(engine.start_receive(comm, Party::Any, Some(Tag(2)), buffer(&mut received[2]))?);
    requests.extend((has_task && !is_late).then(|| barrier(engine)).transpose()?);

    let result = work(engine)?;

    requests.extend((has_task && is_late).then(|| barrier(engine)).transpose()?);
    requests.push(send(engine, 2)?);
    for words in &mut received[..2] {
        requests.push(engine.start_receive(comm, party(before), None, buffer(words))?);
    }
    requests.into_iter().try_for_each(|request| engine.wait(request)?.into_result().map(drop))?;
    assert_eq!(received, sent);
    engine.free_communicator(comm).map(|()| result)
}

/// The blocking form has the shortcut, and the nonblocking one follows the schedule.
fn run_collective(engine: &mut Engine, is_blocking: bool, (shape, operands): (Collective, Operands)) -> Result<()> {
    if is_blocking {
        return engine.collective(WORLD, &shape, operands);
    }
    let request = engine.start_collective(WORLD, &shape, operands)?;
    engine.wait(request)?.into_result().map(drop)
}

fn clusters_with_slots() -> impl Iterator<Item = (Cluster, bool)> {
    let all = small_clusters().filter(|cluster| cluster.size > 2 && cluster.has_slots());
    all.flat_map(|cluster| [(cluster, false), (cluster, true)])
}

#[test]
fn a_single_round_allreduce_gives_the_bits_of_its_schedule() {
    let kernels = [
        (Operation::Sum, Primitive::Double),
        (Operation::Sum, Primitive::Float),
        (Operation::Product, Primitive::Double),
        (Operation::Max, Primitive::Double),
        (Operation::Sum, Primitive::Short),
    ];
    for (cluster, has_task) in clusters_with_slots() {
        let mut rng = cluster.rng();
        // Seven words are one too many for the shortcut.
        let cases = kernels.into_iter().flat_map(|kernel| [0, 1, 2, 5, 6, 7].map(|words| (kernel, words)));
        let case = |(kernel, words)| {
            (kernel, rng.bool(), Vec::from_iter((0..cluster.size).map(|_| random_doubles(words, &mut rng))))
        };
        let cases: Vec<_> = cases.map(case).collect();
        let reduce = |engine: &mut Engine, me: usize| {
            let mut results = Vec::new();
            for &((operation, primitive), in_place, ref inputs) in &cases {
                let (kernel, input) = (Kernel::new(operation, primitive).unwrap(), &inputs[me][..]);
                let mut outputs = [(); 2].map(|()| if in_place { input.to_vec() } else { vec![0; input.len()] });
                for (output, is_blocking) in outputs.iter_mut().zip([true, false]) {
                    dawdle();
                    run_collective(engine, is_blocking, allreduce(kernel, (!in_place).then_some(input), output))?;
                }
                assert_eq!(outputs[0], outputs[1], "{operation:?} of {primitive:?}");
                if (operation, primitive) == kernels[0] && input.len() <= 6 {
                    assert_eq!(outputs[0], sum_in_rank_order(inputs));
                }
                results.push(outputs);
            }
            Ok(results)
        };
        let results = cluster.run(|engine, me| amid_traffic(engine, WORLD, has_task, |engine| reduce(engine, me)));
        assert!(results.iter().all(|each| *each == results[0]), "{cluster:?}");
    }
}

#[test]
fn a_single_round_barrier_holds_ranks_back_as_its_schedule_does() {
    for (cluster, has_task) in clusters_with_slots() {
        let mut rng = cluster.rng();
        let rounds: Vec<_> = (0..40).map(|_| (rng.bool(), Cell::new(0))).collect();
        let meet = |engine: &mut Engine| {
            for (is_blocking, entered) in &rounds {
                dawdle();
                entered.set(entered.get() + 1);
                run_collective(engine, *is_blocking, (Collective::Barrier, Operands::default()))?;
                assert_eq!(entered.get(), cluster.size);
            }
            Ok(())
        };
        cluster.run(|engine, _| amid_traffic(engine, WORLD, has_task, meet));
    }
}

#[test]
fn a_single_round_allreduce_fails_as_its_schedule_does_when_the_counts_differ() {
    let sum = Kernel::new(Operation::Sum, Primitive::Double).unwrap();
    for (cluster, has_task) in clusters_with_slots() {
        let reduce = |engine: &mut Engine, me| {
            for (odd, length) in (0..cluster.size).zip([1, 3, 7].into_iter().cycle()) {
                let mut words = vec![0; if me == odd { length } else { 2 }];
                let [shortcut, schedule] = [true, false].map(|is_blocking| {
                    run_collective(engine, is_blocking, allreduce(sum, None, &mut words)).unwrap_err().class()
                });
                assert_eq!(shortcut, schedule);
            }
            Ok(())
        };
        cluster.run(|engine, me| amid_traffic(engine, WORLD, has_task, |engine| reduce(engine, me)));
    }
}

#[test]
fn steps_taken_at_once_give_the_results_of_a_run() {
    let sum = Kernel::new(Operation::Sum, Primitive::Double).unwrap();
    for (cluster, has_task) in small_clusters().filter(|it| it.size > 2).flat_map(|it| [(it, false), (it, true)]) {
        let (size, mut rng) = (cluster.size, cluster.rng());
        let call = |_| (rng.u8(..5), Root::Rank(rng.u32(..size as u32)), rng.usize(..40), rng.u64(..));
        let calls: Vec<_> = (0..25).map(call).collect();
        // Each form runs all the calls in a row, so that ranks get ahead of each other.
        let run_all = |engine: &mut Engine, me: usize, is_blocking| {
            let run = |&(kind, root, words, seed): &(u8, Root, usize, u64)| {
                let (bytes, in_place) = (8 * words, false);
                let (shape, sent, received) = match kind {
                    0 => (Collective::Broadcast { bytes, root }, 0, words),
                    1 => (Collective::Reduce { bytes, element: 8, commutative: true, in_place, root }, words, words),
                    2 => (Collective::Gather { bytes, in_place, root }, words, words * size),
                    3 => (Collective::Allreduce { bytes, element: 8, commutative: true, in_place }, words, words),
                    _ => (Collective::Alltoall { send: bytes, receive: bytes, in_place }, words * size, words * size),
                };
                let rng = &mut fastrand::Rng::with_seed(seed ^ me as u64);
                let (input, mut output) = (random_doubles(sent, rng), random_doubles(received, rng));
                let (send, receive) = (Blocks::One(source(&input)), Blocks::One(buffer(&mut output)));
                let reduction = matches!(kind, 1 | 3).then(|| Reduction::predefined(sum));
                dawdle();
                run_collective(engine, is_blocking, (shape, Operands { send, receive, reduction })).map(|()| output)
            };
            calls.iter().map(run).collect::<Result<Vec<_>>>()
        };
        cluster.run(|engine, me| {
            amid_traffic(engine, WORLD, has_task, |engine| {
                assert_eq!(run_all(engine, me, true)?, run_all(engine, me, false)?, "{cluster:?}");
                Ok(())
            })
        });
    }
}

#[test]
fn a_receive_at_once_takes_what_a_posted_one_would() {
    for cluster in small_clusters().filter(|cluster| cluster.size > 2) {
        let mut rng = cluster.rng();
        let messages: Vec<_> = (0..60).map(|number| (Tag(rng.u32(..3)), vec![number; rng.usize(..40)])).collect();
        // Every second receive or so is posted ahead. Some name no tag, and some have too little room.
        let receive = |index| (messages[index as usize].0, rng.bool(), rng.usize(10..60), rng.bool());
        let mut receives: Vec<_> = (0..60).map(receive).collect();
        rng.shuffle(&mut receives[..40]);
        let pass = |engine: &mut Engine, is_blocking: bool| {
            let (next, before) = ring(engine, WORLD)?;
            let send = |(tag, words): &(Tag, Vec<u64>)| {
                engine.start_send(WORLD, party(next), *tag, SendMode::Standard, source(words))
            };
            let sends = messages.iter().map(send).collect::<Result<Vec<_>>>()?;
            let (mut rooms, mut endings, mut posted) = (Vec::new(), Vec::new(), Vec::new());
            for (index, &(tag, names_tag, room, is_ahead)) in receives.iter().enumerate() {
                rooms.push(vec![0; room]);
                let (tag, into) = ((index < 40 || names_tag).then_some(tag), buffer(&mut rooms[index]));
                dawdle();
                match (is_ahead, is_blocking) {
                    (true, _) => posted.push(engine.start_receive(WORLD, party(before), tag, into)?),
                    (false, true) => endings.push(engine.receive(WORLD, party(before), tag, into)?),
                    (false, false) => {
                        let request = engine.start_receive(WORLD, party(before), tag, into)?;
                        endings.push(engine.wait(request)?);
                    }
                }
            }
            for request in posted.into_iter().chain(sends) {
                endings.push(engine.wait(request)?);
            }
            Ok::<_, Error>((endings, rooms))
        };
        cluster.run(|engine, _| {
            amid_traffic(engine, WORLD, false, |engine| {
                assert_eq!(pass(engine, true)?, pass(engine, false)?, "{cluster:?}");
                Ok(())
            })
        });
    }
}

/// What a program learns from a request, and whether the request is left.
type Ending = (Status, Option<Error>, bool);

fn end_in_general(engine: &mut Engine, request: RequestId) -> Result<Ending> {
    engine.wait(request).map(|done| (done.status, done.error, engine.is_live(request)))
}

fn or_in_general(engine: &mut Engine, request: RequestId, shortcut: Option<(Status, bool)>) -> Result<Ending> {
    match shortcut {
        Some((status, is_persistent)) => {
            assert_eq!(engine.state(request).ok(), is_persistent.then_some(RequestState::Inactive));
            Ok((status, None, is_persistent))
        }
        None => end_in_general(engine, request),
    }
}

fn end_by_finish_if_plain(engine: &mut Engine, request: RequestId) -> Result<Ending> {
    if engine.state(request)? == RequestState::Pending {
        assert_eq!(engine.finish_if_plain(request), None);
    }
    engine.settle(request)?;
    let done = engine.peek(request)?;
    let is_transfer = done.persistent || engine.communicator_of(request).is_none();
    let status = engine.finish_if_plain(request);
    assert_eq!(status.is_some(), is_transfer && done.error.is_none() && !done.status.cancelled);
    or_in_general(engine, request, status)
}

fn end_by_wait_if_plain(engine: &mut Engine, request: RequestId) -> Result<Ending> {
    let status = engine.wait_if_plain(request);
    or_in_general(engine, request, status)
}

type End = fn(&mut Engine, RequestId) -> Result<Ending>;

/// Ends requests with every outcome: among the members of `comm`, and with `lost` of the job.
fn end_requests(engine: &mut Engine, comm: CommId, lost: Party, end: End) -> Result<Vec<(Ending, Vec<u64>)>> {
    let ((next, before), mut endings) = (ring(engine, comm)?, Vec::new());
    let (next, before) = (party(next), party(before));
    let mut expect = |engine: &mut Engine, request, words: *const [u64], outcome: (Option<ErrorClass>, bool)| {
        dawdle();
        let ending = end(engine, request)?;
        assert_eq!((ending.1.as_ref().map(Error::class), ending.0.cancelled), outcome);
        assert!(ending.2 || (engine.finish_if_plain(request), engine.wait_if_plain(request)) == (None, None));
        endings.push((ending, unsafe { &*words }.to_vec()));
        Ok::<_, Error>(())
    };
    let (plain, cancelled) = ((None, false), (None, true));
    for (length, mode) in LENGTHS.into_iter().flat_map(|it| [(it, SendMode::Standard), (it, SendMode::Synchronous)]) {
        let sent = Vec::from_iter(1..=length as u64);
        for room in [length, length + 1, length / 2] {
            let mut words = vec![0; room];
            let send = engine.start_send(comm, next, Tag(0), mode, source(&sent))?;
            let receive = engine.start_receive(comm, before, Some(Tag(0)), buffer(&mut words))?;
            expect(engine, receive, &raw const words[..], ((room < length).then_some(ErrorClass::Truncate), false))?;
            expect(engine, send, &[], plain)?;
        }
        let unmatched = engine.start_send(comm, next, Tag(1), SendMode::Synchronous, source(&sent))?;
        engine.cancel(unmatched)?;
        expect(engine, unmatched, &[], cancelled)?;
        let to_lost = engine.start_send(WORLD, lost, Tag(0), SendMode::Synchronous, source(&sent))?;
        expect(engine, to_lost, &[], (Some(ErrorClass::ProcAborted), false))?;
    }
    let mut word = [0];
    let unmatched = engine.start_receive(comm, Party::Any, Some(Tag(2)), buffer(&mut word))?;
    engine.cancel(unmatched)?;
    expect(engine, unmatched, &raw const word, cancelled)?;
    for (from, outcome) in [(lost, (Some(ErrorClass::ProcAborted), false)), (Party::Nobody, plain)] {
        let receive = engine.start_receive(WORLD, from, None, buffer(&mut word))?;
        expect(engine, receive, &raw const word, outcome)?;
    }
    let persistent = engine.prepare_receive(comm, before, Some(Tag(3)), buffer(&mut word))?;
    engine.start(persistent)?;
    engine.send(comm, next, Tag(3), SendMode::Standard, source(&[9]))?;
    expect(engine, persistent, &raw const word, plain)?;
    Ok(endings)
}

fn compare_with_the_general_ending(shortcut: End) {
    for cluster in small_clusters().filter(|cluster| cluster.size == 5) {
        let victim = cluster.rng().usize(..cluster.size);
        let run = |end: End| {
            let ready = Cell::new(0);
            cluster.run(|engine, me| {
                let living = engine.split(WORLD, (me != victim).then_some(0), 0)?;
                gather_at(engine, &ready, cluster.size);
                let Some(living) = living else {
                    die_after(0);
                    unreachable!()
                };
                amid_traffic(engine, living, true, |engine| end_requests(engine, living, party(victim), end))
            })
        };
        assert_eq!(run(shortcut), run(end_in_general), "{cluster:?}");
    }
}

#[test]
fn finish_if_plain_agrees_with_finish() {
    compare_with_the_general_ending(end_by_finish_if_plain);
}

#[test]
fn wait_if_plain_agrees_with_wait() {
    compare_with_the_general_ending(end_by_wait_if_plain);
}

/// Has each rank tell every rank that it can name who it is in the job, and checks that against `targets`. Returns the
/// errors for the first rank that cannot be named.
fn greet(engine: &mut Engine, comm: CommId, targets: &[usize]) -> Result<[Error; 2]> {
    let own = [engine.rank(WORLD)?.0.into()];
    (0..targets.len()).try_for_each(|to| engine.send(comm, party(to), Tag(0), SendMode::Standard, source(&own)))?;
    for (from, &member) in targets.iter().enumerate() {
        let mut word = [0];
        let status = engine.receive(comm, party(from), Some(Tag(0)), buffer(&mut word))?.into_result()?;
        assert_eq!((status.source, word), (party(from), [member as u64]));
    }
    let beyond = party(targets.len());
    let sent = engine.send(comm, beyond, Tag(0), SendMode::Standard, source(&own));
    Ok([sent.unwrap_err(), engine.probe(comm, beyond, None).unwrap_err()])
}

/// Rank 0 of the job stays out, so that a rank is not its peer's number. The first communicator has consecutive peers
/// with one context. The second has them in reverse, and in the third the contexts differ.
#[test]
fn consecutive_peers_are_located_as_by_the_route() {
    for cluster in clusters().filter(|cluster| cluster.size > 3 && !cluster.is_crowded) {
        let messages = random_messages(cluster.size - 1, 30, &mut cluster.rng());
        let use_each = |engine: &mut Engine, me: usize, comms: [Option<CommId>; 3]| {
            let mut seen = Vec::new();
            for (comm, is_reversed) in comms.into_iter().flatten().zip([false, true, false]) {
                let mut members = Vec::from_iter(1..cluster.size);
                if is_reversed {
                    members.reverse();
                }
                let rank = members.iter().position(|&member| member == me);
                seen.push((rank, greet(engine, comm, &members)?, pass_messages(engine, comm, &messages)?));
            }
            Ok(seen)
        };
        let seen = cluster.run(|engine, me| {
            let (color, key) = ((me > 0).then_some(0), me as i32);
            let (consecutive, reversed) = (engine.split(WORLD, color, key)?, engine.split(WORLD, color, -key)?);
            diverge(engine, me)?;
            let comms = [consecutive, reversed, engine.split(WORLD, color, key)?];
            amid_traffic(engine, WORLD, true, |engine| use_each(engine, me, comms))
        });
        for (own, mirrored) in seen[1..].iter().zip(seen[1..].iter().rev()) {
            assert_eq!([&own[0], &own[0]], [&mirrored[1], &own[2]], "{cluster:?}");
        }
    }
}

#[test]
fn consecutive_peers_of_an_intercommunicator_are_located_as_by_the_route() {
    for cluster in small_clusters().filter(|cluster| cluster.size > 2) {
        cluster.run(|engine, me| {
            let (low, high) = (Vec::from_iter(0..2), Vec::from_iter(2..cluster.size));
            let (mut local, mut remote) = if me < 2 { (low, high) } else { (high, low) };
            let mut errors = Vec::new();
            for _ in 0..2 {
                let inter = join(engine, &local, &remote)?;
                errors.push(amid_traffic(engine, WORLD, true, |engine| greet(engine, inter, &remote))?);
                local.reverse();
                remote.reverse();
            }
            assert_eq!(errors[0], errors[1]);
            Ok(())
        });
    }
}
