//! What the supervisor does for single ranks: it keeps their published names, and sees their spawned jobs born.
//!
//! Until a spawned job says that all its ranks have joined, their failures are an error for the rank that spawned it,
//! and end nothing else.

use crate::placement::plan::Plan;
use crate::polling::{Ready, Watch};
use crate::supervision::course::LAST_WORDS;
use crate::supervision::outsider::Outsider;
use crate::supervision::spawning::Parent;
use crate::supervision::supervisor::Supervisor;
use crate::supervision::verdict::Verdict;
use crate::tree::frame::{News, Order};
use crate::tree::node::Node;
use anyhow::{Context, Result};
use rankwire_bootstrap::errand::{Errand, Outcome, Spawn};
use rankwire_bootstrap::wire::Message;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

/// Who waits for an outcome.
#[derive(Clone, Copy)]
enum Asker {
    Rank { rank: u32, ticket: u64 },
    Outsider,
}

#[derive(Default)]
pub struct Errands {
    outsider: Option<Outsider>,
    /// Each service's publisher and port.
    names: BTreeMap<String, (u32, String)>,
    /// Jobs that wait for the agents of their hosts.
    planned: Vec<(Asker, Plan)>,
    /// The hosts on which an agent has been started for one of those.
    called: BTreeSet<u32>,
    /// The jobs that have been started, and are not yet born.
    births: BTreeMap<u32, Asker>,
}

impl Errands {
    pub fn new(outsider: Option<Outsider>) -> Self {
        Self { outsider, ..Self::default() }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.outsider.iter().for_each(|outsider| outsider.watch(watch));
    }

    /// Whether a job may yet start, though no rank runs.
    pub fn may_add_job(&self) -> bool {
        !self.planned.is_empty() || self.outsider.as_ref().is_some_and(|outsider| !outsider.has_asked)
    }

    pub fn forget_names_of(&mut self, rank: u32) {
        self.names.retain(|_, (publisher, _)| *publisher != rank);
    }
}

/// Where the trace of a spawned job goes: `run.trace` becomes `run.2.trace`.
fn trace_path(first: &Path, job: u32) -> PathBuf {
    first.with_extension(job.to_string()).with_added_extension(first.extension().unwrap_or_default())
}

impl Supervisor<'_> {
    fn tell_outcome(&mut self, asker: Asker, outcome: Outcome) {
        match asker {
            Asker::Rank { rank, ticket } => {
                self.orders.push(Order::Tell { rank, frame: Message::Outcome(ticket, outcome).encode().into() });
            }
            Asker::Outsider => self.errands.outsider.iter_mut().for_each(|it| it.answer(outcome.clone())),
        }
    }

    pub fn run_errand(&mut self, rank: u32, ticket: u64, errand: Errand) {
        let (asker, names) = (Asker::Rank { rank, ticket }, &mut self.errands.names);
        let Some((plan, own)) = self.course.roster.find(rank) else { return };
        let outcome = match errand {
            Errand::Spawn(spawn) => {
                let variables = plan.programs[plan.application(own)].1.variables.clone();
                return self.plan_job(asker, &spawn, Parent { host: Some(plan.hosts[own as usize]), variables });
            }
            Errand::Born(port) => {
                self.errands
                    .births
                    .remove(&plan.number)
                    .into_iter()
                    .for_each(|it| self.tell_outcome(it, Ok(port.clone())));
                Ok(String::new())
            }
            Errand::Publish(service, port) => match names.entry(service) {
                Entry::Occupied(taken) => Err(format!("{} has published it", self.course.roster.name(taken.get().0))),
                Entry::Vacant(place) => Ok(place.insert((rank, port)).1.clone()),
            },
            Errand::Unpublish(service) => {
                names.retain(|name, (publisher, _)| *name != service || *publisher != rank);
                Ok(String::new())
            }
            Errand::Lookup(service) => names.get(&service).map(|it| it.1.clone()).ok_or_else(String::new),
        };
        self.tell_outcome(asker, outcome);
    }

    /// The host of each rank that runs.
    fn occupied(&self) -> impl Iterator<Item = u32> {
        self.course.living().filter_map(|rank| self.course.roster.host(rank))
    }

    fn plan_job(&mut self, asker: Asker, spawn: &Spawn, parent: Parent) {
        let promised = self.errands.planned.iter().flat_map(|(_, plan)| plan.hosts.iter().copied());
        let outsider = self.errands.outsider.as_ref().and(self.estate.hosts.local);
        let occupied: Vec<u32> = self.occupied().chain(promised).chain(outsider).collect();
        match self.estate.plan(spawn, parent, &self.plan, &occupied) {
            Ok(plan) => self.errands.planned.push((asker, plan)),
            Err(error) => self.tell_outcome(asker, Err(format!("{error:#}"))),
        }
    }

    /// Hears the outsider, and takes the planned jobs as far as they can go.
    pub fn serve_errands(&mut self, ready: &Ready, node: &mut Node, now: Instant) {
        if let Some(spawn) = self.errands.outsider.as_mut().and_then(|outsider| outsider.serve(ready)) {
            self.plan_job(Asker::Outsider, &spawn, Parent { host: None, variables: Vec::new() });
        }
        if self.errands.outsider.take_if(|outsider| outsider.has_gone()).is_some() && self.course.is_running() {
            let message = "the process that spawned this job has ended without calling MPI_Finalize".to_owned();
            self.course.fail(Verdict::new(1, message), LAST_WORDS, now);
        }
        for (asker, plan) in std::mem::take(&mut self.errands.planned) {
            // A job that is failing starts nothing, and its ranks are about to be killed.
            if !self.course.is_running() {
                continue;
            }
            let missing: BTreeSet<u32> = plan.hosts.iter().copied().filter(|&it| !self.estate.is_ready(it)).collect();
            let uncalled: Vec<u32> = missing.difference(&self.errands.called).copied().collect();
            let outcome = if missing.is_empty() {
                self.start_job(asker, plan)
            } else {
                self.estate.reach(&uncalled, node).map(|()| {
                    self.errands.called.extend(uncalled);
                    self.errands.planned.push((asker, plan));
                })
            };
            outcome.unwrap_or_else(|error| self.tell_outcome(asker, Err(format!("{error:#}"))));
        }
    }

    fn start_job(&mut self, asker: Asker, mut plan: Plan) -> Result<()> {
        (plan.number, plan.first) = (self.course.roster.jobs(), self.course.roster.size());
        // Higher numbers stand for the processes of other launchers.
        i32::try_from(plan.first + plan.size()).ok().context("too many ranks have been spawned")?;
        let outsider = self.errands.outsider.as_ref().and(self.estate.hosts.local);
        plan.crowded = self.estate.is_crowded(self.occupied().chain(outsider).chain(plan.hosts.iter().copied()));
        self.output.add(&plan)?;
        if let Some(first) = &self.estate.options.trace {
            self.traces
                .insert(plan.number, rankwire_trace::Writer::create(trace_path(first, plan.number), plan.size())?);
        }
        self.monitor.grow(plan.size());
        self.errands.births.insert(plan.number, asker);
        self.course.add(Rc::new(plan.clone()));
        self.orders.push(Order::Start(Box::new(plan)));
        Ok(())
    }

    /// Fails the planned jobs that need one of these hosts.
    pub fn fail_spawns_on(&mut self, hosts: &[u32], cause: &str) {
        self.errands.called.retain(|host| !hosts.contains(host));
        self.estate.reached.retain(|host| !hosts.contains(host));
        let needs_one = |(_, plan): &mut (Asker, Plan)| plan.hosts.iter().any(|host| hosts.contains(host));
        for (asker, _) in self.errands.planned.extract_if(.., needs_one).collect::<Vec<_>>() {
            self.tell_outcome(asker, Err(cause.to_owned()));
        }
    }

    /// Fails a job that is not yet born, if `news` is the end of its `rank`.
    pub fn watch_birth(&mut self, plan: &Plan, rank: u32, news: &News, now: Instant) {
        let what = match news {
            _ if !self.errands.births.contains_key(&plan.number) => return,
            News::Ended(ending) => format!(" {ending} before MPI_Init had returned"),
            News::Disconnected => " ended in MPI_Init".to_owned(),
            News::Aborted { message, .. } => format!(": {message}"),
            _ => return,
        };
        self.fail_birth(plan.number, plan.name(rank) + &what, now);
    }

    /// Gives up a job if it is not yet born, and says whether that is so.
    pub fn fail_birth(&mut self, job: u32, cause: String, now: Instant) -> bool {
        let Some((asker, plan)) = self.errands.births.remove(&job).zip(self.course.roster.job(job).cloned()) else {
            return false;
        };
        self.course.dismiss(&plan, now);
        plan.numbers().for_each(|rank| self.monitor.dismiss(rank));
        // The trace of a job that never ran has nothing to lose.
        self.traces.remove(&job).map(rankwire_trace::Writer::finish);
        self.tell_outcome(asker, Err(cause));
        true
    }
}
