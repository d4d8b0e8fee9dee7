//! The calls that open and close epochs, and flushes.

use super::{check, id, rank};
use crate::abi::*;
use crate::calls::communicator::groups;
use crate::failure::{Failure, Result, fail};
use crate::handles::engine;
use rankwire_engine::Lock;

/// Says whether `assert` has `wanted`. Programs give assertions that a call has no use for, so any are let through.
#[inline(always)]
fn asserts(assert: c_int, wanted: c_int) -> Result<bool> {
    #[cold]
    fn unknown(assert: c_int) -> Failure {
        Failure::new(
            ERR_ASSERT,
            format_args!("assert is {assert:#x}, which is not made of a window's MPI_MODE_ constants"),
        )
    }
    const KNOWN: c_int = MODE_NOCHECK | MODE_NOPRECEDE | MODE_NOPUT | MODE_NOSTORE | MODE_NOSUCCEED;
    if assert & !KNOWN == 0 { Ok(assert & wanted != 0) } else { Err(unknown(assert)) }
}

#[inline]
pub(crate) fn win_fence(assert: c_int, win: WinHandle) -> Result {
    Ok(engine()?.fence(id(win), asserts(assert, MODE_NOSUCCEED)?)?)
}

pub(crate) fn win_post(group: GroupHandle, assert: c_int, win: WinHandle) -> Result {
    let origins = asserts(assert, 0).and(groups::find(group))?;
    Ok(engine()?.post(id(win), &origins)?)
}

pub(crate) fn win_start(group: GroupHandle, assert: c_int, win: WinHandle) -> Result {
    let targets = asserts(assert, 0).and(groups::find(group))?;
    Ok(engine()?.start_access(id(win), &targets)?)
}

pub(crate) fn win_complete(win: WinHandle) -> Result {
    Ok(engine()?.complete_access(id(win))?)
}

pub(crate) fn win_wait(win: WinHandle) -> Result {
    Ok(engine()?.await_origins(id(win))?)
}

pub(crate) fn win_test(win: WinHandle, flag: &Cell<c_int>) -> Result {
    flag.set(engine()?.test_origins(id(win))?.into());
    Ok(())
}

#[inline(always)]
pub(crate) fn win_lock(lock_type: c_int, target: c_int, assert: c_int, win: WinHandle) -> Result {
    let lock = match lock_type {
        LOCK_SHARED => Lock::Shared,
        LOCK_EXCLUSIVE => Lock::Exclusive,
        other => fail!(ERR_LOCKTYPE, "lock_type is {other}, but must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE"),
    };
    let lock = (!asserts(assert, MODE_NOCHECK)?).then_some(lock);
    let Some(target) = rank(target) else { return check(win) };
    Ok(engine()?.lock(id(win), target, lock)?)
}

#[inline(always)]
pub(crate) fn win_unlock(target: c_int, win: WinHandle) -> Result {
    let Some(target) = rank(target) else { return check(win) };
    Ok(engine()?.unlock(id(win), target)?)
}

pub(crate) fn win_lock_all(assert: c_int, win: WinHandle) -> Result {
    Ok(engine()?.lock_all(id(win), !asserts(assert, MODE_NOCHECK)?)?)
}

pub(crate) fn win_unlock_all(win: WinHandle) -> Result {
    Ok(engine()?.unlock_all(id(win))?)
}

#[inline(always)]
fn flush_one(target: c_int, win: WinHandle, at_target: bool) -> Result {
    let Some(target) = rank(target) else { return check(win) };
    Ok(engine()?.flush(id(win), Some(target), at_target)?)
}

#[inline(always)]
pub(crate) fn win_flush(target: c_int, win: WinHandle) -> Result {
    flush_one(target, win, true)
}

#[inline(always)]
pub(crate) fn win_flush_local(target: c_int, win: WinHandle) -> Result {
    flush_one(target, win, false)
}

#[inline]
pub(crate) fn win_flush_all(win: WinHandle) -> Result {
    Ok(engine()?.flush(id(win), None, true)?)
}

#[inline]
pub(crate) fn win_flush_local_all(win: WinHandle) -> Result {
    Ok(engine()?.flush(id(win), None, false)?)
}

#[inline]
pub(crate) fn win_sync(win: WinHandle) -> Result {
    Ok(engine()?.sync_window(id(win))?)
}
