//! Placement: where each rank runs.
//!
//! The `hosts` come from a `hostfile`, a `rankfile` or a scheduler's `allocation`. Inside a host, its `topology`
//! decides each rank's `binding` and `gpus`. The result is a `plan`, of which the user can get an `overview`. The
//! `job_table` numbers the ranks of all plans in a row.

pub mod allocation;
pub mod binding;
pub mod gpus;
pub mod hostfile;
pub mod hosts;
pub mod job_table;
pub mod number_list;
pub mod overview;
pub mod plan;
pub mod rankfile;
pub mod slurm;
pub mod topology;
