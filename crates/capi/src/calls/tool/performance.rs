//! Performance variables: the engine's counters, and the state of MPI with its enumeration. All are continuous and
//! read-only, so a session holds nothing but its handles.

use super::{Out, Text, check_initialized, give, give_count, give_index, give_string, invalid, nth, required, tools};
use crate::abi::*;
use crate::failure::{Result, fail};
use rankwire_engine::{COUNTERS, Counter};
use std::ptr::NonNull;

/// The one enumeration, and its items in the order of their values.
const STATES: TEnumHandle = TEnumHandle(1 << 32);
const STATE_NAMES: [&str; 3] = ["not_started", "running", "stopped"];

#[derive(Clone, Copy)]
pub(super) enum Variable {
    Level(&'static Counter),
    State,
}

impl Variable {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        COUNTERS.iter().map(Self::Level).chain([Self::State])
    }

    fn name_and_meaning(self) -> (&'static str, &'static str) {
        match self {
            Self::Level(counter) => (counter.name, counter.meaning),
            Self::State => ("state", "whether the world model or a session is active, or has been"),
        }
    }

    fn class_and_type(self) -> (c_int, DatatypeHandle, TEnumHandle) {
        match self {
            Self::Level(_) => (T_PVAR_CLASS_LEVEL, UNSIGNED_LONG_LONG, T_ENUM_NULL),
            Self::State => (T_PVAR_CLASS_STATE, INT, STATES),
        }
    }
}

fn state() -> c_int {
    let has_started = rankwire_engine::is_initialized() || rankwire_engine::has_had_sessions();
    if rankwire_engine::is_running() { 1 } else { 2 * c_int::from(has_started) }
}

fn variable(index: c_int) -> Result<Variable> {
    nth(Variable::all(), index, "performance variable")
}

fn find(session: TPvarSessionHandle, handle: TPvarHandleHandle) -> Result<Variable> {
    let tools = tools()?;
    tools.check_session(session)?;
    let (owner, index) = *tools.performance_variables.get(handle).ok_or_else(|| invalid(handle))?;
    if owner != session {
        fail!(T_ERR_INVALID_HANDLE, "the handle belongs to another session");
    }
    drop(tools);
    variable(index)
}

pub(crate) fn t_pvar_get_num(count: Out) -> Result {
    give_count(count, Variable::all().count())
}

pub(crate) fn t_pvar_get_index(name: Option<&CStr>, class: c_int, index: Out) -> Result {
    give_index(
        Variable::all().map(|it| (it.class_and_type().0 == class).then_some(it.name_and_meaning().0)),
        name,
        index,
    )
}

/// # Safety
/// Each string is null, or has the room that its length says.
#[expect(clippy::too_many_arguments, reason = "the standard's prototype")]
pub(crate) unsafe fn t_pvar_get_info(
    index: c_int,
    name: Text,
    verbosity: Out,
    class: Out,
    datatype: Out<DatatypeHandle>,
    enumeration: Out<TEnumHandle>,
    meaning: Text,
    binding: Out,
    is_read_only: Out,
    is_continuous: Out,
    is_atomic: Out,
) -> Result {
    let variable = variable(index)?;
    let (texts, kind) = (variable.name_and_meaning(), variable.class_and_type());
    give(verbosity, T_VERBOSITY_USER_BASIC);
    give(class, kind.0);
    give(datatype, kind.1);
    give(enumeration, kind.2);
    give(binding, T_BIND_NO_OBJECT);
    give(is_read_only, 1);
    give(is_continuous, 1);
    give(is_atomic, 0);
    // SAFETY: the caller's promise.
    unsafe { give_string(name, texts.0).and(give_string(meaning, texts.1)) }
}

pub(crate) fn t_pvar_session_create(new: Out<TPvarSessionHandle>) -> Result {
    let mut tools = tools()?;
    required(new, "session").map(|new| new.set(tools.sessions.insert(())))
}

pub(crate) fn t_pvar_session_free(session: Out<TPvarSessionHandle>) -> Result {
    let (mut tools, session) = (tools()?, required(session, "session")?);
    tools.check_session(session.get())?;
    tools.sessions.remove(session.get());
    tools.performance_variables.retain(|(owner, _)| *owner != session.get());
    session.set(T_PVAR_SESSION_NULL);
    Ok(())
}

pub(crate) fn t_pvar_handle_alloc(
    session: TPvarSessionHandle,
    index: c_int,
    new: Out<TPvarHandleHandle>,
    count: Out,
) -> Result {
    let mut tools = variable(index).and_then(|_| tools())?;
    tools.check_session(session)?;
    required(new, "handle")?.set(tools.performance_variables.insert((session, index)));
    give(count, 1);
    Ok(())
}

pub(crate) fn t_pvar_handle_free(session: TPvarSessionHandle, handle: Out<TPvarHandleHandle>) -> Result {
    let handle = check_initialized().and(required(handle, "handle"))?;
    find(session, handle.get())?;
    tools()?.performance_variables.remove(handle.replace(T_PVAR_HANDLE_NULL));
    Ok(())
}

/// # Safety
/// `buffer` is null, or has room for a value of the variable's type.
pub(crate) unsafe fn t_pvar_read(
    session: TPvarSessionHandle,
    handle: TPvarHandleHandle,
    buffer: *mut c_void,
) -> Result {
    let (variable, buffer) = (find(session, handle)?, required(NonNull::new(buffer), "buf")?);
    // SAFETY: the caller's promise, and the tool keeps to the thread level that it was given.
    unsafe {
        match variable {
            Variable::Level(counter) => buffer.cast().write_unaligned(counter.read()),
            Variable::State => buffer.cast().write_unaligned(state()),
        }
    }
    Ok(())
}

fn refuse(session: TPvarSessionHandle, handle: TPvarHandleHandle, code: c_int) -> Result {
    let (name, _) = find(session, handle)?.name_and_meaning();
    fail!(code, "{name} is continuous and read-only")
}

/// A call on all of a session's handles passes over those that it does not suit.
fn refuse_unless_all(session: TPvarSessionHandle, handle: TPvarHandleHandle, code: c_int) -> Result {
    if handle == T_PVAR_ALL_HANDLES { tools()?.check_session(session) } else { refuse(session, handle, code) }
}

pub(crate) fn t_pvar_start(session: TPvarSessionHandle, handle: TPvarHandleHandle) -> Result {
    refuse_unless_all(session, handle, T_ERR_PVAR_NO_STARTSTOP)
}

pub(crate) fn t_pvar_reset(session: TPvarSessionHandle, handle: TPvarHandleHandle) -> Result {
    refuse_unless_all(session, handle, T_ERR_PVAR_NO_WRITE)
}

pub(crate) fn t_pvar_write(session: TPvarSessionHandle, handle: TPvarHandleHandle) -> Result {
    refuse(session, handle, T_ERR_PVAR_NO_WRITE)
}

fn check_enumeration(enumeration: TEnumHandle) -> Result {
    check_initialized()?;
    if enumeration == STATES { Ok(()) } else { Err(invalid(enumeration)) }
}

/// # Safety
/// The string is null, or has the room that its length says.
pub(crate) unsafe fn t_enum_get_info(enumeration: TEnumHandle, count: Out, name: Text) -> Result {
    check_enumeration(enumeration)?;
    give(count, STATE_NAMES.len() as c_int);
    // SAFETY: the caller's promise.
    unsafe { give_string(name, "states") }
}

/// # Safety
/// The string is null, or has the room that its length says.
pub(crate) unsafe fn t_enum_get_item(enumeration: TEnumHandle, index: c_int, value: Out, name: Text) -> Result {
    let item = check_enumeration(enumeration).and(nth(STATE_NAMES, index, "item"))?;
    give(value, index);
    // SAFETY: the caller's promise.
    unsafe { give_string(name, item) }
}
