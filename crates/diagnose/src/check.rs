//! The rules of `mpiexec --check`, and what ranks tell each other to apply them.

mod agreement;
mod claims;
pub mod races;
mod region;
mod signature;

use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

pub use agreement::{Participant, Root, Shares, disagreement};
pub use claims::Claims;
use races::{Clock, WindowMemo};
pub use region::Region;
pub use signature::Signature;

/// Names one collective call among those that a rank judges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CollectiveId {
    /// The judge's context for the communicator.
    pub context: u32,
    /// The call's tag there.
    pub tag: u32,
}

/// What a sender says about a message.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Label {
    /// The call and its source line.
    pub origin: String,
    /// The types of the data.
    pub signature: Signature,
    /// It promises that the receive has been posted.
    pub ready: bool,
    /// The sender's.
    pub clock: Clock,
}

/// What one checking rank tells another.
#[derive(Debug, Serialize, Deserialize)]
pub enum Memo {
    /// It comes with a message.
    Label(Label),
    /// To the judge: one of so many members has begun a collective.
    Arrived(CollectiveId, u32, Participant),
    /// From the judge: all have, and agree. The clock has those of the members that this one must wait for.
    Agreed(CollectiveId, Clock),
    /// Asks for an `Echoed`, which shows that all before it has arrived.
    Echo,
    /// The answer to that.
    Echoed,
    /// The sender polls, perhaps for something that a held send or collective keeps back.
    Polling,
    /// About the window for which the receiver has this context.
    Window(u32, WindowMemo),
    /// To the next member, where only types are compared: the sender's, in the collective of this judge.
    Types(u32, CollectiveId, Signature),
}

impl Memo {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        crate::reporter::encode(self)
    }

    /// The inverse of [`Memo::encode`].
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}
