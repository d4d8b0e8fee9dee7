//! The variables that tell a rank its place, under our names and under those that other launchers use.

use crate::tree::child;
use std::process::Command;

/// Wrappers read these to pick a GPU or a log file. `RANKWIRE_RANK` comes with the rank's invitation.
const RANK: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK"];
const SIZE: [&str; 4] = ["RANKWIRE_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"];
const LOCAL_RANK: [&str; 6] = [
    "RANKWIRE_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_NODE_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PMI_LOCAL_RANK",
];
const LOCAL_SIZE: [&str; 5] = [
    "RANKWIRE_LOCAL_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PMI_LOCAL_SIZE",
];

/// Programs take these to mean that Slurm or a PMIx server is there. So they are only corrected, where the launcher's
/// own value would be inherited.
const INHERITED_RANK: [&str; 2] = ["SLURM_PROCID", "PMIX_RANK"];
const INHERITED_LOCAL_RANK: [&str; 1] = ["SLURM_LOCALID"];

/// A rank's number among several, and how many those are.
#[derive(Clone, Copy)]
pub struct Place {
    pub rank: usize,
    pub size: usize,
}

pub fn set(command: &mut Command, in_job: Place, on_host: Place) {
    for (names, value) in
        [(&RANK[..], in_job.rank), (&SIZE, in_job.size), (&LOCAL_RANK, on_host.rank), (&LOCAL_SIZE, on_host.size)]
    {
        command.envs(names.iter().map(|name| (name, value.to_string())));
    }
    for (names, value) in [(&INHERITED_RANK[..], in_job.rank), (&INHERITED_LOCAL_RANK, on_host.rank)] {
        for name in names {
            if child::variable(command, name).is_some() {
                command.env(name, value.to_string());
            }
        }
    }
}
