//! From the ABI's handles to the engine's and the objects' own names, and back.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::failure::{Result, bad_handle};
use rankwire_engine::{Access, CommId};
use rankwire_objects::handlers::Handler;
use rankwire_objects::{Id, Kind, Object};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The engine. A caller holds it once at a time, and never while a user's callback runs.
#[inline(always)]
pub(crate) fn engine() -> Result<Access> {
    // SAFETY: the program keeps to its thread level, and callers keep to the rule above.
    Ok(unsafe { Access::acquire() }?)
}

/// Runs `action` on the engine and the communicator `comm`. It must not call a user's function.
#[inline(always)]
pub(crate) fn on_engine<T>(
    comm: CommHandle,
    action: impl FnOnce(&mut Access, CommId) -> rankwire_engine::Result<T>,
) -> Result<T> {
    Ok(action(&mut engine()?, comm_id(comm)?)?)
}

/// Locks a table that is off the path of a message. Poison means nothing here: a panic ends the job.
pub(crate) fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The engine's name for a communicator. The engine checks on each use that it still exists.
#[inline(always)]
pub(crate) fn comm_id(comm: CommHandle) -> Result<CommId> {
    match comm {
        COMM_WORLD => Ok(CommId::WORLD),
        COMM_SELF => Ok(CommId::SELF),
        CommHandle(..PREDEFINED_HANDLES) => Err(bad_handle(ERR_COMM, comm)),
        CommHandle(bits) => Ok(CommId::from_bits(bits)),
    }
}

/// The handle of one of the engine's communicators.
#[inline]
pub(crate) fn comm_handle(id: CommId) -> CommHandle {
    match id {
        CommId::WORLD => COMM_WORLD,
        CommId::SELF => COMM_SELF,
        _ => CommHandle(id.to_bits()),
    }
}

/// Fails unless `comm` is a live communicator.
pub(crate) fn check_comm(comm: CommHandle) -> Result {
    on_engine(comm, |engine, comm| engine.size(comm)).map(drop)
}

/// The handle of an object that can have attributes or an error handler.
pub(crate) trait ObjectHandle: Handle {
    const KIND: Kind;
    const NULL: Self;

    /// What it names, which may not exist.
    fn object(self) -> Object {
        Object { kind: Self::KIND, id: (self != Self::NULL).then_some(Id(self.to_bits())) }
    }

    /// Whose handler hears of an error about it. A datatype has none, so that error is about no object.
    fn object_for_errors(self) -> Object {
        if Self::KIND == Kind::Datatype { COMM_NULL.object() } else { self.object() }
    }

    fn of(object: Object) -> Self {
        object.id.map_or(Self::NULL, |id| Self::from_bits(id.0))
    }
}

impl ObjectHandle for CommHandle {
    const KIND: Kind = Kind::Communicator;
    const NULL: Self = COMM_NULL;

    fn object(self) -> Object {
        comm_id(self).map_or(Object::null(Self::KIND), Object::comm)
    }

    fn of(object: Object) -> Self {
        object.comm_id().map_or(COMM_NULL, comm_handle)
    }
}

macro_rules! object_handles {
    ($($handle:ident: $kind:ident, $null:ident;)*) => {$(
        impl ObjectHandle for $handle {
            const KIND: Kind = Kind::$kind;
            const NULL: Self = $null;
        }
    )*};
}

object_handles! {
    WinHandle: Window, WIN_NULL;
    FileHandle: File, FILE_NULL;
    SessionHandle: Session, SESSION_NULL;
    DatatypeHandle: Datatype, DATATYPE_NULL;
}

/// The bits of the handle of `object`.
pub(crate) fn handle_bits(object: Object) -> u64 {
    match object.kind {
        Kind::Communicator => CommHandle::of(object).0,
        Kind::Window => WinHandle::of(object).0,
        Kind::File => FileHandle::of(object).0,
        Kind::Session => SessionHandle::of(object).0,
        Kind::Datatype => DatatypeHandle::of(object).0,
    }
}

/// What an error handler's handle names.
pub(crate) fn handler_of(handle: ErrhandlerHandle) -> Result<Handler> {
    match handle {
        ERRORS_ARE_FATAL => Ok(Handler::Fatal),
        ERRORS_ABORT => Ok(Handler::Abort),
        ERRORS_RETURN => Ok(Handler::Return),
        ErrhandlerHandle(..PREDEFINED_HANDLES) => Err(bad_handle(ERR_ERRHANDLER, handle)),
        ErrhandlerHandle(bits) => Ok(Handler::Made(Id(bits))),
    }
}

pub(crate) fn handler_handle(handler: Handler) -> ErrhandlerHandle {
    match handler {
        Handler::Fatal => ERRORS_ARE_FATAL,
        Handler::Abort => ERRORS_ABORT,
        Handler::Return => ERRORS_RETURN,
        Handler::Made(id) => ErrhandlerHandle(id.0),
    }
}
