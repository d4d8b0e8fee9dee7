//! A rank that fails ends the job, and the first cause is the one reported.

use crate::{fakes, mpiexec, run, shell};
use std::process::Command;

#[track_caller]
fn check(job: &mut Command, status: i32, message: &str) {
    let outcome = run(job);
    let ours: Vec<&str> = outcome.stderr.lines().filter_map(|line| line.strip_prefix("rankwire: ")).collect();
    assert!(outcome.status == Some(status) && ours.len() == 1 && ours[0].contains(message), "{outcome:?}");
}

#[test]
fn a_crash_names_the_rank_and_the_signal() {
    check(&mut fakes(3, "crash"), 139, "rank 1 was killed by SIGSEGV");
    check(&mut shell(3, "rank crash; exit $?"), 139, "rank 1 exited with status 139, a shell's way to report SIGSEGV");
}

#[test]
fn leaving_without_finalize_fails_even_with_status_zero() {
    check(&mut fakes(2, "leave"), 1, "rank 1 exited with status 0 without calling MPI_Finalize");
    check(&mut shell(2, "rank leave; sleep 1000"), 1, "rank 1 ended inside its wrapper without calling MPI_Finalize");
}

#[test]
fn leaving_before_init_fails_if_others_wait() {
    let script = "[ $RANKWIRE_RANK = 1 ] || rank plain";
    check(&mut shell(3, script), 1, "rank 1 exited with status 0 before MPI_Init");
}

#[test]
fn an_abort_is_printed_once_and_never_reads_as_success() {
    check(&mut fakes(3, "abort"), 1, "rank 1: gave up");
    check(&mut fakes(4, "all-abort"), 1, ": gave up");
    check(&mut shell(4, "rank abort-early; true"), 5, ": too early");
}

#[test]
fn an_abort_caused_by_a_crash_does_not_hide_it() {
    for _ in 0..20 {
        check(&mut fakes(2, "knock-on"), 139, "rank 1 was killed by SIGSEGV");
        check(&mut shell(2, "rank knock-on; exit $?"), 139, "rank 1 exited with status 139");
    }
}

#[test]
fn the_living_are_told_of_a_death_which_stays_the_cause() {
    let outcome = run(&mut fakes(2, "mourn"));
    let death = "rank 1 was killed by SIGSEGV (segmentation fault)";
    assert_eq!((outcome.status, outcome.stderr), (Some(139), format!("told that {death}\nrankwire: {death}\n")));
}

#[test]
fn a_time_limit_ends_the_job_with_an_account_of_its_ranks() {
    let outcome = run(mpiexec(2).args(["--timeout", "0.1", "sleep", "1000"]));
    let says = |part| outcome.stderr.contains(part);
    assert!(outcome.status == Some(110) && says("time limit") && says("running"), "{outcome:?}");
}

#[test]
fn failing_after_finalize_lets_the_others_finish() {
    let outcome = run(&mut fakes(2, "fail-late"));
    assert_eq!(outcome.status, Some(7));
    assert_eq!(outcome.stderr, "finished\nrankwire: rank 1 exited with status 7 after MPI_Finalize\n");
}

#[test]
fn a_program_without_mpi_gives_its_status() {
    check(&mut shell(3, "[ $RANKWIRE_RANK = 2 ] && exit 3; sleep 1000"), 3, "rank 2 exited with status 3");
}

#[test]
fn a_program_that_cannot_start_is_named_once() {
    check(mpiexec(4).arg("./no such program"), 127, "cannot start './no such program'");
    check(mpiexec(4).arg("/dev/null"), 126, "Permission denied");
}
