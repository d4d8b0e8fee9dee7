//! The attributes that describe the job. Every communicator has them, as programs often ask one that is not the world.

use super::error_codes;
use crate::abi::*;
use std::sync::atomic::AtomicI32;

static HIGHEST_TAG: AtomicI32 = AtomicI32::new(c_int::MAX);
static RANK_WITH_IO: AtomicI32 = AtomicI32::new(ANY_SOURCE);
static HOST_RANK: AtomicI32 = AtomicI32::new(PROC_NULL);
static CLOCKS_AGREE: AtomicI32 = AtomicI32::new(0);

/// The integer that C gets a pointer to. `MPI_APPNUM` and `MPI_UNIVERSE_SIZE`, which are optional, are not set.
pub(super) fn find(key: c_int) -> Option<&'static AtomicI32> {
    match key {
        TAG_UB => Some(&HIGHEST_TAG),
        IO => Some(&RANK_WITH_IO),
        HOST => Some(&HOST_RANK),
        WTIME_IS_GLOBAL => Some(&CLOCKS_AGREE),
        LASTUSEDCODE => Some(&error_codes::LAST_CLASS),
        _ => None,
    }
}
