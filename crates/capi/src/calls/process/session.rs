//! Sessions and their process sets.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::argument::{self, write_string};
use crate::calls::communicator::groups;
use crate::calls::object::info;
use crate::failure::{Failure, Result, bad_handle, fail};
use crate::handles::{ObjectHandle, engine, handler_of};
use rankwire_engine::{Group, PROCESS_SETS, SessionId, ThreadLevel};
use rankwire_objects::info::Info;
use rankwire_objects::{Id, environment, objects};

fn find(session: SessionHandle) -> Result<(SessionId, ThreadLevel)> {
    objects().sessions.get(Id(session.0)).copied().ok_or_else(|| bad_handle(ERR_SESSION, session))
}

pub(crate) fn id(session: SessionHandle) -> Result<SessionId> {
    find(session).map(|(id, _)| id)
}

/// Runs `call` if `session` is one, and has its error handler hear of a failure. The shims of sessions do so.
pub(crate) fn in_session(session: SessionHandle, call: impl FnOnce() -> Result) -> Result {
    find(session)?;
    let handler = objects().bound_handler(session.object());
    call().map_err(|failure| failure.handled_by(handler))
}

pub(crate) fn session_init(hints: InfoHandle, handler: ErrhandlerHandle, new: Option<&Cell<SessionHandle>>) -> Result {
    let bound = objects().handlers.bind(handler_of(handler)?, SESSION_NULL.object())?;
    let open = || -> Result {
        let new = new.ok_or_else(|| Failure::null_pointer("session"))?;
        new.set(SESSION_NULL);
        let opened = rankwire_engine::open_session(environment::wanted_level(&info::read(hints)?)?)?;
        new.set(SessionHandle(objects().sessions.insert(opened).0));
        objects().set_handler(new.get().object(), handler_of(handler)?)
    };
    open().map_err(|failure| failure.handled_by(bound))
}

pub(crate) fn session_finalize(session: &Cell<SessionHandle>) -> Result {
    let (closed, mut objects) = (session.get(), objects());
    let (id, _) = objects.sessions.remove(Id(closed.0)).ok_or_else(|| bad_handle(ERR_SESSION, closed))?;
    let handler = objects.bound_handler(closed.object());
    objects.forget(closed.object());
    drop(objects);
    session.set(SESSION_NULL);
    // SAFETY: the table had it, so it is open, and the program keeps to its thread level.
    unsafe { rankwire_engine::close_session(id) }.map_err(|error| Failure::from(error).handled_by(handler))
}

pub(crate) fn session_get_info(session: SessionHandle, used: &Cell<InfoHandle>) -> Result {
    let level = environment::level_name(find(session)?.1);
    used.set(info::create(Info::from_iter([("thread_level", level)]).with_memory_kinds()));
    Ok(())
}

pub(crate) fn session_get_num_psets(hints: InfoHandle, count: &Cell<c_int>) -> Result {
    info::read(hints).map(|_| count.set(PROCESS_SETS.len() as c_int))
}

/// # Safety
/// `name` has room for `room` characters.
pub(crate) unsafe fn session_get_nth_pset(
    hints: InfoHandle,
    n: c_int,
    room: &Cell<c_int>,
    name: *mut c_char,
) -> Result {
    info::read(hints)?;
    let Some(set) = PROCESS_SETS.get(argument::non_negative(n, "n")?) else {
        fail!(ERR_ARG, "n is {n}, but the session has {} process sets", PROCESS_SETS.len())
    };
    let length = argument::non_negative(room.get(), "pset_len")?;
    // SAFETY: the caller's promise.
    write_string(unsafe { argument::slice(argument::cell(name), length, "pset_name") }?, set);
    room.set(set.len() as c_int + 1);
    Ok(())
}

fn process_set(name: &CStr) -> Result<Group> {
    Ok(engine()?.process_set(&name.to_string_lossy())?)
}

pub(crate) fn session_get_pset_info(name: &CStr, facts: &Cell<InfoHandle>) -> Result {
    facts.set(info::create(Info::from_iter([("mpi_size", process_set(name)?.size().to_string())])));
    Ok(())
}

pub(crate) fn group_from_session_pset(session: SessionHandle, name: &CStr, new: &Cell<GroupHandle>) -> Result {
    new.set(GROUP_NULL);
    new.set(groups::create_in(Some(id(session)?), process_set(name)?));
    Ok(())
}
