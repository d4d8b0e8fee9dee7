//! Epochs: when a rank may access which members, and when its accesses are complete.

#[allow(unsafe_code)]
mod carried;
mod fence;
mod groups;
mod lock_all;
mod locks;

pub use carried::{CarriedPuts, store_carried_puts};
pub use lock_all::WholeLock;

use super::{Lock, Member, Window};
use crate::base::{Result, refuse};

/// The kind of access epoch that is open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Epoch {
    Closed,
    Fence,
    LockAll,
    /// A thread waits for the locks of `LockAll`.
    AwaitingAll,
    Started,
    /// So many members are locked one by one.
    Locks(u32),
}

/// What lets this process access one member, outside an epoch on all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    Nothing,
    /// A thread waits for the lock.
    Asked,
    Started,
    /// The program has promised that it needs no lock.
    Unchecked,
    Locked(Lock),
}

impl Window {
    #[inline(always)]
    pub fn admits(&self, member: &Member) -> bool {
        matches!(self.epoch, Epoch::Fence | Epoch::LockAll)
            || !matches!(member.permission, Permission::Nothing | Permission::Asked)
    }

    /// Fails if this rank has an epoch open that only a call of its own closes.
    #[inline]
    pub fn check_idle(&self, what: &str) -> Result<()> {
        match self.epoch {
            Epoch::Started => refuse!(RmaSync, "the window is {what} between a start and its completion"),
            Epoch::Locks(_) | Epoch::LockAll | Epoch::AwaitingAll => {
                refuse!(RmaSync, "the window is {what} while this rank holds a lock on it")
            }
            _ if self.exposure.is_some() => refuse!(RmaSync, "the window is {what} between a post and its wait"),
            Epoch::Closed | Epoch::Fence => Ok(()),
        }
    }
}
