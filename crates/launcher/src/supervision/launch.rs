//! From a command line to a running job: find the hosts, start their agents, and plan the ranks.

use crate::command_line::options::Options;
use crate::placement::allocation::Allocation;
use crate::placement::binding::{Policy, threads};
use crate::placement::hosts::{Hosts, loads};
use crate::placement::overview;
use crate::placement::plan::{Origin, Plan};
use crate::polling::Watch;
use crate::processes::signals::{Notice, Signals};
use crate::stdio::files::{self, OutputFiles};
use crate::supervision::external_parent::ExternalParent;
use crate::supervision::spawning::Cluster;
use crate::supervision::supervisor::Supervisor;
use crate::supervision::tools::replay::{self, Choices};
use crate::supervision::verdict::Verdict;
use crate::tree::child;
use crate::tree::frame::{Order, Report};
use crate::tree::host::HostIdentity;
use crate::tree::node::Node;
use anyhow::{Context, Result, anyhow};
use rankwire_bootstrap::wire;
use rankwire_hardware::Machine;
use std::collections::HashSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// How long the agents of a job that never began have to leave. They would by themselves, once cut off.
const AGENT_EXIT: Duration = Duration::from_millis(500);
/// How often to look whether the output files are made. Too short for a user to notice.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Runs the job to its end, and returns its status.
pub fn run(options: &Options, signals: &Signals) -> Result<ExitCode> {
    replay::run(options, |choices| run_with(options, None, choices, signals))
}

/// Runs the one job that a process with no launcher of ours spawns, after a first job that has no ranks.
pub fn run_for_external_parent(signals: &Signals) -> Result<ExitCode> {
    run_with(&Options::default(), Some(ExternalParent::new()?), &mut Choices::default(), signals)
}

fn run_with(
    options: &Options,
    external_parent: Option<ExternalParent>,
    choices: &mut Choices,
    signals: &Signals,
) -> Result<ExitCode> {
    options.notes.iter().filter(|_| !options.is_quiet).for_each(|note| crate::complain(note));
    let (start, limit) = (Instant::now(), options.time_limit()?);
    let allocation = match Allocation::find(|name| std::env::var(name).ok()) {
        // A container may have the scheduler's variables, but not its files.
        Err(_) if options.names_hosts() => Allocation::default(),
        found => found.map_err(|error| anyhow!("{error:#}; correct or unset it, or name the hosts with --host"))?,
    };
    let hosts = Hosts::gather(options, &allocation, &wire::host_name())?;

    let mut machines = vec![Machine::default(); hosts.names.len()];
    let secret = wire::random()?;
    let identity = hosts.local.map(|host| {
        machines[host as usize] = match options.policy != Policy::default() || hosts.names.len() > 1 {
            true => Machine::here(rankwire_bootstrap::wire::kernel_identity()),
            false => Machine::cores_here(),
        };
        HostIdentity { host, machine: machines[host as usize].clone(), secret, beside_mpiexec: true }
    });
    // Hosts that get no rank even if all are small are left alone.
    let loads = loads(&hosts.place(options, &machines)?.hosts, machines.len());
    let is_wanted = |&host: &u32| loads[host as usize] > 0 && Some(host) != hosts.local;
    let remote: Vec<u32> = (0..loads.len() as u32).filter(is_wanted).collect();

    let mut cluster = Cluster { options, hosts, machines, allocation, secret, reached: HashSet::new() };
    let (mut node, deadline) = (Node::new(identity), limit.map(|limit| start + limit));
    if remote.is_empty() {
        let plan = Plan::new(options, &cluster.hosts, &cluster.machines, Origin::default())?;
        show(&cluster, &plan)?;
        if options.only_plans {
            return Ok(ExitCode::SUCCESS);
        }
        files::create(&options.streams.files, &plan)?;
        return Supervisor::new(cluster, plan, deadline, external_parent, choices)?.run(&mut node, signals);
    }
    let signals = &signals.catch_suspension_too().context("cannot catch signals")?;
    let origin = Origin::here(&cluster.route(&remote)?, options).context("cannot find the working folder")?;
    cluster.reach(&remote, &mut node)?;

    let prepare = || -> Result<Supervisor, Verdict> {
        while let Some(&host) = remote.iter().find(|&&host| !cluster.is_ready(host)) {
            in_time(deadline, &format!("host {} had not answered", cluster.hosts.names[host as usize]))?;
            for report in step(&mut node, signals, deadline)? {
                if let Report::Arrived { host, machine } = report {
                    cluster.arrived(host, machine);
                }
            }
        }
        let plan = Plan::new(options, &cluster.hosts, &cluster.machines, origin)?;
        show(&cluster, &plan)?;
        if options.only_plans {
            return Err(Verdict::default());
        }
        if !options.streams.files.is_empty() {
            create_files_aside(options.streams.files.clone(), plan.clone(), &mut node, signals, deadline)?;
        }
        Ok(Supervisor::new(cluster, plan, deadline, external_parent, choices)?)
    };
    let verdict = match prepare() {
        Ok(supervisor) => return supervisor.run(&mut node, signals),
        Err(verdict) => verdict,
    };
    verdict.messages.iter().for_each(|message| crate::complain(message));
    node.obey(Order::End);
    let dismissed = Instant::now() + AGENT_EXIT;
    while !node.is_over() && Instant::now() < dismissed {
        let _ = step(&mut node, signals, Some(dismissed));
    }
    Ok(verdict.status.into())
}

/// Prints what the user has asked to see of the plan, and what is wrong with it.
fn show(Cluster { options, hosts, machines, .. }: &Cluster, plan: &Plan) -> Result<()> {
    if options.shown.allocation {
        crate::complain(&overview::allocation(plan, &hosts.place(options, machines)?.slots));
    }
    if options.shown.rank_map {
        crate::complain(&overview::rank_map(plan));
    }
    if options.shown.map || options.only_plans {
        crate::complain(&overview::map(plan, machines)?);
    }
    let threads_of = |section| options.variable_of(section, "OMP_NUM_THREADS").and_then(|text| threads::count(&text));
    let counts: Vec<u32> = (0..plan.programs.len()).map(|section| threads_of(section).unwrap_or(1)).collect();
    if let Some(warning) = threads::warning(plan, machines, &counts).filter(|_| !options.is_quiet) {
        crate::complain(&warning);
    }
    Ok(())
}

/// `account` says what is going on.
fn in_time(deadline: Option<Instant>, account: &str) -> Result<(), Verdict> {
    if deadline.is_some_and(|time| Instant::now() >= time) { Err(Verdict::timed_out(account)) } else { Ok(()) }
}

/// Makes the output files on another thread, since the agents leave if beats stop. How many are needed is known only
/// once all have arrived.
fn create_files_aside(
    output: OutputFiles,
    plan: Plan,
    node: &mut Node,
    signals: &Signals,
    deadline: Option<Instant>,
) -> Result<(), Verdict> {
    let creator = std::thread::Builder::new().spawn(move || files::create(&output, &plan));
    let creator = creator.map_err(child::name_process_limit)?;
    while !creator.is_finished() {
        step(node, signals, Some(Instant::now() + POLL_INTERVAL))?;
        in_time(deadline, "the files for the output were still being made")?;
    }
    Ok(creator.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
}

/// Serves the agents once, and gives their reports. Fails if the user stops the job, or a host is lost.
fn step(node: &mut Node, signals: &Signals, deadline: Option<Instant>) -> Result<Vec<Report>, Verdict> {
    let mut watch = Watch::default();
    watch.input(signals);
    watch.until(deadline);
    node.watch(&mut watch, true);
    let ready = watch.wait()?;
    match ready.has(signals).then(|| signals.next()).transpose()? {
        Some(Notice::ChildEnded) => node.reap(),
        Some(Notice::Stop { signal, .. }) => return Err(Verdict::stopped_by(signal.as_raw())),
        _ => {}
    }
    node.serve(&ready, true);
    let unless_lost = |report| match report {
        Report::Lost { cause, .. } => Err(Verdict::new(1, cause)),
        report => Ok(report),
    };
    node.reports().into_iter().map(unless_lost).collect()
}
