//! Supervision: running a job to its end.
//!
//! `mpiexec` is two processes. The one that the user started only passes signals on (`guard`). Its child prepares the
//! job (`launch`) and becomes the `supervisor`, which answers the ranks and decides when the job is over (`lifecycle`,
//! `stopping`) and why (`verdict`). Jobs that ranks start (`requests`, `spawning`) run on the same tree of agents.

pub mod addresses;
pub mod descendants;
mod external_parent;
#[allow(unsafe_code)]
pub mod guard;
pub mod launch;
pub mod lifecycle;
mod replay;
mod requests;
#[allow(unsafe_code)]
pub mod signals;
mod spawning;
pub mod stopping;
mod supervisor;
mod traces;
pub mod verdict;
