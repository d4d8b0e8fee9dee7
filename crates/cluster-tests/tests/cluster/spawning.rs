//! Jobs that spawn others on further hosts, and jobs that were started apart and meet.

use crate::job::{Job, run};
use crate::ssh::Cluster;
use crate::{RANK, RANKWIRE};
use std::process::Command;

#[test]
fn spawned_ranks_reach_hosts_that_the_first_job_left_alone() {
    let Some(cluster) = Cluster::new(3) else { return };
    let on_free_slots = run(cluster.mpiexec("--host n1:2,n2:2 -n 1").args([RANK, "spawn"]));
    assert_eq!(on_free_slots.lines(), ["0 of 4 among 2", "1 of 4 among 2", "2 of 4 among 2", "3 of 4 among 2"]);
    let on_named_host = run(cluster.mpiexec_on(&cluster.nodes[0], "-n 1").args([RANK, "spawn", "n3"]));
    assert_eq!(on_named_host.lines(), ["0 of 4 among 1", "1 of 4 among 3", "2 of 4 among 3", "3 of 4 among 3"]);
    let on_unreachable_host = run(cluster.mpiexec("--host n1 --host-timeout 2").args([RANK, "spawn", "n4"]));
    assert!(on_unreachable_host.lines().concat().contains("cannot spawn: cannot start on host n4"));
    cluster.assert_clean();
}

fn caller(behaviour: &str, service: &str) -> Command {
    let mut command = Command::new(RANKWIRE);
    command.args(["run", "-n", "1", RANK, behaviour, service]);
    command
}

#[test]
fn a_program_with_no_launcher_serves_another_job_under_a_published_name() {
    let service = format!("meeting {}", std::process::id());
    let server = Job::start(Command::new(RANK).args(["serve", &service]));
    assert_eq!(run(&mut caller("call", &service)).lines(), ["1 of 2 among 2"]);
    assert_eq!(server.finish().lines(), ["0 of 2 among 2"]);
}

#[test]
fn the_death_of_a_job_that_was_started_apart_is_an_error_and_no_hang() {
    let service = format!("dying {}", std::process::id());
    let server = Job::start(Command::new(RANK).args(["serve", &service]));
    assert_eq!(run(&mut caller("call-and-die", &service)).status, Some(7));
    let outcome = server.finish();
    assert!(outcome.status == Some(1) && outcome.stderr.contains("has ended while it was connected"), "{outcome:#?}");
}
