//! One-sided communication.
//!
//! A window's handle has the bits of its own communicator's.
#![allow(unsafe_code)]

pub(crate) mod access;
pub(crate) mod creation;
pub(crate) mod properties;
pub(crate) mod synchronization;

use crate::abi::*;
use crate::failure::Result;
use crate::handles::engine;
use rankwire_engine::{CommId, Rank, WindowId};

/// The engine checks on each use that the window exists.
#[inline(always)]
fn id(win: WinHandle) -> WindowId {
    WindowId::of(CommId::from_bits(win.0))
}

fn check(win: WinHandle) -> Result {
    Ok(engine()?.check_window(id(win))?)
}

/// `None` for `MPI_PROC_NULL`. Any other negative rank becomes a huge one, which the engine refuses.
#[inline(always)]
fn rank(rank: c_int) -> Option<Rank> {
    (rank != PROC_NULL).then_some(Rank(rank.cast_unsigned()))
}
