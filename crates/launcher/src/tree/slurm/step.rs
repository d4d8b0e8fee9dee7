//! The options of the step: one task on each node, with all that the job has there.

use crate::command_line::options::Options;
use crate::placement::slurm::compress_nodes;
use crate::tree::slurm::task::PORT_SETTINGS;
use serde::{Deserialize, Serialize};
use std::process::Command;

/// How a job asks for GPUs other than by the node. A step of one task on each node would inherit the request, and get
/// too few or be refused.
const GPU_REQUESTS: &[&str] =
    &["SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET", "SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES"];
/// The same, if it names GPUs. It may name only processors.
const PER_TASK: &str = "SLURM_TRES_PER_TASK";

/// The allocation's own settings, which `srun` would take for the agents' step.
const NOT_FOR_THE_STEP: &[&str] = &[
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_LABELIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_GPUS_PER_NODE",
    "SLURM_CPUS_PER_GPU",
    "SLURM_MEM_PER_GPU",
    "SLURM_GPU_BIND",
    "SLURM_TRES_BIND",
];

/// What describes the allocation, until the agents' step puts its own values there.
const SET_BY_THE_STEP: &[&str] = &[
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_NNODES",
    "SLURM_JOB_NUM_NODES",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_TASKS_PER_NODE",
    "SLURM_NODELIST",
    "SLURM_JOB_NODELIST",
    "SLURM_JOB_CPUS_PER_NODE",
    "SLURM_OVERLAP",
    "SLURM_EXTERNAL_LAUNCHER",
];

/// The variables that differ between `mpiexec` and an agent, though the agent inherits the rest.
pub fn altered_variables() -> Vec<&'static str> {
    [GPU_REQUESTS, &[PER_TASK], NOT_FOR_THE_STEP, SET_BY_THE_STEP].concat()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    asks_for_gpus: bool,
    /// The variables that say where tasks may listen.
    port_settings: Vec<(String, String)>,
}

impl Step {
    pub fn in_this_allocation(options: &Options) -> Self {
        let value = |name: &str| std::env::var(name).unwrap_or_default();
        // As in `2` or `a100:2`. Asking for GPUs in a job that has none is an error.
        let is_some = |request: &str| !matches!(request.rsplit([':', '=']).next(), Some("" | "0"));
        let asks_for_gpus = GPU_REQUESTS.iter().any(|name| is_some(&value(name)))
            || value(PER_TASK).split(',').any(|request| request.contains("gpu") && is_some(request))
            // In a shell that `srun` has started, the request is not known.
            || !value("SLURM_STEP_GPUS").is_empty();
        let given = PORT_SETTINGS.iter().filter_map(|&name| Some((name.to_owned(), options.variable(name)?)));
        Self { asks_for_gpus, port_settings: given.collect() }
    }

    /// Gives `srun` the options and environment for the step on `nodes`.
    pub fn describe<'a>(&self, nodes: &[&str], srun: &'a mut Command) -> &'a mut Command {
        srun.args(["--nodes", "--ntasks"].map(|option| format!("{option}={}", nodes.len())));
        srun.args(["--ntasks-per-node=1", &format!("--nodelist={}", compress_nodes(nodes)), "--input=0"]);
        // The tree decides what the loss of a host means, whatever the site has configured.
        srun.args(["--kill-on-bad-exit=0", "--wait=0", "--no-kill"]).envs(self.port_settings.iter().cloned());
        srun.args(["--mpi=none", "--cpu-bind=none", "--export=ALL", "--unbuffered", "--quiet"]);
        for name in [GPU_REQUESTS, &[PER_TASK], NOT_FOR_THE_STEP].concat() {
            srun.env_remove(name);
        }
        // From Slurm 23.11, the step of an external launcher has everything, whatever it asks for. Earlier releases
        // cannot count a step's GPUs by the socket, and answer that request with all that the job has on the node.
        if self.asks_for_gpus {
            srun.args(["--gpus-per-socket=1", "--sockets-per-node=1"]);
        }
        srun.env("SLURM_OVERLAP", "1").env("SLURM_EXTERNAL_LAUNCHER", "1")
    }
}

/// Whether `srun` has said that a task has failed. It goes on while others run.
pub fn has_failed_task(stderr: &[u8]) -> bool {
    String::from_utf8_lossy(stderr).contains(": Exited with exit code ")
}
