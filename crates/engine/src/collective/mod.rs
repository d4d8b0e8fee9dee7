//! Collectives: each communicator's cached plans, and the executor that runs them.
//!
//! `rankwire-collective` turns a call into a *schedule*, a list of steps. The blocking, nonblocking and persistent forms
//! all run that schedule with one executor. A blocking call keeps its run on the stack; the others keep it in a task.

mod at_once;
mod blocking;
mod cache;
mod failure;
mod gpu_schedule;
mod plan;
mod position;
mod run;
mod setup;
mod single_round;
mod stages;
mod summary;
mod task;
mod values;
mod workspace;

pub use setup::Collectives;
pub(crate) use single_round::SHORT_NOTE;
pub(crate) use values::{Exchange, unpack};
