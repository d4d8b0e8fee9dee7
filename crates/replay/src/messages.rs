//! What a rank and its launcher tell each other.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CallKind, Entry, Script};

/// What a choice is between, if a run can be steered there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Subject {
    /// Senders, for a receive.
    Receive,
    /// Senders, for a probe.
    Probe,
    /// Requests of a list.
    Request,
}

impl Subject {
    /// That of a kind of call.
    pub fn of(kind: CallKind) -> Option<Self> {
        match kind {
            CallKind::Receive => Some(Self::Receive),
            CallKind::Probe | CallKind::Iprobe => Some(Self::Probe),
            CallKind::Testany | CallKind::Waitany => Some(Self::Request),
            _ => None,
        }
    }
}

/// Names a choice of one process in different runs. A step would not, since the number of failed polls varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Turn {
    /// What it is between.
    pub subject: Subject,
    /// How many with that subject have come before it.
    pub number: u64,
}

/// From a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    /// For the record.
    Entry(Entry),
    /// For the explorer: a turn has had this answer.
    Chosen {
        /// The turn.
        turn: Turn,
        /// A rank or an index.
        answer: u32,
        /// By the host's clock. It only orders the choices, and if that is wrong a run waits in vain.
        time: u64,
    },
    /// For the explorer: a turn might have had this answer instead.
    Rival(Turn, u32),
}

impl Note {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("it holds nothing that postcard refuses")
    }

    /// The inverse of [`Self::encode`].
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// How one run of an exploration is to differ from what timing would make of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steering {
    /// The answers to wait for. One may be impossible, so each is given up after `patience`.
    pub wishes: BTreeMap<Turn, u32>,
    /// How long the process may be held up.
    pub patience: Duration,
    /// If there is one, each turn waits briefly, and takes any of the answers that it has then.
    pub seed: Option<u64>,
}

/// To a rank, as it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guidance {
    /// It sends its entries.
    pub records: bool,
    /// Under `--replay`.
    pub script: Option<Script>,
    /// Under `--explore`.
    pub steering: Option<Steering>,
}

impl Guidance {
    /// As ASCII, which can be cut anywhere.
    pub fn encode(&self) -> String {
        hex::encode(postcard::to_allocvec(self).expect("it holds nothing that postcard refuses"))
    }

    /// The inverse of [`Self::encode`].
    pub fn decode(text: &str) -> Option<Self> {
        postcard::from_bytes(&hex::decode(text).ok()?).ok()
    }
}
