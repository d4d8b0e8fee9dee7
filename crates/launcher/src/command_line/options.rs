//! The command line of `mpiexec`. Each `flag` is about `placement`, the `streams` or the whole job, or is `ignored`.

mod flag;
mod ignored;
mod intel;
mod placement;
pub mod streams;

use crate::command_line::text_file;
use crate::placement::binding::Policy;
use crate::placement::hostfile::Entry;
use crate::placement::hosts::MAX_RANKS;
use crate::placement::plan::{Program, Variable};
use crate::placement::rankfile::RankHost;
use anyhow::{Context, Result, bail, ensure};
use flag::Flag;
use lexopt::{Arg, Parser};
use rankwire_diagnose::OnDeadlock;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;
use streams::{Shown, Streams};

pub const HELP: &str = include_str!("help.txt");

const TRANSPORTS: [&str; 5] = ["shm", "tcp", "verbs", "ofi", "roce"];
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
    Rsh,
    /// Every host's agent runs on this one.
    Fork,
    Slurm,
    GridEngine,
}

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub sections: Vec<Section>,
    pub universe: Option<u32>,
    pub transport: Option<String>,
    pub policy: Policy,
    /// The host of each rank, if there is a rank file.
    pub rank_hosts: Vec<RankHost>,
    pub gpus_per_rank: Option<u32>,
    /// For all ranks. A later one replaces an earlier one.
    pub variables: Vec<Variable>,
    /// Other hosts get none of the variables of `mpiexec`, except Rankwire's.
    pub withholds_environment: bool,
    pub streams: Streams,
    pub shown: Shown,
    /// The job is placed, but not started.
    pub only_plans: bool,
    pub trace: Option<PathBuf>,
    pub profile: Option<PathBuf>,
    pub timeout: Option<Duration>,
    pub record: Option<PathBuf>,
    pub replay: Option<PathBuf>,
    /// How many runs to explore.
    pub explore: Option<u32>,
    pub grace_period: Option<Duration>,
    pub debugged: Option<u32>,
    pub launcher: Option<Launcher>,
    pub remote_shell: Option<String>,
    pub prefix: Option<PathBuf>,
    pub fanout: Option<u32>,
    pub host_timeout: Option<Duration>,
    /// A line for each option that was accepted but has no effect, though the user may expect one.
    pub notes: Vec<String>,
    /// Notes and warnings are not printed.
    pub is_quiet: bool,
}

/// The state of reading a command line.
#[derive(Default)]
struct Reader {
    options: Options,
    /// The one whose program has not come yet.
    section: Section,
    pending: placement::Pending,
    /// The file that has the programs, in place of the command line.
    appfile: Option<PathBuf>,
    is_in_appfile: bool,
    folder_of_all: Option<OsString>,
}

pub fn parse(arguments: Vec<OsString>) -> Result<Request> {
    let mut reader = Reader::default();
    let ends_with_colon = arguments.last().is_some_and(|word| word == ":");
    if let Some(request) = reader.read(arguments)? {
        return Ok(request);
    }
    if let Some(path) = reader.appfile.take() {
        ensure!(
            reader.options.sections.is_empty(),
            "name the programs in {} or after the options, not both",
            path.display()
        );
        text_file::read("file of programs", &path, |bytes| reader.read_appfile(bytes))?;
    }
    let is_complete = !reader.options.sections.is_empty() && reader.section == Section::default() && !ends_with_colon;
    ensure!(is_complete, "no program to run; see mpiexec --help");
    reader.settle_placement()?;
    let mut options = reader.options;
    options.heed_intel_variables();
    if let Some(file) = options.variable("RANKWIRE_TRACE_FILE") {
        options.trace.get_or_insert(file.into());
        options.set("RANKWIRE_TRACE", "1");
        // A program that a rank starts would overwrite the file.
        options.set("RANKWIRE_TRACE_FILE", "");
    }
    if let Some(file) = options.variable("RANKWIRE_PROFILE_FILE") {
        options.profile.get_or_insert(file.into());
        options.set("RANKWIRE_PROFILE", "1");
        options.set("RANKWIRE_PROFILE_FILE", "");
    }
    options.settle_choices()?;
    options.refuse_shared_files()?;
    for program in options.sections.iter_mut().map(|section| &mut section.program) {
        program.folder = program.folder.take().or(reader.folder_of_all.clone());
    }
    Ok(Request::Launch(Box::new(options)))
}

impl Reader {
    /// Takes options and programs until the words end, or one asks for something other than a job.
    fn read(&mut self, words: Vec<OsString>) -> Result<Option<Request>> {
        let mut parser = Parser::from_args(words);
        loop {
            // MPI launchers take long options after one dash as well as after two.
            let is_long = |word: &str| word.starts_with('-') && word.as_bytes().get(1..3).is_some_and(is_alphabetic);
            let long = parser.try_raw_args().and_then(|mut raw| raw.next_if(|word| word.to_str().is_some_and(is_long)));
            let name = match long {
                Some(word) => word.to_string_lossy().into_owned(),
                None => match parser.next()? {
                    None => return Ok(None),
                    Some(Arg::Short(letter)) => format!("-{letter}"),
                    Some(Arg::Long(name)) => format!("--{name}"),
                    Some(Arg::Value(program)) => {
                        ensure!(program != ":", "no program to run before ':'");
                        let mut rest: Vec<OsString> = std::iter::once(program).chain(parser.raw_args()?).collect();
                        let end = rest.iter().position(|word| word == ":").unwrap_or(rest.len());
                        self.section.program.command = rest.drain(..end).collect();
                        self.options.sections.push(std::mem::take(&mut self.section));
                        parser = Parser::from_args(rest.into_iter().skip(1));
                        continue;
                    }
                },
            };
            let flag = &mut Flag { name: &name, parser: &mut parser };
            match flag.bare() {
                "h" | "help" => return Ok(Some(Request::Help)),
                "V" | "version" | "info" => return Ok(Some(Request::Version)),
                _ => ensure!(
                    self.placement_option(flag)?
                        || self.program_option(flag)?
                        || self.options.stream_option(flag)?
                        || self.options.job_option(flag)?
                        || self.options.ignored_option(flag)?,
                    "there is no option {name}; {}",
                    advice(&name)
                ),
            }
        }
    }

    /// Each line is what could stand between two colons, quoted as for a shell. One with only options joins the next.
    fn read_appfile(&mut self, bytes: &[u8]) -> Result<()> {
        self.is_in_appfile = true;
        text_file::parse_lines(bytes, |line| {
            let words = if line.starts_with("//") { Vec::new() } else { shell_words::split(line)? };
            let other = self.read(words.into_iter().map(OsString::from).collect())?;
            ensure!(other.is_none() && self.appfile.is_none(), "it has an option that is only for the command line");
            Ok(())
        })?;
        ensure!(!self.options.sections.is_empty(), "it names no program");
        ensure!(self.section == Section::default(), "its last options have no program");
        Ok(())
    }

    /// Whether `flag` is about the programs or their environment.
    fn program_option(&mut self, flag: &mut Flag) -> Result<bool> {
        let next_word = |flag: &mut Flag, _: &OsStr| flag.value().map(Some);
        let (options, program) = (&mut self.options, &mut self.section.program);
        match flag.bare() {
            "app" | "configfile" => self.appfile = Some(flag.value()?.into()),
            "x" => {
                let variable = flag.variable(|_, name| Ok(std::env::var_os(name)))?;
                let is_for_all = options.sections.is_empty() && !self.is_in_appfile;
                if is_for_all { &mut options.variables } else { &mut program.variables }.extend(variable);
            }
            "genv" => options.variables.extend(flag.variable(next_word)?),
            "env" => program.variables.extend(flag.variable(next_word)?),
            "genvnone" | "envnone" => options.withholds_environment = true,
            "genvlist" | "envlist" => {
                let names = flag.text()?;
                let ours = names.split(',').filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
                options.variables.splice(..0, ours);
            }
            "wdir" | "wd" => program.folder = Some(flag.value()?),
            "gwdir" => self.folder_of_all = Some(flag.value()?),
            "path" => {
                for place in std::env::split_paths(&flag.value()?).filter(|place| !place.as_os_str().is_empty()) {
                    program.places.push(std::path::absolute(place)?);
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Options {
    /// Whether `flag` is about finding faults, stopping, the network or reaching other hosts.
    fn job_option(&mut self, flag: &mut Flag) -> Result<bool> {
        match flag.bare() {
            "check" => self.variables.insert(0, ("RANKWIRE_CHECK".into(), "1".into())),
            "check-leaks" => self.set("RANKWIRE_CHECK", "leaks"),
            "trace" => {
                self.trace = Some(flag.value()?.into());
                self.set("RANKWIRE_TRACE", "1");
            }
            "profile" => {
                self.profile = Some(flag.value()?.into());
                self.set("RANKWIRE_PROFILE", "1");
            }
            "on-deadlock" => {
                let known = |text: &str| on_deadlock(text).map(|_| text.to_owned());
                self.set("RANKWIRE_ON_DEADLOCK", flag.read("abort, warn or off", known)?);
            }
            "record" => self.record = Some(flag.value()?.into()),
            "replay" => self.replay = Some(flag.value()?.into()),
            "explore" => self.explore = Some(flag.number("a number of runs", 1..=u32::MAX)?),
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
                self.launcher = match &*flag.text()? {
                    "ssh" => Some(Launcher::Ssh),
                    "rsh" => Some(Launcher::Rsh),
                    "fork" => Some(Launcher::Fork),
                    "slurm" | "srun" => Some(Launcher::Slurm),
                    "sge" | "qrsh" => Some(Launcher::GridEngine),
                    name @ ("pbs" | "pbsdsh" | "lsf" | "blaunch" | "ll" | "pdsh") => {
                        self.notes
                            .push(format!("{} {name} is ignored: other hosts are reached through ssh", flag.name));
                        Some(Launcher::Ssh)
                    }
                    name => bail!("{} takes ssh, rsh, fork, slurm or sge, not '{name}'", flag.name),
                };
            }
            "launcher-exec" | "bootstrap-exec" => self.remote_shell = Some(flag.text()?),
            "prefix" => self.prefix = Some(flag.value()?.into()),
            "fanout" => self.fanout = Some(flag.number("a number of agents", 1..=MAX_RANKS)?),
            "host-timeout" => {
                let long_enough = |text: &str| seconds(text).filter(|time| time.as_secs() >= 1);
                self.host_timeout = Some(flag.read("at least 1 second", long_enough)?);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Completes `--record`, `--replay` and `--explore`.
    fn settle_choices(&mut self) -> Result<()> {
        let [record, replay] = ["RANKWIRE_RECORD_FILE", "RANKWIRE_REPLAY_FILE"];
        self.record = self.record.take().or(self.variable(record).map(PathBuf::from));
        self.replay = self.replay.take().or(self.variable(replay).map(PathBuf::from));
        if self.explore.is_some() {
            ensure!(self.replay.is_none(), "--explore looks for other choices, and so cannot go with --replay");
            ensure!(
                self.debugged.is_none(),
                "--explore cannot go with --gdb; use that with --replay, once a run has failed"
            );
        }
        if self.record.is_some() || self.replay.is_some() || self.explore.is_some() {
            self.set("RANKWIRE_CHOICES", "1");
            // A program that a rank starts would use the files too.
            [record, replay].into_iter().for_each(|name| self.set(name, ""));
        }
        Ok(())
    }

    /// A trace or a profile replaces its file, and a record may be the only one of a rare failure.
    fn refuse_shared_files(&self) -> Result<()> {
        let whole = |file: &Option<PathBuf>| std::path::absolute(file.as_ref()?).ok();
        let [trace, profile, record, replay] = [&self.trace, &self.profile, &self.record, &self.replay].map(whole);
        ensure!(trace.is_none() || trace != profile, "the trace and the profile need a file each");
        for (name, file) in [("trace", trace), ("profile", profile)] {
            ensure!(file.is_none() || file != record && file != replay, "the {name} and the record need a file each");
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), value.into()));
    }

    /// The value that all ranks will find in the variable `name`.
    pub fn variable(&self, name: &str) -> Option<String> {
        let given = self.variables.iter().rfind(|variable| variable.0 == name).map(|variable| variable.1.clone());
        Some(given.or_else(|| std::env::var_os(name))?.to_string_lossy().into_owned()).filter(|text| !text.is_empty())
    }

    /// The value that the ranks of one program will find in the variable `name`.
    pub fn variable_of(&self, section: usize, name: &str) -> Option<String> {
        let own = self.sections.get(section)?.program.variables.iter().rfind(|variable| variable.0 == name);
        own.map(|variable| variable.1.to_string_lossy().into_owned()).or_else(|| self.variable(name))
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
    use crate::placement::binding::Binding;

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
        assert_eq!((options.sections[0].ranks, &options.policy.binding), (None, &Binding::None));
        assert_eq!(options.sections[0].program.command, ["a", "-n", "2", "--", "--help"]);
        assert_eq!((options.sections[1].ranks, &options.sections[1].program.command), (Some(3), &vec!["b".into()]));
    }

    #[test]
    fn a_file_of_programs_is_the_command_line_however_it_was_saved() {
        let text =
            "\u{feff}# two programs\n-genv A 1\n\n -n 1 -x B=2 a '-n' # first\n// other\n\t-np 2 \"b\" :\n-n 3 c";
        for ending in ["\n", "\r\n", "\r"] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text.replace('\n', ending)).unwrap();
            let expected = parsed("-genv A 1 -l -n 1 -env B 2 a -n : -n 2 b : -n 3 c").unwrap();
            assert_eq!(parsed(&format!("--app {} -l", file.path().display())).unwrap(), expected);
        }
    }

    #[test]
    fn a_bad_file_of_programs_is_refused_with_the_line() {
        for (text, says) in [
            ("a\n-n two b", "line 2: -n takes"),
            ("a 'b", "line 1: missing closing quote"),
            ("--app other", "only for the command line"),
            ("a\n-n 2", "have no program"),
            ("# none", "no program"),
        ] {
            let error = format!("{:#}", Reader::default().read_appfile(text.as_bytes()).unwrap_err());
            assert!(error.contains(says), "{text}: {error}");
        }
    }

    #[test]
    fn what_has_no_effect_gets_a_note() {
        for (line, note) in [
            ("-demux poll a", "-demux poll is ignored"),
            ("-bootstrap pbsdsh a", "-bootstrap pbsdsh is ignored"),
            ("--display map,topo a", "--display topo is ignored"),
            ("-genv I_MPI_PIN_DOMAIN moon a", "I_MPI_PIN_DOMAIN=moon is ignored"),
        ] {
            let notes = parsed(line).unwrap().notes;
            assert!(notes.len() == 1 && notes[0].starts_with(note), "{notes:?}");
        }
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
            ("--map-by ppr:2 a", "write ppr:N:PART"),
            ("--map-by s a", "'s' is not one of"),
            ("--map-by core:wide a", "'wide' is not one of pe, span"),
            ("--map-by rankfile a", "rankfile:file=FILE"),
            ("--map-by :ordered a", "needs a list of CPUs"),
            ("--rank-by moon a", "'moon'"),
            ("-bind-to user:0,,1 a", "such as user:"),
            ("-bind-to gpu a", "'gpu' is not one of"),
            ("--cpu-set 3-1 a", "'3-1'"),
            ("--rankfile /no/such a", "rank file /no/such"),
            ("--app /no/such", "file of programs /no/such"),
            ("--app /no/such a", "not both"),
            ("a : -n 2", "no program"),
            ("-outfile-pattern log.%x a", "each % must be"),
            ("--output xml a", "'xml'"),
            ("--output file= a", "file=PATH"),
            ("--stdin some a", "'some'"),
            ("-membind interleave:0 a", "numactl"),
            ("--eager-limit lots a", "'lots'"),
            ("--explore 0 a", "'0'"),
            ("--explore 2 --replay f a", "cannot go with --replay"),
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
