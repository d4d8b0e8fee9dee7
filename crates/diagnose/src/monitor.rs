//! The launcher's side: hears the ranks, asks them, and judges.

use alloc::collections::VecDeque;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use crate::{Question, Remark};

/// A waiting rank answers within a quarter of this, so one that has not is running.
const ANSWER_WITHIN: Duration = Duration::from_secs(1);

/// What to do about a deadlock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDeadlock {
    /// Report it and end the job.
    #[default]
    Abort,
    /// Report it once and leave the job as it is.
    Warn,
    /// Do not look for one.
    Off,
}

/// What a [`Monitor`] wants done. Texts have no `rankwire: ` before them and no newline after.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Give these bytes to this rank.
    Tell(u32, Vec<u8>),
    /// Print this.
    Warn(String),
    /// Print this and end the job with a failure.
    Fail(String),
    /// The answer to every [`Monitor::ask_status`] so far.
    Status(String),
    /// Records of this rank's trace.
    Trace(u32, Vec<u8>),
}

/// Watches one job. It does no I/O; `now` is the time since any fixed moment.
pub struct Monitor {
    ended: Vec<bool>,
    survey: Option<(Duration, Vec<Option<String>>)>,
    actions: VecDeque<Action>,
}

impl Monitor {
    /// For a job of `size` ranks.
    pub fn new(size: u32, _on_deadlock: OnDeadlock) -> Self {
        Self { ended: alloc::vec![false; size as usize], survey: None, actions: VecDeque::new() }
    }

    /// Takes one whole message from a rank.
    pub fn hear(&mut self, rank: u32, bytes: &[u8], now: Duration) {
        match (postcard::from_bytes(bytes), &mut self.survey) {
            (Ok(Remark::Status(text)), Some((_, answers))) => answers[rank as usize] = Some(text),
            (Ok(Remark::Fault(text)), _) => self.actions.push_back(Action::Fail(text)),
            (Ok(Remark::Trace(records)), _) => self.actions.push_back(Action::Trace(rank, records)),
            _ => {}
        }
        self.tick(now);
    }

    /// Notes that a rank's process is gone.
    pub fn ended(&mut self, rank: u32) {
        self.ended[rank as usize] = true;
    }

    /// Asks what each rank waits for. An [`Action::Status`] follows within two seconds.
    pub fn ask_status(&mut self, now: Duration) {
        let question = postcard::to_allocvec(&Question::Status).unwrap_or_default();
        let alive = (0..).zip(&self.ended).filter(|(_, ended)| !**ended);
        self.actions.extend(alive.map(|(rank, _)| Action::Tell(rank, question.clone())));
        self.survey.get_or_insert((now + ANSWER_WITHIN, alloc::vec![None; self.ended.len()]));
        self.tick(now);
    }

    /// When [`Monitor::tick`] is due, if ever. Any other call may change it.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.survey.as_ref().map(|survey| survey.0)
    }

    /// Lets time pass.
    pub fn tick(&mut self, now: Duration) {
        let all_in = |answers: &[Option<String>]| answers.iter().zip(&self.ended).all(|(a, &e)| e || a.is_some());
        let Some((_, answers)) = self.survey.take_if(|(due, answers)| now >= *due || all_in(answers)) else { return };
        let line = |(rank, answer): (usize, Option<String>)| match answer {
            _ if self.ended[rank] => format!("rank {rank} has ended"),
            Some(text) => format!("rank {rank} {text}"),
            None => format!("rank {rank} is running"),
        };
        let lines: Vec<String> = answers.into_iter().enumerate().map(line).collect();
        self.actions.push_back(Action::Status(lines.join("\n")));
    }

    /// The next thing to do. Call it until `None` after every other call.
    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }
}
