//! A rank's side of the conversation with the monitor.

use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::Stall;

/// What one thread is doing, in words.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// Its call and source line.
    pub site: String,
    /// The operations that it waits for, if any.
    pub awaits: String,
    /// The lines and wrappers that led to the call, if any are known.
    pub path: String,
}

/// A rank's state, in words.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// One for each thread that is in a call.
    pub activities: Vec<Activity>,
    /// What may explain a deadlock, such as a message that nearly matches.
    pub hints: Vec<String>,
    /// What its queues hold.
    pub queues: Vec<String>,
}

/// From a rank to the monitor. The other way goes only the number of a question.
#[derive(Serialize, Deserialize)]
pub(crate) enum RankMessage {
    State(Option<Stall>),
    Answer { question: u64, stall: Option<Stall>, snapshot: Snapshot },
    Leaks(String),
    Trace(Vec<u8>),
    Idle(Option<u64>),
    Crashed(String),
    Terminated(Snapshot),
    Choice(Vec<u8>),
    Profile(Vec<u8>),
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("these types hold nothing that postcard refuses")
}

/// Speaks for one rank. What it returns goes to [`Monitor::hear`](crate::Monitor::hear), in order.
#[derive(Debug, Default)]
pub struct Reporter {
    told: Option<Stall>,
    told_idle: Option<u64>,
}

impl Reporter {
    /// Tells of a stall, or with `None` that the rank runs, unless the monitor knows that already.
    pub fn update(&mut self, stall: Option<Stall>) -> Option<Vec<u8>> {
        (stall != self.told).then(|| {
            self.told.clone_from(&stall);
            encode(&RankMessage::State(stall))
        })
    }

    /// Answers an [`Action::Tell`](crate::Action::Tell) with the rank's state as of now; `None` if it is malformed.
    pub fn answer(&mut self, question: &[u8], stall: Option<Stall>, snapshot: Snapshot) -> Option<Vec<u8>> {
        let question = postcard::from_bytes(question).ok()?;
        self.told.clone_from(&stall);
        Some(encode(&RankMessage::Answer { question, stall, snapshot }))
    }

    /// Tells that the rank has only waited or polled for [`IDLE_AFTER`](crate::IDLE_AFTER), with a number that stays the
    /// same until something moves, or with `None` that it has not. Nothing is told that the monitor knows already.
    pub fn update_idle(&mut self, mark: Option<u64>) -> Option<Vec<u8>> {
        (core::mem::replace(&mut self.told_idle, mark) != mark).then(|| encode(&RankMessage::Idle(mark)))
    }

    /// Says where the rank has crashed.
    pub fn crashed(lines: String) -> Vec<u8> {
        encode(&RankMessage::Crashed(lines))
    }

    /// Says what the rank was doing when `SIGTERM` ended it.
    pub fn terminated(snapshot: Snapshot) -> Vec<u8> {
        encode(&RankMessage::Terminated(snapshot))
    }

    /// Passes on a note about a choice that timing has made.
    pub fn choice(note: Vec<u8>) -> Vec<u8> {
        encode(&RankMessage::Choice(note))
    }

    /// Says what the rank has not freed. The monitor warns once every rank has.
    pub fn leaks(counts: String) -> Vec<u8> {
        encode(&RankMessage::Leaks(counts))
    }

    /// Passes on records of a trace.
    pub fn trace(records: &[u8]) -> Vec<u8> {
        encode(&RankMessage::Trace(records.into()))
    }

    /// Passes on totals of a profile.
    pub fn profile(totals: &[u8]) -> Vec<u8> {
        encode(&RankMessage::Profile(totals.into()))
    }
}
