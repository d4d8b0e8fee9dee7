//! The command line of `mpiexec`.

use crate::placement::binding::{Binding, Mapping};
use crate::placement::hostfile::{self, Entry};
use crate::placement::hosts::MAX_RANKS;
use crate::placement::plan::{Program, Variable};
use crate::stdio::output::Tag;
use anyhow::{Context, Result, anyhow, bail, ensure};
use lexopt::{Arg, Parser};
use rankwire_diagnose::OnDeadlock;
use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

pub const HELP: &str = include_str!("help.txt");

const TRANSPORTS: [&str; 4] = ["shm", "tcp", "verbs", "roce"];
/// How alike a misspelt option and a real one must be, from 0 to 1, for the one to be suggested for the other.
const RESEMBLANCE: f64 = 0.5;

pub enum Request {
    Help,
    Version,
    Launch(Box<Options>),
}

/// What stands between two colons.
#[derive(Debug, Default, PartialEq)]
pub struct Section {
    pub ranks: Option<u32>,
    pub hosts: Vec<Entry>,
    pub hostfile: Option<Hostfile>,
    pub program: Program,
}

#[derive(Debug, PartialEq)]
pub struct Hostfile {
    pub path: PathBuf,
    /// It was named as Open MPI names it, where a host with no count has a slot for each core.
    pub counts_cores: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launcher {
    Ssh,
    Slurm,
    GridEngine,
}

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub sections: Vec<Section>,
    pub universe: Option<u32>,
    pub transport: Option<String>,
    pub binding: Binding,
    pub mapping: Mapping,
    pub gpus_per_rank: Option<u32>,
    pub report_bindings: bool,
    /// For all ranks. A later one replaces an earlier one.
    pub variables: Vec<Variable>,
    pub tag: Option<Tag>,
    pub output_folder: Option<PathBuf>,
    pub trace: Option<PathBuf>,
    pub timeout: Option<Duration>,
    pub grace_period: Option<Duration>,
    pub debugged: Option<u32>,
    pub launcher: Option<Launcher>,
    pub remote_shell: Option<String>,
    pub prefix: Option<PathBuf>,
    pub fanout: Option<u32>,
    pub host_timeout: Option<Duration>,
    /// Options that were accepted but have no effect, though the user may expect one.
    pub ignored: Vec<String>,
}

/// An option, and the words after it.
struct Flag<'a> {
    name: &'a str,
    parser: &'a mut Parser,
}

impl Flag<'_> {
    fn value(&mut self) -> Result<OsString> {
        self.parser.value().map_err(|_| anyhow!("{} needs a value", self.name))
    }

    fn text(&mut self) -> Result<String> {
        self.value()?.into_string().map_err(|value| anyhow!("{} takes text, not '{}'", self.name, value.display()))
    }

    /// The value as `read` understands it. `kind` says what it should have been.
    fn read<T>(&mut self, kind: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        let text = self.text()?;
        read(&text).with_context(|| format!("{} takes {kind}, not '{text}'", self.name))
    }

    fn number(&mut self, kind: &str, range: RangeInclusive<u32>) -> Result<u32> {
        let kind = format!("{kind} from {} to {}", range.start(), range.end());
        self.read(&kind, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    fn ranks(&mut self) -> Result<u32> {
        self.number("a number of ranks", 1..=MAX_RANKS)
    }

    /// `NAME=VALUE`, or `NAME` with the value that `otherwise` finds.
    fn variable(&mut self, otherwise: fn(&mut Self, &OsStr) -> Result<Option<OsString>>) -> Result<Option<Variable>> {
        let word = self.value()?;
        let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = parts.next().filter(|name| !name.is_empty());
        let name = name.with_context(|| format!("{} takes a variable's name, not '{}'", self.name, word.display()))?;
        let value = parts.next().map_or_else(|| otherwise(self, name), |value| Ok(Some(value.to_owned())))?;
        Ok(value.map(|value| (name.to_owned(), value)))
    }
}

pub fn parse(arguments: Vec<OsString>) -> Result<Request> {
    let mut parser = Parser::from_args(arguments);
    let (mut options, mut section) = (Options::default(), Section::default());
    loop {
        // MPI launchers take long options after one dash as well as after two.
        let is_long = |word: &str| word.starts_with('-') && word.as_bytes().get(1..3).is_some_and(is_alphabetic);
        let long = parser.try_raw_args().and_then(|mut raw| raw.next_if(|word| word.to_str().is_some_and(is_long)));
        let name = match long {
            Some(word) => word.to_string_lossy().into_owned(),
            None => match parser.next()?.context("no program to run; see mpiexec --help")? {
                Arg::Short(letter) => format!("-{letter}"),
                Arg::Long(name) => format!("--{name}"),
                Arg::Value(program) => {
                    ensure!(program != ":", "no program to run before ':'");
                    let mut rest: Vec<OsString> = std::iter::once(program).chain(parser.raw_args()?).collect();
                    let end = rest.iter().position(|word| word == ":").unwrap_or(rest.len());
                    section.program.command = rest.drain(..end).collect();
                    options.sections.push(std::mem::take(&mut section));
                    if rest.is_empty() {
                        return Ok(Request::Launch(Box::new(options)));
                    }
                    parser = Parser::from_args(rest.into_iter().skip(1));
                    continue;
                }
            },
        };
        match name.trim_start_matches('-') {
            "h" | "help" => return Ok(Request::Help),
            "V" | "version" => return Ok(Request::Version),
            _ => options.apply(Flag { name: &name, parser: &mut parser }, &mut section)?,
        }
    }
}

impl Options {
    fn apply(&mut self, mut flag: Flag, section: &mut Section) -> Result<()> {
        let next_word = |flag: &mut Flag, _: &OsStr| flag.value().map(Some);
        match flag.name.trim_start_matches('-') {
            "n" | "np" | "c" => section.ranks = Some(flag.ranks()?),
            "H" | "host" | "hosts" | "hostlist" => {
                section.hosts.extend(hostfile::parse_list(&flag.text()?).with_context(|| flag.name.to_owned())?);
            }
            name @ ("f" | "hostfile" | "machinefile" | "machine") => {
                section.hostfile = Some(Hostfile { path: flag.value()?.into(), counts_cores: name == "hostfile" });
            }
            "N" | "ppn" | "npernode" | "perhost" => self.mapping.per_host = Some(flag.ranks()?),
            "usize" | "universe-size" => self.universe = Some(flag.ranks()?),
            "pernode" => self.mapping.per_host = Some(1),
            "map-by" => {
                let kind = "core, socket, numa, node or none, or ppr:N:WHAT, or WHAT:PE=N";
                self.mapping = flag.read(kind, |text| self.mapping.with(text))?;
            }
            "bind-to" => self.binding = flag.read("hwthread, core, socket, numa, node or none", Binding::named)?,
            "gpus-per-rank" => self.gpus_per_rank = Some(flag.number("a number of GPUs", 1..=MAX_RANKS)?),
            "report-bindings" => self.report_bindings = true,
            "x" => {
                let variable = flag.variable(|_, name| Ok(std::env::var_os(name)))?;
                if self.sections.is_empty() { &mut self.variables } else { &mut section.program.variables }
                    .extend(variable);
            }
            "genv" => self.variables.extend(flag.variable(next_word)?),
            "env" => section.program.variables.extend(flag.variable(next_word)?),
            "wdir" | "wd" => section.program.folder = Some(flag.value()?),
            "tag-output" => self.tag = Some(Tag::RankAndStream),
            "l" | "prepend-rank" => self.tag = Some(Tag::Rank),
            "output-filename" => self.output_folder = Some(flag.value()?.into()),
            "check" => self.variables.insert(0, ("RANKWIRE_CHECK".into(), "1".into())),
            "check-leaks" => self.set("RANKWIRE_CHECK", "leaks"),
            "trace" => {
                self.trace = Some(flag.value()?.into());
                self.set("RANKWIRE_TRACE", "1");
            }
            "on-deadlock" => {
                let known = |text: &str| on_deadlock(text).map(|_| text.to_owned());
                self.set("RANKWIRE_ON_DEADLOCK", flag.read("abort, warn or off", known)?);
            }
            "timeout" => self.timeout = Some(flag.read("a number of seconds", seconds)?),
            "grace-period" => self.grace_period = Some(flag.read("a number of seconds", seconds)?),
            "gdb" => self.debugged = Some(flag.number("a rank", 0..=MAX_RANKS - 1)?),
            "v" | "verbose" => self.set("RANKWIRE_VERBOSE", "1"),
            "transport" => {
                let name = flag.text()?;
                ensure!(TRANSPORTS.contains(&&*name), "no transport '{name}'; choose {}", TRANSPORTS.join(" or "));
                self.transport = Some(name);
            }
            "eager-limit" => {
                let bytes: u64 = flag.read("a number of bytes, such as 64KiB", |text| {
                    parse_size::Config::new().with_binary().parse_size(text).ok()
                })?;
                self.set("RANKWIRE_EAGER_LIMIT", bytes.to_string());
            }
            "interface" | "iface" => self.set("RANKWIRE_INTERFACE", flag.value()?),
            "port-range" => self.set("RANKWIRE_PORT_RANGE", flag.read("LOW-HIGH, from 1 to 65535", port_range)?),
            "launcher" | "bootstrap" => {
                let known = [("ssh", Launcher::Ssh), ("slurm", Launcher::Slurm), ("sge", Launcher::GridEngine)];
                self.launcher = Some(flag.read("ssh, slurm or sge", |text| known.iter().find(|it| it.0 == text))?.1);
            }
            "launcher-exec" | "bootstrap-exec" => self.remote_shell = Some(flag.text()?),
            "prefix" => self.prefix = Some(flag.value()?.into()),
            "fanout" => self.fanout = Some(flag.number("a number of agents", 1..=MAX_RANKS)?),
            "host-timeout" => {
                let long_enough = |text: &str| seconds(text).filter(|time| time.as_secs() >= 1);
                self.host_timeout = Some(flag.read("at least 1 second", long_enough)?);
            }
            "mca" | "gmca" | "prtemca" | "pmixmca" => {
                self.ignored.push([flag.name, &flag.text()?, &flag.text()?].join(" "));
            }
            "use-hwthread-cpus" => self.ignored.push(flag.name.to_owned()),
            // Every variable is passed on anyway.
            "genvlist" | "envlist" => drop(flag.value()?),
            "oversubscribe" | "allow-run-as-root" | "genvall" | "envall" => {}
            _ => bail!("there is no option {}; {}", flag.name, advice(flag.name)),
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), value.into()));
    }

    /// The value that all ranks will find in the variable `name`.
    fn variable(&self, name: &str) -> Option<String> {
        let given = self.variables.iter().rfind(|variable| variable.0 == name).map(|variable| variable.1.clone());
        Some(given.or_else(|| std::env::var_os(name))?.to_string_lossy().into_owned()).filter(|text| !text.is_empty())
    }

    /// Whether the first program has hosts of its own, which the others then share.
    pub fn names_hosts(&self) -> bool {
        self.sections.first().is_some_and(|first| !first.hosts.is_empty() || first.hostfile.is_some())
    }

    pub fn on_deadlock(&self) -> Result<OnDeadlock> {
        let Some(text) = self.variable("RANKWIRE_ON_DEADLOCK") else { return Ok(OnDeadlock::default()) };
        on_deadlock(&text).with_context(|| format!("RANKWIRE_ON_DEADLOCK takes abort, warn or off, not '{text}'"))
    }

    /// The user's value for `MPI_UNIVERSE_SIZE`.
    pub fn universe_size(&self) -> Result<Option<u32>> {
        let read = |text: String| {
            let size = text.parse().ok().filter(|size| (1..=MAX_RANKS).contains(size));
            size.with_context(|| format!("MPIEXEC_UNIVERSE_SIZE takes a number from 1 to {MAX_RANKS}, not '{text}'"))
        };
        self.universe.map(Ok).or_else(|| self.variable("MPIEXEC_UNIVERSE_SIZE").map(read)).transpose()
    }

    /// How long the job may run. Zero means no limit, as it does to other launchers.
    pub fn time_limit(&self) -> Result<Option<Duration>> {
        let read =
            |text: String| seconds(&text).with_context(|| format!("MPIEXEC_TIMEOUT takes seconds, not '{text}'"));
        let limit = self.timeout.map(Ok).or_else(|| self.variable("MPIEXEC_TIMEOUT").map(read)).transpose()?;
        Ok(limit.filter(|limit| !limit.is_zero()))
    }
}

fn on_deadlock(text: &str) -> Option<OnDeadlock> {
    match text {
        "abort" => Some(OnDeadlock::Abort),
        "warn" => Some(OnDeadlock::Warn),
        "off" => Some(OnDeadlock::Off),
        _ => None,
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|time| time.as_secs() <= u32::MAX.into())
}

fn port_range(text: &str) -> Option<String> {
    let (low, high) = text.split_once(['-', ':'])?;
    let (low, high): (u16, u16) = (low.parse().ok()?, high.parse().ok()?);
    (0 < low && low <= high).then(|| format!("{low}-{high}"))
}

/// Suggests the option in the help text that is most like `misspelt`.
fn advice(misspelt: &str) -> String {
    let bare = |name: &str| name.trim_start_matches('-').to_lowercase();
    let known = HELP.split([' ', ',', '\n']).filter(|word| word.starts_with('-')).chain(["-machinefile"]);
    let scored = known.map(|name| (strsim::normalized_damerau_levenshtein(&bare(name), &bare(misspelt)), name));
    match scored.max_by(|one, other| one.0.total_cmp(&other.0)) {
        Some((score, name)) if score >= RESEMBLANCE => format!("did you mean {name}?"),
        _ => "see mpiexec --help".to_owned(),
    }
}

fn is_alphabetic(bytes: &[u8]) -> bool {
    bytes.iter().all(u8::is_ascii_alphabetic)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn parsed(line: &str) -> Result<Options> {
        match parse(line.split_whitespace().map(OsString::from).collect())? {
            Request::Launch(options) => Ok(*options),
            _ => bail!("not a launch"),
        }
    }

    #[test]
    fn the_count_has_many_spellings() {
        for line in ["-np 3 a", "--np 3 a", "--np=3 a", "-n3 a", "--oversubscribe -n 3 -- a"] {
            assert_eq!(parsed(line).unwrap(), parsed("-n 3 a").unwrap());
            assert_eq!(parsed(line).unwrap().sections[0].ranks, Some(3));
        }
    }

    #[test]
    fn what_follows_the_program_belongs_to_it_up_to_a_colon() {
        let options = parsed("-bind-to none a -n 2 -- --help : -n 3 b").unwrap();
        assert_eq!((options.sections[0].ranks, options.binding), (None, Binding::None));
        assert_eq!(options.sections[0].program.command, ["a", "-n", "2", "--", "--help"]);
        assert_eq!((options.sections[1].ranks, &options.sections[1].program.command), (Some(3), &vec!["b".into()]));
    }

    #[test]
    fn the_eager_limit_takes_units() {
        assert_eq!(parsed("--eager-limit 2M a").unwrap(), parsed("--eager-limit 2097152 a").unwrap());
    }

    #[test]
    fn a_bad_command_line_names_what_is_wrong() {
        for (line, says) in [
            ("-n 0 a", "'0'"),
            ("-n -1 a", "'-1'"),
            ("-n 99999999999 a", "'99999999999'"),
            ("-np", "-np needs a value"),
            ("-n 2", "no program"),
            ("a :", "no program"),
            ("-n 1 : a", "no program"),
            ("--transport pigeon a", "'pigeon'; choose shm or tcp"),
            ("--bind-to moon a", "'moon'"),
            ("--map-by ppr:0:node a", "'ppr:0:node'"),
            ("--eager-limit lots a", "'lots'"),
            ("--timeout -1 a", "'-1'"),
            ("--timeout 1e30 a", "'1e30'"),
            ("--grace-period soon a", "'soon'"),
            ("--port-range 9-8 a", "'9-8'"),
            ("--on-deadlock panic a", "'panic'"),
            ("-x =1 a", "'=1'"),
            ("--host -oProxyCommand=x a", "'-oProxyCommand=x'"),
            ("--hostfiel f a", "no option --hostfiel; did you mean --hostfile?"),
            ("-bindto core a", "did you mean --bind-to?"),
            ("--zzzzzzz a", "see mpiexec --help"),
        ] {
            let error = format!("{:#}", parsed(line).unwrap_err());
            assert!(error.contains(says), "{line}: {error}");
        }
    }

    #[test]
    fn every_option_in_the_help_is_known() {
        for name in HELP.split([' ', ',', '\n']).filter(|word| word.starts_with('-')) {
            assert!(!parsed(name).unwrap_err().to_string().contains("there is no option"), "{name}");
        }
    }
}
