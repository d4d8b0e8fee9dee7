//! What C keeps for a window: attributes, hints, a name and an error handler.

use super::{check, comm};
use crate::abi::*;
use crate::argument::write_string;
use crate::calls::attributes::Attributes;
use crate::calls::error_handlers::{self, Subject};
use crate::calls::info::{self, Info};
use crate::calls::{communicator, membership};
use crate::failure::{Failure, Result, fail};
use crate::table::lock;
use rankwire_engine::{WindowMemory, WindowPart};
use std::collections::BTreeMap;
use std::ptr::{self, with_exposed_provenance_mut};
use std::sync::Mutex;

/// The predefined attributes. C is given pointers to the integers.
struct Description {
    base: usize,
    size: i64,
    unit: c_int,
    flavor: c_int,
    model: c_int,
}

static DESCRIPTIONS: Mutex<BTreeMap<WinHandle, Box<Description>>> = Mutex::new(BTreeMap::new());
static ATTRIBUTES: Attributes<WinHandle> = Attributes::new();

/// The hints of the standard, with their defaults. They are kept and reported, and promise nothing that is needed.
const HINTS: [(&str, &str); 7] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    ("alloc_shared_noncontig", "false"),
];

fn is_valid(key: &str, value: &str) -> bool {
    match key {
        "accumulate_ordering" => {
            value == "none" || value.split(',').all(|order| ["rar", "raw", "war", "waw"].contains(&order.trim()))
        }
        "accumulate_ops" => ["same_op", "same_op_no_op"].contains(&value),
        "mpi_accumulate_granularity" => value.parse::<u64>().is_ok(),
        _ => ["true", "false"].contains(&value),
    }
}

fn keep_hints(win: WinHandle, given: &Info) -> Result {
    communicator::with_record(comm(win)?, |record| {
        for (key, default) in HINTS {
            match given.get(key).and_then(|value| str::from_utf8(value).ok()) {
                Some(value) if is_valid(key, value) => record.hints.set(key, value),
                _ if record.hints.get(key).is_none() => record.hints.set(key, default),
                _ => {}
            }
        }
        record.hints.set_memory_kinds();
    })
}

pub(super) fn created(win: WinHandle, memory: WindowMemory, part: &WindowPart, hints: &Info) -> Result {
    let flavor = match memory {
        WindowMemory::Given { .. } => WIN_FLAVOR_CREATE,
        WindowMemory::Allocated { .. } => WIN_FLAVOR_ALLOCATE,
        WindowMemory::Shared { .. } => WIN_FLAVOR_SHARED,
        WindowMemory::Dynamic => WIN_FLAVOR_DYNAMIC,
    };
    let (base, unit) = (part.base.unwrap_or_default().expose_provenance(), c_int::or_undefined(part.unit));
    let description = Description { base, size: part.size as i64, unit, flavor, model: WIN_UNIFIED };
    lock(&DESCRIPTIONS).insert(win, Box::new(description));
    keep_hints(win, hints)
}

/// Runs the delete callbacks. On failure the window lives on.
pub(super) fn release(win: WinHandle) -> Result {
    ATTRIBUTES.delete_all(win)?;
    lock(&DESCRIPTIONS).remove(&win);
    Ok(())
}

pub(crate) fn win_set_info(win: WinHandle, hints: InfoHandle) -> Result {
    keep_hints(win, &info::read(hints)?)
}

pub(crate) fn win_get_info(win: WinHandle, used: &Cell<InfoHandle>) -> Result {
    used.set(info::create(communicator::with_record(comm(win)?, |record| record.hints.clone())?));
    Ok(())
}

pub(crate) fn win_get_group(win: WinHandle, group: &Cell<GroupHandle>) -> Result {
    membership::comm_group(comm(win)?, group)
}

pub(crate) fn win_set_name(win: WinHandle, name: &CStr) -> Result {
    communicator::comm_set_name(comm(win)?, name)
}

pub(crate) fn win_get_name(win: WinHandle, name: &[Cell<c_char>], length: &Cell<c_int>) -> Result {
    if win == WIN_NULL {
        length.set(write_string(name, win.name().unwrap_or_default().as_bytes()));
        return Ok(());
    }
    communicator::comm_get_name(comm(win)?, name, length)
}

pub(crate) fn win_create_keyval(
    copy: Option<WinCopyAttrFunction>,
    delete: Option<WinDeleteAttrFunction>,
    key: &Cell<c_int>,
    extra_state: *mut c_void,
) -> Result {
    ATTRIBUTES.create_key(copy, delete, key, extra_state)
}

pub(crate) fn win_free_keyval(key: &Cell<c_int>) -> Result {
    ATTRIBUTES.free_key(key)
}

/// Programs written on MPICH expect to hear of a bad key through their communicator's error handler, for as long as
/// they have chosen none for the window.
fn of_key(win: WinHandle, failure: Failure) -> Failure {
    let has_handler = communicator::with_record(CommHandle(win.0), |record| record.handler.is_some());
    if failure.code() == ERR_KEYVAL && matches!(has_handler, Ok(false)) { failure.on(COMM_NULL) } else { failure }
}

pub(crate) fn win_set_attr(win: WinHandle, key: c_int, value: *mut c_void) -> Result {
    check(win)?;
    ATTRIBUTES.set(win, key, value).map_err(|failure| of_key(win, failure))
}

pub(crate) fn win_get_attr(win: WinHandle, key: c_int, value: &Cell<*mut c_void>, flag: &Cell<c_int>) -> Result {
    check(win)?;
    let predefined = lock(&DESCRIPTIONS).get(&win).and_then(|description| match key {
        WIN_BASE => Some(with_exposed_provenance_mut(description.base)),
        WIN_SIZE => Some(ptr::from_ref(&description.size).cast_mut().cast()),
        WIN_DISP_UNIT => Some(ptr::from_ref(&description.unit).cast_mut().cast()),
        WIN_CREATE_FLAVOR => Some(ptr::from_ref(&description.flavor).cast_mut().cast()),
        WIN_MODEL => Some(ptr::from_ref(&description.model).cast_mut().cast()),
        _ => None,
    });
    let Some(found) = predefined else {
        return ATTRIBUTES.get(win, key, value, flag).map_err(|failure| of_key(win, failure));
    };
    value.set(found);
    flag.set(1);
    Ok(())
}

pub(crate) fn win_delete_attr(win: WinHandle, key: c_int) -> Result {
    check(win)?;
    ATTRIBUTES.delete(win, key).map_err(|failure| of_key(win, failure))
}

pub(crate) fn win_create_errhandler(function: Option<WinErrhandlerFunction>, new: &Cell<ErrhandlerHandle>) -> Result {
    let Some(function) = function else { fail!(ERR_ARG, "the function is a null pointer") };
    // SAFETY: the two types differ only in what a pointer points to, and those two handles are alike.
    let function = unsafe { std::mem::transmute::<WinErrhandlerFunction, CommErrhandlerFunction>(function) };
    new.set(error_handlers::create(function, Subject::Window));
    Ok(())
}

pub(crate) fn win_set_errhandler(win: WinHandle, handler: ErrhandlerHandle) -> Result {
    error_handlers::set(comm(win)?, handler, Subject::Window)
}

pub(crate) fn win_get_errhandler(win: WinHandle, handler: &Cell<ErrhandlerHandle>) -> Result {
    error_handlers::comm_get_errhandler(comm(win)?, handler)
}

pub(crate) fn win_call_errhandler(win: WinHandle, code: c_int) -> Result {
    error_handlers::comm_call_errhandler(comm(win)?, code)
}
