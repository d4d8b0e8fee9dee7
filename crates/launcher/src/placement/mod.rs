//! Placement: where each rank runs.
//!
//! The `hosts` come from a `hostfile` or a scheduler's `allocation`. Inside a host, its `topology` decides each rank's
//! `binding` and `gpus`. The result is a `plan`, and the `job_table` numbers the ranks of all plans in a row.

pub mod allocation;
pub mod binding;
pub mod gpus;
pub mod hostfile;
pub mod hosts;
pub mod job_table;
pub mod plan;
pub mod slurm;
pub mod topology;
