//! The commands, run as a user runs them. Ranks are shell scripts, or this program acting as `fake_rank`.

mod agents;
mod compilers;
mod failures;
mod fake_rank;
mod flags;
mod job_scripts;
mod joining;
mod other_mpi;
mod output;
mod prefix;
mod programs_in_turn;
mod schedulers;
mod stopping;
mod substitution;

use std::process::{Command, Stdio};

/// `mpiexec -n RANKS`, with no input and its output captured.
fn mpiexec(ranks: u32) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mpiexec"));
    command.args(["-n", &ranks.to_string()]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A job whose ranks each run `script`, in which `rank BEHAVIOUR` runs a fake rank.
fn shell(ranks: u32, script: &str) -> Command {
    let mut command = mpiexec(ranks);
    let function = format!("rank() {{ FAKE_RANK=$1 \"$0\" {}; }}", fake_rank::ARGUMENTS.join(" "));
    command.args(["sh", "-c", &format!("{function}; {script}")]).arg(std::env::current_exe().unwrap());
    command
}

/// A job of fake ranks with no wrapper.
fn fakes(ranks: u32, behaviour: &str) -> Command {
    let mut command = mpiexec(ranks);
    command.arg(std::env::current_exe().unwrap()).args(fake_rank::ARGUMENTS).env("FAKE_RANK", behaviour);
    command
}

#[derive(Debug)]
struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Whether a test can run. One that cannot says so, and fails in CI.
fn can_run(condition: bool, needs: &str) -> bool {
    assert!(condition || std::env::var_os("CI").is_none(), "this test needs {needs}");
    if !condition {
        eprintln!("skipped: this test needs {needs}");
    }
    condition
}
