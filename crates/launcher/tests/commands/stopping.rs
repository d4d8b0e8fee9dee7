//! However a job ends, it leaves no process.

use crate::{mpiexec, run, shell};
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Output};

/// Ranks that ignore polite signals, each with a grandchild in a session of its own. Each prints the launcher's inner
/// process, its own and the grandchild's.
const STUBBORN: &str = "trap '' INT TERM HUP; (setsid sleep 1000 & echo $PPID $$ $!); sleep 1000";

fn pids(text: &str) -> Vec<Pid> {
    text.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect()
}

/// Starts a stubborn job, calls `stop` with it and its inner process, and checks that nothing is left.
fn stopped(stop: impl FnOnce(&Child, Pid)) -> Output {
    let mut job = shell(2, STUBBORN).process_group(0).spawn().unwrap();
    let lines = BufReader::new(job.stdout.as_mut().unwrap()).lines().take(2);
    let ranks: Vec<Vec<Pid>> = lines.map(|line| pids(&line.unwrap())).collect();
    stop(&job, ranks[0][0]);
    let output = job.wait_with_output().unwrap();
    assert!(ranks.iter().flat_map(|pids| &pids[1..]).all(|&pid| test_kill_process(pid).is_err()));
    output
}

#[test]
fn ctrl_c_leaves_no_process() {
    let output = stopped(|job, _| kill_process_group(Pid::from_child(job), Signal::INT).unwrap());
    assert_eq!(output.status.signal(), Some(Signal::INT.as_raw()));
    assert_eq!(output.stderr, b"rankwire: the job was stopped by SIGINT (interrupt)\n");
}

#[test]
fn terminating_or_killing_the_launcher_leaves_no_process() {
    let terminated = stopped(|job, _| kill_process(Pid::from_child(job), Signal::TERM).unwrap());
    assert_eq!(terminated.status.code(), Some(143));
    stopped(|job, _| kill_process(Pid::from_child(job), Signal::KILL).unwrap());
    assert_eq!(stopped(|_, inner| kill_process(inner, Signal::KILL).unwrap()).status.code(), Some(137));
}

#[test]
fn a_successful_job_leaves_no_process() {
    let outcome = run(&mut shell(2, "sleep 1000 & echo $!"));
    assert_eq!(outcome.status, Some(0));
    assert!(pids(&outcome.stdout).into_iter().all(|pid| test_kill_process(pid).is_err()));
}

#[test]
fn a_stalled_reader_does_not_keep_a_stopped_job_alive() {
    let mut job = mpiexec(2).arg("yes").spawn().unwrap();
    job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    kill_process(Pid::from_child(&job), Signal::TERM).unwrap();
    assert_eq!(job.wait().unwrap().code(), Some(143));
}

#[test]
fn ranks_get_the_signal_and_time_to_act_on_it() {
    for (signal, name) in [(Signal::TERM, "TERM"), (Signal::USR1, "USR1")] {
        let script = format!("trap 'echo saved; exit' {name}; echo; while :; do sleep 0.01; done");
        let mut job = shell(1, &script).spawn().unwrap();
        job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        kill_process(Pid::from_child(&job), signal).unwrap();
        assert_eq!(job.wait_with_output().unwrap().stdout, b"saved\n");
    }
}
