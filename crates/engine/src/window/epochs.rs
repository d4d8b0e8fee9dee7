//! Active targets: a fence is a barrier, and a post and a completion are each an empty message.

use std::rc::Rc;

use rankwire_protocol::TransferId;
use rankwire_transport::Transport;

use super::{Epoch, Hold, Window, WindowId};
use crate::collective::Sequence;
use crate::communicator::Lane;
use crate::error::refuse;
use crate::meeting::Meeting;
use crate::{Access, Buffer, Collective, Engine, Group, Operands, Rank, Result, Tag};

const BARRIER: Collective = Collective::Barrier;
const POSTED: Tag = Tag(0);
const COMPLETED: Tag = Tag(1);

impl Window {
    /// Fails if this rank has an epoch open that only a call of its own closes.
    #[inline]
    pub(super) fn check_idle(&self, what: &str) -> Result<()> {
        match self.epoch {
            Epoch::Started => refuse!(RmaSync, "the window is {what} between a start and its completion"),
            Epoch::Locks(_) | Epoch::LockAll => {
                refuse!(RmaSync, "the window is {what} while this rank holds a lock on it")
            }
            _ if self.exposure.is_some() => refuse!(RmaSync, "the window is {what} between a post and its wait"),
            Epoch::Closed | Epoch::Fence => Ok(()),
        }
    }
}

impl Access {
    /// Completes every rank's accesses, together with all. Unless it is the `last`, an epoch on all ranks follows.
    #[inline]
    pub fn fence(&mut self, id: WindowId, last: bool) -> Result<()> {
        let window = self.windows.get(id)?;
        window.check_idle("fenced")?;
        window.epoch = if last { Epoch::Closed } else { Epoch::Fence };
        if window.is_served {
            let ranks = 0..window.members.len() as u32;
            let Err(error) = self.complete_far(id, ranks, true) else {
                return self.collective(id.comm(), &BARRIER, Operands::default());
            };
            // The targets must not take their windows to be complete.
            let failed = self.fail_collective(id.comm(), &BARRIER, true, error)?;
            return self.wait(failed)?.into_result().map(drop);
        }
        let note = std::mem::take(&mut window.carried.note);
        let manner = self.blocking_manner();
        let meeting = self.meet(id.comm(), note.bytes(), manner, |windows, _, note| {
            if let (false, Some(window)) = (note.is_empty(), windows.find_mut(id)) {
                window.unload(note);
            }
            true
        });
        match meeting {
            Meeting::Over => {}
            Meeting::Begun => self.conclude_fence(id)?,
            Meeting::Unsuitable => return self.collective(id.comm(), &BARRIER, Operands::default()),
        }
        let window = self.windows.get(id)?;
        window.finish_unloading();
        let failure = window.failure.take();
        if window.carried.is_in_view {
            self.calm(id)?;
        }
        self.keep_progress();
        failure.map_or(Ok(()), Err)
    }

    #[inline(never)]
    fn conclude_fence(&mut self, id: WindowId) -> Result<()> {
        let concluded = self.conclude_meeting(id.comm(), &BARRIER, &Operands::default());
        let engine = &mut **self;
        let (route, window) = (Rc::clone(engine.route(id.comm())?), engine.windows.get(id)?);
        if let (Some(board), Some(slots)) = (route.board(Sequence::Blocking), engine.endpoint.link().slots()) {
            let notes = (0..board.members()).filter_map(|member| board.read(slots, member, board.claimed.get()));
            notes.for_each(|note| window.unload(note));
        }
        concluded.inspect_err(|_| window.finish_unloading())
    }

    fn ranks_of(&mut self, id: WindowId, group: &Group) -> Result<Vec<u32>> {
        self.check_window(id)?;
        let members = &self.route(id.comm())?.members;
        match group.peers().map(|peer| members.rank_of(peer).map(|rank| rank.0)).collect() {
            Some(ranks) => Ok(ranks),
            None => refuse!(Group, "the group has a member that is not in the window"),
        }
    }

    fn signal(&mut self, id: WindowId, rank: u32, tag: Tag) -> Result<()> {
        let outgoing = self.route(id.comm())?.to(rank, Lane::Construction, tag);
        if let Some(transfer) = self.endpoint.send(outgoing, Buffer::default()) {
            self.endpoint.detach(transfer);
        }
        Ok(())
    }

    fn expect(&mut self, id: WindowId, rank: u32, tag: Tag) -> Result<(u32, TransferId)> {
        let (pattern, peer) = self.route(id.comm())?.from(rank, Lane::Construction, tag);
        Ok((rank, self.endpoint.receive(pattern, Some(peer), Buffer::default())))
    }

    fn await_signal(&mut self, id: WindowId, (rank, transfer): (u32, TransferId), call: &str) -> Result<()> {
        let explain =
            |engine: &mut Engine| engine.explain_ranks(id.comm(), [Rank(rank)], &format!("{call} by rank {rank}"));
        self.await_outcome(transfer, explain).map(drop)
    }

    /// Opens this rank's part to `origins`, until [`Access::await_origins`].
    pub fn post(&mut self, id: WindowId, origins: &Group) -> Result<()> {
        let ranks = self.ranks_of(id, origins)?;
        let window = self.windows.get(id)?;
        if window.exposure.is_some() {
            refuse!(RmaSync, "the window is posted again before the last post has been waited for");
        }
        if window.epoch == Epoch::Fence {
            window.epoch = Epoch::Closed;
        }
        let expected = ranks.iter().map(|&rank| self.expect(id, rank, COMPLETED)).collect::<Result<_>>()?;
        self.windows.get(id)?.exposure = Some(expected);
        ranks.into_iter().try_for_each(|rank| self.signal(id, rank, POSTED))
    }

    /// Opens an epoch on `targets`, once each has posted to this rank.
    pub fn start_access(&mut self, id: WindowId, targets: &Group) -> Result<()> {
        let ranks = self.ranks_of(id, targets)?;
        let window = self.windows.get(id)?;
        if !matches!(window.epoch, Epoch::Closed | Epoch::Fence) {
            refuse!(RmaSync, "an epoch is started on the window while this rank has another open");
        }
        window.epoch = Epoch::Started;
        ranks.into_iter().try_for_each(|rank| {
            self.expect(id, rank, POSTED).and_then(|posted| self.await_signal(id, posted, "MPI_Win_post"))?;
            self.windows.member(id, rank).map(|member| member.hold = Hold::Started)
        })
    }

    /// Completes the accesses since [`Access::start_access`], and tells their targets.
    pub fn complete_access(&mut self, id: WindowId) -> Result<()> {
        let window = self.windows.get(id)?;
        if window.epoch != Epoch::Started {
            refuse!(RmaSync, "there is no epoch to complete: none has been started on the window");
        }
        let ranks = 0..window.members.len() as u32;
        let completed = self.complete_accesses(id, ranks.clone(), true);
        for rank in ranks {
            if std::mem::replace(&mut self.windows.member(id, rank)?.hold, Hold::Nothing) == Hold::Started {
                self.signal(id, rank, COMPLETED)?;
            }
        }
        self.windows.get(id)?.epoch = Epoch::Closed;
        completed
    }

    fn exposure(&mut self, id: WindowId) -> Result<&mut Vec<(u32, TransferId)>> {
        match &mut self.windows.get(id)?.exposure {
            Some(expected) => Ok(expected),
            None => refuse!(RmaSync, "there is no epoch to wait for: the window has not been posted"),
        }
    }

    /// Waits until the origins of [`Access::post`] have completed.
    pub fn await_origins(&mut self, id: WindowId) -> Result<()> {
        let expected = std::mem::take(self.exposure(id)?);
        // Each is waited for, even after one has failed.
        let mut outcome = Ok(());
        for signal in expected {
            outcome = outcome.and(self.await_signal(id, signal, "MPI_Win_complete"));
        }
        self.windows.get(id)?.exposure = None;
        outcome
    }

    /// Does as [`Access::await_origins`] if that would not wait, and says whether it did.
    pub fn test_origins(&mut self, id: WindowId) -> Result<bool> {
        self.poll();
        let expected = self.exposure(id)?.clone();
        let are_done = expected.into_iter().all(|(_, transfer)| self.endpoint.is_done(transfer) != Some(false));
        if are_done { self.await_origins(id).map(|()| true) } else { Ok(false) }
    }
}
