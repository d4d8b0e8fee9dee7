//! Agents on this host, behind a script in place of `ssh`. The package `cluster-tests` uses the real one.

use crate::{fakes, mpiexec, run};
use rustix::process::{Pid, Signal, kill_process};
use std::io::Read;
use std::process::Command;

/// A job on the hosts a and b, where b's agent is started by a's. `script` gets the agent's command line as `$1`.
fn through(script: &str, ranks: u32) -> Command {
    let mut job = mpiexec(ranks);
    job.args(["--host", "a,b", "--fanout", "1", "--launcher-exec", &shell_words::join(["sh", "-c", script])]);
    job
}

const PLAIN: &str = "eval \"$1\"";

#[test]
fn the_secret_is_not_among_the_bytes_that_agents_are_sent() {
    let folder = tempfile::tempdir().unwrap();
    let rank = fakes(1, "secret");
    let mut job = through("mkfifo $0.in; exec 3<&0; tee $0 <&3 >$0.in 2>&- & eval \"$1\" <$0.in", 2);
    let outcome = run(job.args(rank.get_args().skip(2)).env("FAKE_RANK", "secret").current_dir(&folder));
    let printed = outcome.stderr.split(['[', ']']).nth(1).unwrap();
    let secret: Vec<u8> = printed.split(", ").map(|byte| byte.parse().unwrap()).collect();
    assert_eq!((outcome.status, outcome.stderr.matches(printed).count(), secret.len()), (Some(0), 2, 32));
    for host in ["a", "b"] {
        let sent = std::fs::read(folder.path().join(host)).unwrap();
        assert!(sent.len() > 32 && !sent.windows(32).any(|window| window == secret));
    }
}

#[test]
fn cards_longer_than_a_pipe_go_up_and_down_the_tree() {
    let rank = fakes(1, "long-cards");
    assert_eq!(run(through(PLAIN, 5).args(rank.get_args().skip(2)).env("FAKE_RANK", "long-cards")).status, Some(0));
}

#[test]
fn an_agent_of_another_release_or_noise_among_its_frames_is_named() {
    for (script, says) in [
        ("printf '\\1rankwire agent 9.9/9\\n'; cat", "host a: it has release 9.9/9"),
        ("eval \"$1\" | { head -n 1; echo You have new mail; cat; }", "is not the start of a frame"),
    ] {
        let outcome = run(through(script, 1).arg("true"));
        assert!(outcome.status == Some(1) && outcome.stderr.contains(says), "{outcome:?}");
    }
}

#[test]
fn a_stalled_reader_does_not_delay_the_news_from_a_distant_host() {
    let mut job =
        through(PLAIN, 4).args(["sh", "-c", "[ $RANKWIRE_RANK = 3 ] || exec yes; sleep 0.3; exit 3"]).spawn().unwrap();
    let mut report = [0; 42];
    job.stderr.as_mut().unwrap().read_exact(&mut report).unwrap();
    assert_eq!(&report, b"rankwire: rank 3 on b exited with status 3");
    assert_eq!(job.wait_with_output().unwrap().status.code(), Some(3));
}

#[test]
fn distant_ranks_get_signals_and_time_to_act_on_them() {
    for (signal, name) in [(Signal::TERM, "TERM"), (Signal::USR1, "USR1")] {
        let script = format!("trap 'echo saved; exit' {name}; echo; while :; do sleep 0.01; done");
        let mut job = through(PLAIN, 2).args(["sh", "-c", &script]).spawn().unwrap();
        job.stdout.as_mut().unwrap().read_exact(&mut [0; 2]).unwrap();
        kill_process(Pid::from_child(&job), signal).unwrap();
        assert_eq!(job.wait_with_output().unwrap().stdout, b"saved\nsaved\n");
    }
}
