//! Passive targets: locks and flushes.

use std::sync::atomic::{Ordering, fence};

use rankwire_diagnose::Need;
use rankwire_transport::Transport;

use super::lock_all::{announce, withdraw_if_done};
use super::{Epoch, Permission, store_carried_puts};
use crate::base::window_events::WindowEvent;
use crate::base::{Awaited, Platform, Rank, Result, refuse};
use crate::rma::local::{Lock, LockWaiter};
use crate::rma::remote::{self, Kind, Origin};
use crate::rma::{Window, WindowId, Windows, checked};
use crate::wait::{Caller, Holds};

/// A program may wait by looping over calls that find nothing to wait for. One in this many makes progress.
const CALLS_PER_POLL: u32 = 32;

impl Window {
    /// Wakes the window's other ranks on this host, one of which waits for a lock.
    #[cold]
    pub fn wake_neighbors(&self, link: &mut impl Transport) {
        let Some(slots) = link.slots() else { return };
        for (rank, member) in (0..).zip(&self.members) {
            if rank != self.me && slots.reaches(member.peer) {
                slots.wake(member.peer);
            }
        }
    }

    #[inline(always)]
    fn count_unlock(&mut self) {
        self.epoch = if let Epoch::Locks(locks @ 2..) = self.epoch { Epoch::Locks(locks - 1) } else { Epoch::Closed };
    }
}

impl<H: Holds<Windows>> Caller<H> {
    /// Opens an epoch on `rank`, once its lock has been granted. With no `lock`, the program says that it needs none.
    #[inline(always)]
    pub fn lock(&mut self, id: WindowId, rank: Rank, lock: Option<Lock>) -> Result<()> {
        let mut window = self.window(id)?;
        let (me, epoch, is_announced) = (window.me, window.epoch, window.whole_lock.allows_exclusive);
        let member = window.member(rank.0)?;
        let locks = match epoch {
            Epoch::Closed | Epoch::Fence => 0,
            Epoch::Locks(locks) if member.permission == Permission::Nothing => locks,
            Epoch::Started => refuse!(RmaSync, "the window cannot be locked between a start and its completion"),
            _ => refuse!(RmaSync, "this rank has locked the window of rank {rank} already"),
        };
        let awaited = lock.filter(|&lock| {
            !member
                .control
                .is_some_and(|control| (lock == Lock::Shared || is_announced) && control.lock_at_once(lock, me))
        });
        member.permission =
            if awaited.is_some() { Permission::Asked } else { lock.map_or(Permission::Unchecked, Permission::Locked) };
        window.epoch = Epoch::Locks(locks + 1);
        let is_checked = window.checks.is_some();
        drop(window);
        awaited.map_or(Ok(()), |lock| await_lock(self, id, rank.0, lock))?;
        if is_checked { checked::locked(self, id, rank.0, lock) } else { Ok(()) }
    }

    /// Completes the accesses to `rank` and closes its epoch.
    #[inline(always)]
    pub fn unlock(&mut self, id: WindowId, rank: Rank) -> Result<()> {
        let (mut state, core) = self.windows();
        let window = state.table.get(id)?;
        let (me, epoch) = (window.me, window.epoch);
        let has_more_to_do = window.whole_lock.withdraws_early || window.checks.is_some();
        let member = window.member(rank.0)?;
        let (Epoch::Locks(_), Permission::Locked(_) | Permission::Unchecked) = (epoch, member.permission) else {
            refuse!(RmaSync, "this rank has not locked the window of rank {rank} by itself, and so cannot unlock it");
        };
        let (Permission::Locked(lock), Some(control), false) = (member.permission, member.control, has_more_to_do)
        else {
            drop(state);
            return unlock_in_general(self, id, rank.0);
        };
        member.permission = Permission::Nothing;
        window.count_unlock();
        if control.unlock(lock, me) {
            window.wake_neighbors(core.endpoint.link());
        }
        drop(state);
        poll_now_and_then(self);
        Ok(())
    }

    /// Completes the accesses to a locked rank, or to all: `at_target`, or only so far that their buffers are free.
    #[inline(always)]
    pub fn flush(&mut self, id: WindowId, rank: Option<Rank>, at_target: bool) -> Result<()> {
        let mut window = self.window(id)?;
        if !matches!(window.epoch, Epoch::Locks(_) | Epoch::LockAll) {
            refuse!(RmaSync, "the window is flushed outside an epoch: this rank holds no lock on it");
        }
        if let Some(rank) = rank
            && window.member(rank.0)?.permission == Permission::Nothing
            && window.epoch != Epoch::LockAll
        {
            refuse!(RmaSync, "the window of rank {rank} is flushed outside an epoch: it is not locked");
        }
        drop(window);
        let endings = self.endpoint.endings();
        self.complete_accesses(id, rank.map(|rank| rank.0), at_target)?;
        // Otherwise it has just polled.
        if self.endpoint.endings() == endings {
            poll_now_and_then(self);
        }
        Ok(())
    }

    /// Orders this rank's loads and stores with other ranks' accesses, and makes the puts that wait for a fence.
    #[inline]
    pub fn sync_window(&mut self, id: WindowId) -> Result<()> {
        store_carried_puts(self, id)?;
        poll_now_and_then(self);
        fence(Ordering::SeqCst);
        if self.is_observed() {
            checked::report(self, id, WindowEvent::Synced);
        }
        Ok(())
    }

    /// Completes the accesses to a rank, or to all, in an epoch of any kind, as [`Self::flush`] does.
    #[inline(always)]
    pub fn complete_accesses(&mut self, id: WindowId, rank: Option<u32>, at_target: bool) -> Result<()> {
        let takes_shortcuts = self.window(id)?.takes_shortcuts;
        fence(if at_target { Ordering::SeqCst } else { Ordering::AcqRel });
        if takes_shortcuts { Ok(()) } else { checked::complete(self, id, rank, at_target) }
    }
}

#[inline(always)]
pub(super) fn poll_now_and_then<H: Holds<Windows>>(caller: &mut Caller<H>) {
    let (mut state, core) = caller.windows();
    state.calls = state.calls.wrapping_add(1);
    if state.calls.is_multiple_of(CALLS_PER_POLL) || core.requests.has_running_tasks() {
        drop(state);
        caller.poll();
    }
}

/// After a failure the member counts as held with no lock, so that its epoch can be closed.
#[inline(never)]
pub(super) fn await_lock<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32, lock: Lock) -> Result<()> {
    let announced = if lock == Lock::Exclusive { announce(caller, id, rank) } else { Ok(()) };
    let granted = announced.and_then(|()| take_lock(caller, id, rank, lock));
    caller.member(id, rank)?.permission =
        if granted.is_ok() { Permission::Locked(lock) } else { Permission::Unchecked };
    granted
}

fn take_lock<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32, lock: Lock) -> Result<()> {
    let (me, explain) = (caller.window(id)?.me, |caller: &mut Caller<H>| explain_lock(caller, id, rank, lock));
    // The control outlives the wait, since a window with a lock asked for is not freed.
    let Some(control) = caller.member(id, rank)?.control else {
        let kind = if lock == Lock::Shared { Kind::LockShared } else { Kind::LockExclusive };
        return remote::ask_and_explain(caller, (id, rank), kind, explain).map(drop);
    };
    let mut waiter = LockWaiter::new(lock, me, H::Platform::now());
    while !waiter.attempt::<H::Platform>(control) {
        if !waiter.is_deferring() {
            caller.wait_until(explain, |_| waiter.attempt::<H::Platform>(control).then_some(()));
            break;
        }
        caller.poll();
        caller.give_way();
    }
    Ok(())
}

fn explain_lock<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32, lock: Lock) -> Awaited {
    let control = caller.member(id, rank).ok().and_then(|member| member.control);
    let holder = control.map_or(Some(None), |control| control.obstacle(lock));
    holder.map(|holder| explain_holder(caller, (id, rank), lock, holder)).unwrap_or_default()
}

/// Only an exclusive `holder` on this host is known. Otherwise any other rank may be the one to let go.
pub(super) fn explain_holder<H: Holds<Windows>>(
    caller: &mut Caller<H>,
    (id, rank): (WindowId, u32),
    lock: Lock,
    holder: Option<u32>,
) -> Awaited {
    let (state, core) = caller.windows();
    let Some(window) = state.table.find(id) else { return Awaited::default() };
    let others = window.members.iter().filter(|member| member.peer != core.peers.me).map(|member| member.peer.0);
    let (need, holder) = match holder {
        Some(holder) => (Need::Program(window.members[holder as usize].peer.0), format!("rank {holder}")),
        None => (Need::AnyProgram(others.collect()), "another rank".into()),
    };
    let (kind, name) = (if lock == Lock::Shared { "a shared" } else { "an exclusive" }, core.name_of(id.comm()));
    Awaited::new(need, format!("{kind} lock on rank {rank}, which {holder} has locked, on {name}"))
}

#[inline(never)]
fn unlock_in_general<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32) -> Result<()> {
    let completed = caller.complete_accesses(id, Some(rank), true).and(checked::unlocking(caller, id, rank));
    let released = completed.and(release(caller, id, rank));
    caller.window(id)?.count_unlock();
    let withdrawn = withdraw_if_done(caller, id);
    poll_now_and_then(caller);
    released.and(withdrawn)
}

pub(super) fn release<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32) -> Result<()> {
    let (mut state, core) = caller.windows();
    let window = state.table.get(id)?;
    let (me, member) = (window.me, window.member(rank)?);
    match (std::mem::replace(&mut member.permission, Permission::Nothing), member.control) {
        (Permission::Locked(lock), Some(control)) if control.unlock(lock, me) => {
            window.wake_neighbors(core.endpoint.link());
        }
        (Permission::Locked(lock), None) => {
            drop(state);
            let kind = if lock == Lock::Shared { Kind::UnlockShared } else { Kind::UnlockExclusive };
            Origin::new(caller, id, rank)?.tell(kind)?;
        }
        _ => {}
    }
    Ok(())
}
