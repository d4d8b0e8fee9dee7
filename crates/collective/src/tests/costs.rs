//! The rounds, bytes and scratch of each algorithm.

use super::interpreter::{ELEMENT, Process};
use super::oracle::Kind::*;
use super::oracle::{Case, Kind, TINY};
use crate::tuning::Tuning;
use crate::{Collective, Root, Schedule, Step, Team};

fn most(processes: &[Process], cost: impl Fn(&Process) -> usize) -> usize {
    processes.iter().map(cost).max().unwrap()
}

fn rounds(processes: &[Process]) -> usize {
    most(processes, |process| process.rounds)
}

/// Each rank on a host of its own.
fn apart(kind: Kind, size: usize, elements: usize) -> Case {
    Case { hosts: (0..size as u32).collect(), ..Case::new(kind, size, elements) }
}

fn log2(size: usize) -> usize {
    size.next_power_of_two().ilog2() as usize
}

/// A letter a step.
fn outline(schedule: &Schedule) -> String {
    let letters = schedule.steps().iter().map(|step| match step {
        Step::Send { .. } => 's',
        Step::Receive { .. } => 'r',
        Step::ReceiveReduce { .. } => 'R',
        Step::Reduce { .. } => '+',
        Step::Copy { .. } | Step::CopyRuns { .. } => 'c',
        Step::Store { .. } => '#',
        Step::Wait => '|',
        Step::Signal { .. } => '!',
        Step::Await { .. } => '?',
    });
    letters.collect()
}

#[test]
fn short_data_takes_logarithmic_rounds_and_peers() {
    for size in (1..=33).chain([256, 1000]) {
        for kind in [Barrier, Broadcast, Reduce, Allreduce, Gather, Scatter, Allgather, Scan, Exscan] {
            let processes = Case { root: size / 3, ..apart(kind, size, 1) }.check(&Tuning::DEFAULT);
            let extra = usize::from(kind == Exscan || (kind == Allreduce && !size.is_power_of_two()));
            assert!(rounds(&processes) <= log2(size) + extra, "{kind:?} on {size}");
            let most_peers = (3 * log2(size)).div_ceil(2).max(7);
            assert!(most(&processes, |process| process.sent_to.len()) <= most_peers, "{kind:?} on {size}");
        }
    }
}

#[test]
fn short_blocks_for_every_pair_do_not_touch_every_pair() {
    for (kind, size) in [(Alltoall, 17), (Alltoall, 256), (Allgatherv, 100), (ReduceScatterBlock, 100)] {
        let processes = apart(kind, size, 2).check(&Tuning::DEFAULT);
        // An allgather has up to three partners in a round.
        let costs = if kind == Allgatherv { (4, 10) } else { (log2(size), log2(size)) };
        assert_eq!((rounds(&processes), most(&processes, |process| process.sent_to.len())), costs, "{kind:?}");
    }
    let processes = Case { second: Some(40), ..Case::new(Alltoall, 60, 2) }.check(&Tuning::DEFAULT);
    assert!(most(&processes, |process| process.sent_to.len()) <= log2(60) + 1);
}

#[test]
fn long_data_is_sent_no_more_than_it_must_be() {
    let tuning = Tuning { slot_ranks: 33, short_note: 8, ..TINY };
    for size in 2..=33 {
        let (block, vector) = (4 * ELEMENT, 4 * ELEMENT * size);
        let others = block * (size - 1);
        for (kind, bytes, sent) in [
            (Broadcast, vector, vector),
            (Reduce, vector, vector),
            (Allreduce, vector, 2 * others),
            (Scan, vector, vector),
            (Exscan, vector, vector),
            (Gather, block, block),
            (Scatter, block, others),
            (Allgather, block, others),
            (Alltoall, block, others),
            (ReduceScatterBlock, block, others),
        ] {
            let processes =
                Case { commutative: size % 3 == 0, ..Case::new(kind, size, bytes / ELEMENT) }.check(&tuning);
            assert_eq!(most(&processes, |process| process.bytes_sent), sent, "{kind:?} on {size}");
        }
    }
}

#[test]
fn a_medium_allreduce_is_logarithmic_and_sends_the_least_on_any_rank_count() {
    let tuning = Tuning { segment: 1 << 10, ..TINY };
    for size in 4..=33 {
        let processes = Case::new(Allreduce, size, 3 * size).check(&tuning);
        assert_eq!(rounds(&processes), 2 * log2(size));
        assert_eq!(most(&processes, |process| process.bytes_sent), 2 * 3 * ELEMENT * (size - 1));
        assert_eq!(most(&processes, |process| process.schedule.scratch_bytes()), 0);
    }
}

#[test]
fn a_crowd_sends_a_long_vector_once_each_way_between_two_cores() {
    let cores = vec![0, 0, 0, 0, 1, 1, 1, 1];
    let case = Case { crowded: true, cores: cores.clone(), slot_bytes: 200, ..Case::new(Allreduce, 8, 100) };
    let crossing = |(process, core): (&Process, &u32)| -> usize {
        let bytes = |step: &Step| match *step {
            Step::Send { to: crate::Peer::Local(to), from } if cores[to as usize] != *core => from.len,
            _ => 0,
        };
        process.schedule.steps().iter().map(bytes).sum()
    };
    assert_eq!(case.check(&TINY).iter().zip(&cores).map(crossing).sum::<usize>(), 2 * 100 * ELEMENT);
}

#[test]
fn a_crowd_takes_at_most_two_rounds() {
    for size in 2..=16 {
        for kind in [Barrier, Broadcast, Reduce, Allreduce, Gather, Scatter, Allgather, Alltoall, ReduceScatterBlock] {
            let processes = Case { crowded: true, ..Case::new(kind, size, 2) }.check(&Tuning::DEFAULT);
            let needed = if size > 2 && matches!(kind, Barrier | Allreduce | ReduceScatterBlock) { 2 } else { 1 };
            assert_eq!(rounds(&processes), needed, "{kind:?} on {size}");
        }
    }
}

#[test]
fn slots_take_one_round_and_no_message() {
    for size in 3..=32 {
        for kind in [Barrier, Allreduce, Allgather, Alltoall] {
            let processes = Case { slot_bytes: 256, ..Case::new(kind, size, 2) }.check(&Tuning::DEFAULT);
            assert_eq!((rounds(&processes), most(&processes, |process| process.sent_to.len())), (1, 0), "{kind:?}");
        }
    }
}

#[test]
fn one_rank_of_each_host_carries_short_data() {
    let hosts: Vec<u32> = (0..22).map(|rank| rank % 5).collect();
    for kind in [Barrier, Broadcast, Reduce, Allreduce] {
        for (elements, slot_bytes) in [(1, 0), (1, 64), (11, 0)] {
            let case = Case { hosts: hosts.clone(), root: 13, slot_bytes, ..Case::new(kind, hosts.len(), elements) };
            let mut talkers = std::collections::BTreeSet::new();
            for (from, process) in case.check(&TINY).iter().enumerate() {
                talkers
                    .extend(process.sent_to.iter().filter(|&&to| hosts[to] != hosts[from]).flat_map(|&to| [from, to]));
            }
            assert_eq!(talkers.len(), 5, "{kind:?}");
        }
    }
}

#[test]
fn two_ranks_take_no_needless_step_and_no_scratch() {
    let (element, commutative, in_place, root) = (8, false, false, Root::Rank(0));
    let allreduce = |bytes, in_place| Collective::Allreduce { bytes, element, commutative, in_place };
    let mut schedule = Schedule::default();
    for (collective, outlines) in [
        (Collective::Barrier, ["sr", "sr"]),
        (allreduce(0, false), ["sR", "sR"]),
        (allreduce(8, false), ["sR", "sR"]),
        (allreduce(64 << 10, false), ["Rs", "Rs"]),
        (allreduce(256 << 10, true), ["Rs|rs", "Rs|rs"]),
        (allreduce(1 << 20, false), ["Rs|rsRs|rs", "Rs|rsRs|rs"]),
        (Collective::Broadcast { bytes: 1 << 30, root }, ["s", "r"]),
        (Collective::Reduce { bytes: 1 << 30, element, commutative, in_place, root }, ["R", "s"]),
        (Collective::Allgather { send: 8, receive: 8, in_place }, ["scr", "scr"]),
        (Collective::Alltoall { send: 1 << 20, receive: 1 << 20, in_place }, ["rsc", "rsc"]),
        (Collective::ReduceScatterBlock { bytes: 8, element, commutative, in_place }, ["sR", "sR"]),
        (Collective::Scan { bytes: 8, element, in_place }, ["sc", "R"]),
        (Collective::Exscan { bytes: 8, element, in_place }, ["s", "r"]),
    ] {
        for (rank, expected) in (0..).zip(outlines) {
            collective.plan(&Team::new(rank, 2), &mut schedule).unwrap();
            assert_eq!((outline(&schedule).as_str(), schedule.scratch_bytes()), (expected, 0), "{collective:?}");
        }
    }
}

#[test]
fn a_long_vector_needs_at_most_a_segment_of_scratch_for_each_rank() {
    let (bytes, element, in_place, root) = (1 << 28, 8, true, Root::Rank(1));
    let mut schedule = Schedule::default();
    for commutative in [false, true] {
        for collective in [
            Collective::Allreduce { bytes, element, commutative, in_place },
            Collective::Reduce { bytes, element, commutative, in_place, root },
            Collective::Scan { bytes, element, in_place },
            Collective::Exscan { bytes, element, in_place },
        ] {
            collective.plan(&Team::new(2, 7), &mut schedule).unwrap();
            assert!(schedule.scratch_bytes() <= 7 * Tuning::DEFAULT.segment, "{collective:?}");
        }
    }
}
