//! Tests on several ranks, as a user writes them. The ignored ones are subjects that others run and watch.

mod control;
mod data;
mod examples;
mod serialized;
mod validation;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use rankwire::reduce::Sum;
use rankwire::{Comm, ErrorKind, Result, testing};

/// The ranks before and after this one in a ring.
fn ring(comm: &Comm) -> (usize, usize) {
    ((comm.rank() + comm.size() - 1) % comm.size(), (comm.rank() + 1) % comm.size())
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
}

#[rankwire::test(ranks = 4)]
fn the_attribute_runs_on_its_ranks(world: &Comm) -> Result<()> {
    assert_eq!(world.all_reduce(world.rank(), Sum)?, 6);
    Ok(())
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "the test named main")]
fn main(_: &Comm) {
    panic!("the test named main");
}

#[test]
#[should_panic(expected = "rank 2: panicked: the third call")]
fn each_call_of_a_test_has_its_own_world() {
    for ranks in 1..=3 {
        testing::run(ranks, |world| {
            assert_eq!(world.size(), ranks);
            assert!(world.rank() < 2, "the third call");
            Ok(())
        });
    }
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "rank 1: no such luck")]
fn an_error_fails_the_test(world: &Comm) -> Result<(), &'static str> {
    if world.rank() == 1 { Err("no such luck") } else { Ok(()) }
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "in receive at tests/testing/main.rs")]
fn a_deadlock_is_reported_with_its_line(world: &Comm) -> Result<()> {
    world.receive(&mut [0u8], 1 - world.rank(), 0).map(drop)
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "rank 1 exited")]
fn a_rank_that_leaves_early_fails_the_test(world: &Comm) {
    if world.rank() == 1 {
        std::process::exit(0);
    }
}

#[test]
#[should_panic(expected = "'0'")]
fn no_ranks_are_refused() {
    testing::run(0, |_| Ok(()));
}

#[test]
#[should_panic(expected = "the test's own thread")]
fn a_call_that_the_ranks_never_reach_does_not_pass() {
    let other = std::thread::Builder::new().name("no test".into()).spawn(|| testing::run(2, |_| Ok(())));
    other.unwrap().join().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
}

fn subject(name: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", name]).env_remove("RUST_TEST_NOCAPTURE");
    command
}

#[rankwire::test(ranks = 2)]
#[ignore = "a subject"]
fn talks(world: &Comm) {
    println!("out of {}", world.rank());
    eprintln!("err of {}", world.rank());
    world.barrier().unwrap();
    assert!(world.rank() == 0 || std::env::var_os("SUBJECT_FAILS").is_none(), "on purpose");
}

#[test]
fn output_is_captured_and_shown_only_on_failure() {
    let [passed, failed] = [None, Some(("SUBJECT_FAILS", "1"))].map(|set| subject("talks").envs(set).output().unwrap());
    assert!(passed.status.success() && !failed.status.success());
    assert!(passed.stderr.is_empty() && failed.stderr.is_empty());
    let [passed, failed] = [passed, failed].map(|output| String::from_utf8(output.stdout).unwrap());
    assert!(passed.contains("1 passed") && !passed.contains("out of"), "{passed}");
    for line in ["[0] out of 0", "[1] out of 1", "[1] err of 1", "rankwire: rank 1: panicked: on purpose"] {
        assert!(failed.contains(line), "{failed}");
    }
    assert_eq!(failed.matches("running 1 test").count(), 1, "{failed}");
}

#[test]
#[ignore = "a subject"]
fn plain_first() {
    rankwire::run(|world| Ok(world.barrier()?));
}

#[test]
#[ignore = "a subject"]
fn plain_second() {
    plain_first();
}

#[test]
fn a_second_plain_test_fails_alone_and_names_the_attribute() {
    let said = String::from_utf8(subject("plain_").output().unwrap().stdout).unwrap();
    assert!(said.contains("#[rankwire::test(") && said.contains("1 passed; 1 failed"), "{said}");
}

#[rankwire::test(ranks = 2)]
#[ignore = "a subject"]
fn lingers(_: &Comm) {
    println!("process {}", std::process::id());
    if std::env::var_os("SUBJECT_LINGERS").is_some() {
        std::thread::sleep(Duration::from_secs(120));
    }
}

#[test]
fn no_rank_outlives_a_test_that_is_killed() {
    let mut command = subject("lingers");
    let mut test = command.arg("--nocapture").env("SUBJECT_LINGERS", "1").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(test.stdout.take().unwrap()).lines().map(|line| line.unwrap());
    let named = lines.by_ref().filter_map(|line| Some(format!("/proc/{}", line.split_once("process ")?.1)));
    let ranks: Vec<String> = named.take(2).collect();
    test.kill().unwrap();
    test.wait().unwrap();
    let are_gone = |_| {
        std::thread::sleep(Duration::from_millis(50));
        !ranks.iter().any(|rank| std::path::Path::new(rank).exists())
    };
    assert!(ranks.len() == 2 && (0..1200).any(are_gone), "{ranks:?}");
}
