//! What a record says, and the line that says it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One rank in one MPI program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process {
    /// The ranks of spawned jobs are numbered after those of the first.
    pub rank: u32,
    /// From 1. A rank that is a script may run several in turn.
    pub program: u32,
}

impl Process {
    /// A rank in its first program.
    pub fn of_rank(rank: u32) -> Self {
        Self { rank, program: 1 }
    }

    pub(crate) fn parse(word: &str) -> Option<Self> {
        let (rank, program) = word.split_once('/').unwrap_or((word, "1"));
        Some(Self { rank: rank.parse().ok()?, program: program.parse().ok()? })
    }
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.program {
            1 => write!(formatter, "{}", self.rank),
            program => write!(formatter, "{}/{program}", self.rank),
        }
    }
}

/// The kinds of call that take a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallKind {
    /// A receive of any form from any source.
    Receive,
    /// A blocking probe from any source.
    Probe,
    /// A nonblocking probe.
    Iprobe,
    /// A test whether all of some requests are complete.
    Test,
    /// A test for one of them.
    Testany,
    /// A test for as many as are complete.
    Testsome,
    /// A wait for one of them.
    Waitany,
    /// A wait for as many as are complete.
    Waitsome,
    /// A test for a partition.
    Parrived,
    /// A test for the end of a window's exposure.
    WinTest,
    /// The end of MPI, which shows that nothing is missing before it.
    Finalize,
}

const KINDS: [(CallKind, &str); 11] = [
    (CallKind::Receive, "recv"),
    (CallKind::Probe, "probe"),
    (CallKind::Iprobe, "iprobe"),
    (CallKind::Test, "test"),
    (CallKind::Testany, "testany"),
    (CallKind::Testsome, "testsome"),
    (CallKind::Waitany, "waitany"),
    (CallKind::Waitsome, "waitsome"),
    (CallKind::Parrived, "parrived"),
    (CallKind::WinTest, "wintest"),
    (CallKind::Finalize, "finalize"),
];

impl CallKind {
    /// Whether it may return with no answer.
    pub fn polls(self) -> bool {
        !matches!(self, Self::Receive | Self::Probe | Self::Waitany | Self::Waitsome | Self::Finalize)
    }

    /// Whether its answer may be more than one number.
    pub fn takes_several(self) -> bool {
        matches!(self, Self::Testsome | Self::Waitsome)
    }
}

/// As much of a call as shows whether a replay is still on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// Its kind.
    pub kind: CallKind,
    /// The tag unless that is a wildcard, the length of the list of requests, the partition, or at the end of MPI the
    /// number of wildcard receives.
    pub argument: Option<u32>,
}

impl Call {
    /// The end of MPI, after so many wildcard receives.
    pub fn finalize(receives: u64) -> Self {
        Self { kind: CallKind::Finalize, argument: Some(receives as u32) }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.argument.unwrap_or_default();
        let tag = self.argument.map_or("MPI_ANY_TAG".into(), |tag| format!("tag {tag}"));
        let requests = format!("{number} request{}", if number == 1 { "" } else { "s" });
        match self.kind {
            CallKind::Receive => write!(formatter, "a receive from MPI_ANY_SOURCE, {tag}"),
            CallKind::Probe => write!(formatter, "a probe from MPI_ANY_SOURCE, {tag}"),
            CallKind::Iprobe => write!(formatter, "a nonblocking probe for {tag}"),
            CallKind::Test => write!(formatter, "a test of {requests}"),
            CallKind::Testany => write!(formatter, "a test for any of {requests}"),
            CallKind::Testsome => write!(formatter, "a test for some of {requests}"),
            CallKind::Waitany => write!(formatter, "a wait for any of {requests}"),
            CallKind::Waitsome => write!(formatter, "a wait for some of {requests}"),
            CallKind::Parrived => write!(formatter, "a test of partition {number}"),
            CallKind::WinTest => formatter.write_str("a test of a window"),
            CallKind::Finalize => write!(formatter, "the end of MPI, after {number} receives from MPI_ANY_SOURCE"),
        }
    }
}

/// What a process has used whose order no record keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unrecorded {
    /// Steps in several threads that may call at once.
    Threads,
    /// A wildcard that has matched a message of a job which is not recorded.
    Connections,
    /// Windows.
    Windows,
}

const UNRECORDED: [(Unrecorded, &str); 3] =
    [(Unrecorded::Threads, "threads"), (Unrecorded::Connections, "connections"), (Unrecorded::Windows, "windows")];

impl Unrecorded {
    /// Whether a replay would be pointless, and not just uncertain.
    pub(crate) fn prevents_replay(self) -> bool {
        self != Self::Windows
    }

    /// What the user should hear while `rank` is being recorded.
    pub fn warning(self, rank: u32) -> Option<String> {
        self.prevents_replay().then(|| format!("this run cannot be replayed: rank {rank} {}", self.explanation()))
    }

    /// A clause whose subject is a rank.
    pub(crate) fn explanation(self) -> &'static str {
        match self {
            Self::Threads => "uses wildcards, tests or cancels in several threads, whose order is not recorded",
            Self::Connections => "receives from MPI_ANY_SOURCE a message of a job that is not recorded",
            Self::Windows => "uses windows, whose locks and atomic operations may come in another order",
        }
    }
}

/// One line of a record, without its process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    /// A step has had an answer.
    Choice {
        /// From 0. Receives are counted apart from the other calls, since their answers come later, or never.
        step: u64,
        /// The call that took it.
        call: Call,
        /// The sender's rank, indices of requests in rising order, or 1 for yes.
        answer: Vec<u32>,
    },
    /// Polls before this step have found nothing, unless they have an answer. It is said ahead of them, since a poll
    /// that fails may be the last thing that a rank does.
    Polls(u64),
    /// The outcome of a cancel.
    Cancel {
        /// From 0, among the process's sends and receives.
        operation: u64,
        /// It never matched.
        succeeded: bool,
    },
    /// A reason why a replay may go another way.
    Uses(Unrecorded),
}

fn name_of<T: PartialEq>(names: &[(T, &'static str)], value: T) -> &'static str {
    names.iter().find(|named| named.0 == value).map_or("", |named| named.1)
}

fn named<T: Copy>(names: &[(T, &str)], name: &str) -> Option<T> {
    names.iter().find(|named| named.1 == name).map(|named| named.0)
}

impl Entry {
    pub(crate) fn parse(words: &[&str]) -> Option<Self> {
        Some(match *words {
            ["polls", step] => Self::Polls(step.parse().ok()?),
            ["cancel", operation, outcome @ ("yes" | "no")] => {
                Self::Cancel { operation: operation.parse().ok()?, succeeded: outcome == "yes" }
            }
            ["uses", what] => Self::Uses(named(&UNRECORDED, what)?),
            [step, kind, argument, ref answer @ ..] => {
                let argument = if argument == "-" { None } else { Some(argument.parse().ok()?) };
                let call = Call { kind: named(&KINDS, kind)?, argument };
                let answer: Vec<u32> = answer.iter().map(|word| word.parse().ok()).collect::<Option<_>>()?;
                let is_whole = answer.len() == 1 || call.kind.takes_several() && !answer.is_empty();
                (is_whole && answer.is_sorted_by(|one, next| one < next)).then_some(())?;
                Self::Choice { step: step.parse().ok()?, call, answer }
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Choice { step, call: Call { kind, argument }, answer } => {
                let argument = argument.map_or("-".into(), |number| number.to_string());
                write!(formatter, "{step} {} {argument}", name_of(&KINDS, *kind))?;
                answer.iter().try_for_each(|number| write!(formatter, " {number}"))
            }
            // It is rewritten in place, and so has room for any number.
            Self::Polls(step) => write!(formatter, "polls {step:020}"),
            Self::Cancel { operation, succeeded } => {
                write!(formatter, "cancel {operation} {}", if *succeeded { "yes" } else { "no" })
            }
            Self::Uses(what) => write!(formatter, "uses {}", name_of(&UNRECORDED, *what)),
        }
    }
}
