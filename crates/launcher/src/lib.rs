//! Rankwire's commands: `mpiexec` (also `mpirun`), `mpicc`, `mpicxx` and `rankwire`.
//!
//! `mpiexec` is two processes. The one that the user started only passes signals on (`guard`); its child starts the
//! ranks (`spawn`), answers them (`control`), forwards what they print (`output`) and decides when the job is over
//! (`supervisor`) and why (`verdict`).
//!
//! Invariant: no process of a job outlives `mpiexec`. If either of the two is killed, the other kills the rest.
//!
//! ```
//! let status = rankwire_launcher::run("rankwire", ["--version".into()]);
//! assert_eq!(status, std::process::ExitCode::SUCCESS);
//! ```

mod binding;
mod compiler;
mod control;
mod descendants;
#[allow(unsafe_code)]
mod guard;
mod lines;
mod options;
mod output;
#[allow(unsafe_code)]
mod signals;
#[allow(unsafe_code)]
mod spawn;
mod supervisor;
mod verdict;

use anyhow::{Result, bail};
use compiler::Language;
use options::Request;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

const VERSION: &str = concat!("Rankwire ", env!("CARGO_PKG_VERSION"), "\n");

const HELP: &str = "\
Usage: rankwire COMMAND

Commands:
  run [OPTIONS] PROGRAM [ARGUMENTS]   start an MPI job; the same as mpiexec
  info [--json]                       list the transports, the settings and the RDMA ports
  perf                                measure latency and bandwidth; start it on two ranks
  help, --help                        print this text
  --version                           print the version
";

/// Runs the command called `name`; a name that is no command's means `rankwire`.
///
/// This is the whole of a `main`: it may fork, replace or end the process, which must have only one thread.
pub fn run(name: &str, arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let arguments = arguments.into_iter().collect();
    let outcome = match name {
        "mpiexec" | "mpirun" => mpiexec(arguments),
        "mpicc" => compiler::run(Language::C, arguments),
        "mpicxx" | "mpic++" => compiler::run(Language::Cxx, arguments),
        _ => rankwire(arguments),
    };
    outcome.unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        ExitCode::from(2)
    })
}

fn rankwire(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    let command = if arguments.is_empty() { "help".into() } else { arguments.remove(0) };
    match &*command.to_string_lossy() {
        "run" => mpiexec(arguments),
        command @ ("info" | "perf") => inspect(command, arguments),
        "help" | "--help" | "-h" => answer(HELP),
        "--version" | "-V" => answer(VERSION),
        unknown => bail!("there is no command '{unknown}'; see rankwire --help"),
    }
}

/// Becomes the program that holds the commands which need the engine.
fn inspect(command: &str, arguments: Vec<OsString>) -> Result<ExitCode> {
    let program = std::env::current_exe()?.with_file_name("rankwire-inspect");
    let error = Command::new(&program).arg(command).args(arguments).exec();
    bail!("rankwire {command} needs {}, which `cargo xtask install` provides: {error}", program.display())
}

fn mpiexec(arguments: Vec<OsString>) -> Result<ExitCode> {
    match options::parse(arguments)? {
        Request::Help => answer(options::HELP),
        Request::Version => answer(VERSION),
        Request::Launch(options) => guard::run(|signals| supervisor::run(&options, signals)),
    }
}

/// Prints what the user asked for.
fn answer(text: impl AsRef<[u8]>) -> Result<ExitCode> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => bail!("cannot write the output: {error}"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Prints a message of ours, in one write. If standard error is closed, the exit status has to do.
fn complain(message: &str) {
    let _ = std::io::stderr().write_all(format!("rankwire: {message}\n").as_bytes());
}
