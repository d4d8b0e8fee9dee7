//! The one step in which `mpiexec` starts its agents under Slurm.

use crate::hosts::eventually;
use crate::job::{Job, run};
use crate::slurm::Slurm;
use crate::{RANK, RANKWIRE};
use rustix::process::{Pid, Signal, kill_process};
use std::process::Command;

/// In an allocation of all three nodes.
fn mpiexec(slurm: &Slurm, options: &str) -> Command {
    let mut command = slurm.command("salloc -Q -N3");
    command.args([RANKWIRE, "run"]).args(options.split_whitespace());
    command
}

/// The process that serves the ranks of `node`.
fn agent_on(slurm: &Slurm, node: &str) -> Pid {
    let is_there = |pid: &Pid| {
        let variables = std::fs::read(format!("/proc/{}/environ", pid.as_raw_pid())).unwrap_or_default();
        variables.split(|&byte| byte == 0).any(|variable| variable == format!("SLURMD_NODENAME={node}").as_bytes())
    };
    let agents = slurm.host.processes().into_iter().filter(|process| process.name == "rankwire-job");
    agents.map(|process| process.pid).find(is_there).expect(node)
}

fn assert_no_step_is_left(slurm: &Slurm) {
    slurm.host.assert_clean();
    eventually("the nodes are idle", || slurm.is_idle());
}

#[test]
fn each_launch_takes_one_step_and_each_spawn_onto_new_hosts_one_more() {
    let Some(slurm) = Slurm::with_settings("MaxStepCount=4\n") else { return };
    let script = r#"set -e
        step='echo $SLURM_STEP_ID $SLURMD_NODENAME $RANKWIRE_RANK'
        "$0" run --host n3,n1,n2 sh -c "$step"
        echo input | "$0" run --fanout 1 --port-range 50000-50009 --stdin 2 sh -c "$step"' $(cat); seq 100000 >&2'
        "$0" run -n 1 "$1" spawn n2,n3
        "$0" run true || echo refused"#;
    let outcome = run(slurm.command("salloc -Q -N3 sh -c").args([script, RANKWIRE, RANK]));
    let (spawned, steps): (Vec<_>, Vec<_>) = outcome.lines().into_iter().partition(|line| line.contains("among"));
    assert_eq!(steps, ["0 n1 1", "0 n2 2", "0 n3 0", "1 n1 0", "1 n2 1", "1 n3 2 input", "refused"]);
    assert_eq!(Vec::from_iter(spawned.iter().map(|line| &line[..6])), ["0 of 4", "1 of 4", "2 of 4", "3 of 4"]);
    let digits: usize = outcome.stderr.lines().filter(|line| line.parse::<u32>().is_ok()).map(str::len).sum();
    assert_eq!(digits, 3 * (1..=100_000).map(|number: u32| number.to_string().len()).sum::<usize>());
    assert_no_step_is_left(&slurm);
}

#[test]
fn the_loss_of_any_agent_of_the_step_names_its_host_and_leaves_no_process() {
    let Some(slurm) = Slurm::with_settings("KillOnBadExit=1\n") else { return };
    for node in ["n1", "n2", "n3"] {
        let job = Job::at_work(&mut mpiexec(&slurm, "--fanout 1"));
        kill_process(agent_on(&slurm, node), Signal::KILL).unwrap();
        job.finish().assert_failed(1, &[&format!("lost host {node}: ")]);
        assert_no_step_is_left(&slurm);
    }
    let job = Job::at_work(&mut mpiexec(&slurm, "--host-timeout 5"));
    kill_process(agent_on(&slurm, "n3"), Signal::STOP).unwrap();
    job.finish().assert_failed(1, &["lost host n3: no answer for 5 s"]);
    assert_no_step_is_left(&slurm);
}

#[test]
fn an_agent_that_cannot_start_says_why_and_the_others_are_ended() {
    let Some(slurm) = Slurm::new() else { return };
    // The nodes share one network, so only one of the two that listen gets the port.
    let outcome = run(mpiexec(&slurm, "--port-range 50000-50000 --host-timeout 600").arg("true"));
    outcome.assert_failed(1, &["cannot start on host n", "its agent has failed", "are all in use"]);
    assert_no_step_is_left(&slurm);
}
