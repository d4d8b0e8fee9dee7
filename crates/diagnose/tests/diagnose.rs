//! The monitor's rounds and reports, and the rules of checking against naive oracles.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use rankwire_datatype::{Datatype, Distribution, Order, Primitive};
use rankwire_diagnose::check::{Claims, Region, Signature};
use rankwire_diagnose::{Action, Activity, Monitor, Need, OnDeadlock, Reporter, Snapshot, Stall};

/// Each rank waits for the next. The `silent` one does not answer. Returns all that the monitor says.
fn ring(size: u32, on_deadlock: OnDeadlock, silent: Option<u32>) -> Vec<Action> {
    let (mut monitor, mut said) = (Monitor::new(size, on_deadlock), Vec::new());
    let stall = |rank| Some(Stall { needs: Need::Program((rank + 1) % size), ..Stall::default() });
    for rank in 0..size {
        monitor.hear(rank, &Reporter::default().update(stall(rank)).unwrap(), Duration::ZERO);
    }
    for now in (0..10).map(Duration::from_secs) {
        monitor.tick(now);
        while let Some(action) = monitor.next_action() {
            match action {
                Action::Tell(rank, _) if Some(rank) == silent => {}
                Action::Tell(rank, question) => {
                    let awaits = format!("a receive from rank {}, tag 5", (rank + 1) % size);
                    let activities =
                        vec![Activity { site: "MPI_Recv at ring.c:9".into(), awaits, ..Activity::default() }];
                    let snapshot = Snapshot { activities, ..Snapshot::default() };
                    monitor.hear(rank, &Reporter::default().answer(&question, stall(rank), snapshot).unwrap(), now);
                }
                other => said.push(other),
            }
        }
    }
    said
}

#[test]
fn a_ring_of_256_is_reported_in_three_lines() {
    let report = "deadlock: ranks 0-255 can never go on\n  \
        ranks 0-255 wait for each other in MPI_Recv at ring.c:9: a receive from rank r+1, tag 5\n  \
        a cycle of waits: 0 -> 1 -> 2 -> 3 -> ... -> 255 -> 0";
    assert_eq!(ring(256, OnDeadlock::Abort, None), [Action::Fail(report.into())]);
}

#[test]
fn a_warning_comes_once_and_off_says_nothing() {
    assert!(matches!(ring(3, OnDeadlock::Warn, None)[..], [Action::Warn(_)]));
    assert_eq!(ring(3, OnDeadlock::Off, None), []);
}

#[test]
fn a_rank_that_does_not_answer_counts_as_running() {
    assert_eq!(ring(3, OnDeadlock::Abort, Some(1)), []);
}

fn random_type(rng: &mut Rng, depth: u32) -> Datatype {
    use Primitive::*;
    if depth == 0 {
        return Datatype::primitive([Int, Float, Double, ShortInt, TwoInt][rng.usize(..5)]);
    }
    let (item, count) = (random_type(rng, depth - 1), rng.usize(1..4));
    let (order, dealt) = ([Order::C, Order::Fortran][rng.usize(..2)], [Distribution::Cyclic, Distribution::Block]);
    let built = match rng.u8(..5) {
        0 => Datatype::vector(count, 2, rng.isize(2..5), &item),
        1 => Datatype::indexed(&[count, 1], &[2, 0], &item),
        2 => Datatype::subarray(&[3, 4], &[2, count], &[1, 1], order, &item),
        3 => Datatype::darray(4, rng.usize(..4), &[5, 3], &dealt, &[Some(2), None], &[2, 2], order, &item),
        _ => Datatype::structure(&[1, count], &[0, item.span(1).unwrap().end + 8], &[item, random_type(rng, 0)]),
    };
    built.unwrap()
}

#[test]
fn claims_collide_exactly_when_unpacking_would_write_a_byte_twice() {
    let mut collisions = 0;
    for seed in 0..300 {
        let (mut rng, mut claims, mut written) = (Rng::with_seed(seed), Claims::default(), BTreeSet::new());
        for owner in 0..3 {
            let (datatype, count, base) = (random_type(&mut rng, 2), rng.usize(1..12), 4 * rng.usize(..600));
            let (skip, end) = (rng.usize(..datatype.size()), count * datatype.size());
            let mut memory = vec![0; datatype.span(count).unwrap().end as usize];
            datatype.unpack_slice(&mut memory, 0, skip, &vec![1; end - skip]).unwrap();
            let bytes: BTreeSet<usize> = (base..).zip(memory).filter(|it| it.1 == 1).map(|it| it.0).collect();
            if bytes.len() < end - skip {
                // Its elements overlap each other, which is looked for only in a small region.
                continue;
            }
            let claimed = claims.claim(owner, Region::scattered(base, &datatype, skip..end));
            assert_eq!(claimed.is_ok(), bytes.is_disjoint(&written) && bytes.len() == end - skip, "seed {seed}");
            if claimed.is_ok() {
                written.extend(bytes);
            } else {
                claims.release(owner);
                collisions += 1;
            }
        }
    }
    assert!((100..500).contains(&collisions), "{collisions}");
}

#[test]
fn signatures_clash_exactly_when_their_lists_of_types_do() {
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let [sent, received] = [(); 2].map(|()| (random_type(&mut rng, seed as u32 % 3), rng.usize(..4)));
        let list = |(datatype, count): &(Datatype, usize)| -> Vec<Primitive> {
            datatype.signature(*count).flat_map(|(primitive, count)| std::iter::repeat_n(primitive, count)).collect()
        };
        let of = |(datatype, count): &(Datatype, usize)| Signature::of(datatype, 0, count * datatype.size());
        let differ = list(&sent).iter().zip(list(&received)).any(|(one, other)| *one != other);
        assert_eq!(of(&sent).clash(&of(&received)).is_some(), differ, "seed {seed}");
    }
}

#[test]
fn a_report_waits_for_a_stalled_rank_that_is_slow_to_answer() {
    let (mut monitor, mut questions) = (Monitor::new(2, OnDeadlock::Abort), Vec::new());
    let stall = |rank| Some(Stall { needs: Need::Program(rank), ..Stall::default() });
    (0..2).for_each(|rank| monitor.hear(rank, &Reporter::default().update(stall(rank)).unwrap(), Duration::ZERO));
    while let Some(Action::Tell(rank, question)) = monitor.next_action() {
        questions.push((rank, question));
    }
    for ((rank, question), now) in questions.into_iter().zip([0, 1500].map(Duration::from_millis)) {
        monitor.tick(now);
        assert_eq!(monitor.next_action(), None);
        monitor.hear(rank, &Reporter::default().answer(&question, stall(rank), Snapshot::default()).unwrap(), now);
    }
    assert!(matches!(monitor.next_action(), Some(Action::Fail(report)) if report.contains("ranks 0-1 can never")
        || report.contains("ranks 0, 1 can never")));
}

/// Answers every question at once, and returns the warnings.
fn warnings(monitor: &mut Monitor) -> Vec<String> {
    let mut said = Vec::new();
    while let Some(action) = monitor.next_action() {
        match action {
            Action::Tell(rank, question) => {
                let activities = vec![Activity { site: "MPI_Test at a.c:9".into(), ..Activity::default() }];
                let answer =
                    Reporter::default().answer(&question, None, Snapshot { activities, ..Snapshot::default() });
                monitor.hear(rank, &answer.unwrap(), Duration::ZERO);
            }
            Action::Warn(text) => said.push(text),
            other => panic!("{other:?}"),
        }
    }
    said
}

#[test]
fn a_stall_is_told_when_all_ranks_are_idle_and_again_only_after_something_has_moved() {
    let (mut monitor, mut reporters) = (Monitor::new(2, OnDeadlock::Abort), [(); 2].map(|()| Reporter::default()));
    let changes = [(0, Some(1), 0), (1, Some(1), 1), (1, None, 0), (1, Some(1), 0), (0, Some(2), 1)];
    for (rank, mark, expected) in changes {
        monitor.hear(rank, &reporters[rank as usize].update_idle(mark).unwrap(), Duration::ZERO);
        let said = warnings(&mut monitor);
        assert_eq!(said.len(), expected, "rank {rank} with {mark:?}");
        assert!(said.iter().all(|text| text.ends_with("\n  ranks 0-1 are in MPI_Test at a.c:9")), "{said:?}");
    }
}
