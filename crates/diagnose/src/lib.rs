//! Finds and explains deadlocks and misuse, from what the ranks of a job tell a [`Monitor`].
//!
//! Invariant: a deadlock is reported only if no rank that is running, and no message in flight, can end it.
//!
//! ```
//! use core::time::Duration;
//! use rankwire_diagnose::{Action, Monitor, OnDeadlock};
//!
//! let mut monitor = Monitor::new(1, OnDeadlock::Abort);
//! monitor.ended(0);
//! monitor.ask_status(Duration::ZERO);
//! assert_eq!(monitor.next_action(), Some(Action::Status("rank 0 has ended".into())));
//! ```
#![no_std]

extern crate alloc;

mod monitor;
mod wire;

pub use monitor::{Action, Monitor, OnDeadlock};
pub use wire::{Question, Remark};
