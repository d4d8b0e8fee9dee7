//! Follows a record, and tells the user where the program does not.

use std::time::{Duration, Instant};

use rankwire_diagnose::Site;
use rankwire_replay::{Call, Ruling, Script};

use crate::base::abort;
use crate::tools::deadlock::warn;

/// A loop that the record does not have is taken to be endless, once it has been denied its answer for this long.
const LONGEST_DENIAL: Duration = Duration::from_secs(5);

pub(super) struct Replay {
    rank: u32,
    pub script: Script,
    /// The record has no answer for the current step.
    is_open: bool,
    /// How the current step differs from the record, if it is a poll that this does not have.
    extra_poll: Option<String>,
    denied_since: Option<Instant>,
    has_told_of_polls: bool,
    has_told_of_end: bool,
}

/// Ends the job, at the program's current call.
fn diverge(how: &str) -> ! {
    let site = Site::here();
    abort(1, &site.with_path_below(format!("{}: the replay has diverged from the record: {how}", site.without_path())))
}

fn warn_once(has_told: &mut bool, rank: u32, text: &str) {
    if !std::mem::replace(has_told, true) {
        warn(&format!("rank {rank}: {}: {text}", Site::here().without_path()));
    }
}

impl Replay {
    pub fn new(rank: u32, script: Script) -> Self {
        let (is_open, extra_poll, denied_since, has_told_of_polls, has_told_of_end) = Default::default();
        Self { rank, script, is_open, extra_poll, denied_since, has_told_of_polls, has_told_of_end }
    }

    /// The answer that the next call must have, if any.
    pub fn dictate(&mut self, call: Call, is_possible: impl Fn(u32) -> bool) -> Option<Vec<u32>> {
        let ruling = self.script.rule(call, is_possible);
        (self.is_open, self.extra_poll) = (ruling == Ruling::Open, None);
        if let Ruling::EarlyAnswer(_) | Ruling::ExtraPoll(_) = ruling {
            let text =
                "the program has polled more or less often than in the record, perhaps by a clock; the replay goes on";
            warn_once(&mut self.has_told_of_polls, self.rank, text);
        }
        match ruling {
            Ruling::Answer(answer) | Ruling::EarlyAnswer(answer) => {
                self.denied_since.take_if(|_| !answer.is_empty());
                Some(answer)
            }
            Ruling::ExtraPoll(how) => {
                self.extra_poll = Some(how);
                Some(Vec::new())
            }
            Ruling::Open => None,
            Ruling::Diverged(how) => diverge(&how),
        }
    }

    /// The current step could have succeeded.
    pub fn withhold(&mut self) {
        if let Some(how) = &self.extra_poll
            && self.denied_since.get_or_insert_with(Instant::now).elapsed() >= LONGEST_DENIAL
        {
            diverge(how);
        }
    }

    pub fn end_answered_step(&mut self) {
        if self.is_open {
            self.note_open_answer();
        }
    }

    /// Timing has made a choice.
    pub fn note_open_answer(&mut self) {
        let text = "the recorded run did not get this far, so timing decides from here on";
        warn_once(&mut self.has_told_of_end, self.rank, text);
    }
}
