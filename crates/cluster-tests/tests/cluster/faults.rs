//! Each fault ends the whole job, names the host and the cause, and leaves nothing behind.

use crate::job::{Job, run};
use crate::ssh::Cluster;
use crate::{RANK, count};
use rustix::process::{Pid, Signal, kill_process};
use std::time::{Duration, Instant};

/// n1 starts the agent of n2, so that news of n2 is passed on.
const TREE: &str = "--fanout 2 --host n3,n1,n2";

fn signal(pid: Pid, signal: Signal) {
    kill_process(pid, signal).unwrap();
}

#[test]
fn a_killed_rank_is_named_and_is_an_error_value_to_the_others() {
    let Some(cluster) = Cluster::new(3) else { return };
    let job = Job::at_work(&mut cluster.mpiexec(TREE));
    signal(cluster.nodes[1].find("cluster-rank"), Signal::KILL);
    let outcome = job.finish();
    outcome.assert_failed(137, &["rank 2 on n2 was killed by SIGKILL"]);
    assert!(outcome.stdout.contains("got an error value"), "{outcome:?}");
    cluster.assert_clean();
}

#[test]
fn an_abort_gives_its_status_and_its_host() {
    let Some(cluster) = Cluster::new(3) else { return };
    run(cluster.mpiexec(TREE).args([RANK, "abort"])).assert_failed(5, &["rank 1 on n1: gave up"]);
    cluster.assert_clean();
}

#[test]
fn either_process_of_an_agent_may_be_killed() {
    let Some(cluster) = Cluster::new(3) else { return };
    for (node, process) in [(2, "rankwire-job"), (2, "cluster-rankwir"), (1, "rankwire-job")] {
        let job = Job::at_work(&mut cluster.mpiexec(TREE));
        signal(cluster.nodes[node - 1].find(process), Signal::KILL);
        job.finish().assert_failed(1, &[&format!("lost host n{node}: its agent")]);
        cluster.assert_clean();
    }
}

#[test]
fn either_process_of_the_launcher_may_be_killed() {
    let Some(cluster) = Cluster::new(3) else { return };
    for process in ["cluster-rankwir", "rankwire-job"] {
        let job = Job::at_work(&mut cluster.mpiexec(TREE));
        signal(cluster.head.find(process), Signal::KILL);
        assert_ne!(job.finish().status, Some(0));
        cluster.assert_clean();
    }
}

#[test]
fn ranks_save_their_work_when_a_scheduler_signals_every_process_or_one_agent() {
    let Some(cluster) = Cluster::new(3) else { return };
    let all = ["ssh", "cluster-rankwir", "rankwire-job"];
    for (hosts, names) in
        [(cluster.nodes.iter().chain([&cluster.head]).collect(), &all[..]), (vec![&cluster.nodes[1]], &all[1..])]
    {
        let job = Job::ready_to_save(3, &mut cluster.mpiexec(TREE));
        let processes = hosts.iter().flat_map(|host| host.processes()).filter(|it| names.contains(&&*it.name));
        processes.for_each(|process| signal(process.pid, Signal::TERM));
        let outcome = job.finish();
        let is_named = hosts.len() > 1 || outcome.stderr.contains("sent to its agent on n2");
        assert!(outcome.status == Some(143) && outcome.stdout.matches("saved").count() == 3 && is_named, "{outcome:?}");
        cluster.assert_clean();
    }
}

#[test]
fn an_unreachable_host_is_named_with_the_words_of_ssh() {
    let Some(cluster) = Cluster::new(3) else { return };
    let outcome = run(cluster.mpiexec("--fanout 2 --host n1,n2,n4").args([RANK, "sum"]));
    outcome.assert_failed(1, &["cannot start on host n4", "No route to host"]);
    cluster.assert_clean();

    // A host whose packets vanish, as behind a firewall.
    cluster.head.shell("ip neighbour replace 10.0.0.4 lladdr 02:00:00:00:00:04 dev lan");
    let outcome = run(cluster.mpiexec("--host-timeout 1 --host n4").args([RANK, "sum"]));
    outcome.assert_failed(1, &["cannot start on host n4: no answer for 1 s"]);
    cluster.assert_clean();
}

#[test]
fn a_cut_link_ends_the_job_on_both_sides() {
    let Some(cluster) = Cluster::new(3) else { return };
    let job = Job::at_work(&mut cluster.mpiexec(TREE));
    cluster.head.shell("ip link set n2 nomaster");
    let cut = Instant::now();
    job.finish().assert_failed(1, &["lost host n2: no answer for 20 s"]);
    cluster.assert_clean();
    println!("all was gone after {:.2?}", cut.elapsed());
}

#[test]
fn a_cut_in_the_ranks_own_network_is_an_error_value_that_names_the_host() {
    let Some(cluster) = Cluster::new(2) else { return };
    for (node, host) in (1..).zip(&cluster.nodes) {
        host.shell(&format!("ip address add 10.9.0.{node}/24 dev eth0"));
    }
    let job = Job::at_work(&mut cluster.mpiexec("--host n1,n2 --interface 10.9.0.0/24"));
    cluster.nodes[1].shell("ip address delete 10.9.0.2/24 dev eth0");
    let outcome = job.finish();
    let is_named = |line: &str| line.contains("got an error value") && line.contains("its host is n");
    assert!(outcome.status == Some(3) && outcome.stdout.lines().any(is_named), "{outcome:?}");
    cluster.assert_clean();
}

#[test]
fn a_missing_program_folder_or_agent_is_named_with_its_host() {
    let Some(cluster) = Cluster::new(2) else { return };
    for (options, status, says) in [
        ("--host n1 sleep 1000 : --host n2 /no/program", 127, "cannot start '/no/program' as rank 1 on n2"),
        ("--host n2 -wdir /no/folder true", 126, "on n2: folder /no/folder"),
        ("--host n2 --prefix /no/prefix true", 1, "/no/prefix/bin/mpiexec"),
    ] {
        run(&mut cluster.mpiexec(options)).assert_failed(status, &[says]);
        cluster.assert_clean();
    }
}

#[test]
fn a_paused_rank_or_a_suspended_job_is_not_a_dead_one() {
    let Some(cluster) = Cluster::new(2) else { return };
    let job = Job::at_work(&mut cluster.mpiexec("--host n1,n2 --host-timeout 4"));
    for (pid, pause) in
        [(cluster.nodes[1].find("cluster-rank"), Signal::STOP), (cluster.head.find("rankwire-job"), Signal::TSTP)]
    {
        signal(pid, pause);
        std::thread::sleep(Duration::from_secs(5));
        signal(pid, Signal::CONT);
    }
    std::fs::write(cluster.path("stop"), "").unwrap();
    assert_eq!(job.finish().lines(), ["working"]);
}

/// `CLUSTER_KILLS=1000` makes it thorough.
#[test]
fn jobs_killed_at_random_moments_leave_no_process_file_or_hang() {
    let Some(cluster) = Cluster::new(3) else { return };
    let mut random = fastrand::Rng::with_seed(7);
    let mpiexec = || cluster.mpiexec("--fanout 2 --host head:2,n3,n1:2,n2");
    // The moments cover a whole run on this machine, from before the first ssh to after the last rank has ended.
    let start = Instant::now();
    assert_eq!(run(mpiexec().args([RANK, "sum"])).lines(), ["15"; 6]);
    let (whole_run, mut slowest) = (start.elapsed(), Duration::ZERO);

    for _ in 0..count("CLUSTER_KILLS", 12) {
        let mut job = Job::start(mpiexec().args([RANK, if random.bool() { "sum" } else { "work" }]));
        std::thread::sleep(whole_run.mul_f64(1.2 * random.f64()));
        crate::hosts::eventually("there is a process to kill", || {
            let mut victims: Vec<_> =
                cluster.nodes.iter().chain([&cluster.head]).flat_map(|it| it.processes()).collect();
            victims.retain(|it| ["cluster-rank", "cluster-rankwir", "rankwire-job", "ssh"].contains(&&*it.name));
            let victim = random.choice(victims);
            victim.is_some_and(|victim| kill_process(victim.pid, Signal::KILL).is_ok()) || job.has_ended()
        });
        let killed = Instant::now();
        let outcome = job.finish();
        cluster.assert_clean();
        slowest = slowest.max(killed.elapsed());
        assert!(outcome.status != Some(0) || outcome.lines() == ["15"; 6], "{outcome:?}");
        assert!(!outcome.stderr.contains("panicked"), "{outcome:?}");
    }
    println!("the slowest clean-up took {slowest:.2?}");
}
