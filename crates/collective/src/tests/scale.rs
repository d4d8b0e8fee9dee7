//! What crosses between hosts, and what one rank does in a large job.

use std::collections::BTreeSet;

use super::interpreter::ELEMENT;
use super::oracle::Kind::*;
use super::oracle::{Case, TINY};
use crate::tuning::Tuning;
use crate::{Collective, Hierarchy, Hosts, Location, Peer, Root, Schedule, Step, Team};

/// The sender, receiver and length of each message between hosts.
fn crossing(case: &Case, tuning: &Tuning) -> Vec<(usize, usize, usize)> {
    let mut messages = Vec::new();
    for (rank, process) in case.check(tuning).iter().enumerate() {
        for step in process.schedule.steps() {
            if let Step::Send { to: Peer::Local(to), from } = *step {
                messages.push((rank, to as usize, from.len));
            }
        }
    }
    messages.retain(|&(from, to, _)| case.hosts[from] != case.hosts[to]);
    messages
}

/// 15 ranks on 3 hosts: in blocks, round-robin and uneven.
fn placements() -> [Vec<u32>; 3] {
    let hosts: [fn(u32) -> u32; 3] = [|rank| rank / 5, |rank| rank % 3, |rank| u32::from(rank > 3) + rank / 10];
    hosts.map(|host| (0..15).map(host).collect())
}

#[test]
fn long_data_cross_to_a_host_once_and_several_ranks_carry_them() {
    let tuning = Tuning { segment: 1 << 10, long_vector: 16, ..TINY };
    for hosts in placements() {
        for (kind, elements, times) in
            [(Broadcast, 120, 2), (Allreduce, 120, 4), (Allgather, 8, 2), (ReduceScatterBlock, 8, 2)]
        {
            let messages = crossing(&Case { hosts: hosts.clone(), root: 6, ..Case::new(kind, 15, elements) }, &tuning);
            assert_eq!(messages.iter().map(|it| it.2).sum::<usize>(), times * 120 * ELEMENT, "{kind:?} on {hosts:?}");
            let senders: BTreeSet<usize> = messages.iter().filter(|it| it.2 > 0).map(|it| it.0).collect();
            assert!(senders.len() > 3, "{kind:?} on {hosts:?}");
        }
    }
}

#[test]
fn short_blocks_take_at_most_one_message_for_each_pair_of_hosts() {
    for hosts in placements() {
        for kind in [Gather, Scatter, Allgather, Allgatherv, Alltoall, ReduceScatterBlock] {
            let case = Case { hosts: hosts.clone(), root: 6, ..Case::new(kind, 15, 1) };
            assert!(crossing(&case, &Tuning::DEFAULT).len() <= 6, "{kind:?} on {hosts:?}");
        }
    }
}

#[test]
fn short_uneven_blocks_travel_together() {
    for kind in [Gatherv, Scatterv, Alltoallv] {
        let case = Case { hosts: (0..48).map(|rank| rank % 4).collect(), root: 6, ..Case::new(kind, 48, 2) };
        // This is the second stage.
        let messages = crossing(&case, &Tuning::DEFAULT).len();
        assert_eq!(messages, if kind == Alltoallv { 12 } else { 3 }, "{kind:?}");
    }
}

#[test]
fn long_blocks_are_relayed_with_few_partners_and_bounded_scratch() {
    let tuning = Tuning { longest_forwarded: 200, ..TINY };
    for (size, each, root) in [(150, 2, 0), (150, 3, 77), (70, 1, 69), (64, 4, 5), (14, 5, 6)] {
        for (kind, seed) in
            [Gather, Scatter, Gatherv, Scatterv].into_iter().flat_map(|it| (0..4).map(move |seed| (it, seed)))
        {
            let hosts = (0..size as u32).map(|rank| rank / each).collect();
            let processes = Case { hosts, root, seed, in_place: seed == 3, ..Case::new(kind, size, 9) }.check(&tuning);
            let partners =
                (0..size).filter(|it| processes[root].sent_to.contains(it) || processes[*it].sent_to.contains(&root));
            assert!(partners.count() <= 12, "{kind:?} on {size}");
            assert!(processes.iter().all(|it| it.schedule.scratch_bytes() <= 400), "{kind:?} on {size}");
        }
    }
}

#[test]
fn a_carrier_has_few_partners_however_many_blocks_of_its_host_it_carries() {
    let hosts: Vec<u32> = (0..96).map(|rank| rank / 32).collect();
    let case = Case { hosts, ..Case::new(ReduceScatterBlock, 96, 2) };
    let processes = case.check(&Tuning { lane: 96 * 2 * ELEMENT / 3, ..TINY });
    assert!(processes.iter().all(|process| process.sent_to.len() <= 16));
}

#[test]
fn a_rank_has_few_steps_and_peers_among_half_a_million() {
    let (element, commutative, in_place, root) = (8, true, false, Root::Rank(129));
    let location_of = |rank| Location { socket: rank / 64 % 2, cache: rank / 8 % 16 };
    let mut schedule = Schedule::default();
    for (rank, bytes) in [0, 129, 70_000].into_iter().flat_map(|rank| [(rank, 8), (rank, 1 << 20)]) {
        let team = Team::of(Hierarchy::new(rank, Hosts::dealt(4096 * 128, 128, 4096), location_of).into());
        let mut collectives = vec![
            Collective::Barrier,
            Collective::Broadcast { bytes, root },
            Collective::Reduce { bytes, element, commutative, in_place, root },
            Collective::Allreduce { bytes, element, commutative, in_place },
            Collective::Scan { bytes, element, in_place },
        ];
        if bytes == 8 {
            collectives.extend([
                Collective::Gather { bytes, in_place, root },
                Collective::Scatter { bytes, in_place, root },
                Collective::Allgather { send: bytes, receive: bytes, in_place },
                Collective::ReduceScatterBlock { bytes, element, commutative, in_place },
            ]);
        }
        for collective in collectives {
            collective.plan(&team, &mut schedule).unwrap();
            let peer = |step: &Step| match *step {
                Step::Send { to: Peer::Local(peer), .. } | Step::Receive { from: Peer::Local(peer), .. } => Some(peer),
                _ => None,
            };
            let distant =
                BTreeSet::from_iter(schedule.steps().iter().filter_map(peer).filter(|it| it / 128 != rank / 128));
            assert!(schedule.steps().len() < 300 && distant.len() <= 36, "{collective:?} at {rank}");
        }
    }
}
