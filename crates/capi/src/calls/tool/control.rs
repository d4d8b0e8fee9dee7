//! Control variables: the engine's settings, each as the text that its environment variable would have.

use super::{Out, Text, give, give_count, give_index, give_string, invalid, nth, required, tools};
use crate::abi::*;
use crate::argument::{self, write_string};
use crate::failure::{Failure, Result, fail};
use rankwire_engine::{SETTINGS, Setting, SettingScope};

/// The room that a tool must have for a value, with its terminator: that of an info object's.
const VALUE_ROOM: usize = MAX_INFO_VAL as usize;

fn setting(index: c_int) -> Result<&'static Setting> {
    nth(SETTINGS, index, "control variable")
}

pub(crate) fn t_cvar_get_num(count: Out) -> Result {
    give_count(count, SETTINGS.len())
}

pub(crate) fn t_cvar_get_index(name: Option<&CStr>, index: Out) -> Result {
    give_index(SETTINGS.iter().map(|setting| Some(setting.name)), name, index)
}

/// # Safety
/// Each string is null, or has the room that its length says.
#[expect(clippy::too_many_arguments, reason = "the standard's prototype")]
pub(crate) unsafe fn t_cvar_get_info(
    index: c_int,
    name: Text,
    verbosity: Out,
    datatype: Out<DatatypeHandle>,
    enumeration: Out<TEnumHandle>,
    meaning: Text,
    binding: Out,
    scope: Out,
) -> Result {
    let setting = setting(index)?;
    give(verbosity, T_VERBOSITY_USER_BASIC);
    give(datatype, CHAR);
    give(enumeration, T_ENUM_NULL);
    give(binding, T_BIND_NO_OBJECT);
    let value = match setting.scope() {
        SettingScope::Launcher => T_SCOPE_READONLY,
        SettingScope::Job => T_SCOPE_ALL_EQ,
        SettingScope::Rank => T_SCOPE_LOCAL,
    };
    give(scope, value);
    // SAFETY: the caller's promise.
    unsafe { give_string(name, setting.name).and(give_string(meaning, setting.meaning)) }
}

pub(crate) fn t_cvar_handle_alloc(index: c_int, new: Out<TCvarHandleHandle>, count: Out) -> Result {
    let setting = setting(index)?;
    required(new, "handle")?.set(tools()?.controls.insert(setting));
    give(count, VALUE_ROOM as c_int);
    Ok(())
}

pub(crate) fn t_cvar_handle_free(handle: Out<TCvarHandleHandle>) -> Result {
    let (mut tools, handle) = (tools()?, required(handle, "handle")?);
    tools.controls.remove(handle.get()).map(|_| handle.set(T_CVAR_HANDLE_NULL)).ok_or_else(|| invalid(handle.get()))
}

/// # Safety
/// `buffer` is null, or has the room that `MPI_T_cvar_handle_alloc` gave.
pub(crate) unsafe fn t_cvar_read(handle: TCvarHandleHandle, buffer: *mut c_void) -> Result {
    let value = tools()?.controls.get(handle).ok_or_else(|| invalid(handle))?.value().unwrap_or_default();
    // SAFETY: the caller's promise.
    let room = unsafe { argument::slice(argument::cell(buffer.cast()), VALUE_ROOM.min(value.len() + 1), "buf") };
    write_string(required(room.ok(), "buf")?, value);
    Ok(())
}

/// # Safety
/// `buffer` is null or a terminated string.
pub(crate) unsafe fn t_cvar_write(handle: TCvarHandleHandle, buffer: *const c_void) -> Result {
    let setting = *tools()?.controls.get(handle).ok_or_else(|| invalid(handle))?;
    // SAFETY: the caller's promise.
    let value = required(unsafe { argument::string(buffer.cast(), "buf") }.ok(), "buf")?;
    if value.count_bytes() >= VALUE_ROOM {
        fail!(T_ERR_INVALID, "a value of {} characters and its terminator exceed {VALUE_ROOM}", value.count_bytes());
    }
    let refusal = if setting.scope() == SettingScope::Launcher { T_ERR_CVAR_SET_NEVER } else { T_ERR_CVAR_SET_NOT_NOW };
    setting.set(&value.to_string_lossy()).map_err(|cause| Failure::new(refusal, cause))
}
