//! The options that say where ranks go, as Open MPI and MPICH spell them.

use crate::command_line::options::flag::{Flag, count, keyword};
use crate::command_line::options::{Hostfile, Reader};
use crate::command_line::text_file;
use crate::placement::binding::Binding;
use crate::placement::binding::domains::Domains;
use crate::placement::binding::mapping::{Numbering, Parts, Turn};
use crate::placement::hosts::MAX_RANKS;
use crate::placement::{hostfile, rankfile};
use anyhow::{Context, Result, bail, ensure};
use rankwire_hardware::{Level, number_list};
use std::path::Path;

const PARTS: [&str; 9] = ["hwthread", "core", "l1cache", "l2cache", "l3cache", "numa", "socket", "package", "node"];
const MODIFIERS: [&str; 12] = [
    "pe",
    "span",
    "oversubscribe",
    "nooversubscribe",
    "nolocal",
    "hwtcpus",
    "corecpus",
    "pe-list",
    "ordered",
    "file",
    "inherit",
    "noinherit",
];

/// What is settled only once all options are known.
#[derive(Default)]
pub struct Pending {
    /// What ranks are bound to if the user says nothing else.
    implied_binding: Option<Level>,
    /// `--rank-by span`, which goes by the parts of `--map-by`.
    ranks_span: bool,
    rank_slots: Option<Vec<rankfile::Slots>>,
}

/// The level with this name, to any of the three launchers.
pub fn level(name: &str) -> Option<Level> {
    Some(match &*name.to_ascii_lowercase() {
        "hwthread" => Level::Thread,
        "core" => Level::Core,
        "l1cache" | "l1dcache" | "l1icache" | "l1ucache" | "cache1" => Level::L1,
        "l2cache" | "l2dcache" | "l2icache" | "l2ucache" | "cache2" => Level::L2,
        "l3cache" | "l3dcache" | "l3icache" | "l3ucache" | "cache3" | "cache" => Level::L3,
        "numa" => Level::Numa,
        "socket" | "sock" | "package" => Level::Socket,
        "node" | "machine" | "board" => Level::Host,
        _ => return None,
    })
}

/// The name of a part, or else one of `others`, with the part's level.
fn part_or<'a>(word: &'a str, others: &[&'a str]) -> Result<(&'a str, Option<Level>)> {
    let name = if level(word).is_some() { word } else { keyword(word, &[&PARTS[..], others].concat())? };
    Ok((name, level(name)))
}

fn cpu_set(text: &str) -> Result<Vec<usize>> {
    number_list::processors(text, ',').with_context(|| format!("'{text}' is not a list such as 0-3,8"))
}

/// MPICH's list: `+` joins the processors of one rank, and `xN` repeats them for N ranks.
fn user_list(text: &str) -> Option<Vec<Vec<usize>>> {
    let mut sets = Vec::new();
    for entry in text.split(',') {
        let (set, times) = entry.split_once('x').unwrap_or((entry, "1"));
        let times = times.parse::<u16>().ok().filter(|&times| times > 0)?;
        sets.extend(std::iter::repeat_n(number_list::processors(set, '+')?, times.into()));
    }
    Some(sets)
}

impl Reader {
    /// Whether `flag` is about placement.
    pub(super) fn placement_option(&mut self, flag: &mut Flag) -> Result<bool> {
        let (options, section) = (&mut self.options, &mut self.section);
        let mapping = &mut options.policy.mapping;
        match flag.bare() {
            "n" | "np" | "c" => section.ranks = Some(flag.ranks()?),
            "H" | "host" | "hosts" | "hostlist" => {
                section.hosts.extend(hostfile::parse_list(&flag.text()?).with_context(|| flag.name.to_owned())?);
            }
            name @ ("f" | "hostfile" | "default-hostfile" | "machinefile" | "machine") => {
                section.hostfile =
                    Some(Hostfile { path: flag.value()?.into(), counts_cores: name.ends_with("hostfile") });
            }
            "N" | "ppn" | "npernode" | "perhost" | "grr" => mapping.per_host = Some((flag.ranks()?, Level::Host)),
            "pernode" | "rr" => mapping.per_host = Some((1, Level::Host)),
            "npersocket" => {
                self.map_by(&format!("ppr:{}:socket", flag.ranks()?))?;
                self.pending.implied_binding = Some(Level::Socket);
            }
            "ppr" => flag.parse(|text| self.map_by(&format!("ppr:{text}")))?,
            "map-by" => flag.parse(|text| self.map_by(text))?,
            "bind-to" => flag.parse(|text| self.bind_to(text))?,
            "binding" => {
                flag.parse(|text| if text.contains('=') { self.intel_binding(text) } else { self.bind_to(text) })?
            }
            "rank-by" => flag.parse(|text| self.rank_by(text))?,
            name @ ("bynode" | "byslot" | "bycore" | "bysocket") => self.map_by(&name["by".len()..])?,
            name @ ("bind-to-core" | "bind-to-socket" | "bind-to-none") => self.bind_to(&name["bind-to-".len()..])?,
            "cpus-per-proc" | "cpus-per-rank" => mapping.cpus_per_rank = Some(flag.number("a number", 1..=MAX_RANKS)?),
            "cpu-set" | "cpu-list" => options.policy.cpu_set = Some(flag.parse(cpu_set)?),
            "use-hwthread-cpus" => options.policy.counts_threads = true,
            "rankfile" | "rf" => self.rankfile(Path::new(&flag.value()?))?,
            "nolocal" | "skip-launch-node" => mapping.avoids_local_host = true,
            "oversubscribe" => mapping.keeps_to_slots = false,
            "nooversubscribe" => mapping.keeps_to_slots = true,
            "membind" => {
                let is_default = |text: &str| ["none", "firsttouch"].contains(&text).then_some(());
                flag.read("none or firsttouch (for other policies, run the program under numactl)", is_default)?;
            }
            "usize" | "universe-size" => options.universe = Some(flag.ranks()?),
            "gpus-per-rank" | "gpus-per-proc" => {
                options.gpus_per_rank = Some(flag.number("a number of GPUs", 1..=MAX_RANKS)?);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn map_by(&mut self, text: &str) -> Result<()> {
        // Commas separate modifiers too, except in a list or a path.
        let is_whole = |word: &str| ["pe-list=", "file="].iter().any(|key| word.to_ascii_lowercase().starts_with(key));
        let mut words = text.split(':').flat_map(|word| word.split(if is_whole(word) { ':' } else { ',' })).peekable();
        let first = words.next_if(|word| !word.contains('=')).filter(|word| !word.is_empty()).unwrap_or("slot");
        let (policy, mut wants_rankfile) = (&mut self.options.policy, false);
        match part_or(first, &["slot", "none", "ppr", "seq", "rankfile"])? {
            ("ppr", _) => {
                let (ranks, part) = words.next().zip(words.next()).context("write ppr:N:PART, as in ppr:2:socket")?;
                let (ranks, level) = (count(ranks)?, part_or(part, &[])?.1.unwrap_or(Level::Host));
                if level == Level::Host {
                    policy.mapping.per_host = Some((ranks, level));
                } else {
                    (policy.mapping.parts, policy.mapping.per_part) = (Some(Parts::one(level)), Some(ranks));
                }
            }
            (name, Some(Level::Host)) if name.eq_ignore_ascii_case("node") => {
                policy.mapping.turn = Turn::Parts(Level::Host)
            }
            (_, Some(level)) => {
                let number = words.next_if(|word| word.starts_with(|it: char| it.is_ascii_digit()));
                let parts = Parts { level, count: number.map_or(Ok(1), count)? };
                (policy.mapping.parts, policy.mapping.per_part) = (Some(parts), None);
            }
            ("seq", _) => policy.mapping.turn = Turn::Entry,
            (name, None) => wants_rankfile = name == "rankfile",
        }
        let level = policy.mapping.parts.map(|parts| parts.level);
        if level == Some(Level::Thread) {
            (policy.counts_threads, self.pending.implied_binding) = (true, level);
        }
        let mut file = None;
        for word in words {
            let (name, value) = word.split_once('=').unwrap_or((word, ""));
            match keyword(name, &MODIFIERS)? {
                "pe" => policy.mapping.cpus_per_rank = Some(count(value)?),
                "span" => policy.mapping.turn = Turn::Parts(level.unwrap_or(Level::Host)),
                name @ ("oversubscribe" | "nooversubscribe") => policy.mapping.keeps_to_slots = name != "oversubscribe",
                "nolocal" => policy.mapping.avoids_local_host = true,
                name @ ("hwtcpus" | "corecpus") => policy.counts_threads = name == "hwtcpus",
                "pe-list" => policy.cpu_set = Some(cpu_set(value)?),
                "ordered" => policy.is_ordered = true,
                "file" => file = Some(Path::new(value)),
                _ => self.options.notes.push(format!("--map-by :{word} is ignored: spawned ranks take the free slots")),
            }
        }
        match file {
            Some(path) if policy.mapping.turn == Turn::Entry => {
                self.section.hostfile = Some(Hostfile { path: path.into(), counts_cores: false });
            }
            Some(path) if wants_rankfile => self.rankfile(path)?,
            Some(_) => bail!("only rankfile and seq take a file"),
            None => ensure!(!wants_rankfile || !self.options.rank_hosts.is_empty(), "write rankfile:file=FILE"),
        }
        Ok(())
    }

    fn bind_to(&mut self, text: &str) -> Result<()> {
        let (policy, (first, rest)) = (&mut self.options.policy, text.split_once(':').unwrap_or((text, "")));
        let mut words = rest.split([':', ',']).filter(|word| !word.is_empty()).peekable();
        policy.binding = match part_or(first, &["none", "user", "rr", "cpu-list"])? {
            ("user", _) => {
                policy.binding = Binding::Listed(user_list(rest).context("write a list such as user:0+1,2-3")?);
                return Ok(());
            }
            ("rr", _) => Binding::Domains(Domains::EACH_PROCESSOR),
            ("cpu-list", _) if rest.to_ascii_lowercase().contains("ordered") => Binding::Share,
            (_, None | Some(Level::Host)) => Binding::None,
            (_, Some(level)) => {
                let number = words.next_if(|word| word.starts_with(|it: char| it.is_ascii_digit()));
                Binding::To(Parts { level, count: number.map_or(Ok(1), count)? })
            }
        };
        // Ranks may always share a part, and a binding that the kernel refuses never stops them.
        for word in words {
            policy.is_ordered |= keyword(word, &["overload-allowed", "if-supported", "ordered"])? == "ordered";
        }
        Ok(())
    }

    fn rank_by(&mut self, text: &str) -> Result<()> {
        let (first, modifier) = text.split_once(':').map_or((text, None), |(first, rest)| (first, Some(rest)));
        let modifier = modifier.map(|word| keyword(word, &["span", "fill"])).transpose()?;
        let (name, level) = part_or(first, &["slot", "fill", "span"])?;
        self.pending.ranks_span = name == "span";
        self.options.policy.mapping.ranking = Some(match (level, modifier) {
            (Some(Level::Host), _) => (Turn::Parts(Level::Host), Numbering::AsDealt),
            (None, _) if name != "fill" => (Turn::All, Numbering::AsDealt),
            (None, _) | (_, Some("fill")) | (Some(Level::Thread | Level::Core), None) => (Turn::All, Numbering::Fill),
            (Some(level), None) => (Turn::All, Numbering::Across(level)),
            (Some(level), Some(_)) => (Turn::Parts(level), Numbering::Across(level)),
        });
        Ok(())
    }

    fn rankfile(&mut self, path: &Path) -> Result<()> {
        let (hosts, slots) = text_file::read("rank file", path, rankfile::parse)?.into_iter().unzip();
        (self.options.rank_hosts, self.pending.rank_slots) = (hosts, Some(slots));
        Ok(())
    }

    pub(super) fn settle_placement(&mut self) -> Result<()> {
        let policy = &mut self.options.policy;
        ensure!(!policy.is_ordered || policy.cpu_set.is_some(), "'ordered' needs a list of CPUs; give --cpu-set LIST");
        if let Some(slots) = self.pending.rank_slots.take().filter(|_| policy.binding != Binding::None) {
            policy.binding = Binding::ByRank(slots);
        }
        if self.pending.ranks_span {
            let level = policy.mapping.parts.map_or(Level::Host, |parts| parts.level);
            policy.mapping.ranking = Some((Turn::Parts(level), Numbering::Across(level)));
        }
        if policy.binding == Binding::Share && policy.mapping.cpus_per_rank.is_none() {
            policy.binding =
                self.pending.implied_binding.map_or(Binding::Share, |level| Binding::To(Parts::one(level)));
        }
        Ok(())
    }
}
