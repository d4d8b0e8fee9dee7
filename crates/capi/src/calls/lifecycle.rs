//! Starting and ending MPI, and the thread level.
#![allow(unsafe_code)]

use super::{communicator, datatype, request};
use crate::abi::*;
use crate::boundary::placed;
use crate::failure::{Result, fail};
use rankwire_engine::ThreadLevel;

pub(super) const LEVELS: [(c_int, ThreadLevel, &str); 4] = [
    (THREAD_SINGLE, ThreadLevel::Single, "MPI_THREAD_SINGLE"),
    (THREAD_FUNNELED, ThreadLevel::Funneled, "MPI_THREAD_FUNNELED"),
    (THREAD_SERIALIZED, ThreadLevel::Serialized, "MPI_THREAD_SERIALIZED"),
    (THREAD_MULTIPLE, ThreadLevel::Multiple, "MPI_THREAD_MULTIPLE"),
];

pub(super) fn level_of(required: c_int) -> Result<ThreadLevel> {
    match LEVELS.iter().find(|(value, ..)| *value == required) {
        Some(&(_, level, _)) => Ok(level),
        None => fail!(ERR_ARG, "required is {required}, which is none of the MPI_THREAD_ levels"),
    }
}

pub(crate) fn init(argc: Option<&Cell<c_int>>, argv: *mut *mut *mut c_char) -> Result {
    init_thread(argc, argv, THREAD_SINGLE, &Cell::new(0))
}

pub(crate) fn init_thread(
    _argc: Option<&Cell<c_int>>,
    _argv: *mut *mut *mut c_char,
    required: c_int,
    provided: &Cell<c_int>,
) -> Result {
    rankwire_engine::initialize(level_of(required)?)?;
    query_thread(provided)
}

pub(crate) fn finalize() -> Result {
    communicator::delete_predefined_attributes()?;
    request::engine()?.count_leaks("datatypes", datatype::unfreed());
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

/// The value and the name of a thread level.
pub(super) fn spelling(level: ThreadLevel) -> (c_int, &'static str) {
    let (value, _, name) = LEVELS[level as usize];
    (value, name)
}

/// The world model's level, or that of the sessions of a process that has only those.
pub(super) fn thread_level() -> (c_int, &'static str) {
    spelling(rankwire_engine::thread_level().unwrap_or(ThreadLevel::Multiple))
}

pub(crate) fn query_thread(provided: &Cell<c_int>) -> Result {
    provided.set(thread_level().0);
    Ok(())
}

pub(crate) fn is_thread_main(flag: &Cell<c_int>) -> Result {
    flag.set(rankwire_engine::is_main_thread().into());
    Ok(())
}

/// Ends the whole job, whichever communicator is named, as the standard allows.
pub(crate) fn abort(_comm: CommHandle, code: c_int) -> Result {
    rankwire_engine::abort(code, &format!("{}: called with error code {code}", placed("MPI_Abort")))
}

/// Level 0 pauses the trace and 1 resumes it. Its variable arguments are never read.
pub(crate) fn pcontrol(level: c_int) -> Result {
    if let 0 | 1 = level {
        rankwire_engine::set_tracing(level == 1);
    }
    Ok(())
}
