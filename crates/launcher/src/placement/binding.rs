//! Which processors each rank of a host may run on.

use crate::placement::hosts::MAX_RANKS;
use crate::placement::topology::{Core, Level, Machine};
use serde::{Deserialize, Serialize};

/// The value of `--bind-to`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Binding {
    /// Each rank gets an equal share of the cores, or no binding if there are more ranks than cores.
    #[default]
    Share,
    Thread,
    /// Each rank gets one such part, even if it has to share it.
    To(Level),
    None,
}

/// The values of `--map-by` and `-ppn`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    /// Ranks are dealt to the hosts one at a time, not slots at a time.
    pub by_host: bool,
    pub per_host: Option<u32>,
    /// Inside a host, ranks are dealt to these parts in turn.
    pub level: Option<Level>,
    /// Each part takes this many ranks at a time, and they are the host's slots.
    pub per_part: Option<u32>,
    pub cores_per_rank: Option<u32>,
}

fn level_named(name: &str) -> Option<Level> {
    match name {
        "core" => Some(Level::Core),
        "numa" => Some(Level::Numa),
        "socket" | "package" => Some(Level::Socket),
        _ => None,
    }
}

impl Mapping {
    /// This, changed as a value of `--map-by` says.
    pub fn with(mut self, text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let count = |text: &str| text.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
        let mut words = text.split([':', ',']);
        let (per, unit) = match words.next()? {
            "ppr" => (Some(count(words.next()?)?), words.next()?),
            unit => (None, unit),
        };
        match (unit, per) {
            ("node", None) => self.by_host = true,
            ("node", per) => self.per_host = per,
            ("" | "slot" | "hwthread" | "none", None) => {}
            _ => (self.level, self.per_part) = (Some(level_named(unit)?), per),
        }
        for word in words.filter(|&word| word != "oversubscribe") {
            self.cores_per_rank = Some(count(word.strip_prefix("pe=")?)?);
        }
        Some(self)
    }

    /// The cores of the part that `rank` of `ranks` is dealt to, its place among that part's ranks, and their number.
    fn deal(self, rank: usize, ranks: usize, machine: &Machine) -> (Vec<&Core>, usize, usize) {
        let Some(level) = self.level.filter(|&level| level != Level::Core || self.per_part.is_some()) else {
            return (machine.cores.iter().collect(), rank, ranks);
        };
        let (parts, at_a_time) = (machine.parts(level), self.per_part.unwrap_or(1) as usize);
        let part_of = |rank: usize| parts[rank / at_a_time % parts.len()];
        let mates_below = |limit: usize| (0..limit).filter(|&other| part_of(other) == part_of(rank)).count();
        let cores = machine.cores.iter().filter(|core| core.part(level) == Some(part_of(rank)));
        (cores.collect(), mates_below(rank), mates_below(ranks))
    }
}

impl Binding {
    pub fn named(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        match text.trim_end_matches(":overload-allowed").trim_end_matches(":if-supported") {
            "none" | "node" => Some(Self::None),
            "hwthread" => Some(Self::Thread),
            name => level_named(name).map(Self::To),
        }
    }

    /// The processors of the host's `rank`, one of `ranks`, in order. None means unbound.
    pub fn processors(self, mapping: Mapping, rank: usize, ranks: usize, machine: &Machine) -> Vec<usize> {
        if machine.cores.is_empty() {
            return Vec::new();
        }
        let (cores, place, mates) = mapping.deal(rank, ranks, machine);
        let (count, width) = (cores.len(), mapping.cores_per_rank.map(|width| width as usize));
        let nth = |index: usize| cores[index % count];
        let chosen: Vec<&Core> = match (self, width) {
            (Self::Thread, None) => {
                let threads = &nth(place).processors;
                return vec![threads[place / count % threads.len()]];
            }
            (Self::Share | Self::Thread | Self::To(Level::Core), Some(width)) => {
                (0..width.min(count)).map(|offset| nth(place * width + offset)).collect()
            }
            (Self::Share, None) if mates <= count && ranks <= machine.quota as usize => {
                cores[place * count / mates..(place + 1) * count / mates].to_vec()
            }
            (Self::Share | Self::None, _) => Vec::new(),
            (Self::To(level), _) => {
                // Unless told to fill core after core, spread the ranks over the larger parts.
                let packed = level == Level::Core || mapping.level == Some(Level::Core) || width.is_some();
                let first = nth(if packed { place * width.unwrap_or(1) } else { place * count / mates });
                machine.cores.iter().filter(|core| core.part(level) == first.part(level)).collect()
            }
        };
        let mut processors: Vec<usize> = chosen.iter().flat_map(|core| core.processors.iter().copied()).collect();
        processors.sort_unstable();
        processors
    }
}

/// Ordered processors as the kernel lists them, such as `0-3,8`.
pub fn list(processors: &[usize]) -> String {
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    processors.chunk_by(|one, next| one + 1 == *next).map(run).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Two sockets, each of two NUMA nodes, each of two cores. Core N has the processors N and N + 8.
    pub fn machine(quota: u32) -> Machine {
        let core = |core| Core { processors: vec![core, core + 8], numa: core / 2, socket: core / 4 };
        Machine { kernel: [0; 16], cores: (0..8).map(core).collect(), quota }
    }

    fn layout(bind_to: &str, map_by: &str, ranks: usize, quota: u32) -> String {
        let (binding, mapping) =
            (Binding::named(bind_to).unwrap_or_default(), Mapping::default().with(map_by).unwrap());
        let of = |rank| list(&binding.processors(mapping, rank, ranks, &machine(quota)));
        (0..ranks).map(of).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn spare_cores_are_shared_out_and_siblings_stay_together() {
        assert_eq!(layout("", "", 2, 16), "0-3,8-11 4-7,12-15");
        assert_eq!(layout("", "", 3, 16), "0-1,8-9 2-4,10-12 5-7,13-15");
    }

    #[test]
    fn crowded_ranks_are_bound_only_on_request() {
        assert_eq!(layout("", "", 9, 16).trim(), "");
        assert_eq!(layout("", "", 3, 2).trim(), "");
        assert_eq!(layout("none", "socket", 2, 16).trim(), "");
        assert_eq!(layout("core", "", 9, 16), "0,8 1,9 2,10 3,11 4,12 5,13 6,14 7,15 0,8");
    }

    #[test]
    fn ranks_are_dealt_to_parts_and_bound_to_parts() {
        for (bind_to, map_by, ranks, expected) in [
            ("core", "socket", 4, "0,8 4,12 1,9 5,13"),
            ("core", "numa", 3, "0,8 2,10 4,12"),
            ("core", "ppr:2:socket", 4, "0,8 1,9 4,12 5,13"),
            ("socket", "", 2, "0-3,8-11 4-7,12-15"),
            ("socket", "core", 2, "0-3,8-11 0-3,8-11"),
            ("numa", "socket", 3, "0-1,8-9 4-5,12-13 2-3,10-11"),
            ("", "socket", 3, "0-1,8-9 4-7,12-15 2-3,10-11"),
            ("", "slot:PE=3", 2, "0-2,8-10 3-5,11-13"),
            ("hwthread", "", 9, "0 1 2 3 4 5 6 7 8"),
        ] {
            assert_eq!(layout(bind_to, map_by, ranks, 16), expected, "--bind-to {bind_to} --map-by {map_by}");
        }
    }
}
