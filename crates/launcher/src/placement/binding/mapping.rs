//! The three steps of `--map-by`, `--bind-to` and `--rank-by`: deal ranks to a host's parts, bind each inside its part,
//! and number them.

use crate::placement::binding::share;
use rankwire_hardware::{Level, Machine};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// So many neighbouring parts, taken as one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    pub level: Level,
    pub count: u32,
}

/// How many ranks a host takes before the next host has its turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Turn {
    /// As many as the slots of its entry in the list of hosts.
    #[default]
    Slots,
    /// One for each entry, whatever its slots.
    Entry,
    /// One for each of its parts. [`Level::Host`] makes that one.
    Parts(Level),
    /// All that it gets.
    All,
}

/// The order in which the ranks of a host are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Numbering {
    AsDealt,
    /// All of one part, and then those of the next.
    Fill,
    /// One from each of these parts in turn.
    Across(Level),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    pub turn: Turn,
    /// A host takes this many ranks for each such part, whatever its slots.
    pub per_host: Option<(u32, Level)>,
    /// Inside a host, ranks are dealt to these in turn.
    pub parts: Option<Parts>,
    /// Each of those takes this many ranks at a time.
    pub per_part: Option<u32>,
    pub cpus_per_rank: Option<u32>,
    /// The order of ranks across the hosts and inside each, if it is not that in which they are dealt.
    pub ranking: Option<(Turn, Numbering)>,
    pub avoids_local_host: bool,
    pub keeps_to_slots: bool,
}

impl Parts {
    pub const fn one(level: Level) -> Self {
        Self { level, count: 1 }
    }
}

/// One of the parts that ranks are dealt to.
struct Target {
    cpus: Vec<Vec<usize>>,
    /// The places of the parts in it that ranks can be bound to.
    bindable: Vec<usize>,
    ranks: usize,
}

impl Mapping {
    /// The processors of each of a host's `count` ranks, which are bound `to` such parts, or else share the CPUs out.
    pub(super) fn bind(self, to: Option<Parts>, cpu: Level, machine: &Machine, count: usize) -> Vec<Vec<usize>> {
        let cpu = to.map(|to| to.level).filter(|&level| level < cpu).unwrap_or(cpu);
        let (width, level) = (self.cpus_per_rank.map(|width| width as usize), to.map_or(cpu, |to| to.level));
        let (bindable, bindable_of) = (machine.parts(level), machine.part_of(level));
        let by = self.dealt_by(to, cpu);
        let target = |parts: &[Vec<usize>]| {
            let processors = parts.concat();
            let mut bindable: Vec<usize> = processors.iter().map(|processor| bindable_of[processor]).collect();
            bindable.dedup();
            Target { cpus: machine.retaining(|it| processors.contains(&it)).parts(cpu), bindable, ranks: 0 }
        };
        let mut targets: Vec<Target> = machine.parts(by.level).chunks(by.count as usize).map(target).collect();
        let dealt = self.deal(&mut targets, count);

        let processors = |&(target, place): &(usize, usize)| {
            let Target { cpus, bindable: inside, ranks } = &targets[target];
            match (to, width) {
                (_, Some(width)) if level <= cpu => consecutive(cpus, place * width, width),
                (_, Some(width)) => bindable[bindable_of[&cpus[place * width % cpus.len()][0]]].clone(),
                (Some(to), None) => {
                    let count = to.count as usize;
                    consecutive(&bindable, inside[place * count % inside.len()], count)
                }
                (None, None) if *ranks <= cpus.len() && count <= machine.quota as usize => share(cpus, place, *ranks),
                (None, None) => Vec::new(),
            }
        };
        let mut bound: Vec<_> = dealt.iter().map(|dealt| (dealt.0, processors(dealt))).collect();
        // Where only a large part is named, neighbouring ranks share one.
        let fills = self.parts.is_none() && to.is_some_and(|to| to.level > Level::Core && to.count == 1);
        match self.ranking.map_or(if fills { Numbering::Fill } else { Numbering::AsDealt }, |ranking| ranking.1) {
            Numbering::AsDealt => {}
            Numbering::Fill => bound.sort_by_key(|rank| rank.0),
            Numbering::Across(level) => {
                let part_of = machine.part_of(level);
                bound = in_turns(bound, |rank| rank.1.first().map_or(0, |first| part_of[first]), |_| 1);
            }
        }
        bound.into_iter().map(|rank| rank.1).collect()
    }

    fn dealt_by(self, to: Option<Parts>, cpu: Level) -> Parts {
        // Ranks that get several CPUs each go from CPU to CPU in longer strides.
        let are_wide = to.is_none() || self.cpus_per_rank.is_some();
        match self.parts {
            Some(parts) if are_wide && parts.level <= cpu && parts.count == 1 && self.per_part.is_none() => None,
            Some(parts) => Some(parts),
            None => to.filter(|_| !are_wide),
        }
        .unwrap_or(Parts::one(Level::Host))
    }

    /// The target of each rank, and its place among the ranks there. One that is full is passed over until all are.
    fn deal(self, targets: &mut [Target], count: usize) -> Vec<(usize, usize)> {
        let room = |target: &Target| (target.cpus.len() / self.cpus_per_rank.unwrap_or(1) as usize).max(1);
        let room = |target| self.per_part.map_or_else(|| room(target), |ranks| count.min(ranks as usize));
        let places = targets.iter().enumerate().flat_map(|(index, target)| std::iter::repeat_n(index, room(target)));
        let round = in_turns(places.collect(), |&index| index, |_| self.per_part.unwrap_or(1) as usize);
        let take = |&index: &usize| {
            targets[index].ranks += 1;
            (index, targets[index].ranks - 1)
        };
        round.iter().cycle().take(count).map(take).collect()
    }
}

/// The processors of `count` of the `parts` from `first` on, going round.
fn consecutive(parts: &[Vec<usize>], first: usize, count: usize) -> Vec<usize> {
    (0..count.min(parts.len())).flat_map(|offset| parts[(first + offset) % parts.len()].iter().copied()).collect()
}

/// Orders `items` so that their groups take turns, in the order of their first items, each with so many `at_a_time`.
pub fn in_turns<T>(items: Vec<T>, group: impl Fn(&T) -> usize, at_a_time: impl Fn(usize) -> usize) -> Vec<T> {
    let mut groups = HashMap::<usize, (usize, usize)>::new();
    let with_turn = |(index, item): (usize, T)| {
        let group = group(&item);
        let (first, seen) = groups.entry(group).or_insert((index, 0));
        *seen += 1;
        (((*seen - 1) / at_a_time(group), *first), item)
    };
    let mut items: Vec<_> = items.into_iter().enumerate().map(with_turn).collect();
    items.sort_by_key(|item| item.0);
    items.into_iter().map(|item| item.1).collect()
}
