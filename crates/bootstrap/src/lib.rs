//! How a rank finds its peers: through Rankwire's launcher, through PMI-1 or PMIx, or alone as a world of one.
//!
//! The launcher names an abstract Unix socket in the environment, so joining survives wrapper scripts and leaves
//! nothing on disk. [`wire`] is what travels on that socket.
//!
//! Invariant: exactly one process speaks for each rank, and a process that was started as one of several ranks never
//! becomes a world of one.
//!
//! ```
//! use std::time::Duration;
//!
//! use rankwire_bootstrap::{Job, Publication};
//!
//! let mut job = Job::join()?;
//! let own = Publication { address: b"how to reach me".into(), ..Publication::default() };
//! let mut directory = job.publish(own)?.finish()?.directory;
//! assert_eq!(directory.get(job.rank(), Duration::MAX)?.unwrap().address, b"how to reach me");
//! job.begin_finalize()?;
//! while !job.all_finalizing(Duration::from_millis(1))? {}
//! # Ok::<(), rankwire_bootstrap::Error>(())
//! ```

mod cores;
mod directory;
mod environment;
mod error;
pub mod exchange;
mod hosts;
#[allow(unsafe_code)]
mod inherited;
mod job;
mod link;
#[allow(unsafe_code)]
mod peer;
#[doc(hidden)]
pub mod pmi;
pub mod port;
mod publication;
pub mod relay;
pub mod request;
#[doc(hidden)]
pub mod sealing;
mod side_channel;
#[allow(unsafe_code)]
mod stdio;
pub mod wire;

pub use cores::{preferred_core, return_to_preferred_core};
pub use directory::{Directory, Entry, PAGE, PageId};
pub use environment::Invitation;
pub use error::Error;
pub use hosts::HostMap;
pub use job::{Job, abort, abort_status};
pub use publication::{Neighbors, Publication, Published, Publishing, Summaries};
pub use side_channel::{Notice, SideChannel};
