//! Which network a job takes, and what `rankwire doctor` says of it.

use crate::RANK;
use crate::hosts::{self, Host};
use crate::job::run;
use crate::ssh::Cluster;

const INSPECT: &str = env!("CARGO_BIN_EXE_cluster-inspect");

/// Replaces what the kernel says of the host's devices with what `script` makes in that folder.
fn describe_devices(host: &Host, script: &str) {
    host.shell(&format!("mount -t tmpfs none /sys/class; cd /sys/class; {script}"));
}

/// Two hosts whose `eth0` has 1 Gb/s, and which also have a cable of 100 Gb/s between them.
fn with_fast_cable() -> Option<Cluster> {
    let cluster = Cluster::new(2)?;
    let [first, second] = [0, 1].map(|node| cluster.nodes[node].pid().to_string());
    let mut cable = std::process::Command::new("nsenter");
    cable.args(["--target", &first, "--net", "ip", "link", "add", "ib0", "type", "veth", "peer", "name", "ib0"]);
    assert!(cable.args(["netns", &second]).status().unwrap().success());
    for (node, host) in (1..).zip(&cluster.nodes) {
        host.shell(&format!("ip address add 10.1.0.{node}/24 dev ib0; ip link set ib0 up"));
        describe_devices(
            host,
            "mkdir -p net/eth0/device net/ib0/device; echo 1000 >net/eth0/speed; echo 100000 >net/ib0/speed",
        );
    }
    Some(cluster)
}

fn bytes_sent(host: &Host, interface: &str) -> u64 {
    let counters = run(host.command("cat").arg("/proc/net/dev")).stdout;
    let line = counters.lines().find_map(|line| line.trim().strip_prefix(&format!("{interface}:"))).unwrap();
    line.split_whitespace().nth(8).unwrap().parse().unwrap()
}

#[test]
fn tcp_takes_the_fastest_interface_unless_that_leads_nowhere() {
    let Some(cluster) = with_fast_cable() else { return };
    let said = run(cluster.mpiexec("--host n1,n2").args([INSPECT, "doctor"]));
    assert!(said.lines().contains(&"  n[1-2]: tcp on ib0 (100 Gb/s)"), "{said:#?}");
    let [slow, fast] = ["eth0", "ib0"].map(|name| bytes_sent(&cluster.nodes[0], name));
    assert!(slow < 1 << 20 && fast > 4 << 20, "{slow} {fast}");

    for (other, host) in [2, 1].into_iter().zip(&cluster.nodes) {
        host.shell(&format!("ip neighbour replace 10.1.0.{other} lladdr 02:00:00:00:00:09 dev ib0"));
    }
    assert_eq!(run(cluster.mpiexec("--host n1,n2").args([RANK, "sum"])).lines(), ["1"; 2]);
}

#[test]
fn a_job_on_tcp_beside_active_adapters_says_so_once_unless_it_was_asked_to() {
    let Some(cluster) = Cluster::new(3) else { return };
    describe_devices(&cluster.nodes[0], "true");
    for host in &cluster.nodes[1..] {
        describe_devices(host, "mkdir -p infiniband/mlx5_0/ports/1; echo '4: ACTIVE' >infiniband/mlx5_0/ports/1/state");
    }
    let notices = |options| {
        let said = run(cluster.mpiexec(options).args([RANK, "sum"]));
        assert_eq!(said.lines(), ["6"; 4]);
        Vec::from_iter(said.stderr.lines().filter(|line| line.starts_with("rankwire: ")).map(str::to_owned))
    };
    let said = notices("--host n1,n2:2,n3");
    let start = "rankwire: hosts talk over TCP, though n2 has the active RDMA adapter mlx5_0: ";
    assert!(said.len() == 1 && said[0].strip_prefix(start).is_some_and(|why| why.contains("verbs")), "{said:?}");
    assert_eq!([notices("--host n1,n2:2,n3 --transport tcp"), notices("--host n2:4")], [[""; 0]; 2]);
}

#[test]
fn the_doctor_names_a_throttled_host_and_a_low_limit() {
    let Some(cluster) = Cluster::new(4).filter(|_| hosts::available(&["tc"])) else { return };
    cluster.nodes[2].shell("tc qdisc add dev eth0 root tbf rate 200mbit burst 128kb latency 50ms");
    cluster.nodes[1].shell("echo 2 >/proc/sys/net/core/somaxconn");
    let said = run(cluster.mpiexec("--host n1:2,n2,n3,n4").args([INSPECT, "doctor"]));
    let lines = said.lines();
    for start in [
        "5 ranks on 4 hosts",
        "  n[1-4]: tcp on eth0",
        "  n2: this job may need 4 waiting connections",
        "Between hosts, for 6 pairs:",
        "  n3 is slow with every partner: bandwidth ",
    ] {
        assert!(lines.iter().any(|line| line.starts_with(start)), "{start} is not in {said:#?}");
    }
    cluster.assert_clean();
}
