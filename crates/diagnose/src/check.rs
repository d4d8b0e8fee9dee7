//! The rules of `mpiexec --check`, and what ranks tell each other to apply them.

mod agreement;
mod claims;
mod region;
mod signature;

use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

pub use agreement::{Participant, Root, Shares, disagreement};
pub use claims::Claims;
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
#[derive(Debug, Serialize, Deserialize)]
pub struct Label {
    /// The call and its source line.
    pub origin: String,
    /// The types of the data.
    pub signature: Signature,
    /// It promises that the receive has been posted.
    pub ready: bool,
}

/// What one checking rank tells another.
#[derive(Debug, Serialize, Deserialize)]
pub enum Memo {
    /// It comes with a message.
    Label(Label),
    /// To the judge: one of so many members has begun a collective.
    Arrived(CollectiveId, u32, Participant),
    /// From the judge: all have, and agree.
    Agreed(CollectiveId),
    /// Asks for an `Echoed`, which shows that all before it has arrived.
    Echo,
    /// The answer to that.
    Echoed,
    /// The sender polls, perhaps for something that a held send or collective keeps back.
    Polling,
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
