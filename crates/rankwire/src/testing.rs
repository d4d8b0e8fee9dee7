//! Tests on several ranks that plain `cargo test` runs, with no launcher installed. They need the feature `testing`.
//!
//! A test starts its own program again: once as the launcher, and once for each rank, where only that test runs. So
//! every rank is a process, as in a real job, and tests run side by side.
//!
//! ```
//! use rankwire::{Comm, reduce::Sum};
//!
//! #[rankwire::test(ranks = 4)]
//! fn ranks_add_up(world: &Comm) -> rankwire::Result<()> {
//!     assert_eq!(world.all_reduce(world.rank(), Sum)?, 6);
//!     Ok(())
//! }
//! ```
//!
//! The function may also return nothing. The attribute stands for a `#[test]` that calls [`run`].

#![cfg(feature = "testing")]

#[allow(unsafe_code)]
mod launcher;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process::Stdio;
use std::{env, fs, thread};

use crate::Comm;
use crate::error::panic_message;
use crate::runtime::lifecycle::PANIC_STATUS;

/// In a rank, which of its test's calls of [`run`] it was started for.
const CALL: &str = "RANKWIRE_TEST_CALL";
/// What a rank prints when it gets to that call.
const ARRIVAL: &str = "rankwire: this rank has reached its test";

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

/// Runs `body` on a new world of `ranks` processes, and waits until all have ended.
///
/// Call it on the test's own thread, any number of times. What the test does before a call, each rank of that call does
/// again, so it must come to the same calls in the same order; what follows the last is done once. The ranks' output
/// becomes the test's, with the rank before each line.
///
/// ```standalone_crate
/// for ranks in [1, 3] {
///     rankwire::testing::run(ranks, |world| {
///         assert_eq!(world.all_gather(&world.rank())?, Vec::from_iter(0..ranks));
///         Ok(())
///     });
/// }
/// ```
///
/// # Panics
///
/// If a rank panics, fails or dies, or the ranks deadlock. The message is what `mpiexec` would say.
#[track_caller]
pub fn run(ranks: usize, body: impl FnOnce(&Comm<'_>) -> Result<(), Box<dyn std::error::Error>>) {
    let call = CALLS.replace(CALLS.get() + 1).to_string();
    match env::var(CALL) {
        Ok(wanted) if wanted == call => be_a_rank(body),
        Ok(_) => {}
        Err(_) => match launch(ranks, &call) {
            Ok(None) => {}
            Ok(Some(failure)) => panic!("{failure}"),
            Err(error) => panic!("rankwire: cannot start the test's ranks: {error}"),
        },
    }
}

fn be_a_rank(body: impl FnOnce(&Comm<'_>) -> Result<(), Box<dyn std::error::Error>>) -> ! {
    println!("{ARRIVAL}");
    rankwire_engine::compare_types_by_default();
    crate::run(|world| {
        panic::catch_unwind(AssertUnwindSafe(|| body(world))).unwrap_or_else(|payload| {
            let _ = io::stdout().flush();
            crate::abort(PANIC_STATUS, &format!("panicked: {}", panic_message(&*payload)))
        })
    });
    std::process::exit(0)
}

/// The arguments with which this program comes to the running test, and to no other.
fn arguments() -> io::Result<Vec<OsString>> {
    // A test may be named `main` too.
    let is_first_thread = fs::read_link("/proc/thread-self")?.ends_with(std::process::id().to_string());
    match thread::current().name() {
        // A doctest, or a test with no harness.
        _ if is_first_thread => Ok(env::args_os().skip(1).collect()),
        // With more threads the harness would wait with a time limit, and so hide a deadlock among threads or futures.
        Some(test) => Ok([test, "--exact", "--include-ignored", "--nocapture", "--quiet", "--test-threads=1"]
            .map(OsString::from)
            .into()),
        None => Err(io::Error::other("testing::run must be called on the test's own thread")),
    }
}

/// Runs the job, and says why it failed if it did.
fn launch(ranks: usize, call: &str) -> io::Result<Option<String>> {
    let mut command = launcher::command(ranks, &arguments()?)?;
    let mut job = command.env(CALL, call).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, stderr) = (job.stdout.take(), job.stderr.take());
    let (mut arrived, mut report) = (BTreeSet::new(), Vec::new());
    // Only what goes through `print!` and `eprint!` is captured by the harness.
    thread::scope(|threads| {
        threads.spawn(|| {
            for line in stderr.into_iter().flat_map(lines) {
                if rank_of(&line).is_some() { eprintln!("{line}") } else { report.push(line) }
            }
        });
        for line in stdout.into_iter().flat_map(lines) {
            match rank_of(&line) {
                Some(rank) if line.ends_with(ARRIVAL) => _ = arrived.insert(rank),
                // The harness's greeting, and what the test has printed here already.
                Some(rank) if !arrived.contains(&rank) => {}
                _ => println!("{line}"),
            }
        }
    });
    let status = job.wait()?;
    if !status.success() {
        return Ok(Some(format!("{}\nthe job of {ranks} ranks failed ({status})", report.join("\n"))));
    }
    report.iter().for_each(|line| eprintln!("{line}"));
    let advice = "call it on the test's own thread, and in the same order on every run";
    Ok((arrived.len() < ranks).then(|| format!("rankwire: the ranks did not come to this testing::run: {advice}")))
}

fn lines(pipe: impl Read) -> impl Iterator<Item = String> {
    BufReader::new(pipe).split(b'\n').map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned())
}

/// Who printed a line of `mpiexec -l`, unless it was the launcher.
fn rank_of(line: &str) -> Option<usize> {
    line.strip_prefix('[')?.split_once(']')?.0.parse().ok()
}
