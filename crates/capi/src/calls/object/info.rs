//! Info objects. They work before `MPI_Init` and after `MPI_Finalize`.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::argument::{self, write_string};
use crate::failure::{Result, bad_handle, fail};
use crate::handles::on_engine;
use rankwire_objects::info::Info;
use rankwire_objects::{Id, environment, objects};

const LONGEST_VALUE: usize = MAX_INFO_VAL as usize - 1;

/// A copy of the hints that a call was given; `MPI_INFO_NULL` has none.
pub(crate) fn read(info: InfoHandle) -> Result<Info> {
    if info == INFO_NULL { Ok(Info::default()) } else { inspect(info, Info::clone) }
}

/// Makes an info object, which the program will free.
pub(crate) fn create(contents: Info) -> InfoHandle {
    InfoHandle(objects().infos.insert(contents).0)
}

pub(crate) fn change<T>(info: InfoHandle, action: impl FnOnce(&mut Info) -> T) -> Result<T> {
    objects().infos.get_mut(Id(info.0)).map(action).ok_or_else(|| bad_handle(ERR_INFO, info))
}

fn inspect<T>(info: InfoHandle, look: impl FnOnce(&Info) -> T) -> Result<T> {
    if info != INFO_ENV {
        return change(info, |info| look(info));
    }
    let world_size = on_engine(COMM_WORLD, |engine, world| engine.size(world)).ok();
    Ok(look(&environment::describe(world_size, LONGEST_VALUE)))
}

fn checked_key(key: &CStr) -> Result<&[u8]> {
    match key.count_bytes() {
        0 => fail!(ERR_INFO_KEY, "the key is empty"),
        length if length >= MAX_INFO_KEY as usize => {
            fail!(ERR_INFO_KEY, "a key of {length} characters and its terminator exceed MPI_MAX_INFO_KEY")
        }
        _ => Ok(key.to_bytes()),
    }
}

/// Looks up `key`, and says in `flag` whether it is there.
fn find(info: InfoHandle, key: &CStr, flag: &Cell<c_int>) -> Result<Option<Vec<u8>>> {
    let key = checked_key(key)?;
    let value = inspect(info, |info| info.get(key).map(Vec::from))?;
    flag.set(value.is_some().into());
    Ok(value)
}

pub(crate) fn info_create(info: &Cell<InfoHandle>) -> Result {
    info.set(create(Info::default()));
    Ok(())
}

/// The operating system knows the command line, so the program's copy of it is not needed.
pub(crate) fn info_create_env(info: &Cell<InfoHandle>) -> Result {
    info.set(create(environment::describe(None, LONGEST_VALUE)));
    Ok(())
}

pub(crate) fn info_dup(info: InfoHandle, new: &Cell<InfoHandle>) -> Result {
    new.set(create(inspect(info, Info::clone)?));
    Ok(())
}

pub(crate) fn info_free(info: &Cell<InfoHandle>) -> Result {
    objects().infos.remove(Id(info.get().0)).ok_or_else(|| bad_handle(ERR_INFO, info.get()))?;
    info.set(INFO_NULL);
    Ok(())
}

pub(crate) fn info_set(info: InfoHandle, key: &CStr, value: &CStr) -> Result {
    if value.count_bytes() > MAX_INFO_VAL as usize {
        fail!(ERR_INFO_VALUE, "a value of {} characters is longer than MPI_MAX_INFO_VAL", value.count_bytes());
    }
    change(info, |info| checked_key(key).map(|key| info.set(key, value.to_bytes())))?
}

pub(crate) fn info_delete(info: InfoHandle, key: &CStr) -> Result {
    let key = checked_key(key)?;
    change(info, |info| info.delete(key))?
}

pub(crate) fn info_get_nkeys(info: InfoHandle, count: &Cell<c_int>) -> Result {
    count.set(c_int::or_undefined(inspect(info, |info| info.keys().len())?));
    Ok(())
}

pub(crate) fn info_get_nthkey(info: InfoHandle, n: c_int, key: &[Cell<c_char>]) -> Result {
    inspect(info, |info| {
        let Some(name) = info.keys().nth(argument::non_negative(n, "n")?) else {
            fail!(ERR_ARG, "n is {n}, but the info object has {} keys", info.keys().len())
        };
        write_string(key, name);
        Ok(())
    })?
}

pub(crate) fn info_get_valuelen(info: InfoHandle, key: &CStr, length: &Cell<c_int>, flag: &Cell<c_int>) -> Result {
    if let Some(value) = find(info, key, flag)? {
        length.set(c_int::or_undefined(value.len()));
    }
    Ok(())
}

/// # Safety
/// `value` has room for `length` characters and a terminator.
pub(crate) unsafe fn info_get(
    info: InfoHandle,
    key: &CStr,
    length: i64,
    value: *mut c_char,
    flag: &Cell<c_int>,
) -> Result {
    // SAFETY: the caller's promise.
    unsafe { info_get_string(info, key, &Cell::new((length as c_int).saturating_add(1)), value, flag) }
}

/// # Safety
/// `value` has room for `room` characters.
pub(crate) unsafe fn info_get_string(
    info: InfoHandle,
    key: &CStr,
    room: &Cell<c_int>,
    value: *mut c_char,
    flag: &Cell<c_int>,
) -> Result {
    // SAFETY: the caller's promise.
    let value =
        unsafe { argument::slice(argument::cell(value), argument::non_negative(room.get(), "buflen")?, "value") }?;
    if let Some(found) = find(info, key, flag)? {
        write_string(value, &found);
        room.set(c_int::or_undefined(found.len() + 1));
    }
    Ok(())
}
