//! Jobs that are started through `sshd`.

use crate::job::{Job, run};
use crate::ssh::Cluster;
use crate::{RANK, RANKWIRE, count};
use std::fs;
use std::time::Instant;

#[test]
fn a_host_file_places_the_programs_through_a_tree_of_any_shape() {
    let Some(cluster) = Cluster::new(3) else { return };
    fs::write(cluster.path("hosts"), "# test\r\nn3 slots=2\r\nn1\r\nn2:1\r\nn4 # is down, and is not needed\r\n")
        .unwrap();
    for fanout in [1, 16] {
        let options = format!("--fanout {fanout} -f {} -n 1", cluster.path("hosts").display());
        let outcome = run(cluster.mpiexec(&options).args([RANK, "introduce", ":", "-n", "3", RANK, "introduce"]));
        let expected = [(0, 0, 3), (1, 1, 3), (2, 1, 1), (3, 1, 2)]
            .map(|(rank, program, node)| format!("{rank} runs {program} on n{node} at 10.0.0.{node} of [0, 0, 1, 2]"));
        assert_eq!(outcome.lines(), expected);
        assert_eq!(outcome.stderr, "");
    }
    let beside = run(cluster.mpiexec_on(&cluster.nodes[1], "--host n1,n2:2,n3").args([RANK, "neighbours"]));
    assert_eq!(beside.lines(), ["0 among 1", "1 among 2", "2 among 2", "3 among 1"]);
    cluster.assert_clean();
}

/// `CLUSTER_HOSTS=16` makes it 64 ranks.
#[test]
fn four_ranks_on_each_host_pass_an_allreduce() {
    let hosts = count("CLUSTER_HOSTS", 3);
    let Some(cluster) = Cluster::new(hosts) else { return };
    let names: Vec<String> = (1..=hosts).map(|node| format!("n{node}")).collect();
    let (start, ranks) = (Instant::now(), 4 * hosts);
    let outcome = run(cluster.mpiexec(&format!("-ppn 4 -hosts {}", names.join(","))).args([RANK, "sum"]));
    println!("{ranks} ranks on {hosts} hosts took {:.2?}", start.elapsed());
    assert_eq!(outcome.lines(), vec![(ranks * (ranks - 1) / 2).to_string(); ranks]);
}

#[test]
fn arguments_environment_and_folder_arrive_intact() {
    let Some(cluster) = Cluster::new(1) else { return };
    let (awkward, folder) = ("a 'b' \"c\" $(d) `e` \\ * ;\n é", cluster.path("it's a $folder"));
    fs::create_dir(&folder).unwrap();
    let script = r#"printf '%s|' "$0" "$1" "$INHERITED" "$GIVEN" "$OWN" "$(pwd)" "$(uname -n)""#;
    let mut job = cluster.mpiexec("--host n1");
    job.env("INHERITED", awkward).args(["-genv", "GIVEN", awkward, "-env", "OWN", awkward, "-wdir"]);
    let outcome = run(job.arg(folder.strip_prefix("/").unwrap()).args(["sh", "-c", script, awkward, ""]));
    assert_eq!(outcome.stdout, format!("{awkward}||{awkward}|{awkward}|{awkward}|{}|n1|", folder.display()));
}

#[test]
fn binary_input_reaches_a_distant_rank_zero_and_comes_back_unchanged() {
    let Some(cluster) = Cluster::new(2) else { return };
    let mut random = fastrand::Rng::with_seed(1);
    let data: Vec<u8> = (0..3_000_000).map(|_| random.u8(..)).collect();
    fs::write(cluster.path("input"), &data).unwrap();
    let mut job = cluster.mpiexec("--fanout 1 --host n1,n2 cat");
    let output = job.stdin(fs::File::open(cluster.path("input")).unwrap()).output().unwrap();
    assert!(output.status.success() && output.stdout == data);
}

#[test]
fn interfaces_that_lead_nowhere_are_passed_over() {
    let Some(cluster) = Cluster::new(2) else { return };
    for (node, host) in (1..).zip(&cluster.nodes) {
        // What is sent to the other host's address on `dark` vanishes, as behind a firewall.
        host.shell(&format!(
            "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0
             ip link add dark up type veth peer name void; ip link set void up; ip address add 10.9.0.{node}/24 dev dark
             ip neighbour add 10.9.0.{} lladdr 02:00:00:00:00:09 dev dark",
            3 - node
        ));
    }
    for options in ["", "--transport tcp", "--interface dark,eth0", "--interface eth0 --port-range 7000-7009"] {
        assert_eq!(run(cluster.mpiexec(&format!("--host n1:2,n2:2 {options}")).args([RANK, "sum"])).lines(), ["6"; 4]);
    }
}

#[test]
fn a_deadlock_across_hosts_is_explained_and_leaves_its_trace() {
    let Some(cluster) = Cluster::new(3) else { return };
    let options = format!("--fanout 2 --host n1,n2,n3 --trace {}", cluster.path("trace.json").display());
    run(cluster.mpiexec(&options).args([RANK, "deadlock"])).assert_failed(1, &["deadlock", "cluster-rank.rs:"]);
    let trace = fs::read_to_string(cluster.path("trace.json")).unwrap();
    assert!(
        (0..3).all(|rank| trace.contains(&format!("rank {rank}"))) && trace.contains("cluster-rank.rs:"),
        "{trace}"
    );
    let report = run(cluster.head.command(RANKWIRE).arg("report").arg(cluster.path("trace.json")));
    assert!(report.status == Some(0) && fs::read_to_string(cluster.path("trace.html")).unwrap().contains("<html"));
    cluster.assert_clean();
}

#[test]
fn status_hears_from_ranks_on_other_hosts() {
    let Some(cluster) = Cluster::new(2) else { return };
    let job = Job::start(cluster.mpiexec("--host n1,n2 --on-deadlock off").args([RANK, "deadlock"]));
    let status = || run(cluster.head.command(RANKWIRE).arg("status")).stdout;
    crate::hosts::eventually("the status shows a wait", || status().contains("tag 7"));
    rustix::process::kill_process(cluster.head.find("cluster-rankwir"), rustix::process::Signal::TERM).unwrap();
    let outcome = job.finish();
    let parts = ["has been sent SIGTERM", "rank 1 is in receive_value", "stopped by SIGTERM"];
    assert!(outcome.status == Some(143) && parts.iter().all(|part| outcome.stderr.contains(part)), "{outcome:#?}");
}
