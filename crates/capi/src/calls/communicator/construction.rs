//! Making and freeing communicators.

use super::groups;
use crate::abi::*;
use crate::calls::object::info;
use crate::calls::request;
use crate::failure::{Failure, Result, bad_handle, fail};
use crate::handles::{ObjectHandle, check_comm, comm_handle, comm_id, engine, handler_of, on_engine};
use rankwire_engine::HardwareSplit::{Guided, GuidedOrAlone, Unguided};
use rankwire_engine::hardware::Level;
use rankwire_engine::{Access, CommId, Rank, Tag};
use rankwire_objects::hardware::{RESOURCE_TYPE, level_named, name_of};
use rankwire_objects::{Kind, Object, copy_attributes, info::Info, objects};

/// Gives a new communicator the session and the error handler of `parent`.
fn inherit(parent: CommHandle, new: CommId) -> Result<CommHandle> {
    engine()?.inherit_session(comm_id(parent)?, new);
    objects().inherit_handler(parent.object(), Object::comm(new)).map(|()| comm_handle(new))
}

/// The same for a duplicate, for which the copy callbacks run too. On failure the caller frees `new`.
fn inherit_all(parent: CommHandle, new: CommId) -> Result<CommHandle> {
    let comm = inherit(parent, new)?;
    copy_attributes(parent.object(), comm.object()).map(|()| comm)
}

fn keep_hints(comm: CommHandle, given: &Info) {
    objects().record(comm.object()).hints.update(Kind::Communicator, given);
}

/// Gives the program what `make` derives from `parent`, with the error handler of `parent`. If that is nothing, or
/// fails, the program gets `MPI_COMM_NULL`.
pub(super) fn derive<Made: Into<Option<CommId>>>(
    parent: CommHandle,
    new: &Cell<CommHandle>,
    make: impl FnOnce(&mut Access, CommId) -> rankwire_engine::Result<Made>,
) -> Result {
    new.set(COMM_NULL);
    if let Some(made) = on_engine(parent, make)?.into() {
        new.set(inherit(parent, made)?);
    }
    Ok(())
}

/// The copy callbacks run last, so that one which fails leaves no other rank waiting.
pub(crate) fn comm_dup(comm: CommHandle, new: &Cell<CommHandle>) -> Result {
    new.set(COMM_NULL);
    let copy = on_engine(comm, Access::duplicate)?;
    match inherit_all(comm, copy) {
        Ok(copy) => new.set(copy),
        Err(failure) => return free(comm_handle(copy)).and(Err(failure)),
    }
    Ok(())
}

pub(crate) fn comm_dup_with_info(comm: CommHandle, hints: InfoHandle, new: &Cell<CommHandle>) -> Result {
    let hints = info::read(hints)?;
    comm_dup(comm, new).map(|()| keep_hints(new.get(), &hints))
}

/// The copy callbacks run now: the duplicate has the attributes that `comm` has at the time of the call.
pub(crate) fn comm_idup(comm: CommHandle, new: &Cell<CommHandle>, request: &Cell<RequestHandle>) -> Result {
    new.set(COMM_NULL);
    request.set(REQUEST_NULL);
    let (copy, started) = on_engine(comm, |engine, comm| engine.start_duplicate(comm))?;
    match inherit_all(comm, copy) {
        Ok(copy) => new.set(copy),
        // The other ranks still need this one's part, so it runs on unseen.
        Err(failure) => return on_engine(COMM_SELF, |engine, _| engine.free_request(started)).and(Err(failure)),
    }
    request.set(request::handle(started));
    Ok(())
}

pub(crate) fn comm_idup_with_info(
    comm: CommHandle,
    hints: InfoHandle,
    new: &Cell<CommHandle>,
    request: &Cell<RequestHandle>,
) -> Result {
    let hints = info::read(hints)?;
    comm_idup(comm, new, request).map(|()| keep_hints(new.get(), &hints))
}

pub(crate) fn comm_split(comm: CommHandle, color: c_int, key: c_int, new: &Cell<CommHandle>) -> Result {
    if color < 0 && color != UNDEFINED {
        fail!(ERR_ARG, "color is {color}, but must be MPI_UNDEFINED or at least 0");
    }
    derive(comm, new, |engine, comm| engine.split(comm, color.try_into().ok(), key))
}

/// For a resource that is not known, the standard asks for `MPI_COMM_NULL`.
pub(crate) fn comm_split_type(
    comm: CommHandle,
    kind: c_int,
    key: c_int,
    given: InfoHandle,
    new: &Cell<CommHandle>,
) -> Result {
    let hints = info::read(given)?;
    if let (COMM_TYPE_RESOURCE_GUIDED, Some(name)) = (kind, hints.get("mpi_pset_name")) {
        return derive(comm, new, |engine, comm| {
            engine.split_by_process_set(comm, &String::from_utf8_lossy(name), key)
        });
    }
    let split = match kind {
        COMM_TYPE_SHARED | UNDEFINED => {
            return derive(comm, new, |engine, comm| engine.split_by_host(comm, kind != UNDEFINED, key));
        }
        extensions::COMM_TYPE_CLUSTER => return comm_split(comm, 0, key, new),
        COMM_TYPE_HW_GUIDED | COMM_TYPE_RESOURCE_GUIDED => match hints.text(RESOURCE_TYPE).and_then(level_named) {
            Some(level) => Guided(level),
            None => return comm_split(comm, UNDEFINED, key, new),
        },
        COMM_TYPE_HW_UNGUIDED => Unguided,
        extensions::COMM_TYPE_HWTHREAD => GuidedOrAlone(Level::Thread),
        extensions::COMM_TYPE_CORE => GuidedOrAlone(Level::Core),
        extensions::COMM_TYPE_L1CACHE => GuidedOrAlone(Level::L1),
        extensions::COMM_TYPE_L2CACHE => GuidedOrAlone(Level::L2),
        extensions::COMM_TYPE_L3CACHE => GuidedOrAlone(Level::L3),
        extensions::COMM_TYPE_SOCKET => GuidedOrAlone(Level::Socket),
        extensions::COMM_TYPE_NUMA => GuidedOrAlone(Level::Numa),
        _ => fail!(ERR_ARG, "split_type is {kind}, which is neither MPI_UNDEFINED nor an MPI_COMM_TYPE_ constant"),
    };
    let mut used = None;
    derive(comm, new, |engine, comm| {
        let made = engine.split_by_hardware(comm, split, &rankwire_engine::affinity()?, key)?;
        used = made.map(|(_, level)| level);
        Ok(made.map(|(made, _)| made))
    })?;
    match used {
        Some(level) if split == Unguided && given != INFO_NULL && given != INFO_ENV => {
            info::change(given, |info| info.set(RESOURCE_TYPE, name_of(level)))
        }
        _ => Ok(()),
    }
}

pub(crate) fn comm_create(comm: CommHandle, group: GroupHandle, new: &Cell<CommHandle>) -> Result {
    let group = groups::find(group)?;
    derive(comm, new, |engine, comm| engine.create(comm, &group))
}

pub(crate) fn comm_create_group(comm: CommHandle, group: GroupHandle, tag: c_int, new: &Cell<CommHandle>) -> Result {
    let group = groups::find(group)?;
    derive(comm, new, |engine, comm| engine.create_among(comm, &group, Tag(tag as u32)))
}

pub(crate) fn intercomm_create(
    comm: CommHandle,
    leader: c_int,
    bridge: CommHandle,
    remote_leader: c_int,
    tag: c_int,
    new: &Cell<CommHandle>,
) -> Result {
    // Only the leader's bridge counts, so it is for the engine to refuse one that names nothing.
    let bridge = comm_id(bridge).unwrap_or(CommId::from_bits(bridge.to_bits()));
    let (leader, remote_leader) = (Rank(leader as u32), Rank(remote_leader as u32));
    derive(comm, new, |engine, comm| engine.create_inter(comm, leader, bridge, remote_leader, Tag(tag as u32)))
}

/// Runs `call`, whose failures are for `handler`, unless that is itself at fault.
fn reporting_to(handler: ErrhandlerHandle, call: impl FnOnce() -> Result) -> Result {
    let handler = objects().handlers.bind(handler_of(handler)?, COMM_NULL.object())?;
    call().map_err(|failure| failure.handled_by(handler))
}

/// Gives the program what `make` builds with no parent. Null pointers are refused here and not by the shim, so that
/// `handler` hears of them.
fn create_without_parent(
    label: Option<&CStr>,
    hints: InfoHandle,
    handler: ErrhandlerHandle,
    new: Option<&Cell<CommHandle>>,
    make: impl FnOnce(&mut Access, &[u8]) -> rankwire_engine::Result<Option<CommId>>,
) -> Result {
    let new = new.ok_or_else(|| Failure::null_pointer("the place for the new communicator"))?;
    new.set(COMM_NULL);
    let label = label.ok_or_else(|| Failure::null_pointer("stringtag"))?;
    if label.count_bytes() > MAX_STRINGTAG_LEN as usize {
        fail!(ERR_ARG, "a stringtag of {} characters is longer than MPI_MAX_STRINGTAG_LEN", label.count_bytes());
    }
    let hints = info::read(hints)?;
    let Some(made) = make(&mut engine()?, label.to_bytes())? else { return Ok(()) };
    new.set(comm_handle(made));
    keep_hints(new.get(), &hints);
    objects().set_handler(Object::comm(made), handler_of(handler)?)
}

pub(crate) fn comm_create_from_group(
    group: GroupHandle,
    label: Option<&CStr>,
    hints: InfoHandle,
    handler: ErrhandlerHandle,
    new: Option<&Cell<CommHandle>>,
) -> Result {
    reporting_to(handler, || {
        let (session, group) = (groups::session_of(group), groups::find(group)?);
        create_without_parent(label, hints, handler, new, |engine, label| {
            engine.create_from_group(session, &group, label)
        })
    })
}

#[expect(clippy::too_many_arguments, reason = "the standard's prototype")]
pub(crate) fn intercomm_create_from_groups(
    local: GroupHandle,
    leader: c_int,
    remote: GroupHandle,
    remote_leader: c_int,
    label: Option<&CStr>,
    hints: InfoHandle,
    handler: ErrhandlerHandle,
    new: Option<&Cell<CommHandle>>,
) -> Result {
    reporting_to(handler, || {
        let (session, local, remote) = (groups::session_of(local), groups::find(local)?, groups::find(remote)?);
        let (local, remote) = ((&local, Rank(leader as u32)), (&remote, Rank(remote_leader as u32)));
        create_without_parent(label, hints, handler, new, |engine, label| {
            engine.create_from_groups(session, local, remote, label)
        })
    })
}

pub(crate) fn intercomm_merge(comm: CommHandle, high: c_int, new: &Cell<CommHandle>) -> Result {
    derive(comm, new, |engine, comm| engine.merge(comm, high != 0))
}

/// To be called before the engine frees `comm`: runs the delete callbacks. On failure the communicator lives on.
pub(super) fn release(comm: CommHandle) -> Result {
    if matches!(comm, COMM_WORLD | COMM_SELF) {
        return Err(bad_handle(ERR_COMM, comm));
    }
    check_comm(comm)?;
    rankwire_objects::release(comm.object())
}

pub(crate) fn comm_free(comm: &Cell<CommHandle>) -> Result {
    let freed = comm.get();
    release(freed).and_then(|()| free(freed))?;
    comm.set(COMM_NULL);
    Ok(())
}

fn free(comm: CommHandle) -> Result {
    on_engine(comm, |engine, comm| engine.free_communicator(comm))
}
