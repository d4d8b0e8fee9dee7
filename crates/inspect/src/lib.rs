//! `rankwire info`, `perf` and `doctor`. They are a program of their own so that the launcher needs no engine.

#[allow(unsafe_code)]
mod doctor;
mod info;
#[allow(unsafe_code)]
mod perf;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use lexopt::{Arg, Parser};

const HELP: &str = "\
Usage: rankwire info [--json]
         list the transports built in, the settings, and each RDMA port with hints
       mpiexec -n 2 [--transport NAME] rankwire perf [--quick]
         measure each send mode on each transport, from 1 byte to 10 MiB; --quick times a few messages only
       mpiexec [OPTIONS] rankwire doctor
         say which network each host uses, which limits are too low, and which hosts and paths are slow
";

/// Runs the command that the process's arguments name. It is the whole of a `main`.
pub fn run() -> ExitCode {
    match run_command(&mut Parser::from_env()) {
        Err(error) if error.downcast_ref().map(std::io::Error::kind) != Some(ErrorKind::BrokenPipe) => {
            eprintln!("rankwire: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn run_command(parser: &mut Parser) -> Result<()> {
    let command = parser.value().unwrap_or_default();
    let (mut json, mut quick, out) = (false, false, &mut std::io::stdout());
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long("json") if command == "info" => json = true,
            Arg::Long("quick") if command == "perf" => quick = true,
            Arg::Long("help") | Arg::Short('h') => return Ok(out.write_all(HELP.as_bytes())?),
            other => bail!("{}\n\n{HELP}", other.unexpected()),
        }
    }
    match command.to_str() {
        Some("info") if json => Ok(writeln!(out, "{:#}", info::Facts::gather()?.to_json())?),
        Some("info") => Ok(write!(out, "{}", info::Facts::gather()?)?),
        Some("perf") => perf::run(quick, out),
        Some("doctor") => doctor::run(&mut perf::UntilClosed(out)),
        _ => bail!("the command is info, perf or doctor\n\n{HELP}"),
    }
}
