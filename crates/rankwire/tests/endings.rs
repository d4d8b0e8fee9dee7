//! How a process ends. MPI starts once in a process, so each test runs itself again as a world of one.

use std::panic::{self, AssertUnwindSafe};
use std::process::Command;

use rankwire::op;

const CHILD: &str = "ENDINGS_TEST_CHILD";

/// Runs `program` as a process, and checks its exit status and what it says.
fn check(program: fn(), status: i32, says: &str) {
    if std::env::var_os(CHILD).is_some() {
        program();
        std::process::exit(0);
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]).env(CHILD, "").output();
    let (found, said) = output.map(|output| (output.status, String::from_utf8(output.stderr).unwrap())).unwrap();
    assert_eq!(found.code(), Some(status), "{said}");
    assert!(if says.is_empty() { said.is_empty() } else { said.contains(says) }, "{said}");
}

#[test]
fn an_error_from_run_is_reported() {
    let program = || rankwire::run(|world| Ok(world.send("", 5, 0)?));
    check(program, 1, "rankwire: rank 0: there is no rank 5");
}

#[test]
fn a_panic_in_run_ends_the_job() {
    check(|| rankwire::run(|_| panic!("on purpose")), 101, "rankwire: rank 0: panicked");
}

#[test]
fn a_panic_past_the_owner_ends_the_job() {
    let program = || {
        let _mpi = rankwire::init().unwrap();
        panic!("on purpose");
    };
    check(program, 101, "rankwire: rank 0: panicked");
}

#[test]
fn a_panic_that_is_caught_ends_nothing() {
    let program = || {
        rankwire::run(|world| {
            let body =
                || world.scope::<()>(|scope| scope.start(op::barrier()).map(|_| panic::resume_unwind(Box::new(()))));
            assert!(panic::catch_unwind(AssertUnwindSafe(body)).is_err());
            Ok(world.barrier()?)
        })
    };
    check(program, 0, "");
}

/// Speaks when it is dropped, which for the value of an abandoned request that never completes is at finalize.
struct Witness;

impl Drop for Witness {
    fn drop(&mut self) {
        eprintln!("finalized");
    }
}

fn drop_the_owner() {
    let mpi = rankwire::init().unwrap();
    let (request, completer) = mpi.world().start_generalized(Witness).unwrap();
    std::mem::forget(completer);
    drop(request);
}

#[test]
fn a_dropped_owner_finalizes() {
    check(drop_the_owner, 0, "finalized");
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_failing_exit_does_not_wait_in_finalize() {
    let program = || {
        drop_the_owner();
        std::process::exit(3)
    };
    check(program, 3, "");
}

#[test]
fn mpi_that_others_started_is_joined_and_left_running() {
    let program = || {
        rankwire_engine::initialize(rankwire_engine::ThreadLevel::Single).unwrap();
        assert!(rankwire::init_threaded().is_err());
        for _ in 0..2 {
            rankwire::run(|world| Ok(world.barrier()?));
        }
        assert!(!rankwire_engine::is_finalized());
    };
    check(program, 0, "");
}
