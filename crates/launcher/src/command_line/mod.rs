//! The command line: which command was asked for, the `options` of `mpiexec`, the `compiler` wrappers and `status`.

mod compiler;
mod fortran;
pub mod options;
pub mod status;
pub mod text_file;

use crate::complain;
use crate::processes::guard;
use crate::supervision::launch;
use crate::tree::slurm::{relay, task};
use crate::tree::{agent, prefix, remote_shell};
use anyhow::{Context, Result, bail};
use compiler::Language;
use lexopt::Arg;
use options::Request;
use rankwire_bootstrap::request::SPAWN_FLAG;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

const VERSION: &str = concat!("Rankwire ", env!("CARGO_PKG_VERSION"), "\n");

const HELP: &str = "\
Usage: rankwire COMMAND

Commands:
  run [OPTIONS] PROGRAM [ARGUMENTS]   start an MPI job; the same as mpiexec
  exec PROGRAM [ARGUMENTS]            run a program with Rankwire in place of its MPI, alone or under srun
  status [PID]                        print what each rank of your running jobs waits for
  report FILE [-o PAGE]               make an HTML page of a trace or a profile; by default FILE with .html
  report BEFORE AFTER [-o PAGE]       set two profiles side by side; by default in BEFORE-AFTER.html
  info [--json]                       list the transports, the settings and the RDMA ports
  perf                                measure latency and bandwidth; start it on two ranks
  doctor                              check a cluster's networks and limits; start it on every host
  help, --help                        print this text
  --version                           print the version
";

/// Runs the command called `name`; a name that is no command's means `rankwire`.
///
/// This is the whole of a `main`: it may fork, replace or end the process, which must have only one thread.
pub fn run(name: &str, arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let arguments: Vec<OsString> = arguments.into_iter().collect();
    let outcome = match name {
        _ if arguments == [remote_shell::AGENT_FLAG] => guard::run("the agent", agent::run),
        _ if arguments.first().is_some_and(|first| first == task::FLAG) => task::run(&arguments),
        _ if arguments == [relay::FLAG] => relay::run(),
        _ if arguments == [SPAWN_FLAG] => guard::run("the launcher", launch::run_for_external_parent),
        "mpiexec" | "mpirun" => mpiexec(arguments),
        "mpicc" => compiler::run(Language::C, arguments),
        "mpicxx" | "mpic++" => compiler::run(Language::Cxx, arguments),
        "mpifort" | "mpif90" | "mpif77" => compiler::run(Language::Fortran, arguments),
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
        "exec" => exec(&arguments),
        "status" => answer(status::ask(&arguments)?),
        "report" => report(arguments),
        command @ ("info" | "perf" | "doctor") => inspect(command, arguments),
        "help" | "--help" | "-h" => answer(HELP),
        "--version" | "-V" => answer(VERSION),
        unknown => bail!("there is no command '{unknown}'; see rankwire --help"),
    }
}

/// Becomes the program, which loads our libraries as a rank of `mpiexec` would.
fn exec(arguments: &[OsString]) -> Result<ExitCode> {
    const USAGE: &str = "usage: rankwire exec PROGRAM [ARGUMENTS]";
    let (program, arguments) = match arguments {
        [dashes, program, arguments @ ..] if dashes == "--" => (program, arguments),
        [program, arguments @ ..] if !program.as_encoded_bytes().starts_with(b"-") => (program, arguments),
        _ => bail!(USAGE),
    };
    let mut command = Command::new(program);
    let loader = prefix::loader()?.context("rankwire exec needs the libraries that `cargo xtask install` provides")?;
    prefix::substitute_libraries(&mut command, &loader);
    let error = command.args(arguments).exec();
    complain(&format!("cannot start '{}': {error}", program.display()));
    Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }))
}

fn report(arguments: Vec<OsString>) -> Result<ExitCode> {
    const USAGE: &str =
        "usage: rankwire report FILE [-o PAGE], or for two profiles rankwire report BEFORE AFTER [-o PAGE]";
    let (mut parser, mut files, mut page) = (lexopt::Parser::from_args(arguments), Vec::new(), None);
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Short('o') | Arg::Long("output") => page = Some(PathBuf::from(parser.value()?)),
            Arg::Value(path) => files.push(PathBuf::from(path)),
            _ => bail!(USAGE),
        }
    }
    let (html, usual_page) = match &files[..] {
        [file] => (rankwire_trace::report(file)?, file.with_extension("html")),
        [before, after] => {
            let stems = [before, after].map(|file| file.file_stem().unwrap_or_default()).join("-".as_ref());
            (rankwire_trace::compare(before, after)?, after.with_file_name(stems).with_added_extension("html"))
        }
        _ => bail!(USAGE),
    };
    let page = page.unwrap_or(usual_page);
    if let Some(file) = files.iter().find(|file| file.canonicalize().ok() == page.canonicalize().ok()) {
        bail!("the page would replace {}; name it with -o", file.display());
    }
    std::fs::write(&page, html).with_context(|| format!("cannot write {}", page.display()))?;
    complain(&format!("wrote {}", page.display()));
    Ok(ExitCode::SUCCESS)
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
        Request::Launch(options) => guard::run("the launcher", |signals| launch::run(&options, signals)),
    }
}

/// Prints what the user asked for.
fn answer(text: impl AsRef<[u8]>) -> Result<ExitCode> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => bail!("cannot write the output: {error}"),
        _ => Ok(ExitCode::SUCCESS),
    }
}
