//! Starting and ending MPI, and the thread level.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::calls::{collective::operation, datatype, object::attributes};
use crate::failure::{Result, fail};
use crate::handles::engine;
use rankwire_engine::ThreadLevel;
use rankwire_objects::{environment, objects, raising};

/// In the order of [`ThreadLevel`].
const LEVELS: [(c_int, ThreadLevel); 4] = [
    (THREAD_SINGLE, ThreadLevel::Single),
    (THREAD_FUNNELED, ThreadLevel::Funneled),
    (THREAD_SERIALIZED, ThreadLevel::Serialized),
    (THREAD_MULTIPLE, ThreadLevel::Multiple),
];

pub(crate) fn level_of(required: c_int) -> Result<ThreadLevel> {
    match LEVELS.iter().find(|(value, _)| *value == required) {
        Some(&(_, level)) => Ok(level),
        None => fail!(ERR_ARG, "required is {required}, which is none of the MPI_THREAD_ levels"),
    }
}

pub(crate) fn init() -> Result {
    init_thread(THREAD_SINGLE, &Cell::new(0))
}

pub(crate) fn init_thread(required: c_int, provided: &Cell<c_int>) -> Result {
    rankwire_engine::initialize(level_of(required)?)?;
    query_thread(provided)
}

pub(crate) fn finalize() -> Result {
    attributes::delete_at_finalize()?;
    let groups = objects().groups.values().count();
    for (kind, count) in [("datatypes", datatype::unfreed()), ("groups", groups), ("operations", operation::unfreed())]
    {
        engine()?.count_leaks(kind, count);
    }
    // SAFETY: the standard requires every other thread to have finished its calls in the world model.
    Ok(unsafe { rankwire_engine::finalize() }?)
}

pub(crate) fn initialized(flag: &Cell<c_int>) -> Result {
    flag.set(rankwire_engine::is_initialized().into());
    Ok(())
}

pub(crate) fn finalized(flag: &Cell<c_int>) -> Result {
    flag.set(rankwire_engine::is_finalized().into());
    Ok(())
}

pub(crate) fn query_thread(provided: &Cell<c_int>) -> Result {
    provided.set(LEVELS[environment::thread_level() as usize].0);
    Ok(())
}

pub(crate) fn is_thread_main(flag: &Cell<c_int>) -> Result {
    flag.set(rankwire_engine::is_main_thread().into());
    Ok(())
}

/// Ends the whole job, whichever communicator is named, as the standard allows.
pub(crate) fn abort(code: c_int) -> Result {
    raising::abort("MPI_Abort", code, &format!("called with error code {code}"))
}

/// Level 0 pauses the trace and the profile, and 1 resumes them. Its variable arguments are never read.
pub(crate) fn pcontrol(level: c_int) -> Result {
    if let 0 | 1 = level {
        rankwire_engine::set_tracing(level == 1);
    }
    Ok(())
}
