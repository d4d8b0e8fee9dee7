//! The tree of agents, which starts the ranks and connects them to `mpiexec`.
//!
//! A `remote_shell`, or `slurm`, starts an `agent` on each other host. Every host has a `node`, which runs its own ranks
//! (`host`, `control`) and has a `branch` to each child. Orders go down and reports come up, each in a `frame`. A job on
//! one host is a tree of one node.

pub mod agent;
mod branch;
#[allow(unsafe_code)]
pub mod child;
mod control;
pub mod frame;
mod heartbeat;
pub mod host;
pub mod node;
mod other_mpi;
mod page_cache;
#[allow(unsafe_code)]
pub mod prefix;
mod rank_variables;
pub mod remote_shell;
pub mod slurm;
