//! Jobs that `srun --mpi=pmix` and Open MPI's `mpirun` start.

use crate::hosts::{self, Host};
use crate::job::{Job, Outcome, run};
use crate::pmi::hydra;
use crate::slurm::Slurm;
use crate::{RANK, RANKWIRE, can_run};
use rustix::process::{Signal, kill_process};
use std::path::Path;
use std::process::Command;

fn slurm_with_pmix(settings: &str) -> Option<Slurm> {
    let slurm = Slurm::with_plug_in_settings(settings)?;
    let plug_ins = run(&mut slurm.command("srun --mpi=list"));
    can_run((plug_ins.stdout + &plug_ins.stderr).contains("pmix"), "Slurm's plug-in for PMIx").then_some(slurm)
}

/// The start of a command line.
fn mpirun() -> Option<String> {
    let path = std::env::var("RANKWIRE_OPENMPI_PREFIX").map(|prefix| prefix + "/bin/mpirun").ok();
    let path = path.filter(|path| Path::new(path).exists());
    can_run(path.is_some(), "RANKWIRE_OPENMPI_PREFIX, an installed Open MPI 5");
    Some(path? + " --allow-run-as-root --oversubscribe")
}

/// A host on which only `mpirun` has a PMIx library.
struct OpenMpi {
    host: Host,
    mpirun: String,
}

impl OpenMpi {
    fn new() -> Option<Self> {
        let mpirun = mpirun().filter(|_| hosts::available(&[]))?;
        let host = Host::new("localhost");
        host.shell("for file in $(ldconfig -p | grep -o '/.*/libpmix.so.2$'); do mount --bind /dev/null $file; done");
        Some(Self { host, mpirun })
    }

    fn command(&self, options: &str) -> Command {
        let mut words = self.mpirun.split(' ').chain(options.split(' '));
        let mut command = self.host.command(words.next().unwrap());
        command.args(words).envs([("TMPDIR", "/run"), ("HOME", "/run")]);
        command
    }
}

#[track_caller]
fn assert_refused(outcome: &Outcome, says: &str) {
    assert!(outcome.status != Some(0) && outcome.stdout.is_empty() && outcome.stderr.contains(says), "{outcome:#?}");
}

#[test]
fn ranks_that_srun_starts_with_pmix_form_one_job_and_end_as_one() {
    let Some(slurm) = slurm_with_pmix("") else { return };
    let srun = |options: &str| slurm.command(&format!("srun --mpi=pmix {options}"));
    let on_two_nodes = |behaviour| run(srun("-N2 --ntasks-per-node=2").args([RANK, behaviour]));
    let expected =
        [(0, 1), (1, 1), (2, 2), (3, 2)].map(|(rank, node)| format!("{rank} runs 0 on n{node} of [0, 0, 1, 1]"));
    assert_eq!(on_two_nodes("introduce").lines(), expected);
    assert_eq!(on_two_nodes("sessions").lines(), [["mpi://WORLD 4"; 4], ["rankwire://HOST 2"; 4]].concat());
    let mut in_turn = slurm.command("srun --mpi=pmix -N2 --ntasks-per-node=2");
    let counts = [["mpi://SELF 1"; 4], ["mpi://WORLD 4"; 4], ["rankwire://HOST 2"; 4]].concat();
    assert_eq!(run(in_turn.args([RANK, "sessions-in-turn"]).arg(slurm.folder.path())).lines(), counts);
    // So many ranks fetch each address when they need it.
    let many = run(srun("-N2 -n34 --overcommit").args([RANK, "sessions"]));
    assert_eq!(many.lines(), [["mpi://WORLD 34"; 34], ["rankwire://HOST 17"; 34]].concat());
    run(srun("-N2").args([RANK, "abort"])).assert_failed(5, &["rank 1: gave up"]);

    assert!(on_two_nodes("deadlock").stderr.contains("deadlock: ranks 0-3 can never go on"));

    // Each rank is alone on its node.
    let job = Job::at_work(&mut srun("-N2"));
    kill_process(slurm.host.find("cluster-rank"), Signal::KILL).unwrap();
    assert_ne!(job.finish().status, Some(0));
    slurm.host.assert_clean();
}

#[test]
fn a_rank_may_finalize_later_than_slurm_lets_a_barrier_last() {
    let Some(slurm) = slurm_with_pmix("PMIxTimeout=2\n") else { return };
    run(slurm.command("srun --mpi=pmix -N2").args([RANK, "dawdle"])).lines();
}

#[test]
fn the_innermost_launcher_forms_the_job() {
    let (Some(slurm), Some(hydra), Some(mpirun)) = (slurm_with_pmix(""), hydra(), mpirun()) else { return };
    let nested = |outer: &str, inner: &[&str]| {
        run(slurm.command(&format!("srun -n1 -c3 {outer}")).args(inner).args([RANK, "sum"]).env("HOME", "/run"))
    };
    let words = |line: &'static str| line.split(' ').collect::<Vec<_>>();
    // It would not know this host as a node of the allocation.
    let outside = words("env -u SLURM_JOBID -u SLURM_JOB_ID -u SLURM_NODELIST -u SLURM_JOB_NODELIST");
    let mpirun = [outside, mpirun.split(' ').collect(), words("--bind-to none -n 3")].concat();
    for (outer, inner) in [
        ("--mpi=pmix", vec![RANKWIRE, "run", "-n", "3"]),
        ("--mpi=pmix", vec![&hydra, "-launcher", "fork", "-n", "3"]),
        ("--mpi=pmix", words("srun --overlap -O -c1 -n3 --mpi=pmi2")),
        ("--mpi=pmi2", words("srun --overlap -O -c1 -n3 --mpi=pmix")),
        ("--mpi=pmi2", mpirun),
    ] {
        assert_eq!(nested(outer, &inner).lines(), ["3"; 3], "{outer} {inner:?}");
    }
    assert_refused(&nested("--mpi=pmix", &words("srun --overlap -O -c1 -n3 --mpi=none")), "without --mpi=pmix");
    assert_eq!(nested("--mpi=pmix", &["sh", "-c", "\"$0\" $1 && \"$0\" $1"]).lines(), ["0"; 2]);
}

#[test]
fn ranks_that_open_mpi_starts_find_its_library_and_each_other() {
    let Some(open_mpi) = OpenMpi::new() else { return };
    let wrapped = ["-n", "1", "sh", "-c", "\"$0\" introduce; exit", RANK];
    let programs = run(open_mpi.command("-n 1").args([RANK, "introduce", ":"]).args(wrapped));
    assert_eq!(programs.lines(), ["0 runs 0 on localhost of [0, 0]", "1 runs 1 on localhost of [0, 0]"]);
    assert_eq!(run(open_mpi.command("--host localhost:77 -n 2").args([RANK, "universe"])).lines(), ["77"; 2]);

    let threads = run(open_mpi.command("-n 2").args([RANK, "threads"]));
    let is_ours = |line: &&str| line.starts_with("rankwire-") && line.ends_with(" blocks");
    assert!(threads.lines().iter().all(is_ours) && threads.stdout.contains("rankwire-pmix"), "{threads:#?}");

    let misnamed = run(open_mpi.command("-n 2").args([RANK, "sum"]).env("RANKWIRE_PMIX_LIBRARY", "/no/libpmix.so"));
    assert_refused(&misnamed, "RANKWIRE_PMIX_LIBRARY names no PMIx library: /no/libpmix.so");
    let mut orphan = open_mpi.host.command(RANK);
    orphan.arg("sum").envs([("PMIX_NAMESPACE", "job"), ("PMIX_RANK", "0")]);
    assert_refused(&run(&mut orphan), "set RANKWIRE_PMIX_LIBRARY");
}

#[test]
fn a_program_that_a_rank_starts_cannot_take_its_place_but_can_be_launched() {
    let Some(open_mpi) = OpenMpi::new() else { return };
    let outcome = run(open_mpi.command("-n 2").args([RANK, "run", RANK, "sum"]));
    assert_eq!(outcome.lines(), ["exit status: 1 2"; 2]);
    assert_eq!(outcome.stderr.matches("has already joined this job").count(), 2);
    let outcome = run(open_mpi.command("-n 2").args([RANK, "run", RANKWIRE, "run", "-n", "1", RANK, "sum"]));
    assert_eq!(outcome.lines(), ["0", "0", "exit status: 0 2", "exit status: 0 2"]);
}

#[test]
fn an_abort_or_the_death_of_a_rank_or_of_mpirun_ends_the_job() {
    let Some(open_mpi) = OpenMpi::new() else { return };
    run(open_mpi.command("-n 3").args([RANK, "abort"])).assert_failed(5, &["rank 1: gave up"]);
    for victim in ["cluster-rank", "prterun"] {
        let job = Job::at_work(&mut open_mpi.command("-n 2"));
        kill_process(open_mpi.host.find(victim), Signal::KILL).unwrap();
        assert_ne!(job.finish().status, Some(0));
        open_mpi.host.assert_clean();
    }
}
