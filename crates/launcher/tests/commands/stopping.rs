//! However a job ends, it leaves no process.

use crate::{mpiexec, run, shell};
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Output};

/// Ranks that ignore polite signals, each with a grandchild in a session of its own. Each prints the launcher's inner
/// process, its own and the grandchild's.
const STUBBORN: &str = "trap '' INT TERM HUP; (setsid sleep 1000 & echo $PPID $$ $!); sleep 1000";

fn pids(text: &str) -> Vec<Pid> {
    text.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect()
}

/// A grace period that no test can wait out.
const ENDLESS: &str = "1000000";

fn with_grace(seconds: &str, script: &str) -> Command {
    let mut job = mpiexec(2);
    job.args(["--grace-period", seconds]).args(shell(2, script).get_args().skip(2)).process_group(0);
    job
}

fn terminate(job: &Child) {
    kill_process(Pid::from_child(job), Signal::TERM).unwrap();
}

/// Starts a stubborn job, calls `stop` with it and its inner process, and checks that nothing is left.
fn stopped(grace: &str, stop: impl FnOnce(&mut Child, Pid)) -> Output {
    let mut job = with_grace(grace, STUBBORN).spawn().unwrap();
    let lines = BufReader::new(job.stdout.as_mut().unwrap()).lines().take(2);
    let ranks: Vec<Vec<Pid>> = lines.map(|line| pids(&line.unwrap())).collect();
    stop(&mut job, ranks[0][0]);
    let output = job.wait_with_output().unwrap();
    assert!(ranks.iter().flat_map(|pids| &pids[1..]).all(|&pid| test_kill_process(pid).is_err()));
    output
}

#[test]
fn ctrl_c_leaves_no_process() {
    let output = stopped("0.1", |job, _| kill_process_group(Pid::from_child(job), Signal::INT).unwrap());
    assert_eq!(output.status.signal(), Some(Signal::INT.as_raw()));
    assert_eq!(output.stderr, b"rankwire: the job was stopped by SIGINT (interrupt)\n");
}

#[test]
fn terminating_or_killing_the_launcher_leaves_no_process() {
    let terminated = stopped("0.1", |job, _| terminate(job));
    assert_eq!(terminated.status.code(), Some(143));
    stopped(ENDLESS, |job, _| kill_process(Pid::from_child(job), Signal::KILL).unwrap());
    assert_eq!(stopped(ENDLESS, |_, inner| kill_process(inner, Signal::KILL).unwrap()).status.code(), Some(137));
}

#[test]
fn a_successful_job_leaves_no_process() {
    let outcome = run(&mut shell(2, "sleep 1000 & echo $!"));
    assert_eq!(outcome.status, Some(0));
    assert!(pids(&outcome.stdout).into_iter().all(|pid| test_kill_process(pid).is_err()));
}

#[test]
fn a_stalled_reader_does_not_keep_a_stopped_job_alive() {
    let mut job = with_grace("0.1", "yes").spawn().unwrap();
    job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    terminate(&job);
    assert_eq!(job.wait().unwrap().code(), Some(143));
}

#[test]
fn ranks_get_the_signal_and_time_to_act_on_it() {
    for (signal, name) in [(Signal::TERM, "TERM"), (Signal::USR1, "USR1")] {
        let script = format!("trap 'sleep 1; echo saved; exit' {name}; echo; while :; do sleep 0.01; done");
        let mut job = shell(1, &script).spawn().unwrap();
        job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        kill_process(Pid::from_child(&job), signal).unwrap();
        assert_eq!(job.wait_with_output().unwrap().stdout, b"saved\n");
    }
}

#[test]
fn a_user_who_is_kept_waiting_is_told_so_and_a_second_signal_ends_the_job() {
    let output = stopped(ENDLESS, |job, _| {
        terminate(job);
        let note = BufReader::new(job.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        assert!(note.contains("999999 s more to act on SIGTERM") && note.contains("a second signal"), "{note}");
        terminate(job);
    });
    assert_eq!(output.status.code(), Some(143));
}

#[test]
fn a_signal_to_the_whole_group_is_one_request_and_a_program_may_outlive_its_wrapper() {
    let program = "trap 'trap \"\" TERM; sleep 1; echo saved; exit' TERM; echo; while :; do sleep 0.01; done";
    let mut job = with_grace(ENDLESS, &format!("sh -c {}; true", shell_words::quote(program))).spawn().unwrap();
    job.stdout.as_mut().unwrap().read_exact(&mut [0; 2]).unwrap();
    kill_process_group(Pid::from_child(&job), Signal::TERM).unwrap();
    assert_eq!(job.wait_with_output().unwrap().stdout, b"saved\nsaved\n");
}

#[test]
fn an_abort_in_the_grace_period_neither_cuts_off_the_others_nor_leaves_them_waiting() {
    let folder = tempfile::tempdir().unwrap();
    let script = "trap ': >stop' TERM; (trap '' TERM; rank save-and-abort) & wait";
    let mut job = with_grace(ENDLESS, script).current_dir(&folder).spawn().unwrap();
    job.stderr.as_mut().unwrap().read_exact(&mut [0; 2 * "ready\n".len()]).unwrap();
    terminate(&job);
    let output = job.wait_with_output().unwrap();
    assert!(output.status.code() == Some(143) && output.stderr.windows(5).any(|it| it == b"saved"), "{output:?}");
}

#[test]
fn a_slow_reader_gets_all_the_output_of_a_stopped_job() {
    let script = "trap 'yes | head -n 100000; exit' TERM; echo; while :; do sleep 0.01; done";
    let mut job = with_grace(ENDLESS, script).spawn().unwrap();
    job.stdout.as_mut().unwrap().read_exact(&mut [0; 2]).unwrap();
    terminate(&job);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(job.wait_with_output().unwrap().stdout.len(), 400_000);
}
