//! What the supervisor does for single ranks: it keeps their published names, and starts the jobs that they spawn.
//!
//! Until a spawned job says that all its ranks have joined, their failures are an error for the rank that spawned it,
//! and end nothing else.

use crate::placement::plan::Plan;
use crate::polling::Ready;
use crate::supervision::lifecycle::ABORT_GRACE;
use crate::supervision::spawning::Parent;
use crate::supervision::supervisor::Supervisor;
use crate::supervision::verdict::Verdict;
use crate::tree::frame::{Order, RankEvent};
use crate::tree::node::Node;
use anyhow::{Context, Result};
use rankwire_bootstrap::request::{LauncherRequest, Outcome, Spawn};
use rankwire_bootstrap::wire::Message;
use rankwire_replay::Process;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Instant;

/// Who waits for an outcome.
#[derive(Clone, Copy)]
enum Asker {
    Rank { rank: u32, ticket: u64 },
    ExternalParent,
}

#[derive(Default)]
pub struct RankRequests {
    /// Each service's publisher and port.
    names: BTreeMap<String, (u32, String)>,
    /// Jobs that wait for the agents of their hosts.
    planned: Vec<(Asker, Plan)>,
    /// The hosts on which an agent has been started for one of those.
    called: BTreeSet<u32>,
    /// The jobs that have been started, and whose ranks have not all joined.
    starting: BTreeMap<u32, Asker>,
}

impl Supervisor<'_> {
    /// Whether a job may yet start, though no rank runs.
    pub fn may_add_job(&self) -> bool {
        !self.requests.planned.is_empty() || self.external_parent.as_ref().is_some_and(|parent| !parent.has_asked)
    }

    pub fn forget_names_of(&mut self, rank: u32) {
        self.requests.names.retain(|_, (publisher, _)| *publisher != rank);
    }

    fn tell_outcome(&mut self, asker: Asker, outcome: Outcome) {
        match asker {
            Asker::Rank { rank, ticket } => {
                self.orders.push(Order::Tell { rank, frame: Message::Outcome(ticket, outcome).encode().into() });
            }
            Asker::ExternalParent => self.external_parent.iter_mut().for_each(|it| it.answer(outcome.clone())),
        }
    }

    pub fn run_request(&mut self, rank: u32, ticket: u64, request: LauncherRequest) {
        let (asker, names) = (Asker::Rank { rank, ticket }, &mut self.requests.names);
        let Some((plan, own)) = self.lifecycle.job_table.find(rank) else { return };
        let outcome = match request {
            LauncherRequest::Spawn(spawn) => {
                let variables = plan.programs[plan.application(own)].1.variables.clone();
                return self.plan_job(asker, &spawn, Parent { host: Some(plan.hosts[own as usize]), variables });
            }
            LauncherRequest::Started(port) => {
                if let Some(spawner) = self.requests.starting.remove(&plan.number) {
                    self.tell_outcome(spawner, Ok(port));
                }
                Ok(String::new())
            }
            LauncherRequest::Publish(service, port) => match names.entry(service) {
                Entry::Occupied(taken) => {
                    Err(format!("{} has published it", self.lifecycle.job_table.name(taken.get().0)))
                }
                Entry::Vacant(place) => Ok(place.insert((rank, port)).1.clone()),
            },
            LauncherRequest::Unpublish(service) => {
                names.retain(|name, (publisher, _)| *name != service || *publisher != rank);
                Ok(String::new())
            }
            LauncherRequest::Guidance(offset) => {
                Ok(self.choices.guidance(Process { rank, program: self.lifecycle.programs(rank) }, offset as usize))
            }
            LauncherRequest::Lookup(service) => names.get(&service).map(|it| it.1.clone()).ok_or_else(String::new),
        };
        self.tell_outcome(asker, outcome);
    }

    /// The host of each rank that runs, and that of the external parent.
    fn occupied(&self) -> impl Iterator<Item = u32> {
        let external_parent = self.external_parent.as_ref().and(self.cluster.hosts.local);
        self.lifecycle.living().filter_map(|rank| self.lifecycle.job_table.host(rank)).chain(external_parent)
    }

    fn plan_job(&mut self, asker: Asker, spawn: &Spawn, parent: Parent) {
        let promised = self.requests.planned.iter().flat_map(|(_, plan)| plan.hosts.iter().copied());
        let occupied: Vec<u32> = self.occupied().chain(promised).collect();
        match self.cluster.plan(spawn, parent, &self.plan, &occupied) {
            Ok(plan) => self.requests.planned.push((asker, plan)),
            Err(error) => self.tell_outcome(asker, Err(format!("{error:#}"))),
        }
    }

    /// Hears the external parent, and takes the planned jobs as far as they can go.
    pub fn serve_requests(&mut self, ready: &Ready, node: &mut Node, now: Instant) {
        if let Some(spawn) = self.external_parent.as_mut().and_then(|parent| parent.serve(ready)) {
            self.plan_job(Asker::ExternalParent, &spawn, Parent { host: None, variables: Vec::new() });
        }
        if self.external_parent.take_if(|parent| parent.has_gone()).is_some() && self.lifecycle.is_running() {
            let message = "the process that spawned this job has ended without calling MPI_Finalize".to_owned();
            self.lifecycle.fail(Verdict::new(1, message), ABORT_GRACE, now);
        }
        for (asker, plan) in std::mem::take(&mut self.requests.planned) {
            // A job that is failing starts nothing, and its ranks are about to be killed.
            if !self.lifecycle.is_running() {
                continue;
            }
            let missing: BTreeSet<u32> = plan.hosts.iter().copied().filter(|&it| !self.cluster.is_ready(it)).collect();
            let uncalled: Vec<u32> = missing.difference(&self.requests.called).copied().collect();
            let outcome = if missing.is_empty() {
                self.start_job(asker, plan)
            } else {
                self.cluster.reach(&uncalled, node).map(|()| {
                    self.requests.called.extend(uncalled);
                    self.requests.planned.push((asker, plan));
                })
            };
            outcome.unwrap_or_else(|error| self.tell_outcome(asker, Err(format!("{error:#}"))));
        }
    }

    fn start_job(&mut self, asker: Asker, mut plan: Plan) -> Result<()> {
        (plan.number, plan.first) = (self.lifecycle.job_table.jobs(), self.lifecycle.job_table.size());
        // Higher numbers stand for the processes of other launchers.
        i32::try_from(plan.first + plan.size()).ok().context("too many ranks have been spawned")?;
        plan.crowded = self.cluster.is_crowded(self.occupied().chain(plan.hosts.iter().copied()));
        self.output.add(&plan)?;
        self.traces.begin(&plan, 1)?;
        self.monitor.grow(plan.size());
        self.requests.starting.insert(plan.number, asker);
        self.lifecycle.add(Rc::new(plan.clone()));
        self.orders.push(Order::Start(Box::new(plan)));
        Ok(())
    }

    /// Fails the planned jobs that need one of these hosts.
    pub fn fail_spawns_on(&mut self, hosts: &[u32], cause: &str) {
        self.requests.called.retain(|host| !hosts.contains(host));
        self.cluster.reached.retain(|host| !hosts.contains(host));
        let needs_one = |(_, plan): &mut (Asker, Plan)| plan.hosts.iter().any(|host| hosts.contains(host));
        for (asker, _) in self.requests.planned.extract_if(.., needs_one).collect::<Vec<_>>() {
            self.tell_outcome(asker, Err(cause.to_owned()));
        }
    }

    /// Fails a job that is still starting, if `event` is the end of its `rank`.
    pub fn watch_start(&mut self, plan: &Plan, rank: u32, event: &RankEvent, now: Instant) {
        let what = match event {
            _ if !self.requests.starting.contains_key(&plan.number) => return,
            RankEvent::Ended(ending) => format!(" {ending} before MPI_Init had returned"),
            RankEvent::Disconnected => " ended in MPI_Init".to_owned(),
            RankEvent::Aborted { message, .. } => format!(": {message}"),
            _ => return,
        };
        self.fail_start(plan.number, plan.name(rank) + &what, now);
    }

    /// Gives up a job if it is still starting, and says whether that is so.
    pub fn fail_start(&mut self, job: u32, cause: String, now: Instant) -> bool {
        let Some((asker, plan)) = self.requests.starting.remove(&job).zip(self.lifecycle.job_table.job(job).cloned())
        else {
            return false;
        };
        self.lifecycle.dismiss(&plan, now);
        plan.numbers().for_each(|rank| self.monitor.dismiss(rank));
        self.traces.finish(job, 1..u32::MAX);
        self.tell_outcome(asker, Err(cause));
        true
    }
}
