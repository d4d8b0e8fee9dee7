//! All that a host must know to start its ranks. Every host gets the same.

use crate::command_line::options::Options;
use crate::command_line::options::streams::Readers;
use crate::placement::binding::{Binding, Policy};
use crate::placement::hosts::{Hosts, Placement, loads};
use crate::tree::remote_shell::Route;
use anyhow::{Result, ensure};
use rankwire_hardware::Machine;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A name and its value.
pub type Variable = (OsString, OsString);

/// The beginnings of variables that describe one host or one login, and would mislead on another.
const NOT_PASSED_ON: [&str; 9] = [
    "HOST=",
    "HOSTNAME=",
    "DISPLAY=",
    "SSH_",
    "KRB5CCNAME=",
    "XDG_RUNTIME_DIR=",
    "XDG_SESSION_",
    "DBUS_SESSION_",
    "SLURMD_NODENAME=",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The executable, and then its arguments.
    pub command: Vec<OsString>,
    pub variables: Vec<Variable>,
    pub folder: Option<OsString>,
    /// Where to look for the executable first.
    pub places: Vec<PathBuf>,
}

/// The surroundings of `mpiexec`, which ranks on its own host inherit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub folder: OsString,
    pub environment: Vec<Variable>,
    /// Variables that an agent may have, but `mpiexec` has not.
    pub unset: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Debugging {
    pub rank: u32,
    /// Someone is at a terminal to give commands.
    pub interactive: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: u64,
    /// The id of the launcher's first job.
    pub family: u64,
    /// 0 for that job, and counting up for those that are spawned.
    pub number: u32,
    /// The number of its rank 0 in the job table.
    pub first: u32,
    /// The host of the rank that spawned it.
    pub parent_host: Option<u32>,
    pub universe: u32,
    pub transport: Option<String>,
    /// The host of each rank, as an index into `host_names`.
    pub hosts: Vec<u32>,
    pub host_names: Vec<String>,
    /// Whether messages should name hosts: some rank is not where `mpiexec` is.
    pub is_remote: bool,
    /// Each program, after how many ranks run it.
    pub programs: Vec<(u32, Program)>,
    pub origin: Origin,
    /// Set after the origin's, and before the program's.
    pub variables: Vec<Variable>,
    pub policy: Policy,
    pub gpus_per_rank: Option<u32>,
    pub report_bindings: bool,
    pub crowded: bool,
    /// The hosts whose cores are also another host's, and so are not theirs to share out.
    pub overlapping: Vec<u32>,
    /// Whether a rank's standard error needs a pipe of its own. One pipe keeps its lines in order.
    pub two_pipes: bool,
    /// The ranks that get the standard input of `mpiexec`.
    pub readers: Vec<RangeInclusive<u32>>,
    pub debugging: Option<Debugging>,
}

impl Origin {
    /// Holds the whole environment, or only what is altered on the `route` if agents inherit the rest.
    pub fn here(route: &Route, options: &Options) -> io::Result<Self> {
        let altered = route.altered_variables();
        let altered = altered.as_deref();
        let stays = NOT_PASSED_ON.iter().chain(route.set_on_each_host());
        let travels = |(name, _): &Variable| match altered {
            Some(altered) => altered.iter().any(|altered| name == altered),
            None if options.withholds_environment => name.as_encoded_bytes().starts_with(b"RANKWIRE_"),
            None => !stays.clone().any(|start| format!("{}=", name.display()).starts_with(start)),
        };
        let unset = altered.unwrap_or_default().iter().filter(|name| std::env::var_os(name).is_none());
        Ok(Self {
            folder: working_folder()?.into(),
            environment: std::env::vars_os().filter(travels).collect(),
            unset: unset.map(OsString::from).collect(),
        })
    }
}

/// The working folder as the user's shell names it. Its links may lead elsewhere on another host.
fn working_folder() -> io::Result<PathBuf> {
    let identity = |path: &Path| path.metadata().ok().map(|folder| (folder.dev(), folder.ino()));
    let is_current = |path: &PathBuf| identity(path).is_some_and(|named| Some(named) == identity(Path::new(".")));
    let named = std::env::var_os("PWD").map(PathBuf::from).filter(|path| path.is_absolute() && is_current(path));
    named.map_or_else(std::env::current_dir, Ok)
}

impl Plan {
    pub fn new(options: &Options, hosts: &Hosts, machines: &[Machine], origin: Origin) -> Result<Self> {
        let Placement { hosts: placed, counts, slots, exceeds_slots } = hosts.place(options, machines)?;
        let (size, slots, policy) = (placed.len() as u32, slots.iter().sum(), &options.policy);
        ensure!(
            !(exceeds_slots && policy.mapping.keeps_to_slots),
            "{size} ranks are more than the hosts have slots for (nooversubscribe)"
        );
        if let Some(rank) = options.debugged {
            ensure!(rank < size, "--gdb {rank} names no rank: the job has {size}");
        }
        let debugging = options.debugged.map(|rank| Debugging { rank, interactive: io::stdin().is_terminal() });
        let readers = match (&options.streams.readers, debugging) {
            (_, Some(Debugging { rank, interactive: true })) => vec![rank..=rank],
            (None, _) => vec![0..=0],
            (Some(Readers::All), _) => vec![0..=size - 1],
            (Some(Readers::Ranks(ranks)), _) => ranks.clone(),
        };
        if let Some(last) = readers.iter().map(|ranks| *ranks.end()).max() {
            ensure!(last < size || size == 0, "rank {last} cannot get the standard input: the job has {size} ranks");
        }
        let loads = loads(&placed, machines.len());
        let used = || (0..).zip(machines.iter().zip(&loads)).filter(|(_, (_, load))| **load > 0);
        let mut totals = HashMap::<&Machine, u32>::new();
        used().for_each(|(_, (machine, load))| *totals.entry(machine).or_default() += load);

        let terminal = io::stderr().is_terminal().then(|| ("RANKWIRE_TERMINAL".into(), "1".into()));
        let programs = options.sections.iter().map(|section| section.program.clone());
        let id = u64::from_le_bytes(rankwire_bootstrap::wire::random()?);
        Ok(Self {
            id,
            family: id,
            number: 0,
            first: 0,
            parent_host: None,
            universe: options.universe_size()?.unwrap_or(slots),
            transport: options.transport.clone(),
            host_names: hosts.names.clone(),
            is_remote: placed.iter().any(|&host| Some(host) != hosts.local),
            hosts: placed,
            programs: counts.into_iter().zip(programs).collect(),
            origin,
            variables: terminal.into_iter().chain(options.variables.iter().cloned()).collect(),
            policy: policy.clone(),
            gpus_per_rank: options.gpus_per_rank,
            report_bindings: options.shown.bindings,
            crowded: totals.iter().any(|(machine, &total)| total > policy.usable(machine).quota),
            overlapping: used().filter(|(_, (machine, load))| totals[machine] > **load).map(|it| it.0).collect(),
            two_pipes: !options.streams.are_merged
                && (options.streams.line_start().is_some()
                    || !options.streams.files.is_empty()
                    || crate::stdio::writer::streams_differ()),
            readers,
            debugging,
        })
    }

    pub fn size(&self) -> u32 {
        self.hosts.len() as u32
    }

    /// The numbers of its ranks in the job table.
    pub fn numbers(&self) -> Range<u32> {
        self.first..self.first + self.size()
    }

    pub fn is_spawned(&self) -> bool {
        self.number > 0
    }

    /// Whether every rank has a host and a program. One that was read from a connection may not.
    pub fn is_sound(&self) -> bool {
        self.hosts.iter().all(|&host| (host as usize) < self.host_names.len())
            && self.first.checked_add(self.size()).is_some()
            && self.programs.iter().all(|(_, program)| !program.command.is_empty())
            && self.programs.iter().map(|(count, _)| u64::from(*count)).sum::<u64>() == self.hosts.len() as u64
    }

    /// Which of the programs `rank` runs.
    pub fn application(&self, rank: u32) -> usize {
        let mut end = 0;
        let before = |(count, _): &&(u32, Program)| {
            end += count;
            end <= rank
        };
        self.programs.iter().take_while(before).count()
    }

    /// The ranks of each host.
    pub fn ranks_by_host(&self) -> Vec<Vec<u32>> {
        let mut ranks = vec![Vec::new(); self.host_names.len()];
        (0..).zip(&self.hosts).for_each(|(rank, &host)| ranks[host as usize].push(rank));
        ranks
    }

    /// The processors of each of the `ranks` of a host. None means unbound.
    pub fn processors(&self, host: u32, machine: &Machine, ranks: &[u32]) -> Result<Vec<Vec<usize>>> {
        let is_default = self.policy.binding == Binding::Share && self.policy.mapping.cpus_per_rank.is_none();
        match is_default && !self.policy.is_ordered && self.overlapping.contains(&host) {
            true => Policy { binding: Binding::None, ..self.policy.clone() }.bind(machine, ranks),
            false => self.policy.bind(machine, ranks),
        }
    }

    pub fn reads_input(&self, rank: u32) -> bool {
        self.readers.iter().any(|ranks| ranks.contains(&rank))
    }

    /// The rank that reads the standard input of `mpiexec`, if no other does.
    pub fn sole_reader(&self) -> Option<u32> {
        if let [ranks] = &self.readers[..] { Some(*ranks.start()).filter(|first| first == ranks.end()) } else { None }
    }

    pub fn host_name(&self, rank: u32) -> &str {
        &self.host_names[self.hosts[rank as usize] as usize]
    }

    /// How messages call `rank`.
    pub fn name(&self, rank: u32) -> String {
        let mut name = format!("rank {rank}");
        if self.is_spawned() {
            let program = self.programs[self.application(rank)].1.command[0].display();
            name += &format!(" of spawned job {} ({program})", self.number);
        }
        if self.is_remote { format!("{name} on {}", self.host_name(rank)) } else { name }
    }
}
