//! One process's part of a record, and what it makes each call answer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Call, CallKind, Entry};

/// What a record makes of a call.
#[derive(Debug, PartialEq, Eq)]
pub enum Ruling {
    /// It must have this answer, which is empty for a poll that finds nothing.
    Answer(Vec<u32>),
    /// The same, though fewer polls have failed before it than in the record.
    EarlyAnswer(Vec<u32>),
    /// A poll that the record does not have. If it finds nothing, the run may still go on as recorded, as when a loop
    /// polls until some time. The text says what is wrong otherwise.
    ExtraPoll(String),
    /// The record has no answer for it, so timing decides.
    Open,
    /// The run has diverged, as the text says.
    Diverged(String),
}

/// The answers that a process had, and how far a replay has come in them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    receives: BTreeMap<u64, (Call, Vec<u32>)>,
    others: BTreeMap<u64, (Call, Vec<u32>)>,
    polls_until: u64,
    cancels: BTreeMap<u64, bool>,
    next_receive: u64,
    next_step: u64,
}

impl Script {
    /// Says `false` if the entry's step or operation has one already.
    pub fn add(&mut self, entry: Entry) -> bool {
        match entry {
            Entry::Choice { step, call, answer } => {
                let choices = if call.kind == CallKind::Receive { &mut self.receives } else { &mut self.others };
                return choices.insert(step, (call, answer)).is_none();
            }
            Entry::Cancel { operation, succeeded } => return self.cancels.insert(operation, succeeded).is_none(),
            Entry::Polls(step) => self.polls_until = step,
            Entry::Uses(_) => {}
        }
        true
    }

    /// Takes the process's next call. `is_possible` says whether a number could be in its answer.
    pub fn rule(&mut self, call: Call, is_possible: impl Fn(u32) -> bool) -> Ruling {
        let compare = |(recorded, answer): &(Call, Vec<u32>)| match answer.iter().find(|&&it| !is_possible(it)) {
            _ if *recorded != call => Err(format!("this is {call}, but the record has {recorded}")),
            Some(number) => Err(format!("the record answers {call} with {number}, which this one cannot give")),
            None => Ok(answer.clone()),
        };
        if call.kind == CallKind::Receive {
            let number = self.next_receive;
            self.next_receive += 1;
            return match (self.receives.get(&number), self.others.last_key_value()) {
                (Some(recorded), _) => compare(recorded).map_or_else(Ruling::Diverged, Ruling::Answer),
                (None, Some((_, (last, _)))) if *last == Call::finalize(number) => {
                    Ruling::Diverged(format!("this is {call}, but the record has {last}"))
                }
                // It never matched. So no later receive took a message that it accepts, and it can take none of theirs.
                (None, _) => Ruling::Open,
            };
        }
        let next = self.others.range(self.next_step..).next();
        if call.kind.polls() && self.next_step < next.map_or(self.polls_until, |(&step, _)| step) {
            self.next_step += 1;
            return Ruling::Answer(Vec::new());
        }
        let Some((&step, recorded)) = next else { return Ruling::Open };
        match compare(recorded) {
            Ok(answer) => match std::mem::replace(&mut self.next_step, step.saturating_add(1)) == step {
                true => Ruling::Answer(answer),
                false => Ruling::EarlyAnswer(answer),
            },
            Err(how) if call.kind.polls() => Ruling::ExtraPoll(how),
            Err(how) => Ruling::Diverged(how),
        }
    }

    /// Whether the cancel of this send or receive succeeded, if there was one.
    pub fn cancel(&self, operation: u64) -> Option<bool> {
        self.cancels.get(&operation).copied()
    }
}
