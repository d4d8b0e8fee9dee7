//! A rank that is lost during a blocking call leaves the others with an error or the right result, and none hangs.

use std::cell::Cell;

use rankwire_engine::{Collective, ErrorClass, Lock, Party, Result, SendMode, Tag};

use crate::cluster::{Cluster, Engine, LENGTHS, clusters, gather_at, small_clusters, wait_until};
use crate::construction::{check_groups, group_of};
use crate::messages::wait_for_probe;
use crate::oracle::{KINDS, call};
use crate::scheduler::die_after;
use crate::windows::{allocate, load, target};
use crate::{WORLD, buffer, party, rank, source};

/// Kills `victim` before `program`, and then ever later in it until it gets through. `program` must check each result
/// that it is given. Returns the ranks that fail when the victim does not even begin.
pub fn kill_ever_later<S>(
    cluster: Cluster,
    victim: usize,
    set_up: impl Fn(&mut Engine) -> Result<S>,
    program: impl Fn(&mut Engine, usize, S) -> Result<()>,
) -> Vec<usize> {
    let run = |turns| {
        let ready = Cell::new(0);
        let outcomes = cluster.run_with_losses(|engine, me| {
            let state = set_up(engine).unwrap();
            gather_at(engine, &ready, cluster.size);
            if me == victim {
                die_after(turns);
            }
            program(engine, me, state)
        });
        let has_finished = outcomes[victim].is_some();
        let has_failed = |&rank: &usize| {
            let Some(Err(error)) = &outcomes[rank] else { return false };
            let is_expected = !has_finished && error.class() == ErrorClass::ProcAborted;
            assert!(is_expected, "rank {rank} of {cluster:?}, with {victim} killed after {turns} turns: {error}");
            true
        };
        (has_finished, (0..cluster.size).filter(has_failed).collect())
    };
    std::iter::successors(Some(1), |turns| Some(2 * turns)).find(|&turns| run(turns).0);
    run(0).1
}

fn with_victim(cluster: Cluster) -> (Cluster, usize) {
    (cluster, cluster.rng().usize(..cluster.size))
}

fn all_but(victim: usize, cluster: Cluster) -> Vec<usize> {
    (0..cluster.size).filter(|&rank| rank != victim).collect()
}

/// What the victim's peer does.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Receive,
    ReceiveFromAny,
    Probe,
    Send,
    Exchange,
}

#[test]
fn sends_receives_and_probes_fail_when_their_peer_is_lost() {
    for (cluster, victim) in small_clusters().map(with_victim) {
        let words = vec![7; LENGTHS[cluster.rng().usize(1..LENGTHS.len())]];
        for form in [Form::Receive, Form::ReceiveFromAny, Form::Probe, Form::Send, Form::Exchange] {
            let other = (victim + 1) % cluster.size;
            let program = |engine: &mut Engine, me, ()| {
                let (peer, mut room) = (party(if me == victim { other } else { victim }), vec![0; words.len()]);
                let from = if form == Form::ReceiveFromAny { Party::Any } else { peer };
                match form {
                    _ if me != victim && me != other => return Ok(()),
                    Form::Exchange => {
                        engine.exchange(WORLD, (peer, Tag(0), Some(source(&words))), (peer, None, buffer(&mut room)))
                    }
                    _ if (me == victim) != (form == Form::Send) => {
                        return engine.send(WORLD, peer, Tag(0), SendMode::Synchronous, source(&words));
                    }
                    Form::Probe => wait_for_probe(engine, WORLD, from, None)
                        .and_then(|_| engine.receive(WORLD, from, None, buffer(&mut room))),
                    _ => engine.receive(WORLD, from, None, buffer(&mut room)),
                }?
                .into_result()?;
                assert_eq!(room, words);
                Ok(())
            };
            assert_eq!(kill_ever_later(cluster, victim, |_| Ok(()), program), [other], "{cluster:?}");
        }
    }
}

#[test]
fn a_blocking_collective_fails_where_it_needs_a_lost_rank() {
    for cluster in clusters() {
        let mut rng = cluster.rng();
        for kind in 0..if cluster.size > 8 { 3 } else { KINDS } {
            let (victim, count) = (rng.usize(..cluster.size), [1, 40][rng.usize(..2)]);
            let call = call(cluster.size, kind, count, &mut rng);
            let failed = kill_ever_later(cluster, victim, |_| Ok(()), |engine, _, ()| call.check(engine, WORLD));
            assert!(call.shape != Collective::Barrier || failed == all_but(victim, cluster), "{cluster:?}");
        }
    }
}

#[test]
fn no_communicator_is_made_without_a_lost_rank() {
    for (cluster, victim) in small_clusters().map(with_victim) {
        let (forwards, backwards) = (Vec::from_iter(0..cluster.size), Vec::from_iter((0..cluster.size).rev()));
        for form in 0..3 {
            let program = |engine: &mut Engine, me: usize, ()| {
                let group = group_of(engine, &backwards)?;
                let (comm, members) = match form {
                    0 => (engine.duplicate(WORLD)?, &forwards),
                    1 => (engine.split(WORLD, Some(0), -(me as i32))?.unwrap(), &backwards),
                    _ => (engine.create_among(WORLD, &group, Tag(0))?.unwrap(), &backwards),
                };
                check_groups(engine, comm, members, members)
            };
            assert_eq!(kill_ever_later(cluster, victim, |_| Ok(()), program), all_but(victim, cluster), "{cluster:?}");
        }
    }
}

#[test]
fn an_epoch_does_not_end_well_without_the_puts_of_a_lost_rank() {
    for (cluster, victim) in small_clusters().map(with_victim) {
        let (size, everyone) = (cluster.size, Vec::from_iter(0..cluster.size));
        for is_fenced in [true, false] {
            let set_up = |engine: &mut Engine| {
                let window = allocate(engine, 1)?;
                engine.fence(window, !is_fenced).map(|()| window)
            };
            let program = |engine: &mut Engine, me: usize, window| {
                let (own, group) = ([me as u64 + 1], group_of(engine, &everyone)?);
                let put = |engine: &mut Engine| engine.put(source(&own), target(window, (me + 1) % size, &(0..1)));
                // Each call is made even after a failure, as the living wait for it.
                if is_fenced {
                    put(engine).and(engine.fence(window, true))?;
                } else {
                    let opened = engine.post(window, &group).and(engine.start_access(window, &group));
                    opened.and(put(engine)).and(engine.complete_access(window)).and(engine.await_origins(window))?;
                }
                assert_eq!(load(engine, window, &(0..1))?, [((me + size - 1) % size) as u64 + 1]);
                Ok(())
            };
            assert_eq!(kill_ever_later(cluster, victim, set_up, program), all_but(victim, cluster), "{cluster:?}");
        }
    }
}

#[test]
fn a_passive_epoch_on_a_lost_rank_of_another_host_fails() {
    for (cluster, victim) in small_clusters().filter(|cluster| !cluster.has_slots()).map(with_victim) {
        let is_far = |me| me != victim && (!cluster.has_shared_memory || cluster.host(me) != cluster.host(victim));
        let (origins, served) = (Vec::from_iter((0..cluster.size).filter(|&me| is_far(me))), Cell::new(0));
        let set_up = |engine: &mut Engine| allocate(engine, cluster.size).inspect(|_| served.set(0));
        let program = |engine: &mut Engine, me: usize, window| {
            if me == victim {
                wait_until(engine, || served.get() == origins.len());
            } else if is_far(me) {
                let (own, mut found, place) = ([me as u64 + 1], [0], target(window, victim, &(me..me + 1)));
                let put = engine.lock(window, rank(victim), Some(Lock::Shared)).and(engine.put(source(&own), place));
                let got = put.and(engine.flush(window, None, true)).and(engine.get(buffer(&mut found), place));
                got.and(engine.unlock(window, rank(victim)))?;
                assert_eq!(found, own);
                served.set(served.get() + 1);
            }
            Ok(())
        };
        assert_eq!(kill_ever_later(cluster, victim, set_up, program), origins, "{cluster:?}");
    }
}

/// These calls are several collectives in a row. If a loss fails only some ranks in one, the others wait in the next
/// until the job is ended. So the victim dies beforehand.
#[test]
fn no_intercommunicator_or_window_is_made_with_a_rank_that_is_lost_already() {
    for (cluster, victim) in small_clusters().map(with_victim) {
        let ready = Cell::new(0);
        let living = cluster.run(|engine, me| {
            let own = engine.split(WORLD, Some(me as u32 % 2), 0)?.unwrap();
            gather_at(engine, &ready, cluster.size);
            if me == victim {
                die_after(0);
            }
            let bridge = engine.bridge(own, rank(0), WORLD, rank(1 - me % 2), Tag(0))?;
            assert!(engine.create_inter_within_job(own, rank(0), &bridge).is_err());
            assert_eq!(allocate(engine, 1).unwrap_err().class(), ErrorClass::ProcAborted);
            Ok(me)
        });
        assert_eq!(living, all_but(victim, cluster));
    }
}
