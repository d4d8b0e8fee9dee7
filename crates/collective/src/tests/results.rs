//! Every collective gives what the standard defines.

use std::sync::Arc;

use fastrand::Rng;

use super::interpreter::{self, Blocks, Process, UNWRITTEN};
use super::oracle::Kind::*;
use super::oracle::{Case, Kind, TINY, blank};
use crate::tuning::Tuning;
use crate::{Collective, Location, Neighbors, Schedule, Team};

const ON_ANY_COMMUNICATOR: [Kind; 14] = [
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    ReduceScatter,
    ReduceScatterBlock,
];

fn random_case(kind: Kind, size: usize, second: Option<usize>, rng: &mut Rng) -> Case {
    let is_vector = matches!(kind, Broadcast | Reduce | Allreduce | Scan | Exscan);
    let longest = if is_vector {
        20 * size + 20
    } else if second.is_some() {
        4
    } else {
        20
    };
    let ranks = (size + second.unwrap_or(0)) as u32;
    let (spread, run) = (rng.u32(1..=6), rng.u32(1..=3));
    Case {
        second,
        elements: match rng.u8(..10) {
            0 => 0,
            1..5 => rng.usize(1..=2),
            _ => rng.usize(3..=longest),
        },
        root: rng.usize(..size),
        in_place: second.is_none() && rng.bool(),
        commutative: rng.bool() && !matches!(kind, Scan | Exscan),
        hosts: match rng.u8(..6) {
            0 => (0..ranks).map(|rank| u32::MAX - rank / spread).collect(),
            1 => (0..ranks).map(|_| rng.u32(..spread)).collect(),
            2 => (0..ranks).map(|rank| rank / run % spread).collect(),
            3 => (0..ranks).map(|rank| rank * spread / ranks).collect(),
            _ => Vec::new(),
        },
        locations: match rng.u8(..3) {
            0 => (0..ranks).map(|rank| Location { socket: rank / run / 4, cache: rank / run / 2 }).collect(),
            1 => (0..ranks).map(|_| Location { socket: rng.u32(..run), cache: rng.u32(..2) }).collect(),
            _ => Vec::new(),
        },
        cores: match rng.u8(..3) {
            0 => (0..ranks).map(|rank| rank * spread / ranks).collect(),
            1 => (0..ranks).map(|_| rng.u32(..spread)).collect(),
            _ => Vec::new(),
        },
        crowded: rng.u8(..3) == 0,
        slot_bytes: [0, 0, 8, 200][rng.usize(..4)],
        seed: rng.u64(..),
        ..Case::new(kind, size, 0)
    }
}

/// Small groups are cheap and full of special cases, so they get most of the trials.
fn check_1_to_33_ranks(kinds: &[Kind]) {
    let mut rng = Rng::with_seed(1);
    for &kind in kinds {
        for size in 1..=33 {
            for trial in 0..8 + 240 / (size + 1) {
                random_case(kind, size, None, &mut rng).check(if trial % 4 == 3 { &Tuning::DEFAULT } else { &TINY });
            }
        }
    }
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_entered() {
    check_1_to_33_ranks(&[Barrier]);
}

#[test]
fn broadcasts_gathers_and_scatters_match_the_oracle() {
    check_1_to_33_ranks(&[Broadcast, Gather, Gatherv, Scatter, Scatterv]);
}

#[test]
fn allgathers_and_alltoalls_match_the_oracle() {
    check_1_to_33_ranks(&[Allgather, Allgatherv, Alltoall, Alltoallv]);
}

#[test]
fn reductions_match_the_oracle() {
    check_1_to_33_ranks(&[Reduce, Allreduce, ReduceScatter, ReduceScatterBlock]);
}

#[test]
fn scans_match_the_oracle() {
    check_1_to_33_ranks(&[Scan, Exscan]);
}

#[test]
fn every_rank_can_be_the_root() {
    for kind in [Broadcast, Reduce, Gather, Scatter] {
        for (size, elements) in [(2, 1), (7, 1), (7, 30), (12, 2)] {
            for root in 0..size {
                for crowded in [false, true] {
                    Case { root, crowded, commutative: false, ..Case::new(kind, size, elements) }.check(&TINY);
                }
            }
        }
    }
}

#[test]
fn intercommunicators_match_the_oracle() {
    let mut rng = Rng::with_seed(2);
    for kind in ON_ANY_COMMUNICATOR {
        for size in [1, 2, 3, 5, 9] {
            for second in [1, 2, 4, 10] {
                for trial in 0..6 {
                    let tuning = if trial % 3 == 2 { &Tuning::DEFAULT } else { &TINY };
                    random_case(kind, size, Some(second), &mut rng).check(tuning);
                }
            }
        }
    }
}

#[test]
fn hundreds_of_ranks_match_the_oracle() {
    let mut rng = Rng::with_seed(3);
    for size in [100, 257, 1000] {
        let linear =
            [Barrier, Broadcast, Reduce, Allreduce, Gather, Gatherv, Scatter, Scatterv, Allgather, Scan, Exscan];
        let quadratic = [Allgatherv, Alltoall, Alltoallv, ReduceScatter, ReduceScatterBlock];
        for &kind in linear.iter().chain(quadratic.iter().filter(|_| size == 100)) {
            let case = Case { elements: 2, ..random_case(kind, size, None, &mut rng) };
            let hosts = match size {
                100 => case.hosts.clone(),
                257 => (0..257).map(|rank| rank % 6).collect(),
                _ => (0..1000).map(|rank| rank / 12).collect(),
            };
            Case { hosts, cores: Vec::new(), ..case }.check(&Tuning::DEFAULT);
        }
    }
}

#[test]
fn long_vectors_on_hundreds_of_ranks_match_the_oracle() {
    let tuning = Tuning { segment: 1 << 10, ..TINY };
    for (size, each) in [(255, 1), (1024, 8)] {
        for kind in [Broadcast, Reduce, Allreduce] {
            Case {
                root: 77,
                hosts: (0..size as u32).map(|rank| rank / each).collect(),
                ..Case::new(kind, size, size + 3)
            }
            .check(&tuning);
        }
    }
}

#[test]
fn an_inexact_operation_gives_the_same_bits_on_every_rank_and_run_with_and_without_slots() {
    // Neither associative nor commutative: any other order or grouping shows.
    let inexact = |a: u32, b: u32| a.rotate_left(5).wrapping_mul(0x9e37_79b1) ^ b;
    let mut rng = Rng::with_seed(4);
    for size in 1..=33 {
        for kind in [Reduce, ReduceScatter, Scan].into_iter().chain([Allreduce; 12]) {
            let (case, tuning) =
                (random_case(kind, size, None, &mut rng), if rng.bool() { &TINY } else { &Tuning::DEFAULT });
            let results = [0, 8, 200].map(|slot_bytes| {
                let processes = Case { slot_bytes, ..case.clone() }.run(tuning, inexact, rng.u64(..)).0;
                Vec::from_iter(processes.into_iter().map(|process| process.receive))
            });
            assert!(results.iter().all(|each| *each == results[0]), "{case:?}");
            assert!(kind != Allreduce || results[0].iter().all(|each| *each == results[0][0]), "{case:?}");
        }
    }
}

/// Runs all four forms. `origin(rank, index)` is the block of its source that lands in a rank's block `index`.
fn check_neighborhoods(topology: &[Neighbors], origin: impl Fn(usize, usize) -> usize) {
    for (is_alltoall, is_uneven) in [(false, false), (false, true), (true, false), (true, true)] {
        let block = |rank: usize, index: usize| {
            let index = if is_alltoall { index } else { 0 };
            vec![(rank * 16 + index) as u8; if is_uneven { (rank + index) % 3 * 5 } else { 3 }]
        };
        let lengths = |blocks: &Blocks| blocks.iter().map(Vec::len).collect::<Vec<_>>();
        let ranks = topology.iter().enumerate().map(|(rank, neighbors)| {
            let count = if is_alltoall { neighbors.destinations.len() } else { 1 };
            let outgoing: Blocks = (0..count).map(|index| block(rank, index)).collect();
            let sources = neighbors.sources.iter().enumerate();
            let expected: Blocks = sources
                .map(|(index, source)| {
                    source.map_or(vec![UNWRITTEN; 3], |from| block(from as usize, origin(rank, index)))
                })
                .collect();
            let (neighbors, send, receive) = (Arc::new(neighbors.clone()), lengths(&outgoing), lengths(&expected));
            let collective = match (is_alltoall, is_uneven) {
                (false, false) => Collective::NeighborAllgather { neighbors, send: 3, receive: 3 },
                (false, true) => Collective::NeighborAllgatherv { neighbors, send: send[0], receive },
                (true, false) => Collective::NeighborAlltoall { neighbors, send: 3, receive: 3 },
                (true, true) => Collective::NeighborAlltoallv { neighbors, send, receive },
            };
            let team = Team::new(rank as u32, topology.len() as u32);
            let mut schedule = Schedule::default();
            collective.plan_with(&team, &[], &TINY, &mut schedule).unwrap();
            (Process::new(team, schedule, outgoing, blank(&expected)), expected)
        });
        let (mut processes, expected): (Vec<_>, Vec<_>) = ranks.unzip();
        interpreter::run(&mut processes, u32::wrapping_add, &mut Rng::with_seed(5));
        assert_eq!(processes.into_iter().map(|process| process.receive).collect::<Vec<_>>(), expected, "{topology:?}");
    }
}

#[test]
fn a_block_sent_downwards_arrives_from_above_even_in_rings_of_one_and_two() {
    for (rows, columns) in (1..=3).flat_map(|rows| (1..=3).map(move |columns| (rows, columns))) {
        for periodic in [false, true] {
            let at = |row: i32, column: i32| {
                let exists = periodic || ((0..rows).contains(&row) && (0..columns).contains(&column));
                exists.then(|| (row.rem_euclid(rows) * columns + column.rem_euclid(columns)) as u32)
            };
            let grid = (0..rows * columns).map(|rank| {
                let (row, column) = (rank / columns, rank % columns);
                let around = vec![at(row - 1, column), at(row + 1, column), at(row, column - 1), at(row, column + 1)];
                Neighbors { sources: around.clone(), destinations: around, cartesian: true }
            });
            check_neighborhoods(&grid.collect::<Vec<_>>(), |_, index| [1, 0, 3, 2][index]);
        }
    }
}

#[test]
fn repeated_edges_of_a_graph_pair_up_in_order() {
    let mut rng = Rng::with_seed(6);
    for size in 1..=6 {
        let mut graph = vec![Neighbors::default(); size];
        let mut origins = vec![Vec::new(); size];
        for _ in 0..3 * size {
            let (from, to) = (rng.usize(..size), rng.usize(..size));
            origins[to].push(graph[from].destinations.len());
            graph[from].destinations.push(Some(to as u32));
            graph[to].sources.push(Some(from as u32));
        }
        check_neighborhoods(&graph, |rank, index| origins[rank][index]);
    }
}
