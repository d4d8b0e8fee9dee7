//! `MPI_T`, the interface for tools. It works whether MPI runs or not, and only returns its errors.
#![allow(unsafe_code)]

pub(crate) mod categories;
pub(crate) mod control;
pub(crate) mod events;
pub(crate) mod performance;

use crate::abi::*;
use crate::argument::{self, write_string};
use crate::calls::process::lifecycle;
use crate::failure::{Failure, Result, bad_handle, fail};
use crate::handles::lock;
use rankwire_engine::{Setting, ThreadLevel};
use rankwire_slab::Table;
use std::sync::{Mutex, MutexGuard};

/// An output, which a tool may leave out.
type Out<'a, T = c_int> = Option<&'a Cell<T>>;

/// The place for a string, and for its length.
pub(crate) struct Text<'a>(pub *mut c_char, pub Out<'a>);

struct Tools {
    /// How many more times `MPI_T_init_thread` has been called than `MPI_T_finalize`.
    users: usize,
    controls: Table<TCvarHandleHandle, &'static Setting>,
    sessions: Table<TPvarSessionHandle, ()>,
    /// Each with its session and the index of its variable.
    performance_variables: Table<TPvarHandleHandle, (TPvarSessionHandle, c_int)>,
}

static TOOLS: Mutex<Tools> =
    Mutex::new(Tools { users: 0, controls: Table::new(), sessions: Table::new(), performance_variables: Table::new() });

impl Tools {
    fn check_session(&self, session: TPvarSessionHandle) -> Result {
        self.sessions.get(session).copied().ok_or_else(|| bad_handle(T_ERR_INVALID_SESSION, session))
    }
}

fn invalid(handle: impl Handle) -> Failure {
    bad_handle(T_ERR_INVALID_HANDLE, handle)
}

/// The interface's state, if it is initialized.
fn tools() -> Result<MutexGuard<'static, Tools>> {
    let tools = lock(&TOOLS);
    if tools.users == 0 {
        fail!(T_ERR_NOT_INITIALIZED, "called before MPI_T_init_thread, or after the last MPI_T_finalize");
    }
    Ok(tools)
}

fn check_initialized() -> Result {
    tools().map(drop)
}

fn give<T>(place: Out<'_, T>, value: T) {
    if let Some(place) = place {
        place.set(value);
    }
}

fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Failure::new(T_ERR_INVALID, format_args!("{name} is a null pointer")))
}

fn give_count(place: Out, count: usize) -> Result {
    check_initialized()?;
    required(place, "the place for the number").map(|place| place.set(count as c_int))
}

/// The entry at `index` of a list of `kind`.
fn nth<T>(list: impl IntoIterator<Item = T>, index: c_int, kind: &str) -> Result<T> {
    check_initialized()?;
    let found = usize::try_from(index).ok().and_then(|index| list.into_iter().nth(index));
    found.ok_or_else(|| Failure::new(T_ERR_INVALID_INDEX, format_args!("there is no {kind} {index}")))
}

/// Gives the index of the entry that has `name`. One that is `None` has none.
fn give_index<'a>(names: impl IntoIterator<Item = Option<&'a str>>, name: Option<&CStr>, place: Out) -> Result {
    check_initialized()?;
    let name = required(name, "name")?;
    match names.into_iter().position(|other| other.map(str::as_bytes) == Some(name.to_bytes())) {
        Some(index) => give_count(place, index),
        None => fail!(T_ERR_INVALID_NAME, "nothing of that kind is named {name:?}"),
    }
}

/// Writes what fits of `text`, and how much that was with its terminator; or, given no room, how much it needs.
///
/// # Safety
/// `buffer` is null, or has room for `room` characters.
unsafe fn give_string(Text(buffer, room): Text, text: &str) -> Result {
    let Some(room) = room else { return Ok(()) };
    let length = if buffer.is_null() { 0 } else { room.get().try_into().unwrap_or(0) };
    // SAFETY: the caller's promise.
    let written = write_string(unsafe { argument::slice(argument::cell(buffer), length, "the string") }?, text);
    room.set(if length == 0 { text.len() as c_int } else { written } + 1);
    Ok(())
}

/// Reading a counter while another thread is in a call needs the engine's lock.
pub(crate) fn t_init_thread(required: c_int, provided: Out) -> Result {
    let level = lifecycle::level_of(required).map_err(|failure| Failure::new(T_ERR_INVALID, failure.message()))?;
    let is_granted = level < ThreadLevel::Multiple || rankwire_engine::admit_threads();
    give(provided, if is_granted { required } else { THREAD_SERIALIZED });
    lock(&TOOLS).users += 1;
    Ok(())
}

pub(crate) fn t_finalize() -> Result {
    let mut tools = tools()?;
    tools.users -= 1;
    if tools.users == 0 {
        tools.controls.retain(|_| false);
        tools.sessions.retain(|()| false);
        tools.performance_variables.retain(|_| false);
    }
    Ok(())
}
