//! The attributes that describe the job. Every communicator has them, as programs often ask one that is not the world.

use super::{error_codes, request};
use crate::abi::*;
use rankwire_engine::Access;
use std::sync::atomic::{AtomicI32, Ordering};

static HIGHEST_TAG: AtomicI32 = AtomicI32::new(c_int::MAX);
static RANK_WITH_IO: AtomicI32 = AtomicI32::new(ANY_SOURCE);
static HOST_RANK: AtomicI32 = AtomicI32::new(PROC_NULL);
static CLOCKS_AGREE: AtomicI32 = AtomicI32::new(0);
static APPLICATION: AtomicI32 = AtomicI32::new(0);
static UNIVERSE: AtomicI32 = AtomicI32::new(0);

fn of_the_job(integer: &'static AtomicI32, ask: fn(&mut Access) -> u32) -> Option<&'static AtomicI32> {
    integer.store(ask(&mut request::engine().ok()?).try_into().ok()?, Ordering::Relaxed);
    Some(integer)
}

/// The integer that C gets a pointer to.
pub(super) fn find(key: c_int) -> Option<&'static AtomicI32> {
    match key {
        TAG_UB => Some(&HIGHEST_TAG),
        IO => Some(&RANK_WITH_IO),
        HOST => Some(&HOST_RANK),
        WTIME_IS_GLOBAL => Some(&CLOCKS_AGREE),
        LASTUSEDCODE => Some(&error_codes::LAST_CLASS),
        APPNUM => of_the_job(&APPLICATION, Access::application),
        UNIVERSE_SIZE => of_the_job(&UNIVERSE, Access::universe_size),
        _ => None,
    }
}
