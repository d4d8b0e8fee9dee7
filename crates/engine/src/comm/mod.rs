//! Groups and communicators: who is in them, and how a message finds its way to a rank.
//!
//! Each member chooses the context in which it *receives*, and tells the others when the communicator is made. So
//! no agreement is needed, two constructions cannot collide, and only memory limits the number of communicators.

mod communicators;
mod group;
mod queries;
mod route;
mod slots;
pub mod topology;

pub use communicators::Communicators;
pub(crate) use communicators::{Incoming, Turn};
pub use group::{Comparison, Group, RankRange};
pub(crate) use route::{Contexts, Lane, Route, Sequence};
pub(crate) use slots::{SharedSlots, Slot};
