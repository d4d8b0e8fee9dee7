//! The hosts that a scheduler has given the job, as the environment of `mpiexec` tells them.

use crate::command_line::options::Launcher;
use crate::placement::hostfile::{self, Entry};
use crate::placement::slurm;
use anyhow::{Context, Result};
use std::collections::HashSet;
use std::path::Path;

/// Makes hosts of a variable's value.
type Reader = fn(&str) -> Result<Vec<Entry>>;

const HOST_FILE: Reader = |path| hostfile::read(Path::new(path), hostfile::parse);

/// What stands in for `--hostfile` in MPICH, Intel MPI and Open MPI. Kubernetes' MPI operator sets one of them.
const DEFAULT_HOST_FILES: [(&str, Reader); 4] = [
    ("HYDRA_HOST_FILE", HOST_FILE),
    ("I_MPI_HYDRA_HOST_FILE", HOST_FILE),
    ("OMPI_MCA_orte_default_hostfile", HOST_FILE),
    ("PRTE_MCA_prte_default_hostfile", HOST_FILE),
];

const GRID_ENGINE: &str = "PE_HOSTFILE";

/// Those of PBS, LSF, Grid Engine, LoadLeveler and Cobalt. Slurm comes first, since it can imitate them.
const SCHEDULERS: [(&str, Reader); 5] = [
    ("PBS_NODEFILE", HOST_FILE),
    ("LSB_MCPU_HOSTS", hostfile::parse_lsf),
    (GRID_ENGINE, |path| hostfile::read(Path::new(path), hostfile::parse_grid_engine)),
    ("LOADL_HOSTFILE", HOST_FILE),
    ("COBALT_NODEFILE", HOST_FILE),
];

#[derive(Default)]
pub struct Allocation {
    /// The scheduler's hosts. Empty outside an allocation.
    pub nodes: Vec<Entry>,
    /// The hosts of a default host file.
    pub listed: Vec<Entry>,
    /// The scheduler's own way to start a process on its hosts.
    pub launcher: Option<Launcher>,
    /// The node on which Slurm has started us.
    pub slurm_node: Option<String>,
}

impl Allocation {
    pub fn find(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let lookup = |name: &str| lookup(name).filter(|value| !value.is_empty());
        let first_of = |sources: &[(&'static str, Reader)]| {
            let set = sources.iter().find_map(|&(name, read)| Some((name, read(&lookup(name)?))));
            set.map_or(Ok(("", Vec::new())), |(name, hosts)| {
                let hosts = hosts.with_context(|| format!("cannot take the hosts from {name}"))?;
                anyhow::Ok((name, hosts))
            })
        };
        let (nodes, launcher) = match slurm::allocation(lookup)? {
            nodes if !nodes.is_empty() => (nodes, Some(Launcher::Slurm)),
            _ => {
                let (name, nodes) = first_of(&SCHEDULERS)?;
                (nodes, (name == GRID_ENGINE && lookup("SGE_ROOT").is_some()).then_some(Launcher::GridEngine))
            }
        };
        Ok(Self { nodes, listed: first_of(&DEFAULT_HOST_FILES)?.1, launcher, slurm_node: lookup("SLURMD_NODENAME") })
    }

    /// The hosts of a job that names none.
    pub fn default_hosts(&self) -> &[Entry] {
        if self.listed.is_empty() { &self.nodes } else { &self.listed }
    }

    /// The scheduler's launcher, if it can reach all of `hosts`.
    pub fn launcher_for<'a>(&self, mut hosts: impl Iterator<Item = &'a str>) -> Option<Launcher> {
        let nodes: HashSet<&str> = self.nodes.iter().map(|node| &*node.name).collect();
        self.launcher.filter(|_| hosts.all(|host| nodes.contains(host)))
    }
}
