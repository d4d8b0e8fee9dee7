//! Error handlers, and what happens when a call fails.
#![allow(unsafe_code)]

use super::{communicator, error_codes};
use crate::abi::*;
use crate::boundary::placed;
use crate::failure::{Failure, Result, fail};
use crate::table::{Table, lock};
use std::sync::Mutex;

/// The kind of object that a user's handler was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Communicator,
    Window,
    File,
    Session,
}

struct UserHandler {
    function: CommErrhandlerFunction,
    subject: Subject,
    /// How many communicators use it, and how many handles to it the program has yet to free.
    references: usize,
}

static HANDLERS: Mutex<Table<ErrhandlerHandle, UserHandler>> = Mutex::new(Table::new(ERR_ERRHANDLER));

fn is_predefined(handler: ErrhandlerHandle) -> bool {
    matches!(handler, ERRORS_ARE_FATAL | ERRORS_ABORT | ERRORS_RETURN)
}

/// One counted use of an error handler, which keeps it alive after the program frees its handle.
pub(crate) struct Reference(ErrhandlerHandle);

impl Reference {
    pub(crate) fn new(handler: ErrhandlerHandle) -> Result<Self> {
        retain(handler).map(|()| Self(handler))
    }

    pub(super) fn for_subject(handler: ErrhandlerHandle, subject: Subject) -> Result<Self> {
        if !is_predefined(handler) && lock(&HANDLERS).get(handler)?.subject != subject {
            fail!(ERR_ERRHANDLER, "the error handler was made for another kind of object");
        }
        Self::new(handler)
    }

    pub(crate) fn handle(&self) -> ErrhandlerHandle {
        self.0
    }

    /// Sends the handler a failure of the call that freed `object`. It is called later, so this use never ends.
    pub(super) fn hear_last(self, failure: Failure, object: impl Handle) -> Failure {
        failure.heard_by(std::mem::ManuallyDrop::new(self).handle(), object)
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        // This fails only if the program freed the handler too often, and then nothing is left to release.
        let _ = release(self.0);
    }
}

pub(super) fn retain(handler: ErrhandlerHandle) -> Result {
    if !is_predefined(handler) {
        lock(&HANDLERS).get_mut(handler)?.references += 1;
    }
    Ok(())
}

fn release(handler: ErrhandlerHandle) -> Result {
    if !is_predefined(handler) {
        let mut handlers = lock(&HANDLERS);
        let user = handlers.get_mut(handler)?;
        user.references -= 1;
        if user.references == 0 {
            handlers.remove(handler)?;
        }
    }
    Ok(())
}

/// Hands the failure of `function` to the error handler of `comm`, if any, and gives the code to return.
#[cold]
#[inline(never)]
pub(crate) fn raise(function: &str, comm: Option<CommHandle>, failure: Failure) -> c_int {
    error_codes::remember(failure.code(), format!("{function}: {}", failure.message()));
    if let Some((handler, object)) = failure.handler() {
        invoke(handler, object, failure.code(), function, failure.message());
    } else if let Some(comm) = failure.comm().or(comm) {
        if let Some(handler) = super::file::handlers::of(comm) {
            // Programs written for ROMIO clear the code in their handler to make the call succeed.
            return invoke(handler, comm, failure.code(), function, failure.message());
        }
        let (comm, handler) = communicator::responsible_handler(comm, failure.is_null_pointer());
        invoke(handler, comm, failure.code(), function, failure.message());
    }
    failure.code()
}

/// Gives the code as the handler leaves it.
fn invoke(handler: ErrhandlerHandle, mut comm: CommHandle, mut code: c_int, call: &str, cause: &str) -> c_int {
    let function = lock(&HANDLERS).get(handler).map(|user| user.function);
    match function {
        // SAFETY: the program gave this function for just this call.
        Ok(function) => unsafe { function(&mut comm, &mut code) },
        Err(_) if handler == ERRORS_RETURN => {}
        // An exit status keeps only eight bits, and must not look like success.
        Err(_) => rankwire_engine::abort(
            if code as u8 == 0 { ERR_OTHER } else { code },
            &format!("{}: {cause}", placed(call)),
        ),
    }
    code
}

pub(crate) fn comm_create_errhandler(function: Option<CommErrhandlerFunction>, new: &Cell<ErrhandlerHandle>) -> Result {
    let Some(function) = function else { fail!(ERR_ARG, "the function is a null pointer") };
    new.set(create(function, Subject::Communicator));
    Ok(())
}

pub(super) fn create(function: CommErrhandlerFunction, subject: Subject) -> ErrhandlerHandle {
    lock(&HANDLERS).insert(UserHandler { function, subject, references: 1 })
}

pub(crate) fn errhandler_free(handler: &Cell<ErrhandlerHandle>) -> Result {
    release(handler.get())?;
    handler.set(ERRHANDLER_NULL);
    Ok(())
}

pub(crate) fn comm_set_errhandler(comm: CommHandle, handler: ErrhandlerHandle) -> Result {
    set(comm, handler, Subject::Communicator)
}

pub(super) fn set(comm: CommHandle, handler: ErrhandlerHandle, subject: Subject) -> Result {
    let handler = Reference::for_subject(handler, subject)?;
    communicator::with_record(comm, |record| record.handler = Some(handler))
}

fn handler_of(comm: CommHandle) -> Result<ErrhandlerHandle> {
    communicator::with_record(comm, |record| record.handler.as_ref().map_or(ERRORS_ARE_FATAL, Reference::handle))
}

pub(crate) fn comm_get_errhandler(comm: CommHandle, handler: &Cell<ErrhandlerHandle>) -> Result {
    let current = handler_of(comm)?;
    retain(current)?;
    handler.set(current);
    Ok(())
}

pub(crate) fn comm_call_errhandler(comm: CommHandle, code: c_int) -> Result {
    call("MPI_Comm_call_errhandler", comm, code)
}

pub(super) fn call(function: &str, comm: CommHandle, code: c_int) -> Result {
    call_with(function, super::file::handlers::of(comm).map_or_else(|| handler_of(comm), Ok)?, comm, code);
    Ok(())
}

pub(super) fn call_with(function: &str, handler: ErrhandlerHandle, object: impl Handle, code: c_int) {
    let text = error_codes::text_of(code).unwrap_or_default();
    let cause = format!("the program raised error {code} ({})", String::from_utf8_lossy(&text));
    invoke(handler, CommHandle(object.to_bits()), code, function, &cause);
}
