//! Jobs under Slurm, and under MPICH's `mpiexec`.

use crate::hosts::{self, Host, eventually};
use crate::job::{Job, Outcome, run};
use crate::slurm::Slurm;
use crate::{RANK, RANKWIRE, can_run};
use rustix::process::{Signal, kill_process};
use std::path::PathBuf;

#[test]
fn ranks_that_srun_starts_find_each_other_or_say_why_not() {
    let Some(slurm) = Slurm::new() else { return };
    let srun = |options: &str, behaviour| run(slurm.command(&format!("srun {options}")).args([RANK, behaviour]));
    let expected =
        [(0, 1), (1, 1), (2, 2), (3, 2)].map(|(rank, node)| format!("{rank} runs 0 on n{node} of [0, 0, 1, 1]"));
    assert_eq!(srun("--mpi=pmi2 -N2 --ntasks-per-node=2", "introduce").lines(), expected);
    assert_eq!(srun("--mpi=pmi2 -N3 -n6", "sum").lines(), ["15"; 6]);
    let counts = [["mpi://WORLD 4"; 4], ["rankwire://HOST 2"; 4]].concat();
    assert_eq!(srun("--mpi=pmi2 -N2 --ntasks-per-node=2", "sessions").lines(), counts);
    let mut in_turn = slurm.command("srun --mpi=pmi2 -N2 --ntasks-per-node=2");
    let counts = [["mpi://SELF 1"; 4], ["mpi://WORLD 4"; 4], ["rankwire://HOST 2"; 4]].concat();
    assert_eq!(run(in_turn.args([RANK, "sessions-in-turn"]).arg(slurm.folder.path())).lines(), counts);
    // So many ranks fetch each address when they need it.
    let counts = [["mpi://WORLD 36"; 36], ["rankwire://HOST 12"; 36]].concat();
    assert_eq!(srun("--mpi=pmi2 -N3 -n36 --overcommit --distribution=cyclic", "sessions").lines(), counts);

    for (options, behaviour, says) in [("--mpi=none", "sum", "--mpi=pmi2"), ("--mpi=pmi2", "abort", "rank 1: gave up")]
    {
        let outcome = srun(&format!("{options} -N2"), behaviour);
        assert!(outcome.status != Some(0) && outcome.stdout.is_empty() && outcome.stderr.contains(says), "{outcome:?}");
    }

    let job = Job::at_work(&mut slurm.command("srun --mpi=pmi2 -N1 -n2"));
    kill_process(slurm.host.find("cluster-rank"), Signal::KILL).unwrap();
    assert_ne!(job.finish().status, Some(0));
    slurm.host.assert_clean();
}

#[test]
fn under_srun_deadlocks_are_reported_and_variables_ask_for_checks_and_traces() {
    let Some(slurm) = Slurm::new() else { return };
    let srun = |options: &str| slurm.command(&format!("srun --mpi=pmi2 {options}"));
    let fails_with = |outcome: Outcome, parts: &[&str]| {
        assert!(outcome.status != Some(0) && parts.iter().all(|part| outcome.stderr.contains(part)), "{outcome:#?}");
    };
    fails_with(run(srun("-N2").args([RANK, "deadlock"])), &["deadlock: ranks 0-1", "cluster-rank.rs:"]);
    run(srun("-N2").args([RANK, "send-first"])).lines();
    fails_with(run(srun("-N2").args([RANK, "send-first"]).env("RANKWIRE_CHECK", "1")), &["deadlock", "buffering"]);

    // The last rank's messages pass through another's thread.
    let (trace, many) = (slurm.folder.path().join("trace.json"), "-N2 -n34 --overcommit");
    let leaks = run(srun(many).args([RANK, "sum"]).env("RANKWIRE_CHECK", "leaks"));
    assert!(leaks.lines().len() == 34 && leaks.stderr.contains("ranks 0-33: communicators 0"), "{leaks:#?}");
    let profile = trace.with_file_name("profile.json");
    let files = [("RANKWIRE_TRACE_FILE", &trace), ("RANKWIRE_PROFILE_FILE", &profile)];
    run(srun("-N2").args([RANK, "send-first"]).envs(files)).lines();
    assert_eq!(std::fs::read_to_string(&profile).unwrap().matches(r#""finalized":true"#).count(), 2);
    run(slurm.command(RANKWIRE).arg("report").arg(&trace)).lines();
    assert_eq!(std::fs::read_to_string(&trace).unwrap().matches(r#""name":"match""#).count(), 2);
    slurm.host.assert_clean();
}

#[test]
fn under_srun_variables_ask_for_a_record_that_survives_a_crash_and_for_its_replay() {
    let Some(slurm) = Slurm::new() else { return };
    let record = slurm.folder.path().join("record");
    let srun =
        |variable| run(slurm.command("srun --mpi=pmi2 -N2 -n4").args([RANK, "race", "crash"]).env(variable, &record));
    let (recorded, replayed) = (srun("RANKWIRE_RECORD_FILE"), srun("RANKWIRE_REPLAY_FILE"));
    assert!(recorded.stdout.contains("polls") && recorded.stdout == replayed.stdout, "{recorded:#?}\n{replayed:#?}");
    assert!(srun("RANKWIRE_RECORD_FILE").stderr.contains("exists already"));
    slurm.host.assert_clean();
}

#[test]
fn under_srun_a_rank_that_cannot_start_or_dies_while_others_finalize_ends_the_job() {
    let Some(slurm) = Slurm::new() else { return };
    let srun = |behaviour| {
        let mut command = slurm.command("srun --mpi=pmi2 -N1 -n2");
        command.args([RANK, behaviour]);
        command
    };
    for variable in ["RANKWIRE_TRACE_FILE", "RANKWIRE_PROFILE_FILE"] {
        let outcome = run(srun("sum").env(variable, slurm.folder.path().join("missing/file")));
        assert!(outcome.status != Some(0) && outcome.stderr.contains("missing/file"), "{outcome:#?}");
    }
    let outcome = run(&mut srun("die-late"));
    assert!(outcome.stdout.is_empty() && outcome.stderr.contains("ended without calling MPI_Finalize"), "{outcome:#?}");
    slurm.host.assert_clean();
}

#[test]
fn under_srun_the_death_of_a_rank_that_is_alone_on_its_host_ends_the_job() {
    let Some(slurm) = Slurm::new() else { return };
    for rank in ["0", "1"] {
        let outcome = run(slurm.command("srun --mpi=pmi2 -N2").args([RANK, "leave", rank]));
        let is_explained = outcome.stderr.contains(&format!("rank {rank} ended without calling MPI_Finalize"));
        assert!(outcome.status != Some(0) && is_explained, "{outcome:#?}");
    }
    slurm.host.assert_clean();
}

#[test]
fn under_srun_ranks_in_pid_namespaces_of_their_own_share_a_host() {
    let Some(slurm) = Slurm::new() else { return };
    let srun = "srun --mpi=pmi2 -N1 -n2 unshare --user --map-root-user --pid --fork --kill-child";
    for (named, used) in [("", "uses shm"), ("tcp", "uses tcp")] {
        let mut job = slurm.command(srun);
        let outcome =
            run(job.args([RANK, "neighbours"]).envs([("RANKWIRE_VERBOSE", "1"), ("RANKWIRE_TRANSPORT", named)]));
        assert!(outcome.stdout.matches("among 2").count() == 2 && outcome.stderr.contains(used), "{outcome:?}");
    }

    let job = Job::at_work(&mut slurm.command(srun));
    kill_process(slurm.host.find("cluster-rank"), Signal::KILL).unwrap();
    assert_ne!(job.finish().status, Some(0));
    slurm.host.assert_clean();
}

#[test]
fn inside_an_allocation_mpiexec_takes_its_hosts_from_slurm() {
    let Some(slurm) = Slurm::new() else { return };
    let mpiexec = |options: &str| {
        let mut command = slurm.command("salloc -Q -N3 --ntasks-per-node=2");
        command.args([RANKWIRE, "run"]).args(options.split_whitespace());
        command
    };
    let line = |rank| format!("{rank} runs 0 on n{} of [0, 0, 1, 1, 2, 2]", rank / 2 + 1);
    assert_eq!(run(mpiexec("--fanout 1").args([RANK, "introduce"])).lines(), [0, 1, 2, 3, 4, 5].map(line));

    let output = slurm.folder.path().join("output");
    let mut batch = slurm.command("sbatch -Q --wait -N3 -n5 --output");
    run(batch.arg(&output).args(["--wrap", &format!("'{RANKWIRE}' run '{RANK}' sum")])).lines();
    assert_eq!(std::fs::read_to_string(output).unwrap(), "10\n".repeat(5));

    let job = Job::at_work(&mut mpiexec(""));
    kill_process(slurm.host.find("cluster-rank"), Signal::KILL).unwrap();
    job.finish().assert_failed(137, &[" on n", "was killed by SIGKILL"]);
    slurm.host.assert_clean();

    // Slurm's processes are not the launcher's descendants, so their agents must notice.
    let job = Job::at_work(&mut mpiexec(""));
    kill_process(slurm.host.find("rankwire-job"), Signal::KILL).unwrap();
    assert_ne!(job.finish().status, Some(0));
    slurm.host.assert_clean();
}

#[test]
fn ranks_see_all_the_gpus_that_the_job_has_on_their_node() {
    let Some(slurm) = Slurm::new() else { return };
    let (script, output) = (slurm.folder.path().join("job"), slurm.folder.path().join("output"));
    let ranks = "sh -c 'echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $SLURM_GPUS_PER_TASK'";
    let text = format!("#!/bin/sh\n[ ${{SLURM_PROCID:-0}} != 0 ] || '{RANKWIRE}' run --fanout 1 -ppn 1 {ranks}\n");
    std::fs::write(&script, text).unwrap();
    let batch = format!("sbatch -Q --wait --output {}", output.display());
    for (starter, request, expected) in [
        (&*batch, "-N2 --ntasks-per-node=4 --gpus-per-task=1", "n1 0,1,2,3 1; n2 0,1,2,3 1"),
        ("salloc -Q", "-N3 --ntasks-per-node=2 --gpus-per-task=1", "n1 0,1 1; n2 0,1 1; n3 0,1 1"),
        ("salloc -Q", "-N2 --gpus=8", "n1 0,1,2,3; n2 0,1,2,3"),
        ("salloc -Q", "-N2 -n6 --gpus=6 --gpu-bind=single:1 --mem-per-gpu=100", "n1 0,1,2,3; n2 0,1"),
        ("salloc -Q", "-N2 --gpus=8 --cpus-per-gpu=1", "n1 0,1,2,3; n2 0,1,2,3"),
        ("salloc -Q", "-N2 -n8 --ntasks-per-gpu=1", "n1 0,1,2,3; n2 0,1,2,3"),
        ("salloc -Q", "-N2 --gpus-per-node=3", "n1 0,1,2; n2 0,1,2"),
        ("salloc -Q", "-N2 --gres=gpu:2", "n1 0,1; n2 0,1"),
        ("salloc -Q", "-N2", "n1; n2"),
        ("srun", "-N2 --gpus=8", "n1 0,1,2,3; n2 0,1,2,3"),
    ] {
        let mut job = slurm.command(&format!("{starter} {request}"));
        let mut outcome = run(job.args((starter != batch).then_some("sh")).arg(&script));
        if starter == batch {
            outcome.stdout = std::fs::read_to_string(&output).unwrap();
        }
        assert_eq!(outcome.lines().join("; "), expected, "{starter} {request}");
        eventually("the nodes are idle", || slurm.is_idle());
    }
}

#[test]
fn ranks_save_their_work_when_slurm_signals_the_job() {
    let Some(slurm) = Slurm::new() else { return };
    let job = Job::ready_to_save(2, slurm.command("salloc -Q -N2").args([RANKWIRE, "run", "-ppn", "1"]));
    run(&mut slurm.command("scancel --signal=TERM 1")).lines();
    let outcome = job.finish();
    assert!(outcome.status == Some(143) && outcome.stdout.matches("saved").count() == 2, "{outcome:?}");
    slurm.host.assert_clean();
}

/// MPICH's `mpiexec`.
pub fn hydra() -> Option<String> {
    let header = std::env::var_os("RANKWIRE_REFERENCE_HEADER").map(PathBuf::from);
    let hydra = header.and_then(|header| Some(header.parent()?.with_file_name("bin/mpiexec.hydra")));
    let hydra = hydra.filter(|path| path.exists());
    can_run(hydra.is_some(), "RANKWIRE_REFERENCE_HEADER, in an installed MPICH");
    Some(hydra?.to_str()?.to_owned())
}

#[test]
fn ranks_that_mpich_starts_find_each_other() {
    let Some(hydra) = hydra().filter(|_| hosts::available(&[])) else { return };
    let host = Host::new("localhost");
    let mpiexec = |arguments: &[&str]| run(host.command(&hydra).args(arguments));
    let programs = mpiexec(&["-n", "1", RANK, "introduce", ":", "-n", "1", RANK, "introduce"]);
    assert_eq!(programs.lines(), ["0 runs 0 on localhost of [0, 0]", "1 runs 1 on localhost of [0, 0]"]);
    assert_eq!(mpiexec(&["-n", "4", RANK, "sum"]).lines(), ["6"; 4]);
    mpiexec(&["-n", "3", RANK, "abort"]).assert_failed(5, &["rank 1: gave up"]);
    host.assert_clean();
}
