//! Supervision: running a job to its end.
//!
//! `mpiexec` is two processes. The one that the user started only passes signals on (`processes::guard`). Its child
//! prepares the job (`launch`) and becomes the `supervisor`, which answers the ranks and decides when the job is over
//! (`lifecycle`, `stopping`) and why (`verdict`). Jobs that ranks start (`requests`, `spawning`) run on the same tree of
//! agents.

pub mod addresses;
mod external_parent;
pub mod launch;
pub mod lifecycle;
mod requests;
mod spawning;
pub mod stopping;
mod supervisor;
mod tools;
pub mod verdict;
