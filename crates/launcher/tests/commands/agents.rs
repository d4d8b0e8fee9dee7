//! Agents on this host, behind a script in place of `ssh`. The package `cluster-tests` uses the real one.

use crate::{fakes, mpiexec, run, sorted_lines};
use rustix::process::{Pid, Signal, kill_process};
use std::io::Read;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;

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
fn addresses_longer_than_a_pipe_go_up_and_down_the_tree() {
    let rank = fakes(1, "long-addresses");
    assert_eq!(run(through(PLAIN, 5).args(rank.get_args().skip(2)).env("FAKE_RANK", "long-addresses")).status, Some(0));
}

#[test]
fn a_host_is_sent_only_the_addresses_that_are_asked_for_and_those_once() {
    let (folder, rank) = (tempfile::tempdir().unwrap(), fakes(1, "look-up"));
    let mut job = through("mkfifo $0.in; exec 3<&0; tee $0 <&3 >$0.in 2>&- & eval \"$1\" <$0.in", 40);
    let outcome = run(job.args(rank.get_args().skip(2)).env("FAKE_RANK", "look-up").current_dir(&folder));
    assert_eq!((outcome.status, sorted_lines(&outcome.stderr)), (Some(0), vec!["wanted on b"; 40]));
    for host in ["a", "b"] {
        let sent = std::fs::read(folder.path().join(host)).unwrap();
        let count = |text: &[u8]| sent.windows(text.len()).filter(|&window| window == text).count();
        assert_eq!((count(b"\x06wanted"), count(b"\x08unwanted")), (1, 0));
    }
}

#[test]
fn a_host_that_one_spawn_could_not_reach_through_others_serves_the_next() {
    let (folder, rank) = (tempfile::tempdir().unwrap(), fakes(1, "spawn-twice"));
    let shell = shell_words::join(["sh", "-c", "[ $0 = c ] && mkdir tried 2>&- || eval \"$1\""]);
    let mut job = mpiexec(1);
    job.args(["--timeout", "20", "--fanout", "1", "--launcher-exec", &shell]).args(rank.get_args().skip(2));
    let outcome = run(job.env("FAKE_RANK", "spawn-twice").current_dir(&folder));
    let [first, second] = outcome.stderr.lines().collect::<Vec<_>>()[..] else { panic!("{outcome:?}") };
    assert!(first.starts_with("Err(\"cannot start on host c"), "{outcome:?}");
    assert_eq!((second, outcome.status), ("Ok(\"a port\")", Some(0)));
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

#[test]
fn ranks_that_srun_reaches_see_the_allocation_and_not_the_step() {
    let folder = tempfile::tempdir().unwrap();
    let srun = "echo '#!/bin/sh
        while [ \"${1#--}\" != \"$1\" ]; do shift; done
        SLURM_NTASKS=1 SLURM_NNODES=1 SLURM_NPROCS=1 SLURM_NODEID=1 SLURM_PROCID=0 SLURMD_NODENAME=b exec \"$@\"' >srun; chmod +x srun";
    assert_eq!(run(Command::new("sh").args(["-c", srun]).current_dir(&folder)).status, Some(0));
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let mut job = mpiexec(2);
    job.env_clear().env("PATH", path);
    job.envs([("SLURM_JOB_ID", "7"), ("SLURM_JOB_NODELIST", "a,b"), ("SLURMD_NODENAME", "a"), ("SLURM_NODEID", "0")]);
    job.envs([("SLURM_NTASKS", "2"), ("SLURM_NNODES", "2"), ("SLURM_CPUS_PER_TASK", "4")]);
    let script = "echo $SLURM_NODEID $SLURM_NTASKS $SLURM_NNODES $SLURM_CPUS_PER_TASK ${SLURM_NPROCS-unset}";
    let outcome = run(job.args(["sh", "-c", script]));
    assert_eq!(sorted_lines(&outcome.stdout), ["0 2 2 4 unset", "1 2 2 4 unset"], "{outcome:?}");
}

#[test]
fn wrappers_find_the_ranks_place_under_other_launchers_names() {
    let printed = |names: &str| {
        let script = names.split(' ').fold("echo".to_owned(), |script, name| format!("{script} ${{{name}-unset}}"));
        let mut job = through(PLAIN, 3);
        job.envs([("SLURM_PROCID", "0"), ("SLURM_LOCALID", "0"), ("PMI_FD", "5")]).env_remove("PMIX_RANK");
        sorted_lines(&run(job.args(["sh", "-c", &script])).stdout).join(", ")
    };
    for names in [
        "RANKWIRE_RANK RANKWIRE_SIZE RANKWIRE_LOCAL_RANK RANKWIRE_LOCAL_SIZE",
        "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK OMPI_COMM_WORLD_LOCAL_SIZE",
        "MV2_COMM_WORLD_RANK MV2_COMM_WORLD_SIZE MV2_COMM_WORLD_LOCAL_RANK MV2_COMM_WORLD_LOCAL_SIZE",
        "PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS",
        "SLURM_PROCID PMI_SIZE SLURM_LOCALID PMI_LOCAL_SIZE",
    ] {
        assert_eq!(printed(names), "0 3 0 2, 1 3 0 1, 2 3 1 2", "{names}");
    }
    assert_eq!(printed("PMI_FD PMIX_RANK"), ["unset unset"; 3].join(", "));
}

#[test]
fn the_working_folder_keeps_its_links_unless_pwd_is_stale() {
    let folder = tempfile::tempdir().unwrap();
    let [here, there, link] = ["here", "there", "link"].map(|name| folder.path().canonicalize().unwrap().join(name));
    [&here, &there].into_iter().try_for_each(std::fs::create_dir).unwrap();
    symlink(&here, &link).unwrap();
    // On the other host the link leads elsewhere, and so the second time it is stale.
    for expected in [&there, &here] {
        let mut job = through("ln -sfn there ../link; eval \"$1\"", 1);
        let outcome = run(job.args(["pwd", "-P"]).current_dir(&here).env("PWD", &link));
        assert_eq!(outcome.stdout.trim_end(), expected.to_str().unwrap(), "{outcome:?}");
    }
}

#[test]
fn agents_are_served_while_output_files_are_slow_to_make() {
    let folder = tempfile::tempdir().unwrap();
    // Opening a named pipe that nobody reads stands in for slow storage.
    run(Command::new("sh").args(["-c", "mkdir -p 1/rank.1; mkfifo 1/rank.1/stdout"]).current_dir(&folder));
    let mut job = through("echo $$ >$0; eval \"$1\"", 2);
    let job = job.args(["--output-filename", ".", "true"]).current_dir(&folder).spawn().unwrap();
    while !folder.path().join("1/rank.0/stderr").exists() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let agent = std::fs::read_to_string(folder.path().join("b")).unwrap().trim().parse().unwrap();
    kill_process(Pid::from_raw(agent).unwrap(), Signal::KILL).unwrap();
    assert!(String::from_utf8(job.wait_with_output().unwrap().stderr).unwrap().contains("lost host b"));
}

#[test]
fn a_stalled_output_file_delays_no_news_and_loses_no_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let script = "rm 1/rank.0/stdout; mkfifo 1/rank.0/stdout; echo kept; exit 3";
    let mut job = through(PLAIN, 1);
    let mut job = job.args(["--output-filename", ".", "sh", "-c", script]).current_dir(&folder).spawn().unwrap();
    let mut report = [0; 42];
    job.stderr.as_mut().unwrap().read_exact(&mut report).unwrap();
    assert_eq!(&report, b"rankwire: rank 0 on a exited with status 3");
    assert_eq!(std::fs::read_to_string(folder.path().join("1/rank.0/stdout")).unwrap(), "kept\n");
    assert_eq!(job.wait_with_output().unwrap().status.code(), Some(3));
}
