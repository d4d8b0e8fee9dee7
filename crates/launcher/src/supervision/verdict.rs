//! Why a job failed: which of several faults came first, how to say it, and the exit status.

use crate::processes::signals;
use rankwire_diagnose::Ranks;
use rustix::process::WaitStatus;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The number of ETIMEDOUT, which scripts written for Open MPI expect.
const TIMED_OUT: u8 = 110;

/// How a job ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: u8,
    pub messages: Vec<String>,
}

impl Verdict {
    pub fn new(status: u8, message: String) -> Self {
        Self { status, messages: vec![message] }
    }

    pub fn stopped_by(signal: i32) -> Self {
        Self::new((signal as u8).saturating_add(128), format!("the job was stopped by {}", signals::describe(signal)))
    }

    /// `account` says what was going on.
    pub fn timed_out(account: &str) -> Self {
        Self::new(TIMED_OUT, format!("the job ran into its time limit (--timeout)\n{account}"))
    }
}

/// A fault of the launcher's own.
impl<E: Into<anyhow::Error>> From<E> for Verdict {
    fn from(error: E) -> Self {
        Self::new(2, format!("{:#}", error.into()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Killed(i32),
}

impl From<WaitStatus> for Ending {
    fn from(status: WaitStatus) -> Self {
        status.terminating_signal().map_or(Self::Exited(status.exit_status().unwrap_or(1) as u8), Self::Killed)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exited(status) => write!(formatter, "exited with status {status}"),
            Self::Killed(signal) => write!(formatter, "was killed by {}", signals::describe(signal)),
        }
    }
}

/// What is known of one rank.
#[derive(Clone, Default)]
pub struct Rank {
    /// Some process has called `MPI_Init`, in the program that its job has reached.
    pub joined: bool,
    /// That process is not the one that the launcher started.
    pub wrapped: bool,
    /// How many MPI programs it has begun. A rank that is a script can run several in turn.
    pub programs: u32,
    /// The most that any rank of its job has begun.
    pub programs_of_job: u32,
    /// All ranks of its job have called `MPI_Finalize`.
    pub finalized: bool,
    /// Its job has failed to start, which is for the rank that spawned it to deal with.
    pub dismissed: bool,
    /// It has left the job before its time.
    pub gone: bool,
    /// Its host has been lost.
    pub unreachable: bool,
    /// How the process that the launcher started has ended.
    pub ending: Option<Ending>,
    /// The status and message of an error that was stated, not inferred from a death.
    pub error: Option<(u8, String)>,
    /// Where it has crashed, if it has said so: lines that each begin with a newline.
    pub crash: String,
}

/// Of faults at one instant, the one that comes first here is taken for the cause: losing a peer makes a rank abort or
/// exit, but does not make it crash.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Blame {
    Crashed,
    Left,
    Aborted,
}

impl Rank {
    pub fn is_in_mpi(&self) -> bool {
        self.joined && !self.finalized
    }

    /// Whether all is known about its end that will be.
    pub fn is_settled(&self) -> bool {
        self.ending.is_some() || self.error.is_some() || self.unreachable || self.dismissed
    }

    /// The signal that killed the rank, if there is any sign of one.
    pub fn signal(&self) -> Option<i32> {
        match self.ending? {
            Ending::Killed(signal) => Some(signal),
            Ending::Exited(status @ 129..=159) if self.wrapped || !self.joined => Some(i32::from(status) - 128),
            Ending::Exited(_) => None,
        }
    }

    fn blame(&self) -> Blame {
        match (&self.error, self.signal()) {
            (Some(_), _) => Blame::Aborted,
            (None, Some(_)) => Blame::Crashed,
            (None, None) => Blame::Left,
        }
    }

    fn status(&self) -> u8 {
        match (&self.error, self.ending) {
            (Some((status, _)), _) => *status,
            (None, Some(Ending::Killed(signal))) => 128 + signal as u8,
            (None, Some(Ending::Exited(status))) => status.max(1),
            (None, None) => 1,
        }
    }

    pub fn describe(&self, name: &str) -> String {
        if let Some((_, message)) = &self.error {
            return format!("{name}: {message}");
        }
        let what = match (self.ending, self.signal()) {
            (Some(Ending::Exited(status)), Some(signal)) => {
                format!("exited with status {status}, a shell's way to report {},", signals::describe(signal))
            }
            (Some(ending), _) => ending.to_string(),
            (None, _) if self.unreachable => return format!("{name} was lost with its host"),
            (None, _) if !self.wrapped => "closed its connection to mpiexec".to_owned(),
            (None, _) => "ended inside its wrapper".to_owned(),
        };
        let when = match (self.joined, self.ending) {
            _ if self.finalized => " after MPI_Finalize",
            (true, Some(Ending::Killed(_))) => "",
            (true, _) => " without calling MPI_Finalize",
            (false, _) if self.programs_of_job > 1 => &format!(
                " before MPI program number {} of the job, where other ranks wait for it; \
                 all ranks must run the same number of MPI programs",
                self.programs_of_job
            ),
            (false, _) if self.programs_of_job == 1 => " before MPI_Init, where other ranks wait for it",
            (false, _) => "",
        };
        format!("{name} {what}{when}").trim_end_matches(',').to_owned()
    }
}

/// Finds the cause among `suspects`, the ranks that had failed when the first failure was noticed.
pub fn judge(ranks: &[Rank], suspects: &[u32], name: impl Fn(u32) -> String) -> Verdict {
    let mut suspects = suspects.iter().map(|&rank| (rank, &ranks[rank as usize]));
    let Some(first) = suspects.clone().min_by_key(|(_, rank)| rank.blame()) else { return Verdict::default() };
    // Two ranks that ended in different ways, equally grave, cannot be put in order; both are named.
    let rival = suspects.find(|(_, rank)| rank.blame() == first.1.blame() && rank.ending != first.1.ending);
    let named = std::iter::once(first).chain(rival);
    let message =
        |(number, rank): (u32, &Rank)| rank.describe(&name(number)) + &rank.crash + &crashed_alike(ranks, number);
    Verdict { status: first.1.status(), messages: named.map(message).collect() }
}

/// A line that names the other ranks that have crashed with the same stack. Their addresses differ.
fn crashed_alike(ranks: &[Rank], first: u32) -> String {
    let stack = |rank: u32| ranks[rank as usize].crash.split_once("its stack:").map(|parts| parts.1);
    let is_alike = |&rank: &u32| rank != first && stack(rank).is_some() && stack(rank) == stack(first);
    let others = Ranks::from_iter((0..ranks.len() as u32).filter(is_alike));
    others.iter().next().map(|_| format!("\n  {others} crashed there too")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(ending: Option<Ending>, error: Option<&str>) -> Rank {
        Rank { joined: true, ending, error: error.map(|message| (9, message.to_owned())), ..Rank::default() }
    }

    #[test]
    fn a_crash_is_blamed_before_an_exit_and_an_exit_before_an_abort() {
        let ranks = [
            rank(None, Some("lost rank 2")),
            rank(Some(Ending::Exited(0)), None),
            rank(Some(Ending::Killed(11)), None),
        ];
        for (suspects, status, message) in [
            (&[0, 1, 2][..], 139, "rank 2 was killed by SIGSEGV (segmentation fault)"),
            (&[0, 1], 1, "rank 1 exited with status 0 without calling MPI_Finalize"),
            (&[0], 9, "rank 0: lost rank 2"),
        ] {
            let verdict = judge(&ranks, suspects, |rank| format!("rank {rank}"));
            assert_eq!((verdict.status, verdict.messages), (status, vec![message.to_owned()]));
        }
    }
}
