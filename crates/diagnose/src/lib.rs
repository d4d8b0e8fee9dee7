//! Finds and explains deadlocks and misuse in an MPI job.
//!
//! A rank that has waited long describes its [`Stall`] through a [`Reporter`]. The job's one [`Monitor`] works out who
//! can never go on, has those ranks confirm that nothing has moved, and writes the report. [`check`] holds the rules
//! of `mpiexec --check`. None of that does I/O. With the feature `std`, a process can also find its own source lines,
//! and say where it has crashed.
//!
//! Invariant: a deadlock is reported only if no rank that is running, and no frame in flight, can end it.
//!
//! ```
//! use core::time::Duration;
//! use rankwire_diagnose::{Action, Monitor, Need, OnDeadlock, Snapshot, Stall, Reporter};
//!
//! let (mut monitor, mut reporter) = (Monitor::new(1, OnDeadlock::Abort), Reporter::default());
//! let stall = Stall { needs: Need::Program(0), ..Stall::default() };
//! monitor.hear(0, &reporter.update(Some(stall.clone())).unwrap(), Duration::ZERO);
//!
//! let Some(Action::Tell(0, question)) = monitor.next_action() else { panic!() };
//! monitor.hear(0, &reporter.answer(&question, Some(stall), Snapshot::default()).unwrap(), Duration::ZERO);
//! assert!(matches!(monitor.next_action(), Some(Action::Fail(report)) if report.starts_with("deadlock")));
//! ```
#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

pub mod check;
#[cfg(feature = "std")]
pub mod fatal;
mod fold;
mod graph;
#[cfg(feature = "std")]
mod large_stack;
#[cfg(feature = "std")]
#[allow(unsafe_code)]
pub mod memory;
mod monitor;
mod ranks;
mod report;
mod reporter;
#[cfg(feature = "std")]
mod site;
mod stall;
#[cfg(feature = "std")]
#[allow(unsafe_code)]
pub mod threads;

#[cfg(feature = "std")]
pub use large_stack::on_large_stack;
pub use monitor::{Action, IDLE_AFTER, Monitor, OnDeadlock};
pub use ranks::Ranks;
pub use reporter::{Activity, Reporter, Snapshot};
#[cfg(feature = "std")]
pub use site::{Resolver, Site, SiteCache, Stack, function_at, module_at};
pub use stall::{Account, Need, Stall};
