//! Passive targets: locks and flushes.

use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use rankwire_transport::Transport;

use super::control::{Claim, Lock};
use super::errands::refusal;
use super::wire::Kind;
use super::{Epoch, Hold, Way, WindowId};
use crate::error::refuse;
use crate::owned::Owned;
use crate::{Access, Engine, Rank, Result};

/// A program may wait by looping over calls that find nothing to wait for. One in this many makes progress.
const CALLS_A_POLL: u32 = 32;

impl<T: Transport> Engine<T> {
    /// Wakes the window's ranks on this host, one of which waits for a lock.
    #[cold]
    pub(super) fn wake_neighbors(&mut self, id: WindowId) {
        let (Some(window), Some(slots)) = (self.windows.find(id), self.endpoint.link().slots()) else { return };
        for member in window.members.iter().filter(|member| member.peer != self.me) {
            if slots.reaches(member.peer) {
                slots.wake(member.peer);
            }
        }
    }
}

impl Access {
    #[inline(always)]
    pub(super) fn attend(&mut self) {
        self.windows.calls = self.windows.calls.wrapping_add(1);
        if self.windows.calls.is_multiple_of(CALLS_A_POLL) || !self.running.is_empty() {
            self.poll();
        }
    }

    /// Opens an epoch on `rank`, once its lock has been granted. With no `lock`, the program vouches that none is needed.
    #[inline(always)]
    pub fn lock(&mut self, id: WindowId, rank: Rank, lock: Option<Lock>) -> Result<()> {
        let window = self.windows.get(id)?;
        let (me, epoch, member) = (window.me, window.epoch, window.member(rank.0)?);
        let locks = match epoch {
            Epoch::Closed | Epoch::Fence => 0,
            Epoch::Locks(locks) if member.hold == Hold::Nothing => locks,
            Epoch::Started => refuse!(RmaSync, "the window cannot be locked between a start and its completion"),
            _ => refuse!(RmaSync, "this rank has locked the window of rank {rank} already"),
        };
        member.hold = match (lock, member.control) {
            (None, _) => Hold::Unchecked,
            (Some(lock), Some(control)) if control.lock_at_once(lock, me) => Hold::Locked(lock),
            (Some(lock), _) => {
                member.hold = Hold::Asked;
                window.epoch = Epoch::Locks(locks + 1);
                return self.await_lock(id, rank.0, lock);
            }
        };
        window.epoch = Epoch::Locks(locks + 1);
        Ok(())
    }

    /// After a failure the member counts as held with no lock, so that its epoch can be closed.
    #[inline(never)]
    fn await_lock(&mut self, id: WindowId, rank: u32, lock: Lock) -> Result<()> {
        let granted = match self.windows.member(id, rank)?.way {
            Way::Far => self.ask_for_lock(id, rank, lock),
            _ => self.compete(id, rank, lock),
        };
        self.windows.member(id, rank)?.hold = if granted.is_ok() { Hold::Locked(lock) } else { Hold::Unchecked };
        granted
    }

    fn ask_for_lock(&mut self, id: WindowId, rank: u32, lock: Lock) -> Result<()> {
        let kind = if lock == Lock::Shared { Kind::LockShared } else { Kind::LockExclusive };
        if self.ask(id, rank, kind, &Owned::new(1)?)? == 1 { Ok(()) } else { Err(refusal(rank)) }
    }

    fn compete(&mut self, id: WindowId, rank: u32, lock: Lock) -> Result<()> {
        let window = self.windows.get(id)?;
        let (mut claim, control) = (Claim::new(lock, window.me), window.member(rank)?.control);
        // A window with a lock asked for is not freed.
        let control = control.expect("the member is not far");
        while !claim.attempt(control) {
            if !claim.is_courteous() {
                self.wait_until(|engine| engine.explain_lock(id, rank, lock), |_| claim.attempt(control).then_some(()));
                break;
            }
            self.poll();
            self.guard.unlocked(std::thread::yield_now);
        }
        Ok(())
    }

    /// Completes the accesses to `rank` and closes its epoch.
    #[inline(always)]
    pub fn unlock(&mut self, id: WindowId, rank: Rank) -> Result<()> {
        let window = self.windows.get(id)?;
        let (me, epoch, member) = (window.me, window.epoch, window.member(rank.0)?);
        let (Epoch::Locks(locks), Hold::Locked(_) | Hold::Unchecked) = (epoch, member.hold) else {
            refuse!(RmaSync, "this rank has not locked the window of rank {rank} by itself, and so cannot unlock it");
        };
        let (Hold::Locked(lock), Some(control)) = (member.hold, member.control) else {
            return self.unlock_in_general(id, rank.0);
        };
        member.hold = Hold::Nothing;
        window.epoch = if locks == 1 { Epoch::Closed } else { Epoch::Locks(locks - 1) };
        if control.unlock(lock, me) {
            self.wake_neighbors(id);
        }
        self.attend();
        Ok(())
    }

    #[inline(never)]
    fn unlock_in_general(&mut self, id: WindowId, rank: u32) -> Result<()> {
        let released = self.complete_accesses(id, rank..rank + 1, true).and(self.release(id, rank));
        let window = self.windows.get(id)?;
        window.epoch =
            if let Epoch::Locks(locks @ 2..) = window.epoch { Epoch::Locks(locks - 1) } else { Epoch::Closed };
        self.attend();
        released
    }

    fn release(&mut self, id: WindowId, rank: u32) -> Result<()> {
        let window = self.windows.get(id)?;
        let (me, member) = (window.me, window.member(rank)?);
        match (std::mem::replace(&mut member.hold, Hold::Nothing), member.control) {
            (Hold::Locked(lock), Some(control)) if control.unlock(lock, me) => self.wake_neighbors(id),
            (Hold::Locked(Lock::Shared), None) => drop(self.tell(id, rank, Kind::UnlockShared)?),
            (Hold::Locked(Lock::Exclusive), None) => drop(self.tell(id, rank, Kind::UnlockExclusive)?),
            _ => {}
        }
        Ok(())
    }

    /// Opens an epoch on all ranks. Their shared locks are taken in order, unless the program vouches for no `check`.
    pub fn lock_all(&mut self, id: WindowId, check: bool) -> Result<()> {
        let window = self.windows.get(id)?;
        if !matches!(window.epoch, Epoch::Closed | Epoch::Fence) {
            refuse!(RmaSync, "all of the window cannot be locked while this rank has an epoch open on it");
        }
        window.epoch = Epoch::LockAll;
        window.members.iter_mut().for_each(|member| member.hold = if check { Hold::Asked } else { Hold::Unchecked });
        let (me, ranks) = (window.me, if check { window.members.len() as u32 } else { 0 });
        for rank in 0..ranks {
            let member = self.windows.member(id, rank)?;
            match member.control {
                Some(control) if control.lock_at_once(Lock::Shared, me) => member.hold = Hold::Locked(Lock::Shared),
                _ => self.await_lock(id, rank, Lock::Shared)?,
            }
        }
        Ok(())
    }

    /// Completes all accesses, and closes the epoch of [`Access::lock_all`].
    pub fn unlock_all(&mut self, id: WindowId) -> Result<()> {
        let window = self.windows.get(id)?;
        if window.epoch != Epoch::LockAll {
            refuse!(RmaSync, "this rank has not locked all of the window, and so cannot unlock it");
        }
        let ranks = 0..window.members.len() as u32;
        let completed = self.complete_accesses(id, ranks.clone(), true);
        let released = ranks.fold(completed, |so_far, rank| so_far.and(self.release(id, rank)));
        self.windows.get(id)?.epoch = Epoch::Closed;
        self.attend();
        released
    }

    /// Completes the accesses to a locked rank, or to all: `at_target`, or only so far that their buffers are free.
    #[inline(always)]
    pub fn flush(&mut self, id: WindowId, rank: Option<Rank>, at_target: bool) -> Result<()> {
        let window = self.windows.get(id)?;
        if !matches!(window.epoch, Epoch::Locks(_) | Epoch::LockAll) {
            refuse!(RmaSync, "the window is flushed outside an epoch: this rank holds no lock on it");
        }
        let ranks = match rank {
            Some(rank) if window.member(rank.0)?.hold == Hold::Nothing => {
                refuse!(RmaSync, "the window of rank {rank} is flushed outside an epoch: it is not locked")
            }
            Some(Rank(rank)) => rank..rank + 1,
            None => 0..window.members.len() as u32,
        };
        self.complete_accesses(id, ranks, at_target)?;
        self.attend();
        Ok(())
    }

    /// Orders this rank's loads and stores with other ranks' accesses, and makes the puts that wait for a fence.
    #[inline]
    pub fn sync_window(&mut self, id: WindowId) -> Result<()> {
        if !self.windows.get(id)?.carried.is_calm() {
            self.calm(id)?;
        }
        self.attend();
        fence(Ordering::SeqCst);
        Ok(())
    }

    /// Completes the accesses to `ranks` in an epoch of any kind, as [`Access::flush`] does.
    #[inline(always)]
    pub fn complete_accesses(&mut self, id: WindowId, ranks: Range<u32>, at_target: bool) -> Result<()> {
        if at_target {
            fence(Ordering::SeqCst);
        } else {
            fence(Ordering::AcqRel);
        }
        if self.windows.get(id)?.is_served { self.complete_far(id, ranks, at_target) } else { Ok(()) }
    }

    #[inline(never)]
    pub(super) fn complete_far(&mut self, id: WindowId, ranks: Range<u32>, at_target: bool) -> Result<()> {
        let asked = ranks.clone().filter(|_| at_target).try_for_each(|rank| self.ask_to_confirm(id, rank));
        for rank in ranks {
            let issued = self.windows.member(id, rank)?.far.issued;
            self.await_errands(id, rank, issued);
        }
        self.windows.get(id)?.failure.take().map_or(asked, Err)
    }
}
