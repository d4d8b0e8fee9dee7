//! How a process ends. MPI starts once in a process, so each test runs itself again as a world of one.

use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;

use rankwire::reduce::Sum;
use rankwire::{ErrorKind, Session, op, tools};

const CHILD: &str = "ENDINGS_TEST_CHILD";

/// Runs `program` as a process, and checks its exit status and what it says.
fn check(program: fn(), status: i32, says: &str) {
    check_with("", program, status, &[says]);
}

/// The same with `RANKWIRE_CHECK` set to `checks`.
fn check_with(checks: &str, program: fn(), status: i32, says: &[&str]) {
    if std::env::var_os(CHILD).is_some() {
        program();
        std::process::exit(0);
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.env("RANKWIRE_CHECK", checks);
    let output = child.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]).env(CHILD, "").output();
    let (found, said) = output.map(|output| (output.status, String::from_utf8(output.stderr).unwrap())).unwrap();
    assert_eq!(found.code().or(found.signal().map(|signal| 128 + signal)), Some(status), "{said}");
    assert!(says.iter().all(|says| if says.is_empty() { said.is_empty() } else { said.contains(says) }), "{said}");
}

/// How a report names the call that is `above` so many lines above the caller.
#[track_caller]
fn site(call: &str, above: u32) -> String {
    format!("{call} at tests/endings.rs:{}", std::panic::Location::caller().line() - above)
}

#[test]
fn an_error_from_run_is_reported() {
    let program = || rankwire::run(|world| Ok(world.send("", 5, 0)?));
    check(program, 1, &format!("rankwire: rank 0: {}: there is no rank 5", site("send", 1)));
}

#[test]
fn an_error_that_is_unwrapped_names_its_call() {
    let program = || rankwire::init().unwrap().world().send("", 5, 0).unwrap();
    check(program, 101, &format!("rank 0: {}: there is no rank 5", site("send", 1)));
}

#[test]
fn a_world_of_one_that_waits_for_itself_is_reported() {
    let program = || rankwire::run(|world| Ok(world.receive(&mut [0f64; 3], 0, 9).map(drop)?));
    check(program, 1, &format!("itself in {}: a receive of 3 MPI_DOUBLE from rank 0, tag 9", site("receive", 1)));
}

#[test]
fn checking_finds_a_deadlock_that_buffering_hides() {
    let program = || rankwire::run(|world| Ok(world.send(&1u8, 0, 0)?));
    check_with("1", program, 1, &["deadlock", &site("send", 1), "buffering"]);
}

#[test]
fn checking_compares_the_fields_of_structs() {
    #[derive(Clone, Copy, rankwire::Data)]
    #[repr(C)]
    struct Reading(i32, f32);

    let program = || {
        rankwire::run(|world| {
            let _request = world.start(op::send(vec![Reading(1, 2.0)], 0, 0))?;
            Ok(world.receive(&mut [0i32; 2], 0, 0).map(drop)?)
        })
    };
    check_with("1", program, 1, &["MPI_FLOAT is received as MPI_INT32_T", &site("start", 4), &site("receive", 3)]);
}

#[test]
fn checking_finds_a_request_that_was_forgotten() {
    let program = || rankwire::run(|world| Ok(world.start(op::receive(vec![0u8], 0, 0)).map(std::mem::forget)?));
    check_with("1", program, 1, &["still pending", &site("start", 1)]);
}

#[test]
fn checking_finds_a_receive_that_was_dropped() {
    let program = || rankwire::run(|world| Ok(world.start(op::receive(vec![0i32], 0, 0)).map(drop)?));
    check_with("1", program, 1, &["dropped", &site("start", 1)]);
}

#[test]
fn checking_allows_a_drop_after_a_cancel_or_in_a_panic() {
    let program = || {
        rankwire::run(|world| {
            world.start(op::receive(vec![0i32], 0, 0))?.cancel()?;
            let body = || world.start(op::receive(vec![0i32], 0, 0)).map(|_kept| panic::resume_unwind(Box::new(())));
            assert!(panic::catch_unwind(AssertUnwindSafe(body)).is_err());
            Ok(())
        })
    };
    check_with("1", program, 0, &[""]);
}

#[test]
fn a_send_that_is_dropped_is_no_fault_and_a_leak_is_a_count() {
    let program = || {
        rankwire::run(|world| {
            drop(world.start(op::send(vec![1u8], 0, 0))?);
            world.receive_value::<u8>(0, 0)?;
            Ok(world.duplicate().map(std::mem::forget)?)
        })
    };
    check_with("leaks", program, 0, &["rank 0: communicators 1"]);
}

#[test]
fn a_crash_is_reported_with_its_stack_although_rust_has_a_handler() {
    #[allow(unsafe_code)]
    fn crash(_: &rankwire::Comm) -> Result<(), Box<dyn std::error::Error>> {
        // SAFETY: there is none. The process is meant to crash.
        unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(0) };
        Ok(())
    }
    check(|| rankwire::run(crash), 128 + 11, &site("", 3));
}

#[test]
fn rusts_guard_still_explains_a_stack_overflow() {
    fn descend(depth: u64) -> u64 {
        if std::hint::black_box(true) { std::hint::black_box(descend(depth + 1)) } else { depth }
    }
    check(|| _ = rankwire::run(|_| Ok(descend(0))), 128 + 6, "has overflowed its stack");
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
fn an_owned_communicator_keeps_mpi_until_the_exit() {
    let program = || {
        let mpi = rankwire::init_threaded().unwrap();
        let owned = mpi.share(mpi.world().duplicate().unwrap().into_owned().unwrap());
        mpi.finalize().unwrap();
        owned.barrier().unwrap();
        rankwire_engine::before_finalize(|| eprintln!("finalized"));
        // It may well be inside the engine while that is finalized.
        std::thread::spawn(move || while owned.try_probe(0, 0).is_ok() {});
    };
    check(program, 0, "finalized");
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

fn sum_in(session: &Session) -> usize {
    let comm = session.create(&session.group(Session::WORLD).unwrap(), "sum").unwrap();
    comm.all_reduce(7, Sum).unwrap()
}

#[test]
fn sessions_work_before_beside_and_after_the_world() {
    let program = || {
        assert_eq!(sum_in(&Session::open().unwrap()), 7);
        let (early, mpi) = (Session::open().unwrap(), rankwire::init().unwrap());
        mpi.finalize().unwrap();
        assert_eq!(sum_in(&early), 7);
        early.finalize().unwrap();
        assert_eq!(std::thread::spawn(|| sum_in(&Session::open().unwrap())).join().unwrap(), 7);
    };
    check_with("1", program, 0, &[""]);
}

#[test]
fn a_world_without_locks_takes_its_first_session_on_its_own_thread() {
    let program = || {
        rankwire::run(|_| {
            let elsewhere = || std::thread::spawn(|| Session::open().map(|session| sum_in(&session))).join().unwrap();
            assert!(elsewhere().unwrap_err().to_string().contains("without locks"));
            Session::open()?.finalize()?;
            assert_eq!(elsewhere()?, 7);
            Ok(())
        })
    };
    check(program, 0, "");
}

#[test]
fn no_session_resumes_what_finalizing_has_abandoned() {
    let program = || {
        rankwire::run(|world| Ok(world.start(op::receive(vec![0u8], 0, 0)).map(std::mem::forget)?));
        Session::open().unwrap();
    };
    check(program, 101, "still pending at MPI_Finalize");
}

#[test]
fn checking_finds_at_exit_what_sessions_have_left() {
    let program = || {
        let session = Session::open().unwrap();
        let comm = session.create(&session.group(Session::SELF).unwrap(), "left").unwrap();
        std::mem::forget(comm.start(op::receive(vec![0u8], 0, 0)));
    };
    check_with("1", program, 1, &["still pending", &site("start", 2)]);
}

#[test]
fn a_setting_takes_effect_if_it_is_made_before_the_start() {
    let program = || {
        assert_eq!(tools::set("RANKWIRE_NOTHING", "1").unwrap_err().kind(), ErrorKind::Argument);
        tools::set("RANKWIRE_CHECK", "1").unwrap();
        rankwire::run(|world| {
            assert!(tools::set("RANKWIRE_CHECK", "0").is_err());
            assert!(tools::settings().iter().any(|it| it.name == "RANKWIRE_CHECK" && it.value == Some("1".into())));
            Ok(world.send(&1u8, 0, 0)?)
        })
    };
    check(program, 1, "buffering");
}

#[test]
fn a_send_that_nobody_receives_does_not_keep_a_process_from_exiting() {
    let program = || {
        let session = Session::open().unwrap();
        let comm = session.create(&session.group(Session::SELF).unwrap(), "unheard").unwrap();
        drop(comm.start(op::send_synchronous(vec![0u8], 0, 0)).unwrap());
    };
    check(program, 0, "");
}
