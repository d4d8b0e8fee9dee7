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

/// A [`CommErrhandlerFunction`] that may throw.
type Function = unsafe extern "C-unwind" fn(*mut CommHandle, *mut c_int, ...);

struct UserHandler {
    function: Function,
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

/// What is left to do of a call that has failed.
pub(crate) struct Handling {
    /// The program's handler, and the object that it is called with.
    handler: Option<(Function, CommHandle)>,
    code: c_int,
    /// What the call returns. With `None`, that is the code as the handler leaves it.
    result: Option<c_int>,
}

impl Handling {
    /// Calls the program's handler, if there is one, and gives the code to return.
    pub(crate) fn finish(mut self) -> c_int {
        if let Some((function, mut object)) = self.handler {
            // SAFETY: the program gave this function for just this call.
            unsafe { function(&mut object, &mut self.code) };
        }
        self.result.unwrap_or(self.code)
    }
}

/// Finds the handler for a failure of `function` on `comm`, if any, and ends the job if that is a fatal one.
pub(crate) fn raise(function: &str, comm: Option<CommHandle>, failure: Failure) -> Handling {
    let code = failure.code();
    if !failure.is_programs_own() {
        error_codes::remember(code, format!("{function}: {}", failure.message()));
    }
    let result = Some(if failure.is_programs_own() { SUCCESS } else { code });
    let (handler, object, result) = match (failure.handler(), failure.comm().or(comm)) {
        (Some((handler, object)), _) => (handler, object, result),
        (None, None) => (ERRORS_RETURN, COMM_NULL, result),
        (None, Some(comm)) => match super::file::handlers::of(comm) {
            // Programs written for ROMIO clear the code in their handler to make the call succeed.
            Some(handler) => (handler, comm, None),
            None => {
                let (comm, handler) = communicator::responsible_handler(comm, failure.is_null_pointer());
                (handler, comm, result)
            }
        },
    };
    let users = lock(&HANDLERS).get(handler).map(|user| (user.function, object)).ok();
    if users.is_none() && handler != ERRORS_RETURN {
        // An exit status keeps only eight bits, and must not look like success.
        let status = if code as u8 == 0 { ERR_OTHER } else { code };
        rankwire_engine::abort(status, &format!("{}: {}", placed(function), failure.message()));
    }
    Handling { handler: users, code, result }
}

pub(crate) fn comm_create_errhandler(function: Option<CommErrhandlerFunction>, new: &Cell<ErrhandlerHandle>) -> Result {
    let Some(function) = function else { fail!(ERR_ARG, "the function is a null pointer") };
    new.set(create(function, Subject::Communicator));
    Ok(())
}

pub(super) fn create(function: CommErrhandlerFunction, subject: Subject) -> ErrhandlerHandle {
    // SAFETY: the two types differ only in whether the function may unwind.
    let function = unsafe { std::mem::transmute::<CommErrhandlerFunction, Function>(function) };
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
    call_with(super::file::handlers::of(comm).map_or_else(|| handler_of(comm), Ok)?, comm, code)
}

/// Has `handler` called as the call returns, like that of any failure.
pub(super) fn call_with(handler: ErrhandlerHandle, object: impl Handle, code: c_int) -> Result {
    let text = error_codes::text_of(code).unwrap_or_default();
    let cause = format!("the program raised error {code} ({})", String::from_utf8_lossy(&text));
    Err(Failure::programs_own(code, cause).heard_by(handler, object))
}
