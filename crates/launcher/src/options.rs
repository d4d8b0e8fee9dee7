//! The command line of `mpiexec`.

use crate::binding::Binding;
use anyhow::{Context, Result, anyhow, bail, ensure};
use lexopt::{Arg, Parser, ValueExt};
use std::ffi::OsString;

/// Far more than any host has cores, and few enough that a mistyped count does not exhaust its processes.
const MAX_RANKS: u32 = 16_384;
const TRANSPORTS: [&str; 4] = ["shm", "tcp", "verbs", "roce"];

pub const HELP: &str = "\
Usage: mpiexec [OPTIONS] PROGRAM [ARGUMENTS]

Starts the ranks of an MPI job on this host.

Options:
  -n, -np N              start N ranks (default: one for each usable core)
  --transport shm|tcp    carry all traffic on this transport
  --bind-to core|none    bind each rank to one core, or leave ranks unbound
                         (default: share the cores out while there are enough)
  --eager-limit BYTES    send messages up to this size without waiting for the receiver
  --oversubscribe, --allow-run-as-root
                         accepted, and never needed
  -h, --help             print this text
  -V, --version          print the version
";

pub enum Request {
    Help,
    Version,
    Launch(Options),
}

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub ranks: Option<u32>,
    pub transport: Option<String>,
    pub binding: Binding,
    pub variables: Vec<(&'static str, String)>,
    pub program: OsString,
    pub arguments: Vec<OsString>,
}

pub fn parse(arguments: Vec<OsString>) -> Result<Request> {
    let mut parser = Parser::from_args(arguments);
    let mut options = Options::default();
    loop {
        // MPI launchers take long options after one dash as well as after two.
        let is_long = |word: &str| word.starts_with('-') && word.as_bytes().get(1..3).is_some_and(is_alphabetic);
        let long = parser.try_raw_args().and_then(|mut raw| raw.next_if(|word| word.to_str().is_some_and(is_long)));
        let option = match long {
            Some(word) => word.to_string_lossy().into_owned(),
            None => match parser.next()?.context("no program to run; see mpiexec --help")? {
                Arg::Short(letter) => format!("-{letter}"),
                Arg::Long(name) => format!("--{name}"),
                Arg::Value(program) => {
                    options.program = program;
                    options.arguments = parser.raw_args()?.collect();
                    ensure!(
                        !options.arguments.iter().any(|argument| argument == ":"),
                        "several programs in one job (A : B) are not supported"
                    );
                    return Ok(Request::Launch(options));
                }
            },
        };
        let mut value = || anyhow::Ok(parser.value().map_err(|_| anyhow!("{option} needs a value"))?.string()?);
        match option.trim_start_matches('-') {
            "n" | "np" => {
                let text = value()?;
                let ranks = text.parse().ok().filter(|ranks| (1..=MAX_RANKS).contains(ranks));
                ensure!(ranks.is_some(), "{option} takes a number of ranks from 1 to {MAX_RANKS}, not '{text}'");
                options.ranks = ranks;
            }
            "transport" => {
                let name = value()?;
                ensure!(TRANSPORTS.contains(&&*name), "no transport '{name}'; choose {}", TRANSPORTS.join(" or "));
                options.transport = Some(name);
            }
            "bind-to" => {
                options.binding = match &*value()? {
                    "core" => Binding::Core,
                    "none" => Binding::None,
                    other => bail!("{option} takes core or none, not '{other}'"),
                }
            }
            "eager-limit" => {
                let text = value()?;
                let bytes: u64 = text.parse().map_err(|_| anyhow!("{option} takes a number of bytes, not '{text}'"))?;
                options.variables.push(("RANKWIRE_EAGER_LIMIT", bytes.to_string()));
            }
            "verbose" => options.variables.push(("RANKWIRE_VERBOSE", "1".into())),
            "check" => options.variables.insert(0, ("RANKWIRE_CHECK", "1".into())),
            "check-leaks" => options.variables.push(("RANKWIRE_CHECK", "leaks".into())),
            "trace" => options.variables.push(("RANKWIRE_TRACE", value().map(|_| "1".into())?)),
            "on-deadlock" => options.variables.push(("RANKWIRE_ON_DEADLOCK", value()?)),
            "interface" => options.variables.push(("RANKWIRE_INTERFACE", value()?)),
            "port-range" => options.variables.push(("RANKWIRE_PORT_RANGE", value()?)),
            "oversubscribe" | "allow-run-as-root" => {}
            "h" | "help" => return Ok(Request::Help),
            "V" | "version" => return Ok(Request::Version),
            _ => bail!("there is no option {option}; see mpiexec --help"),
        }
    }
}

fn is_alphabetic(bytes: &[u8]) -> bool {
    bytes.iter().all(u8::is_ascii_alphabetic)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Options> {
        match parse(line.split_whitespace().map(OsString::from).collect())? {
            Request::Launch(options) => Ok(options),
            _ => bail!("not a launch"),
        }
    }

    #[test]
    fn the_count_has_many_spellings() {
        for line in ["-n 3 a", "-np 3 a", "--np 3 a", "--np=3 a", "-n3 a", "--oversubscribe -n 3 -- a"] {
            assert_eq!(parsed(line).unwrap(), Options { ranks: Some(3), program: "a".into(), ..Options::default() });
        }
    }

    #[test]
    fn what_follows_the_program_belongs_to_it() {
        let options = parsed("-bind-to none a -n 2 -- --help").unwrap();
        assert_eq!((options.ranks, options.binding), (None, Binding::None));
        assert_eq!(options.arguments, ["-n", "2", "--", "--help"]);
    }

    #[test]
    fn a_bad_command_line_names_what_is_wrong() {
        for (line, says) in [
            ("-n 0 a", "'0'"),
            ("-n -1 a", "'-1'"),
            ("-n 99999999999 a", "'99999999999'"),
            ("-np", "-np needs a value"),
            ("-n 2", "no program"),
            ("--transport pigeon a", "'pigeon'; choose shm or tcp"),
            ("--bind-to moon a", "'moon'"),
            ("--eager-limit lots a", "'lots'"),
            ("-hostfile f a", "no option -hostfile"),
            ("-n 1 a : -n 1 b", "A : B"),
        ] {
            let error = parsed(line).unwrap_err().to_string();
            assert!(error.contains(says), "{line}: {error}");
        }
    }
}
