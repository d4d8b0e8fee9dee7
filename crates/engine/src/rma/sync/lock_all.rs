//! An epoch on all ranks, for the price of one lock.
//!
//! The window's first rank keeps a shared lock on the *whole* window, which stands for a shared lock on each rank. A
//! rank that wants exclusive locks *announces* that there, and waits until the whole window is unlocked. While any
//! announcement stands, the whole cannot be locked, and an epoch on all takes each rank's lock in order instead.
//!
//! So every wait is for a rank that holds a conflicting lock, as if each lock were always taken. Taking a lock only at
//! the first access would not do: locks would be taken out of order, and after the program has told others that it has
//! them.

use super::locks::{await_lock, explain_holder, poll_now_and_then, release};
use super::{Epoch, Permission};
use crate::base::{Awaited, Result, refuse};
use crate::rma::remote::{self, Kind, Origin};
use crate::rma::{Lock, WindowId, Windows, checked};
use crate::wait::{Caller, Holds};

/// The rank that has the lock on the whole window.
const KEEPER: u32 = 0;
/// An announcement costs a round trip, and so does withdrawing it. A program that locks only to set its memory up should
/// leave none standing, and one that locks all the time should not pay each time. So after this many epochs a rank lets
/// its announcement stand, until it next opens an epoch on all.
const EARLY_WITHDRAWALS: u32 = 8;

/// What an epoch on all ranks holds.
#[derive(Clone, Copy, Default)]
enum Held {
    #[default]
    Nothing,
    Whole,
    Each,
}

/// This rank's dealings with the lock on the whole window.
#[derive(Default)]
pub struct WholeLock {
    held: Held,
    /// Threads that lock at the same time each make one.
    announcements: u32,
    /// An announcement stands, and nobody holds the lock any more.
    pub allows_exclusive: bool,
    /// The announcements are withdrawn when the epoch closes.
    pub withdraws_early: bool,
    /// Since the last epoch on all.
    withdrawals: u32,
}

impl<H: Holds<Windows>> Caller<H> {
    /// Opens an epoch on all ranks, once none is locked exclusively. The program may vouch that this needs no `check`.
    pub fn lock_all(&mut self, id: WindowId, check: bool) -> Result<()> {
        let mut window = self.window(id)?;
        if !matches!(window.epoch, Epoch::Closed | Epoch::Fence) {
            refuse!(RmaSync, "all of the window cannot be locked while this rank has an epoch open on it");
        }
        window.epoch = Epoch::AwaitingAll;
        drop(window);
        let locked = if check { withdraw(self, id).and_then(|()| lock_whole_or_each(self, id)) } else { Ok(()) };
        // Even after a failure, so that the epoch can be closed.
        self.window(id)?.epoch = Epoch::LockAll;
        if self.is_observed() { locked.and(checked::locked_all(self, id)) } else { locked }
    }

    /// Completes all accesses, and closes the epoch of [`Self::lock_all`].
    pub fn unlock_all(&mut self, id: WindowId) -> Result<()> {
        let (Epoch::LockAll, size) = self.window(id).map(|window| (window.epoch, window.size()))? else {
            refuse!(RmaSync, "this rank has not locked all of the window, and so cannot unlock it");
        };
        let mut completed = self.complete_accesses(id, None, true);
        if self.is_observed() {
            completed = completed.and(checked::unlocking_all(self, id));
        }
        let held = std::mem::take(&mut self.window(id)?.whole_lock.held);
        let released = match held {
            Held::Nothing => Ok(()),
            Held::Whole => unlock_whole(self, id),
            Held::Each => (0..size).map(|rank| release(self, id, rank)).fold(Ok(()), Result::and),
        };
        self.window(id)?.epoch = Epoch::Closed;
        poll_now_and_then(self);
        completed.and(released)
    }
}

fn lock_whole_or_each<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    let control = caller.member(id, KEEPER)?.control;
    let has_whole = match control {
        Some(control) => control.lock_whole(),
        None => remote::ask(caller, id, KEEPER, Kind::LockWhole)? != 0,
    };
    let mut window = caller.window(id)?;
    (window.whole_lock.held, window.whole_lock.withdrawals) = (if has_whole { Held::Whole } else { Held::Each }, 0);
    let (me, ranks) = (window.me, if has_whole { 0 } else { window.size() });
    drop(window);
    for rank in 0..ranks {
        if caller.member(id, rank)?.control.is_some_and(|control| control.lock_at_once(Lock::Shared, me)) {
            caller.member(id, rank)?.permission = Permission::Locked(Lock::Shared);
        } else {
            await_lock(caller, id, rank, Lock::Shared)?;
        }
    }
    Ok(())
}

fn unlock_whole<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    let Some(control) = caller.member(id, KEEPER)?.control else {
        return Origin::new(caller, id, KEEPER)?.tell(Kind::UnlockWhole);
    };
    if control.unlock_whole() {
        let (mut state, core) = caller.windows();
        state.table.get(id)?.wake_neighbors(core.endpoint.link());
    }
    Ok(())
}

/// Returns once this rank may ask for the exclusive lock of `rank`.
pub fn announce<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId, rank: u32) -> Result<()> {
    if caller.window(id)?.whole_lock.allows_exclusive {
        return Ok(());
    }
    let control = caller.member(id, KEEPER)?.control;
    let explain = |caller: &mut Caller<H>| match control {
        Some(control) if !control.is_whole_locked() => Awaited::default(),
        _ => explain_holder(caller, (id, rank), Lock::Exclusive, None),
    };
    if let Some(control) = control {
        control.announce_exclusive_locks();
        caller.wait_until(explain, |_| (!control.is_whole_locked()).then_some(()));
    } else {
        remote::ask_and_explain(caller, (id, KEEPER), Kind::Announce, explain)?;
    }
    let own = &mut caller.window(id)?.whole_lock;
    own.announcements += 1;
    (own.allows_exclusive, own.withdraws_early) = (true, own.withdrawals < EARLY_WITHDRAWALS);
    Ok(())
}

/// For the end of an unlock.
pub fn withdraw_if_done<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    let is_done = caller.window(id).map(|window| window.whole_lock.withdraws_early && window.epoch == Epoch::Closed)?;
    if is_done { withdraw(caller, id) } else { Ok(()) }
}

/// It waits for the answer, so that whoever hears from this rank next finds the announcements gone.
fn withdraw<H: Holds<Windows>>(caller: &mut Caller<H>, id: WindowId) -> Result<()> {
    let mut window = caller.window(id)?;
    let (control, own) = (window.members[KEEPER as usize].control, &mut window.whole_lock);
    let announcements = own.announcements;
    *own = WholeLock { withdrawals: own.withdrawals + 1, ..WholeLock::default() };
    drop(window);
    for _ in 0..announcements {
        match control {
            Some(control) => control.withdraw_announcement(),
            None => _ = remote::ask(caller, id, KEEPER, Kind::Withdraw)?,
        }
    }
    Ok(())
}
