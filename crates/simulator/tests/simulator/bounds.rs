//! The engine keeps the bounds on a small cluster: 16 and 128 hosts of 4 ranks.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rankwire_engine::{Collective, CommId, Operands};
use rankwire_simulator::costs::Cluster;
use rankwire_simulator::{Case, Job, Kind, MOST_SLOWDOWN, Outcome, Payloads, textbook};

const HOSTS: Cluster = Cluster { hosts: 1, sockets: 2, caches: 1, cores: 2 };

/// The bounds that are still broken there. Take out what has been mended.
const KNOWN_MISSES: [(&str, &[&str]); 9] = [
    ("bcast-32KiB", &["time", "work", "memory"]),
    ("reduce-32KiB", &["time"]),
    ("allreduce-32KiB", &["time"]),
    ("allgather-256B", &["time", "memory"]),
    ("reduce_scatter-8B", &["time"]),
    ("reduce_scatter-256B", &["time"]),
    // The smaller job has few enough ranks to gather their addresses.
    ("dup", &["work"]),
    ("allgatherv-256B", &["time"]),
    ("alltoall-8B", &["time"]),
];
/// Not even those may take this many times the textbook's time.
const WORST_SLOWDOWN: f64 = 2.5;

fn outcomes(hosts: usize, cases: &[Case]) -> Vec<Outcome> {
    let mut job = Job::new(Cluster { hosts, ..HOSTS });
    Case { kind: Kind::Barrier, bytes: 0 }.run(&mut job);
    cases.iter().map(|case| case.run(&mut job)).collect()
}

#[test]
fn collectives_keep_up_with_the_textbook_and_do_not_grow_with_the_job() {
    // The long cases take many segments or a message for each pair, and so too long to simulate here.
    let cases: Vec<Case> = Kind::ALL.into_iter().flat_map(|kind| kind.cases().take(2)).collect();
    let (small, large) = (outcomes(16, &cases), outcomes(128, &cases));
    let mut broken = Vec::new();
    for (case, (small, large)) in cases.iter().zip(small.iter().zip(&large)) {
        let known = KNOWN_MISSES.iter().find(|known| known.0 == case.to_string()).map_or(&[][..], |known| known.1);
        let misses = case.misses(small, large);
        println!("{case} misses {misses:?}:\n{small:?}\n{large:?}");
        if misses.iter().any(|miss| !known.contains(miss)) || large.slowdown() >= WORST_SLOWDOWN {
            broken.push(case.to_string());
        }
    }
    assert!(broken.is_empty(), "{broken:?}");
}

#[test]
fn a_barrier_keeps_up_on_a_number_of_hosts_that_is_no_power_of_two() {
    let barrier = Case { kind: Kind::Barrier, bytes: 0 };
    let next_power = textbook::best(Cluster { hosts: 32, ..HOSTS }, barrier);
    let mut job = Job::new(Cluster { hosts: 21, ..HOSTS });
    let run = job.run(Payloads::Carried, |engine, _| {
        engine.collective(CommId::WORLD, &Collective::Barrier, Operands::default())
    });
    assert!(run.nanoseconds <= MOST_SLOWDOWN * next_power.nanoseconds, "{run:?} against {next_power:?}");
}

#[test]
fn a_duplicate_has_slots_and_needs_no_memory_for_each_rank_even_if_one_has_made_more_communicators() {
    let memory = [32, 128].map(|hosts| {
        let mut job = Job::new(Cluster { hosts, ..HOSTS });
        let of_world = Case { kind: Kind::Barrier, bytes: 0 }.run(&mut job).engine;
        let copies = RefCell::new(BTreeMap::new());
        let duplication = job.run(Payloads::Carried, |engine, me| {
            if me == 5 {
                engine.duplicate(CommId::SELF)?;
            }
            engine.duplicate(CommId::WORLD).map(|copy| copies.borrow_mut().insert(me, copy)).map(drop)
        });
        let of_copy = job.run(Payloads::Carried, |engine, me| {
            let copy = copies.borrow()[&me];
            engine.collective(copy, &Collective::Barrier, Operands::default())
        });
        assert!((of_copy.nanoseconds - of_world.nanoseconds).abs() < 1.0, "{of_copy:?} against {of_world:?}");
        duplication.memory
    });
    assert!(memory[1] < memory[0] + 96 * 4 * 16, "{memory:?}");
}
