//! Keeps the totals of a job's calls by site, peer and size, and writes them to one file.
//!
//! Each rank has [`Totals`], and each of its threads a [`Counter`]. Someone else carries the chunks that the totals hand
//! out to the one [`Collector`], in order for each rank. [`report`](crate::report) reads what that wrote.
//!
//! Invariant: a call whose row exists takes no lock and allocates nothing, and a rank has a bounded number of rows.

#[allow(unsafe_code)]
mod clock;
mod collector;
mod counter;
pub(crate) mod file;
mod totals;

pub use collector::Collector;
pub use counter::{Counter, SiteId};
pub use totals::Totals;
