//! The work of completing many pending requests, counted in the turns that tasks get.

use std::cell::Cell;

use rankwire_engine::{
    Buffer, BufferOwner, BufferSize, Collective, Operands, RequestId, RequestState, Result, SendMode, Stage, Tag,
};

use crate::cluster::{Cluster, Engine, gather_at};
use crate::oracle::barrier;
use crate::{WORLD, buffer, party, source};

const COUNT: usize = 300;

/// Two ranks `start` so many requests each, and wait for them in order or in reverse. If each ending gave all tasks a
/// turn, each would get about `COUNT / 2`.
fn takes_few_turns(start: impl Fn(&mut Engine, usize) -> Result<Vec<RequestId>>) {
    for (has_shared_memory, in_reverse) in [(true, false), (true, true), (false, false), (false, true)] {
        let cluster = Cluster { has_shared_memory, ..Cluster::one_host(2) };
        let turns = cluster.run(|engine, me| {
            let mut requests = start(engine, me)?;
            if in_reverse {
                requests.reverse();
            }
            requests.into_iter().try_for_each(|request| engine.wait(request)?.into_result().map(drop))?;
            Ok(engine.task_turns())
        });
        assert!(turns.iter().all(|&turns| turns < 10 * COUNT as u64), "{turns:?} turns on {cluster:?}");
    }
}

fn start_barrier(engine: &mut Engine) -> Result<RequestId> {
    engine.start_collective(WORLD, &Collective::Barrier, Operands::default())
}

/// Rank 1 receives from rank 0 one message at a time, so each is another round of progress there.
fn receive_one_by_one(engine: &mut Engine, words: usize) -> Result<Vec<RequestId>> {
    for _ in 0..COUNT {
        engine.receive(WORLD, party(0), Some(Tag(0)), buffer(&mut vec![0; words]))?;
    }
    Ok(Vec::new())
}

#[test]
fn a_collective_gets_a_turn_only_when_it_can_move() {
    takes_few_turns(|engine, me| {
        let start = |_| {
            let request = start_barrier(engine)?;
            if me == 1 {
                engine.settle(request)?;
            }
            Ok(request)
        };
        (0..COUNT).map(start).collect()
    });
}

#[test]
fn so_does_an_exchange() {
    takes_few_turns(|engine, me| {
        let start = |_| {
            let (other, nothing) = (party(1 - me), Buffer::default);
            let request = engine.start_exchange(WORLD, (other, Tag(0), Some(nothing())), (other, None, nothing()))?;
            if me == 1 {
                engine.settle(request)?;
                engine.send(WORLD, party(1), Tag(1), SendMode::Standard, nothing())?;
                engine.receive(WORLD, party(1), Some(Tag(1)), nothing())?;
            }
            Ok(request)
        };
        (0..COUNT).map(start).collect()
    });
}

#[test]
fn so_does_a_partitioned_request() {
    takes_few_turns(|engine, me| {
        let prepare = |_| match me {
            0 => engine.prepare_partitioned_send(WORLD, party(1), Tag(0), 1, Buffer::default()),
            _ => engine.prepare_partitioned_receive(WORLD, party(0), Tag(0), 1, Buffer::default()),
        };
        let requests = (0..COUNT).map(prepare).collect::<Result<Vec<_>>>()?;
        requests.iter().try_for_each(|&request| engine.start(request))?;
        for &request in &requests {
            if me == 0 {
                engine.mark_ready(request, 0)?;
            }
            barrier(engine, WORLD)?;
        }
        Ok(requests)
    });
}

#[test]
fn so_does_a_flush_of_buffered_sends() {
    const LONG: [u64; 200] = [0; 200];
    takes_few_turns(|engine, me| {
        if me == 1 {
            return receive_one_by_one(engine, LONG.len());
        }
        engine.attach_buffer(BufferOwner::Process, BufferSize::Automatic)?;
        let start = |_| {
            engine.send(WORLD, party(1), Tag(0), SendMode::Buffered, source(&LONG))?;
            engine.start_flush(BufferOwner::Process)
        };
        (0..COUNT).map(start).collect()
    });
}

/// As each nonblocking collective call on a file waits for the one before.
#[test]
fn so_does_a_procedure() {
    takes_few_turns(|engine, _| {
        let first = engine.start_generalized();
        let mut requests = vec![first];
        for earlier in 0..COUNT {
            requests.push(engine.start_procedure(WORLD, Stage::After(requests[earlier]), || Stage::Over(Ok(0))));
        }
        engine.complete_generalized(first).map(|()| requests)
    });
}

#[test]
fn several_procedures_can_wait_for_one_request() {
    Cluster::one_host(2).run(|engine, me| {
        let receive = engine.start_receive(WORLD, party(1 - me), None, Buffer::default())?;
        let awaited = [receive, receive, start_barrier(engine)?, engine.start_generalized()];
        let mut procedure = |&request| engine.start_procedure(WORLD, Stage::After(request), || Stage::Over(Ok(1)));
        let procedures = Vec::from_iter(awaited.iter().chain(&awaited).map(&mut procedure));
        engine.send(WORLD, party(1 - me), Tag(0), SendMode::Standard, Buffer::default())?;
        engine.free_request(awaited[3])?;
        procedures.into_iter().try_for_each(|it| engine.wait(it).map(|done| assert_eq!(done.status.bytes, 1)))
    });
}

#[test]
fn a_long_list_is_searched_from_the_last_find() {
    let length = 10 * COUNT;
    for order in [Vec::from_iter(0..length), Vec::from_iter((0..length).rev())] {
        Cluster::one_host(1).run(|engine, _| {
            let mut looks = 0;
            for &wanted in &order {
                let found = engine.search_list(length, |_, index| {
                    looks += 1;
                    (index == wanted).then_some(index)
                });
                assert_eq!(found, Some(wanted));
            }
            assert!(looks <= 3 * length, "{looks} looks");
            Ok(())
        });
    }
}

/// Some have arrived, some wait to leave, and every third is received.
#[test]
fn cancelled_sends_are_found_among_many() {
    for in_reverse in [false, true] {
        let cancelled = Cell::new(0);
        Cluster::one_host(2).run(|engine, me| {
            let mut tags = Vec::from_iter(0..COUNT as u32);
            if me == 1 {
                gather_at(engine, &cancelled, 2);
                for &tag in tags.iter().step_by(3) {
                    let status = engine.receive(WORLD, party(0), None, Buffer::default())?.into_result()?;
                    assert_eq!(status.tag, Some(Tag(tag)));
                }
                return engine.probe(WORLD, party(0), None).map(|left| assert!(left.is_none()));
            }
            let start = |&tag| engine.start_send(WORLD, party(1), Tag(tag), SendMode::Synchronous, Buffer::default());
            let sends = tags.iter().map(start).collect::<Result<Vec<_>>>()?;
            tags.retain(|tag| tag % 3 != 0);
            if in_reverse {
                tags.reverse();
            }
            tags.iter().try_for_each(|&tag| engine.cancel(sends[tag as usize]))?;
            for &tag in &tags {
                assert!(engine.wait(sends[tag as usize])?.status.cancelled);
            }
            assert_eq!(engine.state(sends[0])?, RequestState::Pending);
            gather_at(engine, &cancelled, 2);
            sends.iter().step_by(3).try_for_each(|&send| engine.wait(send).map(|done| assert!(!done.status.cancelled)))
        });
    }
}
