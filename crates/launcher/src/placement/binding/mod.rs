//! Which processors each rank of a host may run on: a pure function of a [`Policy`] and a [`Machine`].
//!
//! Open MPI and MPICH deal ranks to the host's parts (`mapping`). Intel MPI cuts the host into `domains`, and gives
//! each rank one. `threads` finds ranks that are left with too few cores.

pub mod domains;
pub mod mapping;
#[cfg(test)]
mod tests;
pub mod threads;

use crate::placement::rankfile::{self, Slots};
use anyhow::{Context, Result, bail, ensure};
use domains::Domains;
use mapping::{Mapping, Parts};
use rankwire_hardware::{Level, Machine, number_list};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Binding {
    /// Each rank gets an equal share of the cores, or no binding if there are more ranks than cores.
    #[default]
    Share,
    None,
    /// Each rank gets such parts, even if it has to share them.
    To(Parts),
    /// The processors of a host's first ranks. Any others are not bound.
    Listed(Vec<Vec<usize>>),
    /// What a rank file gives each rank of the job.
    ByRank(Vec<Slots>),
    Domains(Domains),
}

/// All that the user has said about where ranks go. A *CPU* is a core, or a hardware thread if those are counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub binding: Binding,
    pub mapping: Mapping,
    pub counts_threads: bool,
    /// The only CPUs to use, numbered from 0 on each host.
    pub cpu_set: Option<Vec<usize>>,
    /// Processors not to use, by the kernel's numbers.
    pub excluded: Vec<usize>,
    /// Ranks take the CPUs of the set one each, in the order in which they are listed.
    pub is_ordered: bool,
}

impl Policy {
    pub fn cpu(&self) -> Level {
        if self.counts_threads { Level::Thread } else { Level::Core }
    }

    /// What the job may use of `machine`.
    pub fn usable<'a>(&self, machine: &'a Machine) -> Cow<'a, Machine> {
        if self.cpu_set.is_none() && self.excluded.is_empty() {
            return Cow::Borrowed(machine);
        }
        let cpu_of = machine.part_of(self.cpu());
        let is_in_set = |processor| self.cpu_set.as_ref().is_none_or(|set| set.contains(&cpu_of[&processor]));
        Cow::Owned(machine.retaining(|processor| is_in_set(processor) && !self.excluded.contains(&processor)))
    }

    /// How many ranks can each have their CPUs.
    pub fn capacity(&self, machine: &Machine) -> u32 {
        let usable = self.usable(machine);
        let cpus = if self.counts_threads { usable.quota } else { usable.quota.min(usable.cores.len() as u32) };
        (cpus / self.mapping.cpus_per_rank.unwrap_or(1)).max(1)
    }

    /// The processors of each of a host's `ranks`, in rising order. None means unbound.
    pub fn bind(&self, machine: &Machine, ranks: &[u32]) -> Result<Vec<Vec<usize>>> {
        let (usable, count) = (self.usable(machine), ranks.len());
        if machine.cores.is_empty() {
            return Ok(vec![Vec::new(); count]);
        }
        let in_set = self.cpu_set.as_ref().map(|set| rankfile::numbered(machine, self.cpu(), set));
        let in_set = in_set.transpose().context("cannot keep to the set of CPUs")?;
        ensure!(!usable.cores.is_empty(), "every processor that the job may use is excluded");
        let mut bound = match (&self.binding, in_set.filter(|_| self.is_ordered)) {
            (Binding::None, _) => vec![Vec::new(); count],
            (_, Some(cpus)) => in_turn(&cpus, count),
            (Binding::Share, _) => self.mapping.bind(None, self.cpu(), &usable, count),
            (Binding::To(parts), _) => self.mapping.bind(Some(*parts), self.cpu(), &usable, count),
            (Binding::Listed(sets), _) => (0..count).map(|rank| sets.get(rank).cloned().unwrap_or_default()).collect(),
            (Binding::Domains(domains), _) => domains.bind(&usable, count)?,
            (Binding::ByRank(slots), _) => {
                let of =
                    |&rank: &u32| slots.get(rank as usize).context("it has no line")?.processors(machine, self.cpu());
                let named = |rank| of(rank).with_context(|| format!("cannot bind rank {rank} as the rank file says"));
                ranks.iter().map(named).collect::<Result<_>>()?
            }
        };
        let mut allowed: Vec<usize> = usable.processors().collect();
        allowed.sort_unstable();
        for (processors, rank) in bound.iter_mut().zip(ranks) {
            if processors.is_empty() && usable.cores != machine.cores {
                processors.extend(&allowed);
            }
            processors.sort_unstable();
            processors.dedup();
            if let Some(missing) = processors.iter().find(|processor| allowed.binary_search(processor).is_err()) {
                let allowed = number_list::show(&allowed);
                bail!("cannot bind rank {rank} to processor {missing}: the job may use only {allowed}");
            }
        }
        Ok(bound)
    }
}

/// One of `sets` for each of `count` ranks, going round.
fn in_turn(sets: &[Vec<usize>], count: usize) -> Vec<Vec<usize>> {
    sets.iter().cycle().take(count).cloned().collect()
}

/// The share of `cpus` that falls to the rank at `place` among `ranks`, who are no more than they.
fn share(cpus: &[Vec<usize>], place: usize, ranks: usize) -> Vec<usize> {
    cpus[place * cpus.len() / ranks..(place + 1) * cpus.len() / ranks].concat()
}
