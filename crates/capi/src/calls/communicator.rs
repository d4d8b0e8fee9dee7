//! What C keeps for each communicator beside the engine's own state: error handler, name, hints and attributes.

use super::attributes::Attributes;
use super::error_handlers::Reference;
use super::info::{self, Info};
use super::membership::on_engine;
use super::message::attached_buffers;
use super::predefined_attributes;
use crate::abi::*;
use crate::argument::write_string;
use crate::boundary;
use crate::failure::{Failure, Result};
use crate::table::lock;
use rankwire_engine::{BufferOwner, CommId};
use std::collections::BTreeMap;
use std::sync::Mutex;

/// A communicator gets a record when it first needs one.
#[derive(Default)]
pub(crate) struct Record {
    /// `None` until the program chooses one: errors are then fatal.
    pub handler: Option<Reference>,
    pub hints: Info,
    name: Option<Vec<u8>>,
}

static RECORDS: Mutex<BTreeMap<CommHandle, Record>> = Mutex::new(BTreeMap::new());
static ATTRIBUTES: Attributes<CommHandle> = Attributes::new();

/// The engine's name for a communicator. The engine checks on each use that it still exists.
#[inline(always)]
pub(crate) fn id(comm: CommHandle) -> Result<CommId> {
    match comm {
        COMM_WORLD => Ok(CommId::WORLD),
        COMM_SELF => Ok(CommId::SELF),
        CommHandle(..PREDEFINED_HANDLES) => Err(Failure::bad_handle(ERR_COMM, comm)),
        CommHandle(bits) => Ok(CommId::from_bits(bits)),
    }
}

/// The handle of one of the engine's communicators.
#[inline]
pub(crate) fn handle(id: CommId) -> CommHandle {
    match id {
        CommId::WORLD => COMM_WORLD,
        CommId::SELF => COMM_SELF,
        _ => CommHandle(id.to_bits()),
    }
}

/// Fails unless `comm` is a live communicator.
pub(crate) fn check(comm: CommHandle) -> Result {
    on_engine(comm, |engine, comm| engine.size(comm)).map(drop)
}

/// A duplicate has its record from the start, since mpi4py sets its handler before the request has completed.
pub(crate) fn with_record<T>(comm: CommHandle, action: impl FnOnce(&mut Record) -> T) -> Result<T> {
    on_engine(comm, |engine, comm| if engine.is_unfinished(comm) { Ok(()) } else { engine.size(comm).map(drop) })?;
    Ok(action(lock(&RECORDS).entry(comm).or_default()))
}

/// To be called for each new communicator but a duplicate: it inherits the session and error handler of `parent`.
pub(crate) fn created(parent: CommHandle, new: CommId) -> Result<CommHandle> {
    super::request::engine()?.inherit_session(id(parent)?, new);
    let mut records = lock(&RECORDS);
    if let Some(handler) = records.get(&parent).and_then(|record| record.handler.as_ref()) {
        let handler = Some(Reference::new(handler.handle())?);
        records.insert(handle(new), Record { handler, ..Record::default() });
    }
    Ok(handle(new))
}

/// To be called for a duplicate of `parent`: it also runs the copy callbacks. On failure the caller frees `new`.
pub(crate) fn duplicated(parent: CommHandle, new: CommId) -> Result<CommHandle> {
    let comm = created(parent, new)?;
    ATTRIBUTES.copy_all(parent, comm).inspect_err(|_| drop(lock(&RECORDS).remove(&comm)))?;
    Ok(comm)
}

/// To be called before the engine frees `comm`: runs the delete callbacks. On failure the communicator lives on.
pub(crate) fn release(comm: CommHandle) -> Result {
    if matches!(comm, COMM_WORLD | COMM_SELF) {
        return Err(Failure::bad_handle(ERR_COMM, comm));
    }
    check(comm)?;
    ATTRIBUTES.delete_all(comm)?;
    lock(&RECORDS).remove(&comm);
    attached_buffers::forget(BufferOwner::Comm(id(comm)?));
    Ok(())
}

/// The first step of `MPI_Finalize`, which libraries rely on to clean up while MPI still works.
pub(super) fn delete_predefined_attributes() -> Result {
    [COMM_SELF, COMM_WORLD]
        .into_iter()
        .try_for_each(|comm| ATTRIBUTES.delete_all(comm).map_err(|failure| failure.on(comm)))
}

/// For when Rust code finalizes. After `MPI_Finalize`, which needs a callback's error code, nothing is left to do.
fn delete_remaining_attributes() {
    boundary::enter("MPI_Finalize", Some(COMM_NULL), true, delete_predefined_attributes);
}

/// The communicator whose error handler hears of a failure on `comm`, and that handler.
///
/// A failure on no valid communicator belongs to `MPI_COMM_SELF`. Before MPI 4 it belonged to `MPI_COMM_WORLD`, which
/// therefore stands in for as long as the program has chosen no handler for `MPI_COMM_SELF`.
///
/// The same two hear of a null pointer given with a communicator that has had no handler set, by call or by descent.
/// Programs written for MPICH expect that, and the standard leaves open what such a call does.
pub(super) fn responsible_handler(comm: CommHandle, is_null_pointer: bool) -> (CommHandle, ErrhandlerHandle) {
    if !rankwire_engine::is_running() {
        return (COMM_SELF, ERRORS_ARE_FATAL);
    }
    let chosen = |comm| Some((comm, lock(&RECORDS).get(&comm)?.handler.as_ref()?.handle()));
    let is_unowned = || !rankwire_engine::is_finalized() && (is_null_pointer || check(comm).is_err());
    let unowned = || if is_unowned() { chosen(COMM_SELF).or_else(|| chosen(COMM_WORLD)) } else { None };
    chosen(comm).or_else(unowned).unwrap_or((comm, ERRORS_ARE_FATAL))
}

/// The part of a name that an object keeps: trailing spaces do not count.
pub(super) fn object_name(name: &CStr) -> Vec<u8> {
    let name = name.to_bytes();
    name[..name.len().min(MAX_OBJECT_NAME as usize - 1)].trim_ascii_end().into()
}

pub(crate) fn comm_set_name(comm: CommHandle, name: &CStr) -> Result {
    let name = object_name(name);
    let text = String::from_utf8_lossy(&name).into_owned();
    with_record(comm, |record| record.name = Some(name))?;
    super::request::engine()?.set_name(id(comm)?, &text);
    Ok(())
}

pub(crate) fn comm_get_name(comm: CommHandle, name: &[Cell<c_char>], length: &Cell<c_int>) -> Result {
    let default = comm.name().unwrap_or_default().as_bytes();
    if comm == COMM_NULL {
        length.set(write_string(name, default));
        return Ok(());
    }
    with_record(comm, |record| length.set(write_string(name, record.name.as_deref().unwrap_or(default))))
}

/// The hints of the standard that a program can set, with their defaults.
const HINTS: [(&str, &str); 5] = [
    ("mpi_assert_no_any_tag", "false"),
    ("mpi_assert_no_any_source", "false"),
    ("mpi_assert_exact_length", "false"),
    ("mpi_assert_allow_overtaking", "false"),
    ("mpi_assert_strict_persistent_collective_ordering", "false"),
];

pub(crate) fn comm_set_info(comm: CommHandle, info: InfoHandle) -> Result {
    let given = info::read(info)?;
    check(comm).map(|()| keep_hints(comm, &given))
}

/// `comm` is not checked, so it may be a duplicate whose request has yet to complete.
pub(super) fn keep_hints(comm: CommHandle, given: &Info) {
    for (key, _) in HINTS {
        if let Some(value @ (b"true" | b"false")) = given.get(key) {
            lock(&RECORDS).entry(comm).or_default().hints.set(key, value);
        }
    }
}

pub(crate) fn comm_get_info(comm: CommHandle, used: &Cell<InfoHandle>) -> Result {
    let mut hints = with_record(comm, |record| record.hints.clone())?;
    for (key, default) in HINTS {
        if hints.get(key).is_none() {
            hints.set(key, default);
        }
    }
    hints.set_memory_kinds();
    used.set(info::create(hints));
    Ok(())
}

pub(crate) fn comm_create_keyval(
    copy: Option<CommCopyAttrFunction>,
    delete: Option<CommDeleteAttrFunction>,
    key: &Cell<c_int>,
    extra_state: *mut c_void,
) -> Result {
    ATTRIBUTES.create_key(copy, delete, key, extra_state)
}

pub(crate) fn comm_free_keyval(key: &Cell<c_int>) -> Result {
    ATTRIBUTES.free_key(key)
}

pub(crate) fn comm_set_attr(comm: CommHandle, key: c_int, value: *mut c_void) -> Result {
    check(comm)?;
    rankwire_engine::before_finalize(delete_remaining_attributes);
    ATTRIBUTES.set(comm, key, value)
}

pub(crate) fn comm_get_attr(comm: CommHandle, key: c_int, value: &Cell<*mut c_void>, flag: &Cell<c_int>) -> Result {
    check(comm)?;
    if !(TAG_UB..=UNIVERSE_SIZE).contains(&key) {
        return ATTRIBUTES.get(comm, key, value, flag);
    }
    let found = predefined_attributes::find(key);
    flag.set(found.is_some().into());
    if let Some(integer) = found {
        value.set(integer.as_ptr().cast());
    }
    Ok(())
}

pub(crate) fn comm_delete_attr(comm: CommHandle, key: c_int) -> Result {
    check(comm)?;
    ATTRIBUTES.delete(comm, key)
}
