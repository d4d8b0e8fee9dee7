//! All the transports of a process as one.
//!
//! A [`Multiplexer`] reaches the ranks of its own host through shared memory, and the rest of its job through one
//! other transport. Each connection to another job adds a transport of its own.
//!
//! Setting up takes one exchange, which the caller carries out. Every process opens the transports that might be used,
//! and publishes an *offer* for each: its address, or why it has none. [`JobCandidates`] does this for a job, and
//! [`Candidates`] for a connection between jobs.
//!
//! The ranks of a job see only summaries of each other's offers, and get an address from a [`Directory`] when they
//! first send to it.
//!
//! Invariant: all processes see the same offers or summaries, so all choose the same transport.

#[cfg(not(any(feature = "shm", feature = "tcp", feature = "verbs", feature = "ofi", feature = "roce")))]
compile_error!("Rankwire needs a transport: enable at least one of the features shm, tcp, verbs, ofi and roce");

mod config;
mod fallback;
mod job;
mod lookup;
mod multiplexer;
mod offers;
mod opening;
mod routes;
#[cfg(feature = "shm")]
mod slots;

pub use config::{Config, Settings};
pub use job::{JobCandidates, JobOffers, reaching_all};
pub use lookup::Directory;
pub use multiplexer::{Multiplexer, OpenTransport};
pub use offers::Candidates;
pub use opening::{TRANSPORTS, worth_trying_between_jobs};
pub use routes::Member;
