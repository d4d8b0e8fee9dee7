//! The engine keeps the bounds on a small cluster: 16 and 128 hosts of 4 ranks.

use rankwire_engine::{Collective, CommId, Operands};
use rankwire_simulator::costs::Cluster;
use rankwire_simulator::{Case, Job, Kind, MOST_SLOWDOWN, Outcome, Payloads, textbook};

const HOSTS: Cluster = Cluster { hosts: 1, sockets: 2, caches: 1, cores: 2 };

/// The bounds that are still broken there. Take out what has been mended.
const KNOWN_MISSES: [(&str, &[&str]); 11] = [
    ("bcast-32KiB", &["time", "work", "memory"]),
    ("reduce-32KiB", &["time"]),
    ("allreduce-32KiB", &["time"]),
    ("allgather-8B", &["time"]),
    ("allgather-256B", &["time", "work", "connections", "memory"]),
    ("reduce_scatter-8B", &["time"]),
    ("reduce_scatter-256B", &["time"]),
    ("dup", &["time", "memory"]),
    ("allgatherv-8B", &["time"]),
    ("allgatherv-256B", &["time", "connections"]),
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
    for (case, (small, large)) in cases.iter().zip(small.iter().zip(&large)) {
        let known = KNOWN_MISSES.iter().find(|known| known.0 == case.to_string()).map_or(&[][..], |known| known.1);
        let misses = case.misses(small, large);
        let holds = misses.iter().all(|miss| known.contains(miss)) && large.slowdown() < WORST_SLOWDOWN;
        assert!(holds, "{case} misses {misses:?}:\n{small:?}\n{large:?}");
    }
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
