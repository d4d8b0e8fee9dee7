//! The launcher's side: hears the ranks, asks them, and judges.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::time::Duration;

use crate::graph::Graph;
use crate::reporter::{RankMessage, encode};
use crate::{Snapshot, Stall, report};

/// A waiting rank looks for questions ten times as often, so one that has not answered by then is running.
const ANSWER_WITHIN: Duration = Duration::from_secs(1);
/// Ranks that block together say so within about this time of each other, and belong in one report.
const STRAGGLERS: Duration = Duration::from_millis(250);
/// How long nothing must have moved before the job is said to have stalled.
pub const IDLE_AFTER: Duration = Duration::from_secs(10);
/// A rank that `SIGTERM` ends has said where it was within this time.
const LAST_WORDS_WITHIN: Duration = Duration::from_secs(5);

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
    /// Totals of this rank's profile.
    Profile(u32, Vec<u8>),
    /// This rank is about to die of a crash. Each of the lines that say where begins with a newline.
    Crash(u32, String),
    /// This rank's note for `--record` or `--explore`.
    Choice(u32, Vec<u8>),
}

/// A question to some ranks, and their answers so far.
struct Survey {
    question: u64,
    due: Duration,
    silent: Vec<bool>,
    snapshots: Vec<Option<Snapshot>>,
}

impl Survey {
    fn is_over(&self, now: Duration) -> bool {
        now >= self.due || !self.silent.contains(&true)
    }
}

/// The second round, which shows that stalls told at different times all held at one moment.
struct Confirmation {
    survey: Survey,
    /// As told before the question. One is struck out when its rank says anything else.
    stalls: Vec<Option<Stall>>,
    asked: Vec<bool>,
    /// How many had not answered when the survey was last given time.
    unanswered: usize,
}

/// Watches one job. It does no I/O; `now` is the time since any fixed moment.
#[derive(Default)]
pub struct Monitor {
    on_deadlock: OnDeadlock,
    stalls: Vec<Option<Stall>>,
    ended: Vec<bool>,
    /// A report has named this rank as stuck, and it has not gone on since.
    reported: Vec<bool>,
    leaks: Vec<(u32, String)>,
    /// How many counts of leaks the next report waits for.
    counters: usize,
    /// When to judge the stalls, if they have changed.
    judge_at: Option<Duration>,
    confirmation: Option<Confirmation>,
    status: Option<Survey>,
    /// The mark of each rank that is idle, now and at the last warning.
    idle: Vec<Option<u64>>,
    idle_when_warned: Vec<Option<u64>>,
    /// Asks the ranks what they wait for, for as long as all are idle. One that polls may be slow to answer.
    idle_survey: Option<Survey>,
    /// What the ranks said as `SIGTERM` ended them, which may be before the launcher has had its own.
    last_words: BTreeMap<usize, Snapshot>,
    termination: Option<Survey>,
    questions: u64,
    actions: VecDeque<Action>,
}

impl Monitor {
    /// For a job of `size` ranks.
    pub fn new(size: u32, on_deadlock: OnDeadlock) -> Self {
        let mut monitor = Self { on_deadlock, ..Self::default() };
        monitor.grow(size);
        monitor
    }

    /// Adds the ranks of a spawned job, which are numbered after all others.
    pub fn grow(&mut self, ranks: u32) {
        let size = self.stalls.len() + ranks as usize;
        self.counters += ranks as usize;
        self.stalls.resize(size, None);
        self.ended.resize(size, false);
        self.reported.resize(size, false);
        self.idle.resize(size, None);
        self.idle_survey = None;
        for survey in self.surveys() {
            survey.silent.resize(size, false);
            survey.snapshots.resize(size, None);
        }
        if let Some(confirmation) = &mut self.confirmation {
            confirmation.stalls.resize(size, None);
        }
    }

    /// Notes that a rank has finished one MPI program, and is expected in another.
    pub fn restart(&mut self, rank: u32) {
        self.counters += 1;
        (self.idle[rank as usize], self.idle_survey) = (None, None);
        self.update(rank as usize, None, Duration::ZERO);
    }

    /// Notes that a rank's job has failed to start.
    pub fn dismiss(&mut self, rank: u32) {
        self.counters = self.counters.saturating_sub(1);
        self.ended(rank);
    }

    /// Takes one whole message from a rank. One that is malformed is ignored.
    pub fn hear(&mut self, rank: u32, bytes: &[u8], now: Duration) {
        let index = rank as usize;
        match postcard::from_bytes(bytes).ok().filter(|_| index < self.stalls.len()) {
            Some(RankMessage::Trace(records)) => return self.actions.push_back(Action::Trace(rank, records)),
            Some(RankMessage::Profile(totals)) => return self.actions.push_back(Action::Profile(rank, totals)),
            Some(RankMessage::Crashed(lines)) => return self.actions.push_back(Action::Crash(rank, lines)),
            Some(RankMessage::Choice(note)) => return self.actions.push_back(Action::Choice(rank, note)),
            Some(RankMessage::Terminated(snapshot)) => _ = self.last_words.insert(index, snapshot),
            Some(RankMessage::Idle(mark)) => (self.idle[index], self.idle_survey) = (mark, None),
            Some(RankMessage::State(stall)) => self.update(index, stall, now),
            Some(RankMessage::Answer { question, stall, snapshot }) => {
                self.update(index, stall, now);
                if let Some(survey) = self.surveys().find(|survey| survey.question == question) {
                    (survey.silent[index], survey.snapshots[index]) = (false, Some(snapshot));
                }
            }
            Some(RankMessage::Leaks(counts)) => {
                self.leaks.push((rank, counts));
                if self.leaks.len() == self.counters {
                    self.counters = 0;
                    self.actions
                        .push_back(Action::Warn(report::leaks(core::mem::take(&mut self.leaks), self.stalls.len())));
                }
            }
            None => {}
        }
        self.tick(now);
    }

    fn surveys(&mut self) -> impl Iterator<Item = &mut Survey> {
        let confirmation = self.confirmation.as_mut().map(|confirmation| &mut confirmation.survey);
        [self.status.as_mut(), self.idle_survey.as_mut(), self.termination.as_mut(), confirmation].into_iter().flatten()
    }

    fn update(&mut self, rank: usize, stall: Option<Stall>, now: Duration) {
        let stall = stall.filter(|_| !self.ended[rank]);
        if let Some(Confirmation { stalls, asked, .. }) = &mut self.confirmation {
            let matters = |peer| asked.get(peer as usize) == Some(&true);
            stalls[rank].take_if(|earlier| !stall.as_ref().is_some_and(|stall| stall.continues(earlier, matters)));
        }
        self.reported[rank] &= stall.is_some();
        let is_news = stall.is_some() && stall != self.stalls[rank];
        self.stalls[rank] = stall;
        if is_news && self.on_deadlock != OnDeadlock::Off {
            let due = if self.stalls.iter().all(Option::is_some) { now } else { now + STRAGGLERS };
            self.judge_at = Some(self.judge_at.map_or(due, |earlier| earlier.min(due)));
        }
    }

    /// Notes that a rank's process is gone. Those that wait for it are not in a deadlock: they will lose it.
    pub fn ended(&mut self, rank: u32) {
        let rank = rank as usize;
        if rank < self.ended.len() {
            self.ended[rank] = true;
            self.update(rank, None, Duration::ZERO);
            self.surveys().for_each(|survey| survey.silent[rank] = false);
        }
    }

    /// Asks what each rank waits for. An [`Action::Status`] follows within two seconds.
    pub fn ask_status(&mut self, now: Duration) {
        if self.status.is_none() {
            self.status = Some(self.ask_all(now));
        }
        self.tick(now);
    }

    /// Notes that the ranks are getting `SIGTERM`. An [`Action::Warn`] says where they were, if any can tell.
    pub fn terminate(&mut self, now: Duration) {
        self.termination = Some(Survey { due: now + LAST_WORDS_WITHIN, ..self.ask_all(now) });
    }

    /// Notes that the job is over, so that no more answers will come.
    pub fn finish(&mut self) {
        let Some(Survey { mut snapshots, .. }) = self.termination.take() else { return };
        core::mem::take(&mut self.last_words).into_iter().for_each(|(rank, words)| snapshots[rank] = Some(words));
        if snapshots.iter().any(Option::is_some) {
            self.actions.push_back(Action::Warn(report::termination(&snapshots)));
        }
    }

    fn ask_all(&mut self, now: Duration) -> Survey {
        self.ask(self.ended.iter().map(|ended| !ended).collect(), now)
    }

    /// Warns once of a stall that has not been proved a deadlock.
    fn watch_idleness(&mut self, now: Duration) {
        if self.on_deadlock == OnDeadlock::Off || self.termination.is_some() {
            return;
        }
        if let Some(survey) = self.idle_survey.take_if(|survey| !survey.silent.contains(&true)) {
            self.idle_when_warned.clone_from(&self.idle);
            if !self.reported.contains(&true) && survey.snapshots.iter().any(Option::is_some) {
                self.actions.push_back(Action::Warn(report::stall(&survey.snapshots, &self.ended)));
            }
        }
        let all_are_idle = || self.idle.iter().zip(&self.ended).all(|(mark, &ended)| mark.is_some() || ended);
        if self.idle_survey.is_none() && all_are_idle() && self.idle != self.idle_when_warned {
            self.idle_survey = Some(self.ask_all(now));
        }
    }

    fn ask(&mut self, whom: Vec<bool>, now: Duration) -> Survey {
        self.questions += 1;
        let (question, asked) = (self.questions, (0..).zip(&whom).filter(|(_, asked)| **asked));
        self.actions.extend(asked.map(|(rank, _)| Action::Tell(rank, encode(&question))));
        Survey { question, due: now + ANSWER_WITHIN, snapshots: vec![None; whom.len()], silent: whom }
    }

    /// When [`Monitor::tick`] is due, if ever. Any other call may change it.
    pub fn next_deadline(&self) -> Option<Duration> {
        let deadlock = self.confirmation.as_ref().map(|confirmation| confirmation.survey.due).or(self.judge_at);
        deadlock.into_iter().chain(self.status.iter().chain(&self.termination).map(|survey| survey.due)).min()
    }

    /// Lets time pass.
    pub fn tick(&mut self, now: Duration) {
        if let Some(survey) = self.status.take_if(|survey| survey.is_over(now)) {
            self.actions.push_back(Action::Status(report::status(&survey.snapshots, &self.ended)));
        }
        // The news of a rank's end may overtake its last words, so that is no reason to stop waiting.
        let all_have_told = |survey: &Survey| {
            survey
                .snapshots
                .iter()
                .enumerate()
                .all(|(rank, told)| told.is_some() || self.last_words.contains_key(&rank))
        };
        if self.termination.as_ref().is_some_and(|survey| now >= survey.due || all_have_told(survey)) {
            self.finish();
        }
        self.watch_idleness(now);
        if let Some(confirmation) = self.confirmation.take_if(|confirmation| confirmation.survey.is_over(now)) {
            self.conclude(confirmation, now);
        }
        if self.confirmation.is_none()
            && self.judge_at.take_if(|due| now >= *due).is_some()
            && self.is_news(&Graph::solve(&self.stalls))
        {
            let asked: Vec<bool> = self.stalls.iter().map(Option::is_some).collect();
            let (survey, stalls) = (self.ask(asked.clone(), now), self.stalls.clone());
            self.confirmation = Some(Confirmation { survey, stalls, asked, unanswered: usize::MAX });
        }
    }

    fn is_news(&self, graph: &Graph<'_>) -> bool {
        graph.stuck().iter().any(|rank| !self.reported[rank as usize])
    }

    fn conclude(&mut self, mut confirmation: Confirmation, now: Duration) {
        // A rank that is stopped counts as running until it answers.
        let mut stalls = confirmation.stalls.clone();
        let silent: Vec<usize> = (0..stalls.len()).filter(|&rank| confirmation.survey.silent[rank]).collect();
        silent.iter().for_each(|&rank| stalls[rank] = None);
        let graph = Graph::solve(&stalls);
        // One may only be slow to read its debug information, so a report waits for as long as answers keep coming.
        if self.is_news(&graph) && (1..confirmation.unanswered).contains(&silent.len()) {
            (confirmation.unanswered, confirmation.survey.due) = (silent.len(), now + ANSWER_WITHIN);
            self.confirmation = Some(confirmation);
            return;
        }
        silent.iter().for_each(|&rank| self.stalls[rank] = None);
        if !self.is_news(&graph) {
            self.judge_at.get_or_insert(now + STRAGGLERS);
            return;
        }
        graph.stuck().iter().for_each(|rank| self.reported[rank as usize] = true);
        let report = report::deadlock(&graph, &confirmation.survey.snapshots, &self.ended);
        if self.on_deadlock == OnDeadlock::Abort {
            (self.on_deadlock, self.judge_at) = (OnDeadlock::Off, None);
            self.actions.push_back(Action::Fail(report));
        } else {
            self.actions.push_back(Action::Warn(report));
        }
    }

    /// The next thing to do. Call it until `None` after every other call.
    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }
}
