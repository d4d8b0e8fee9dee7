//! The ranks of one host: starting them, carrying out orders for them, and reporting what they do.

use crate::placement::plan::{Plan, Variable};
use crate::placement::{gpus, overview};
use crate::polling::{Ready, Watch};
use crate::processes::descendants;
use crate::stdio::pipes::Pipes;
use crate::supervision::verdict::{Ending, Verdict};
use crate::tree::child;
use crate::tree::control::Control;
use crate::tree::frame::{Order, RankEvent, Report};
use crate::tree::other_mpi::{self, Detector};
use crate::tree::prefix;
use crate::tree::rank_variables::{self, Place};
use anyhow::{Context, Result};
use rankwire_bootstrap::wire::{Description, Parents};
use rankwire_hardware::Machine;
use rustix::process::{self, Pid, Signal};
use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// How long ranks are started for at a stretch. Between stretches, beats and failures are attended to.
const START_SLICE: Duration = Duration::from_millis(100);

/// Which host this is.
pub struct HostIdentity {
    pub host: u32,
    pub machine: Machine,
    pub secret: [u8; 32],
    /// Ranks here inherit the folder, the environment and the input of `mpiexec`.
    pub beside_mpiexec: bool,
}

/// One job's ranks on this host.
struct LocalJob {
    plan: Rc<Plan>,
    control: Control,
    other_mpi: Detector,
    count: usize,
    unstarted: VecDeque<u32>,
    /// Of each rank here.
    processors: Vec<Vec<usize>>,
    /// The GPUs of each rank here, if the job deals them.
    gpus: Vec<String>,
}

pub struct Host {
    identity: HostIdentity,
    /// By the number of their job.
    jobs: BTreeMap<u32, LocalJob>,
    /// The last job that was given ranks here.
    latest: u32,
    pipes: Pipes,
    /// The process that was started for each rank, until it ends.
    running: BTreeMap<u32, Pid>,
    /// The library that gives ranks ours in place of another MPI's.
    loader: Result<Option<PathBuf>>,
}

/// The address at which `sshd` was reached.
fn address_hint() -> Option<IpAddr> {
    let address: IpAddr = std::env::var("SSH_CONNECTION").ok()?.split(' ').nth(2)?.parse().ok()?;
    Some(address.to_canonical()).filter(|address| !address.is_loopback())
}

fn describe(identity: &HostIdentity, plan: &Plan) -> Description {
    let (mut numbers, mut count) = (vec![None; plan.host_names.len()], 0..);
    let renumber = |&host: &u32| *numbers[host as usize].get_or_insert_with(|| count.next().unwrap_or_default());
    Description {
        id: plan.id,
        secret: identity.secret,
        size: plan.size(),
        cores: plan.policy.usable(&identity.machine).quota,
        transport: plan.transport.clone(),
        hosts: plan.hosts.iter().map(renumber).collect(),
        host_name: plan.host_names[identity.host as usize].clone(),
        crowded: plan.crowded,
        application: 0,
        // The user's own login may have come in on a network that the other hosts do not have.
        address_hint: address_hint().filter(|_| !identity.beside_mpiexec),
        family: plan.family,
        first: plan.first,
        universe: plan.universe,
        parents: match plan.parent_host {
            None => Parents::None,
            Some(host) if plan.hosts.first() == Some(&host) => Parents::Near,
            Some(_) => Parents::Far,
        },
    }
}

fn deal_gpus(plan: &Plan, processors: &[Vec<usize>]) -> Result<Vec<String>> {
    let Some(per_rank) = plan.gpus_per_rank else { return Ok(Vec::new()) };
    // A scheduler sets the variable for each host, so this host's own value outranks the one beside mpiexec.
    let given = |variables: &[Variable]| variables.iter().rfind(|it| it.0 == gpus::VISIBLE).map(|it| it.1.clone());
    let visible =
        given(&plan.variables).or_else(|| std::env::var_os(gpus::VISIBLE)).or_else(|| given(&plan.origin.environment));
    gpus::find(visible.as_deref().map(|text| text.to_string_lossy()).as_deref())
        .and_then(|found| gpus::deal(&found, per_rank as usize, processors))
        .with_context(|| format!("cannot honour --gpus-per-rank {per_rank}"))
}

impl Host {
    pub fn new(identity: HostIdentity) -> Self {
        let loader = prefix::loader();
        Self { identity, jobs: BTreeMap::new(), latest: 0, pipes: Pipes::default(), running: BTreeMap::new(), loader }
    }

    /// Takes on the ranks that `plan` has for this host.
    pub fn add(&mut self, plan: Rc<Plan>) -> Result<()> {
        self.latest = plan.number;
        let ranks: Vec<u32> =
            (0..plan.size()).filter(|&rank| plan.hosts[rank as usize] == self.identity.host).collect();
        let count = ranks.len();
        child::raise_descriptor_limit((self.running.len() + count) as u32, "ranks", plan.size())?;
        let processors = plan.processors(self.identity.host, &self.identity.machine, &ranks)?;
        let gpus = deal_gpus(&plan, &processors)?;
        let applications = ranks.iter().map(|&rank| (plan.first + rank, plan.application(rank) as u32));
        let control = Control::listen(describe(&self.identity, &plan), plan.number, self.identity.host, applications)?;
        let (other_mpi, unstarted) = (Detector::new(plan.size()), ranks.into());
        self.jobs.insert(plan.number, LocalJob { plan, control, other_mpi, count, unstarted, processors, gpus });
        Ok(())
    }

    pub fn identity(&self) -> &HostIdentity {
        &self.identity
    }

    /// What to report once no process is left.
    pub fn quiet(&self) -> Report {
        Report::Quiet { host: self.identity.host, job: self.latest }
    }

    fn all_started(&self) -> bool {
        self.jobs.values().all(|local| local.unstarted.is_empty())
    }

    pub fn all_ended(&self) -> bool {
        self.all_started() && self.running.is_empty()
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>, listening: bool) {
        watch.until((!self.all_started()).then(Instant::now));
        self.jobs.values().for_each(|local| local.control.watch(watch, listening));
        self.jobs.values().for_each(|local| local.other_mpi.watch(watch));
        self.pipes.watch(watch, listening);
    }

    pub fn serve(&mut self, ready: &Ready, reports: &mut Vec<Report>) {
        self.pipes.serve(ready, reports);
        let (start, mut jobs) = (Instant::now(), std::mem::take(&mut self.jobs));
        for (&job, local) in &mut jobs {
            if let Err(error) = local.control.serve(ready, &self.running, reports) {
                reports.push(Report::CannotStart { job, verdict: error.into() });
            }
            local.other_mpi.serve(ready, &self.running, reports);
            while let Some(rank) = local.unstarted.pop_front_if(|_| start.elapsed() < START_SLICE) {
                if let Err(verdict) = self.start(local, rank, reports) {
                    local.unstarted.clear();
                    reports.push(Report::CannotStart { job, verdict });
                }
            }
        }
        jobs.retain(|&job, local| job == 0 || !local.unstarted.is_empty() || !local.control.is_unused(&self.running));
        self.jobs = jobs;
    }

    fn start(&mut self, local: &LocalJob, rank: u32, reports: &mut Vec<Report>) -> Result<(), Verdict> {
        let (plan, identity, local_rank) = (&*local.plan, &self.identity, local.count - local.unstarted.len() - 1);
        let failure = |error: std::io::Error| {
            let program = plan.programs[plan.application(rank)].1.command[0].display();
            let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            Verdict::new(status, format!("cannot start '{program}' as {}: {error}", plan.name(rank)))
        };
        let mut command = child::rank_command(plan, rank, identity.beside_mpiexec).map_err(failure)?;
        match &self.loader {
            Ok(Some(loader)) => prefix::substitute_libraries(&mut command, loader),
            // Only a note, since programs that were built with Rankwire run without it.
            Err(error) if plan.first + rank == 0 => reports.push(Report::Note(error.to_string())),
            _ => {}
        }
        local.other_mpi.set_variables(&mut command);
        if rank == 0 && plan.size() > 1 {
            reports.extend(plan.programs.iter().find_map(|it| other_mpi::warn_of_empty_environment(&it.1.command)));
        }
        command.envs(local.control.invitation(rank).variables());
        let in_job = Place { rank: rank as usize, size: plan.hosts.len() };
        rank_variables::set(&mut command, in_job, Place { rank: local_rank, size: local.count });
        let gpus = local.gpus.get(local_rank);
        command.envs(gpus.map(|gpus| (gpus::VISIBLE, gpus)));

        // Beside mpiexec a sole reader has our input itself: nothing is copied, and a terminal stays a terminal.
        let inherits = identity.beside_mpiexec && plan.sole_reader() == Some(rank);
        command.stdin(match (plan.reads_input(rank), inherits) {
            (false, _) => Stdio::null(),
            (true, true) => Stdio::inherit(),
            (true, false) => self.pipes.add_input(rank, reports).map_err(failure)?.into(),
        });
        if !(inherits && plan.debugging.is_some_and(|debugging| debugging.interactive)) {
            let (stdout, stderr) = self.pipes.add_output(plan.first + rank, plan.two_pipes).map_err(failure)?;
            command.stdout(stdout).stderr(stderr);
        }

        let processors = &local.processors[local_rank];
        if plan.report_bindings {
            let how = overview::binding(processors);
            let gpus = gpus.map_or(String::new(), |gpus| format!(", and has the GPUs {gpus}"));
            reports.push(Report::Note(format!("rank {rank} on {} {how}{gpus}", plan.host_name(rank))));
        }
        self.running.insert(plan.first + rank, child::start_rank(command, processors).map_err(failure)?);
        Ok(())
    }

    fn controls(&mut self) -> impl Iterator<Item = &mut Control> {
        self.jobs.values_mut().map(|local| &mut local.control)
    }

    pub fn obey(&mut self, order: Order, reports: &mut Vec<Report>) {
        match order {
            Order::TellAll(frame) => self.controls().for_each(|control| control.tell(None, &frame)),
            Order::Published { job, answer } => {
                if let Some(local) = self.jobs.get_mut(&job) {
                    local.control.tell_published(answer);
                }
            }
            Order::Finalize(job) => self.jobs.get_mut(&job).into_iter().for_each(|it| it.control.finalize()),
            Order::Tell { rank, frame } | Order::Page { rank, frame, .. } => {
                self.controls().for_each(|control| control.tell(Some(rank), &frame))
            }
            Order::Cancel(job) => {
                if let Some(local) = self.jobs.get_mut(&job) {
                    local.unstarted.clear();
                    for (&rank, &child) in self.running.range(local.plan.numbers()) {
                        for pid in local.control.member(rank).into_iter().chain([child]) {
                            let _ = process::kill_process(pid, Signal::KILL);
                        }
                    }
                }
            }
            Order::Resume { rank, stream } => self.pipes.resume(rank, stream),
            Order::Close(stream) => self.pipes.close(stream),
            Order::Input { rank, bytes } => self.pipes.give_input(rank, &bytes, reports),
            Order::ListDying => {
                self.jobs.values_mut().for_each(|local| local.unstarted.clear());
                let members = self.jobs.values().flat_map(|local| local.control.members());
                let dying = members.filter(|&(_, pid)| descendants::is_dying(pid));
                reports.push(Report::Dying { host: self.identity.host, ranks: dying.map(|(rank, _)| rank).collect() });
            }
            Order::SignalRanks(signal) => {
                for (&rank, &child) in &self.running {
                    let pid = self.jobs.values().find_map(|local| local.control.member(rank)).unwrap_or(child);
                    Signal::from_named_raw(signal).map(|signal| process::kill_process(pid, signal));
                }
            }
            Order::Beat | Order::Assign(_) | Order::Start(_) | Order::SignalAll(_) | Order::End => {}
        }
    }

    pub fn child_ended(&mut self, pid: Pid, ending: Ending, reports: &mut Vec<Report>) {
        if let Some(rank) = self.running.iter().find_map(|(&rank, &child)| (child == pid).then_some(rank)) {
            self.running.remove(&rank);
            self.controls().for_each(|control| control.drain(Some(rank), reports));
            reports.push(Report::Rank(rank, RankEvent::Ended(ending)));
        }
    }

    /// Reports what the ranks, now dead, had still to say.
    pub fn end(mut self, reports: &mut Vec<Report>) {
        self.controls().for_each(|control| control.drain(None, reports));
        self.pipes.drain(reports);
    }
}
