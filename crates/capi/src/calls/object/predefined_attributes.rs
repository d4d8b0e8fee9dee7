//! The attributes that describe the job. Every communicator has them, as programs often ask one that is not the world.

use super::attributes::get_attr;
use crate::abi::*;
use crate::failure::Result;
use crate::handles::{check_comm, engine};
use rankwire_objects::objects;
use std::sync::atomic::{AtomicI32, Ordering};

const KEYS: usize = (UNIVERSE_SIZE - TAG_UB + 1) as usize;

/// The integers that C gets pointers to, by key.
static VALUES: [AtomicI32; KEYS] = [const { AtomicI32::new(0) }; KEYS];

/// Brings the value of `key` up to date, if that is a predefined one.
pub(super) fn refresh(key: c_int) -> Result<Option<&'static AtomicI32>> {
    let value = match key {
        TAG_UB => c_int::MAX,
        IO => ANY_SOURCE,
        HOST => PROC_NULL,
        WTIME_IS_GLOBAL => 0,
        LASTUSEDCODE => objects().codes.last_class(),
        APPNUM => c_int::or_undefined(engine()?.application()),
        UNIVERSE_SIZE => c_int::or_undefined(engine()?.universe_size()),
        _ => return Ok(None),
    };
    Ok(VALUES.get((key - TAG_UB) as usize).inspect(|place| place.store(value, Ordering::Relaxed)))
}

pub(crate) fn comm_get_attr(comm: CommHandle, key: c_int, value: &Cell<*mut c_void>, flag: &Cell<c_int>) -> Result {
    let Some(integer) = refresh(key)? else { return get_attr(comm, key, value, flag) };
    check_comm(comm)?;
    value.set(integer.as_ptr().cast());
    flag.set(1);
    Ok(())
}
