//! Joining a job that `srun --mpi=pmi2` or MPICH's `mpiexec` has started, through the text protocol PMI-1.

mod client;
mod introduction;
mod line;
mod pidfd;
#[allow(unsafe_code)]
mod watchdog;

pub(crate) use client::Pmi;
pub(crate) use introduction::describe;
pub use line::Line;
