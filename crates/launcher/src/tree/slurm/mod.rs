//! Under Slurm, one `step` starts the agents of all hosts, since a job may have only so many steps.
//!
//! `srun` gives its input to one `task`, whose agent is the child of `mpiexec`. Every other task opens a port, and all
//! make an `announcement` on their output. These then go down the tree with the hosts' names. An agent reaches each of
//! its children through a `relay`, a process that takes the place of a remote shell.

pub mod announcement;
pub mod relay;
pub mod step;
pub mod task;
