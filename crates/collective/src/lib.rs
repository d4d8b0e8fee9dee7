//! MPI's collective algorithms, each a pure function from a rank, its team and a shape to one flat [`Schedule`].
//!
//! The same schedule serves the blocking, nonblocking and persistent form. Every position is a byte of a buffer's
//! packed stream; whoever runs the schedule maps it onto datatypes.
//!
//! Invariant: the schedules of a team's ranks fit together. They finish even if every send is synchronous, and they
//! combine operands in an order fixed by the team and the shape, so every rank gets the same bits on every run, with
//! or without slots.
//!
//! ```
//! use rankwire_collective::{Collective, Schedule, Step, Team};
//!
//! let sum = Collective::Allreduce { bytes: 8, element: 8, commutative: true, in_place: false };
//! let mut schedule = Schedule::default();
//! sum.plan(&Team::new(0, 2), &mut schedule)?;
//! assert!(matches!(schedule.steps(), [Step::Send { .. }, Step::ReceiveReduce { .. }]));
//! assert_eq!(schedule.scratch_bytes(), 0);
//! # Ok::<(), rankwire_collective::ShapeError>(())
//! ```
#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod accumulator;
mod algorithm;
mod check;
mod collective;
mod inter;
mod intra;
mod pieces;
mod planner;
mod rounds;
mod schedule;
mod team;
#[cfg(test)]
mod tests;
mod tree;
mod tuning;
mod usage;

pub use check::ShapeError;
pub use collective::{Collective, Layout, Neighbors, Root, plan_allgather_on_host};
pub use schedule::{Buffer, LONGEST_AWAITED, Mismatch, Peer, Round, Schedule, Span, Step};
pub use team::{Hierarchy, Hosts, Location, SLOT_LEVELS, Team};
pub use usage::Usage;
