//! Why a job failed: which of several faults came first, how to say it, and the exit status.

use crate::signals;
use rustix::process::{Pid, WaitStatus};

/// How a job ends.
#[derive(Default)]
pub struct Verdict {
    pub status: u8,
    pub messages: Vec<String>,
}

impl Verdict {
    pub fn new(status: u8, message: String) -> Self {
        Self { status, messages: vec![message] }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Exited(u8),
    Killed(i32),
}

impl From<WaitStatus> for Ending {
    fn from(status: WaitStatus) -> Self {
        status.terminating_signal().map_or(Self::Exited(status.exit_status().unwrap_or(1) as u8), Self::Killed)
    }
}

/// What is known of one rank.
pub struct Rank {
    /// The process that the launcher started.
    pub child: Pid,
    /// The process that called `MPI_Init`. It is not `child` if that is a wrapper.
    pub member: Option<Pid>,
    /// How `child` ended.
    pub ending: Option<Ending>,
    /// The status and message of an error that was stated, not inferred from a death.
    pub error: Option<(u8, String)>,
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
    /// The signal that killed the rank, if there is any sign of one.
    pub fn signal(&self) -> Option<i32> {
        match self.ending? {
            Ending::Killed(signal) => Some(signal),
            Ending::Exited(status @ 129..=159) if self.member != Some(self.child) => Some(i32::from(status) - 128),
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

    fn describe(&self, rank: usize, finalized: bool, anyone_joined: bool) -> String {
        if let Some((_, message)) = &self.error {
            return format!("rank {rank}: {message}");
        }
        let what = match (self.ending, self.signal()) {
            (Some(Ending::Killed(signal)), _) => format!("was killed by {}", signals::describe(signal)),
            (Some(Ending::Exited(status)), Some(signal)) => {
                format!("exited with status {status}, a shell's way to report {},", signals::describe(signal))
            }
            (Some(Ending::Exited(status)), None) => format!("exited with status {status}"),
            (None, _) if self.member == Some(self.child) => "closed its connection to mpiexec".to_owned(),
            (None, _) => "ended inside its wrapper".to_owned(),
        };
        let when = match (self.member, self.ending) {
            _ if finalized => " after MPI_Finalize",
            (Some(_), Some(Ending::Killed(_))) => "",
            (Some(_), _) => " without calling MPI_Finalize",
            (None, _) if anyone_joined => " before MPI_Init, where other ranks wait for it",
            (None, _) => "",
        };
        format!("rank {rank} {what}{when}").trim_end_matches(',').to_owned()
    }
}

/// Finds the cause among `suspects`, the ranks that had failed when the first failure was noticed.
pub fn judge(ranks: &[Rank], suspects: &[usize], finalized: bool) -> Verdict {
    let Some(&first) = suspects.iter().min_by_key(|&&rank| ranks[rank].blame()) else { return Verdict::default() };
    let anyone_joined = ranks.iter().any(|rank| rank.member.is_some());
    // Two ranks that ended in different ways, equally grave, cannot be put in order; both are named.
    let rival = suspects
        .iter()
        .find(|&&rank| ranks[rank].blame() == ranks[first].blame() && ranks[rank].ending != ranks[first].ending);
    let named = std::iter::once(first).chain(rival.copied());
    Verdict {
        status: ranks[first].status(),
        messages: named.map(|rank| ranks[rank].describe(rank, finalized, anyone_joined)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(ending: Option<Ending>, error: Option<&str>) -> Rank {
        Rank { child: Pid::INIT, member: Some(Pid::INIT), ending, error: error.map(|message| (9, message.to_owned())) }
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
            let verdict = judge(&ranks, suspects, false);
            assert_eq!((verdict.status, verdict.messages), (status, vec![message.to_owned()]));
        }
    }
}
