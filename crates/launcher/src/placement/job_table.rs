//! All jobs of one launcher: the user's, and those that were spawned. Their ranks are numbered in a row.

use crate::placement::plan::Plan;
use rankwire_diagnose::Ranks;
use std::rc::Rc;

/// A legend names at most this many jobs.
const SHOWN_JOBS: usize = 16;

/// In order of number. A host that was reached late lacks the first ones.
#[derive(Default)]
pub struct JobTable(Vec<Rc<Plan>>);

impl JobTable {
    pub fn add(&mut self, plan: Rc<Plan>) {
        self.0.push(plan);
    }

    /// The number of the next job.
    pub fn jobs(&self) -> u32 {
        self.0.last().map_or(0, |plan| plan.number + 1)
    }

    /// The number of the next job's first rank.
    pub fn size(&self) -> u32 {
        self.0.last().map_or(0, |plan| plan.numbers().end)
    }

    pub fn job(&self, number: u32) -> Option<&Rc<Plan>> {
        self.0.get(self.0.binary_search_by_key(&number, |plan| plan.number).ok()?)
    }

    /// The job of the rank with this number, and its rank in that job.
    pub fn find(&self, number: u32) -> Option<(&Rc<Plan>, u32)> {
        let plan = self.0.get(self.0.partition_point(|plan| plan.numbers().end <= number))?;
        Some((plan, number.checked_sub(plan.first)?))
    }

    pub fn host(&self, number: u32) -> Option<u32> {
        self.find(number).map(|(plan, rank)| plan.hosts[rank as usize])
    }

    /// The host of each rank.
    pub fn hosts(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|plan| plan.hosts.iter().copied())
    }

    /// How messages call the rank with this number.
    pub fn name(&self, number: u32) -> String {
        self.find(number).map_or_else(|| format!("rank {number}"), |(plan, rank)| plan.name(rank))
    }

    /// A line for each spawned job that has one of these numbers, which rise.
    pub fn legend(&self, numbers: impl Iterator<Item = u32>) -> String {
        let mut jobs: Vec<_> = numbers.filter_map(|number| self.find(number)).map(|(plan, _)| plan).collect();
        jobs.dedup_by_key(|plan| plan.number);
        let line = |plan: &&Rc<Plan>| {
            let (here, own): (Ranks, Ranks) = (plan.numbers().collect(), (0..plan.size()).collect());
            let program = plan.programs[0].1.command[0].display();
            format!("\n  {here}: {own} of spawned job {} ({program})", plan.number)
        };
        jobs.iter().filter(|plan| plan.is_spawned()).take(SHOWN_JOBS).map(line).collect()
    }
}
