//! Races on a window: two accesses to one byte, of which one writes and neither is complete before the other begins.
//!
//! Each rank has a [`Clock`], which travels with all that synchronizes. An origin describes each [`Access`] to its
//! target once it is complete, and the target compares it with the others in its [`History`].

mod access;
mod clock;
mod history;
mod own;
mod spans;
#[cfg(test)]
mod tests;

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

pub use access::{Access, Contents, Effect, Pieces};
pub use clock::Clock;
pub use history::History;
pub use own::{Change, OwnAccesses, Touch};
pub use spans::Spans;

/// What one rank of a window tells another.
#[derive(Debug, Serialize, Deserialize)]
pub enum WindowMemo {
    /// These are complete.
    Accesses(Vec<Access>),
    /// The sender may write the receiver's part without saying so.
    Unreported,
    /// Goes ahead of the post or completion that has this tag.
    Signal(u32, Clock),
    /// Asks for a `Confirmed`, which shows that all before it has arrived.
    Confirm,
    /// The answer to that.
    Confirmed,
}
