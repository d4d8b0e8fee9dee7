//! Times the real engine on a simulated cluster, in one thread and on a virtual clock.
//!
//! Each rank of a [`Job`] is an engine in a coroutine. Messages, copies and reductions move its clock on by the
//! [`costs`] of the cluster. A [`Case`] is one collective, and [`textbook`] says how long the best known algorithm takes
//! for it under the same costs.
//!
//! Invariant: a figure follows from the code and the costs alone, and is the same in every run.

mod case;
pub mod chart;
pub mod costs;
#[allow(unsafe_code)]
mod heap;
#[allow(unsafe_code)]
mod job;
#[allow(unsafe_code)]
mod machine;
pub mod textbook;

pub use case::{Case, Kind, MOST_GROWTH, MOST_SLOWDOWN, Outcome};
pub use job::{Engine, Job, Measure, Payloads, receive_buffer, send_buffer};
pub use machine::Link;
