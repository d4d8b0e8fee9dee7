//! Sessions, their process sets and their error handlers.
#![allow(unsafe_code)]

use super::error_handlers::{self, Reference, Subject};
use super::info::{self, Info};
use super::message::attached_buffers;
use super::{groups, lifecycle, request};
use crate::abi::*;
use crate::argument::{self, write_string};
use crate::failure::{Result, fail};
use crate::table::{Table, lock};
use rankwire_engine::{BufferOwner, Group, PROCESS_SETS, SessionId, ThreadLevel};
use std::sync::Mutex;

struct Session {
    id: SessionId,
    level: ThreadLevel,
    handler: Reference,
}

static SESSIONS: Mutex<Table<SessionHandle, Session>> = Mutex::new(Table::new(ERR_SESSION));

pub(super) fn id(session: SessionHandle) -> Result<SessionId> {
    Ok(lock(&SESSIONS).get(session)?.id)
}

fn handler_of(session: SessionHandle) -> Result<ErrhandlerHandle> {
    Ok(lock(&SESSIONS).get(session)?.handler.handle())
}

/// Runs `call` if `session` is one, and has its error handler hear of a failure. The shims of sessions do so.
pub(crate) fn reporting(session: SessionHandle, call: impl FnOnce() -> Result) -> Result {
    let handler = handler_of(session)?;
    call().map_err(|failure| failure.heard_by(handler, session))
}

fn wanted_level(hints: &Info) -> Result<ThreadLevel> {
    let Some(wanted) = hints.get("thread_level") else { return Ok(ThreadLevel::Single) };
    match lifecycle::LEVELS.iter().find(|(.., name)| name.as_bytes() == wanted) {
        Some(&(_, level, _)) => Ok(level),
        None => fail!(ERR_INFO_VALUE, "thread_level is \"{}\", which is no MPI_THREAD_ level", wanted.escape_ascii()),
    }
}

pub(crate) fn session_init(hints: InfoHandle, handler: ErrhandlerHandle, new: Option<&Cell<SessionHandle>>) -> Result {
    let reference = Reference::for_subject(handler, Subject::Session)?;
    let open = || -> Result {
        let new = new.ok_or_else(|| argument::null("session"))?;
        new.set(SESSION_NULL);
        let (id, level) = rankwire_engine::open_session(wanted_level(&info::read(hints)?)?)?;
        new.set(lock(&SESSIONS).insert(Session { id, level, handler: reference }));
        Ok(())
    };
    open().map_err(|failure| failure.heard_by(handler, SESSION_NULL))
}

pub(crate) fn session_finalize(session: &Cell<SessionHandle>) -> Result {
    let Session { id, handler, .. } = lock(&SESSIONS).remove(session.get())?;
    let closed = session.replace(SESSION_NULL);
    attached_buffers::forget(BufferOwner::Session(id));
    // SAFETY: the table had it, so it is open, and the program keeps to its thread level.
    unsafe { rankwire_engine::close_session(id) }.map_err(|error| handler.hear_last(error.into(), closed))
}

pub(crate) fn session_get_info(session: SessionHandle, used: &Cell<InfoHandle>) -> Result {
    let mut hints = Info::default();
    hints.set("thread_level", lifecycle::spelling(lock(&SESSIONS).get(session)?.level).1);
    hints.set_memory_kinds();
    used.set(info::create(hints));
    Ok(())
}

pub(crate) fn session_get_num_psets(_session: SessionHandle, hints: InfoHandle, count: &Cell<c_int>) -> Result {
    info::read(hints).map(|_| count.set(PROCESS_SETS.len() as c_int))
}

/// # Safety
/// `name` has room for `room` characters.
pub(crate) unsafe fn session_get_nth_pset(
    _session: SessionHandle,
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
    Ok(request::engine()?.process_set(&name.to_string_lossy())?)
}

pub(crate) fn session_get_pset_info(_session: SessionHandle, name: &CStr, facts: &Cell<InfoHandle>) -> Result {
    let mut contents = Info::default();
    contents.set("mpi_size", process_set(name)?.size().to_string());
    facts.set(info::create(contents));
    Ok(())
}

pub(crate) fn group_from_session_pset(session: SessionHandle, name: &CStr, new: &Cell<GroupHandle>) -> Result {
    new.set(GROUP_NULL);
    new.set(groups::create_in(Some(id(session)?), process_set(name)?));
    Ok(())
}

pub(crate) fn session_create_errhandler(
    function: Option<SessionErrhandlerFunction>,
    new: &Cell<ErrhandlerHandle>,
) -> Result {
    let function = function.ok_or_else(|| argument::null("the function"))?;
    // SAFETY: the two types differ only in what kind of handle is pointed to, and all kinds are one number.
    let function = unsafe { std::mem::transmute::<SessionErrhandlerFunction, CommErrhandlerFunction>(function) };
    new.set(error_handlers::create(function, Subject::Session));
    Ok(())
}

pub(crate) fn session_set_errhandler(session: SessionHandle, handler: ErrhandlerHandle) -> Result {
    lock(&SESSIONS).get_mut(session)?.handler = Reference::for_subject(handler, Subject::Session)?;
    Ok(())
}

pub(crate) fn session_get_errhandler(session: SessionHandle, handler: &Cell<ErrhandlerHandle>) -> Result {
    let current = handler_of(session)?;
    error_handlers::retain(current).map(|()| handler.set(current))
}

pub(crate) fn session_call_errhandler(session: SessionHandle, code: c_int) -> Result {
    error_handlers::call_with(handler_of(session)?, session, code)
}
