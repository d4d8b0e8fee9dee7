//! Ranks that are scripts, and run several MPI programs one after another.

use crate::{Outcome, mpiexec, run, shell, sorted_lines};

/// Runs `script` as three ranks in an empty folder: on this host, and then on two hosts in a chain.
fn on_one_host_and_two(script: &str) -> [Outcome; 2] {
    [&[][..], &["--host", "a,b", "--fanout", "1", "--launcher-exec", "sh -c 'eval \"$1\"'"]].map(|hosts| {
        let (folder, mut job) = (tempfile::tempdir().unwrap(), mpiexec(3));
        run(job.args(["--timeout", "60"]).args(hosts).args(shell(3, script).get_args().skip(2)).current_dir(&folder))
    })
}

const AWAIT: &str = "await() { until [ -e $1 ]; do sleep 0.01; done; }";

#[test]
fn each_program_is_a_job_of_all_ranks_with_its_own_identity() {
    for outcome in on_one_host_and_two("rank secret && rank secret && rank secret") {
        let lines = sorted_lines(&outcome.stderr);
        let sizes: Vec<usize> = lines.chunk_by(|one, next| one == next).map(<[_]>::len).collect();
        assert_eq!((outcome.status, sizes), (Some(0), vec![3, 3, 3]), "{outcome:?}");
    }
}

#[test]
fn a_program_that_the_second_starts_is_still_a_world_of_one() {
    for outcome in on_one_host_and_two("rank plain; rank parent") {
        assert_eq!((outcome.status, outcome.stderr.matches("0 of 1 ").count()), (Some(0), 3), "{outcome:?}");
    }
}

#[test]
fn a_rank_that_skips_the_second_program_fails_the_job_whether_it_ends_first_or_last() {
    let ends_first = "[ $RANKWIRE_RANK = 1 ] && echo $$ >new && mv new pid && exit; \
                      await pid; while kill -0 $(cat pid) 2>&-; do sleep 0.01; done";
    let ends_last = "[ $RANKWIRE_RANK = 1 ] && await begun && sleep 0.2 && exit; touch begun";
    for between in [ends_first, ends_last] {
        for outcome in on_one_host_and_two(&format!("{AWAIT}; rank plain; {between}; rank plain")) {
            let cause = outcome.stderr.lines().last().unwrap_or_default();
            assert!(outcome.status == Some(1) && cause.starts_with("rankwire: rank 1 "), "{outcome:?}");
            assert!(cause.contains("exited with status 0 before MPI program number 2 of the job"), "{outcome:?}");
        }
    }
}

#[test]
fn a_failure_of_the_second_program_is_blamed_on_its_rank() {
    for (behaviour, status, says) in
        [("crash", 139, "SIGSEGV"), ("abort", 1, ": gave up"), ("leave", 1, "without calling MPI_Finalize")]
    {
        for outcome in on_one_host_and_two(&format!("rank plain; rank {behaviour}")) {
            let cause = outcome.stderr.lines().last().unwrap_or_default();
            assert!(outcome.status == Some(status) && cause.starts_with("rankwire: rank 1"), "{outcome:?}");
            assert!(cause.contains(says), "{outcome:?}");
        }
    }
}

#[test]
fn each_program_has_its_own_reports_of_leaks_and_deadlocks() {
    for outcome in on_one_host_and_two("rank leak; rank leak; rank deadlock") {
        assert_eq!(
            (outcome.status, outcome.stderr.matches("ranks 0-2: a window").count()),
            (Some(1), 2),
            "{outcome:?}"
        );
        assert!(outcome.stderr.contains("deadlock: ranks 0-2 can never go on"), "{outcome:?}");
    }
}

#[test]
fn a_second_program_is_refused_while_the_first_is_in_mpi() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("{AWAIT}; rank linger & await joined; rank plain; echo refused $? >&2; touch stop; wait");
    let outcome = run(shell(1, &script).current_dir(&folder));
    assert!(outcome.stderr.contains("has already joined") && outcome.stderr.ends_with("refused 1\n"), "{outcome:?}");
}

#[test]
fn each_program_has_its_own_trace() {
    let (folder, mut job) = (tempfile::tempdir().unwrap(), mpiexec(2));
    job.args(["--trace", "run.json"]).args(shell(2, "rank plain; rank plain").get_args().skip(2));
    assert_eq!(run(job.current_dir(&folder)).status, Some(0));
    for name in ["run.json", "run.program2.json"] {
        rankwire_trace::report(folder.path().join(name)).unwrap();
    }
}
