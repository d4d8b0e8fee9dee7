//! The ranks of one host: starting them, carrying out orders for them, and reporting what they do.

use crate::binding::{self, Binding};
use crate::control::Control;
use crate::frame::{News, Order, Report};
use crate::pipes::Pipes;
use crate::plan::Plan;
use crate::stream::{Ready, Watch};
use crate::topology::Machine;
use crate::verdict::{Ending, Verdict};
use crate::{descendants, spawn};
use anyhow::Result;
use rankwire_bootstrap::wire::Description;
use rustix::process::{self, Pid, Signal};
use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;
use std::net::IpAddr;
use std::process::Stdio;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// How long ranks are started for at a stretch. Between stretches, beats and failures are attended to.
const STRETCH: Duration = Duration::from_millis(100);

/// Which host this is.
pub struct Seat {
    pub host: u32,
    pub machine: Machine,
    pub secret: [u8; 32],
    /// Ranks here inherit the folder, the environment and the input of `mpiexec`.
    pub beside_mpiexec: bool,
}

pub struct Host {
    seat: Seat,
    plan: Rc<Plan>,
    control: Control,
    pipes: Pipes,
    /// How many ranks it has.
    count: usize,
    unstarted: VecDeque<u32>,
    /// The process that was started for each rank, until it ends.
    running: BTreeMap<u32, Pid>,
}

/// The address at which `sshd` was reached.
fn address_hint() -> Option<IpAddr> {
    let address: IpAddr = std::env::var("SSH_CONNECTION").ok()?.split(' ').nth(2)?.parse().ok()?;
    Some(address.to_canonical()).filter(|address| !address.is_loopback())
}

fn describe(seat: &Seat, plan: &Plan) -> Description {
    let (mut numbers, mut host_names) = (vec![None; plan.host_names.len()], Vec::new());
    let renumber = |&host: &u32| {
        *numbers[host as usize].get_or_insert_with(|| {
            host_names.push(plan.host_names[host as usize].clone());
            host_names.len() as u32 - 1
        })
    };
    Description {
        id: plan.id,
        secret: seat.secret,
        size: plan.size(),
        cores: seat.machine.quota,
        launcher_pid: std::process::id(),
        transport: plan.transport.clone(),
        hosts: plan.hosts.iter().map(renumber).collect(),
        host_names,
        crowded: plan.crowded,
        application: 0,
        // The user's own login may have come in on a network that the other hosts do not have.
        address_hint: address_hint().filter(|_| !seat.beside_mpiexec),
    }
}

impl Host {
    pub fn new(seat: Seat, plan: Rc<Plan>) -> Result<Self> {
        let unstarted: VecDeque<u32> =
            (0..plan.size()).filter(|&rank| plan.hosts[rank as usize] == seat.host).collect();
        let count = unstarted.len();
        spawn::raise_descriptor_limit(count as u32, "ranks", plan.size())?;
        let applications = unstarted.iter().map(|&rank| (rank, plan.application(rank) as u32));
        let control = Control::listen(describe(&seat, &plan), seat.host, applications)?;
        Ok(Self { seat, plan, control, pipes: Pipes::default(), count, unstarted, running: BTreeMap::new() })
    }

    pub fn number(&self) -> u32 {
        self.seat.host
    }

    pub fn all_ended(&self) -> bool {
        self.unstarted.is_empty() && self.running.is_empty()
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>, listening: bool) {
        watch.until((!self.unstarted.is_empty()).then(Instant::now));
        self.control.watch(watch, listening);
        self.pipes.watch(watch, listening);
    }

    pub fn serve(&mut self, ready: &Ready, reports: &mut Vec<Report>) {
        self.pipes.serve(ready, reports);
        if let Err(error) = self.control.serve(ready, &self.running, reports) {
            reports.push(Report::CannotStart(Verdict::new(2, format!("{error:#}"))));
        }
        let start = Instant::now();
        while let Some(rank) = self.unstarted.pop_front_if(|_| start.elapsed() < STRETCH) {
            if let Err(verdict) = self.start(rank, reports) {
                self.unstarted.clear();
                reports.push(Report::CannotStart(verdict));
            }
        }
    }

    fn start(&mut self, rank: u32, reports: &mut Vec<Report>) -> Result<(), Verdict> {
        let (plan, seat, local_rank) = (&*self.plan, &self.seat, self.count - self.unstarted.len() - 1);
        let failure = |error: std::io::Error| {
            let program = plan.programs[plan.application(rank)].1.command[0].display();
            let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            Verdict::new(status, format!("cannot start '{program}' as {}: {error}", plan.name(rank)))
        };
        let mut command = spawn::rank_command(plan, rank, seat.beside_mpiexec).map_err(failure)?;
        command.envs(self.control.invitation(rank).variables());
        command.env("RANKWIRE_LOCAL_RANK", local_rank.to_string()).env("RANKWIRE_LOCAL_SIZE", self.count.to_string());

        // Beside mpiexec the reader has our input itself: nothing is copied, and a terminal stays a terminal.
        let reads = rank == plan.reader();
        command.stdin(match (reads, seat.beside_mpiexec) {
            (false, _) => Stdio::null(),
            (true, true) => Stdio::inherit(),
            (true, false) => self.pipes.add_input(rank, reports).map_err(failure)?.into(),
        });
        if !(reads && seat.beside_mpiexec && plan.debugging.is_some_and(|debugging| debugging.interactive)) {
            let (stdout, stderr) = self.pipes.add_output(rank, plan.two_pipes).map_err(failure)?;
            command.stdout(stdout).stderr(stderr);
        }

        let leave_free = plan.overlapping.contains(&seat.host) && plan.binding == Binding::Share;
        let binding = if leave_free && plan.mapping.cores_per_rank.is_none() { Binding::None } else { plan.binding };
        let processors = binding.processors(plan.mapping, local_rank, self.count, &seat.machine);
        if plan.report_bindings {
            let list = binding::list(&processors);
            let how =
                if list.is_empty() { "is not bound".to_owned() } else { format!("is bound to processors {list}") };
            reports.push(Report::Note(format!("rank {rank} on {} {how}", plan.host_name(rank))));
        }
        self.running.insert(rank, spawn::start(command, &processors, Signal::KILL).map_err(failure)?);
        Ok(())
    }

    pub fn obey(&mut self, order: Order, reports: &mut Vec<Report>) {
        match order {
            Order::TellAll(frame) => self.control.tell(None, &frame),
            Order::Tell { rank, frame } => self.control.tell(Some(rank), &frame),
            Order::Resume { rank, outlet } => self.pipes.resume(rank, outlet),
            Order::Close(outlet) => self.pipes.close(outlet),
            Order::Input { rank, bytes } => self.pipes.give_input(rank, &bytes, reports),
            Order::Census => {
                self.unstarted.clear();
                let dying = self.control.members().filter(|&(_, pid)| descendants::is_dying(pid));
                reports.push(Report::Dying { host: self.seat.host, ranks: dying.map(|(rank, _)| rank).collect() });
            }
            Order::SignalRanks(signal) => {
                for (&rank, &child) in &self.running {
                    let pid = self.control.member(rank).unwrap_or(child);
                    Signal::from_named_raw(signal).map(|signal| process::kill_process(pid, signal));
                }
            }
            Order::Beat | Order::Appoint(_) | Order::Start(_) | Order::SignalAll(_) | Order::End => {}
        }
    }

    pub fn child_ended(&mut self, pid: Pid, ending: Ending, reports: &mut Vec<Report>) {
        if let Some(rank) = self.running.iter().find_map(|(&rank, &child)| (child == pid).then_some(rank)) {
            self.running.remove(&rank);
            self.control.drain(Some(rank), reports);
            reports.push(Report::Rank(rank, News::Ended(ending)));
        }
    }

    /// Reports what the ranks, now dead, had still to say.
    pub fn end(mut self, reports: &mut Vec<Report>) {
        self.control.drain(None, reports);
        self.pipes.drain(reports);
    }
}
