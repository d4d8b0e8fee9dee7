//! Builds, installs, launches and tests Rankwire. It only orchestrates: nothing here is needed at run time.

#![cfg_attr(not(feature = "develop"), allow(dead_code))]

#[cfg(feature = "develop")]
mod bench;
mod cargo;
mod codegen;
#[cfg(feature = "develop")]
mod guest;
mod install;
mod launch;
#[cfg(feature = "develop")]
mod manual;
#[cfg(feature = "develop")]
mod matrix;
mod program;
#[cfg(feature = "develop")]
mod wheel;

use anyhow::{Result, bail};
use lexopt::{Arg, Parser, ValueExt};
use std::process::ExitCode;

const HELP: &str = "\
Usage: cargo xtask TASK

Tasks:
  launch -n N [--features LIST] [--no-default-features] [--transport NAME] APP [-- ARGUMENTS]
      build and run an example, a workspace binary, a C, C++ or Fortran file, or an executable
  install --prefix DIR [--features LIST] [--no-default-features] [--debug]
      install the commands, the headers, the libraries, manual pages and a module file
  wheel --out DIR [--features LIST] [--no-default-features] [--debug]
      make two Python wheels: rankwire, of the same files without tnmpi, and tnslice
  test-matrix [crates|prefix|fortran|reports|profiles|replay|abis|wheel|manual|nfs|arm]
      run every test, then the multi-rank programs on each feature set, transport and rank count;
      or only one part: the crates used from outside, a moved prefix, Fortran, other MPIs' ABIs, the wheel with
      mpi4py, the manual's commands and examples, files on NFS, or 64-bit Arm
  bench [OPTIONS]
      compare Rankwire's speed with other MPIs'; see bench --help
  guest [--] COMMAND [ARGUMENTS]
      run a command in an emulated machine that has a software RDMA device
  codegen [--check]
      write the generated files, or check that they are fresh

--features adds transports, verbs or roce, to shm, tcp and ofi; --no-default-features removes those.
install also adds verbs wherever it can be built, unless --no-default-features is given.";

fn main() -> ExitCode {
    run(&mut Parser::from_env()).unwrap_or_else(|error| {
        eprintln!("rankwire: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(parser: &mut Parser) -> Result<ExitCode> {
    let task = match parser.next()? {
        Some(Arg::Value(task)) => task.string()?,
        None | Some(Arg::Long("help") | Arg::Short('h')) => "help".to_owned(),
        Some(other) => bail!(other.unexpected()),
    };
    match &*task {
        "launch" => launch::run(parser)?,
        "install" => install::run(parser)?,
        "help" => println!("{HELP}"),
        _ => return develop(&task, parser),
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(feature = "develop")]
fn develop(task: &str, parser: &mut Parser) -> Result<ExitCode> {
    match task {
        "guest" => return guest::run(parser),
        "test-matrix" => matrix::run(parser)?,
        "wheel" => wheel::run(parser)?,
        "bench" => bench::run(parser)?,
        "codegen" => {
            let check = parser.raw_args()?.next_if(|argument| argument == "--check").is_some();
            no_more(parser)?;
            codegen::run(&cargo::root(), check)?;
        }
        _ => bail!("there is no task '{task}'\n\n{HELP}"),
    }
    Ok(ExitCode::SUCCESS)
}

/// Becomes the build of this program that has all tasks.
#[cfg(not(feature = "develop"))]
fn develop(task: &str, parser: &mut Parser) -> Result<ExitCode> {
    use std::os::unix::process::CommandExt;
    let mut run = cargo::command("run");
    run.args(["--quiet", "--package=xtask", "--features=develop", "--", task]).args(parser.raw_args()?);
    bail!("cannot run cargo: {}", run.exec())
}

fn no_more(parser: &mut Parser) -> Result<()> {
    parser.next()?.map_or(Ok(()), |argument| Err(argument.unexpected().into()))
}
