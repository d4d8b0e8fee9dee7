//! The AND/OR wait-for graph: starts from the ranks that run, and frees whoever they could free.

use alloc::vec::Vec;

use crate::{Need, Ranks, Stall};

/// What each rank may yet do.
pub(crate) struct Graph<'a> {
    /// `None` for a rank that is running.
    stalls: &'a [Option<Stall>],
    /// Its program may make another call.
    returns: Vec<bool>,
    /// Its collectives may take another step.
    progresses: Vec<bool>,
}

impl<'a> Graph<'a> {
    pub fn solve(stalls: &'a [Option<Stall>]) -> Self {
        let mut progresses: Vec<bool> = stalls.iter().map(Option::is_none).collect();
        let stalled = || (0u32..).zip(stalls).filter_map(|(rank, stall)| Some((rank, stall.as_ref()?)));
        // Whatever is in flight between two stalled ranks may free either.
        for (rank, stall) in stalled() {
            for ours in &stall.accounts {
                let Some(Some(peer)) = stalls.get(ours.peer as usize) else { continue };
                let theirs = peer.account(rank);
                if ours.busy || ours.sent != theirs.received || ours.received != theirs.sent {
                    (progresses[rank as usize], progresses[ours.peer as usize]) = (true, true);
                }
            }
        }
        let may_call = |(stall, &free): (&Option<Stall>, &bool)| free && stall.as_ref().is_none_or(|it| !it.finalizing);
        let returns = stalls.iter().zip(&progresses).map(may_call).collect();
        let (mut graph, mut order) = (Self { stalls, returns, progresses }, Vec::from_iter(stalled()));
        while order.iter().fold(false, |freed, &(rank, stall)| graph.free(rank as usize, stall) | freed) {
            // A chain of waits is then undone in one pass, whichever way it runs.
            order.reverse();
        }
        graph
    }

    /// Says whether anything new was learnt of a rank.
    fn free(&mut self, rank: usize, stall: &Stall) -> bool {
        let before = (self.returns[rank], self.progresses[rank]);
        let returns = before.0 || !stall.finalizing && self.may_be_met(&stall.needs);
        let progresses = before.1 || returns || stall.steps.iter().any(|step| self.may_be_met(step));
        (self.returns[rank], self.progresses[rank]) = (returns, progresses);
        before != (returns, progresses)
    }

    fn may_return(&self, rank: u32) -> bool {
        self.returns.get(rank as usize) != Some(&false)
    }

    fn never_joins(&self, rank: u32, communicator: u64, count: u32) -> bool {
        !self.may_return(rank) && self.stall(rank).is_some_and(|stall| !stall.has_joined(communicator, count))
    }

    fn may_be_met(&self, need: &Need) -> bool {
        match need {
            Need::Nothing => true,
            &Need::Program(rank) => self.may_return(rank),
            Need::AnyProgram(ranks) => ranks.iter().any(|rank| self.may_return(rank)),
            &Need::Progress(rank) => self.progresses.get(rank as usize) != Some(&false),
            &Need::Joined { communicator, count, ref members } => {
                !members.iter().any(|rank| self.never_joins(rank, communicator, count))
            }
            Need::All(needs) => needs.iter().all(|need| self.may_be_met(need)),
            Need::Any(needs) => needs.iter().any(|need| self.may_be_met(need)),
        }
    }

    pub fn stall(&self, rank: u32) -> Option<&Stall> {
        self.stalls.get(rank as usize)?.as_ref()
    }

    /// Whether a rank can never go on. One that is finalizing does not want to.
    pub fn is_stuck(&self, rank: u32) -> bool {
        !self.may_return(rank) && self.stall(rank).is_some_and(|stall| !stall.finalizing)
    }

    pub fn stuck(&self) -> Ranks {
        (0..self.stalls.len() as u32).filter(|&rank| self.is_stuck(rank)).collect()
    }

    /// The ranks that a stuck one waits for in vain. It counts itself only if there is nobody else.
    pub fn blockers(&self, rank: u32) -> Ranks {
        let mut found = Vec::new();
        if let Some(stall) = self.stall(rank) {
            self.blame(&stall.needs, &mut found);
        }
        if found.iter().any(|&other| other != rank) {
            found.retain(|&other| other != rank);
        }
        found.into_iter().collect()
    }

    fn blame(&self, need: &Need, found: &mut Vec<u32>) {
        match need {
            _ if self.may_be_met(need) => {}
            Need::Nothing => {}
            &(Need::Program(rank) | Need::Progress(rank)) => found.push(rank),
            Need::AnyProgram(ranks) => found.extend(ranks.iter()),
            &Need::Joined { communicator, count, ref members } => {
                found.extend(members.iter().filter(|&rank| self.never_joins(rank, communicator, count)));
            }
            Need::All(needs) | Need::Any(needs) => {
                // Who is absent from a collective says more than whom its algorithm waits for.
                match needs.iter().find(|need| matches!(need, Need::Joined { .. }) && !self.may_be_met(need)) {
                    Some(absence) => self.blame(absence, found),
                    None => needs.iter().for_each(|need| self.blame(need, found)),
                }
            }
        }
    }
}
