//! Finds hosts for a job that a rank spawns, reaches those that have no agent yet, and plans its ranks.

use crate::command_line::options::Options;
use crate::placement::allocation::Allocation;
use crate::placement::binding::{Binding, Policy};
use crate::placement::hosts::{Hosts, MAX_RANKS, loads};
use crate::placement::plan::{Origin, Plan, Program, Variable};
use crate::tree::frame::Remote;
use crate::tree::node::Node;
use crate::tree::remote_shell::Route;
use anyhow::{Context, Result, ensure};
use rankwire_bootstrap::request::{Launch, Spawn};
use rankwire_hardware::Machine;
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// What spawned jobs can be run on.
pub struct Cluster<'a> {
    pub options: &'a Options,
    pub hosts: Hosts,
    pub machines: Vec<Machine>,
    pub allocation: Allocation,
    pub secret: [u8; 32],
    /// The hosts whose agents have arrived.
    pub reached: HashSet<u32>,
}

/// The rank that spawns a job.
pub struct Parent {
    pub host: Option<u32>,
    /// Those that its program was given.
    pub variables: Vec<Variable>,
}

fn program(launch: &Launch, folder: &Path, variables: &[Variable]) -> Program {
    let places = launch.path.iter().flat_map(std::env::split_paths).map(|place| folder.join(place));
    Program {
        command: launch.command.clone(),
        variables: variables.to_vec(),
        folder: Some(launch.folder.as_ref().map_or_else(|| folder.to_owned(), |own| folder.join(own)).into()),
        places: places.collect(),
    }
}

impl Cluster<'_> {
    pub fn arrived(&mut self, host: u32, machine: Machine) {
        if let Some(known) = self.machines.get_mut(host as usize) {
            *known = machine;
            self.reached.insert(host);
        }
    }

    pub fn is_ready(&self, host: u32) -> bool {
        Some(host) == self.hosts.local || self.reached.contains(&host)
    }

    pub fn route(&self, hosts: &[u32]) -> Result<Route> {
        let remote = hosts.iter().filter(|&&host| Some(host) != self.hosts.local);
        Route::choose(self.options, self.allocation.launcher_for(remote.map(|&host| &*self.hosts.names[host as usize])))
    }

    /// Starts the agents of `hosts`, which are in order.
    pub fn reach(&self, hosts: &[u32], node: &mut Node) -> Result<()> {
        let named: Vec<_> = hosts.iter().map(|&host| Remote::new(host, &self.hosts.names[host as usize])).collect();
        node.reach(&named, self.route(hosts)?, self.secret)
    }

    /// A plan like `first`, but for its numbers. `occupied` has the host of each rank that runs.
    pub fn plan(&mut self, spawn: &Spawn, parent: Parent, first: &Plan, occupied: &[u32]) -> Result<Plan> {
        let (mut loads, mut hosts) = (loads(occupied, self.hosts.names.len()), Vec::new());
        for launch in &spawn.programs {
            hosts.extend(self.hosts.place_more(launch, &self.options.policy, &mut self.machines, &mut loads)?);
            ensure!(hosts.len() <= MAX_RANKS as usize, "a job has at most {MAX_RANKS} ranks");
        }
        let is_remote = hosts.iter().any(|&host| Some(host) != self.hosts.local);
        let origin = match is_remote {
            true => Origin::here(&self.route(&hosts)?, self.options),
            false => Ok(Origin::default()),
        };
        let folder = Path::new(&spawn.folder);
        let plan = Plan {
            id: u64::from_le_bytes(rankwire_bootstrap::wire::random()?),
            // An external parent is on our own host, which need not be one of those that take ranks.
            parent_host: parent.host.or(self.hosts.local).or(Some(u32::MAX)),
            hosts,
            host_names: self.hosts.names.clone(),
            is_remote,
            programs: spawn.programs.iter().map(|it| (it.ranks, program(it, folder, &parent.variables))).collect(),
            origin: Origin { folder: folder.into(), ..origin.context("cannot find the working folder")? },
            // The cores have been shared out already.
            policy: Policy { binding: Binding::None, ..first.policy.clone() },
            readers: Vec::new(),
            debugging: None,
            ..first.clone()
        };
        ensure!(plan.size() > 0 && plan.is_sound(), "there is no program to start");
        Ok(plan)
    }

    /// Whether some machine has more ranks than cores, given the host of each.
    pub fn is_crowded(&self, occupied: impl Iterator<Item = u32>) -> bool {
        let mut totals = HashMap::<&Machine, u32>::new();
        occupied.for_each(|host| *totals.entry(&self.machines[host as usize]).or_default() += 1);
        totals.iter().any(|(machine, &total)| total > self.options.policy.usable(machine).quota)
    }
}
