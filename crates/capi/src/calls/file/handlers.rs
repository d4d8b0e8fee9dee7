//! The error handlers of files, and that of `MPI_FILE_NULL`, which new files inherit.

use super::find;
use crate::abi::*;
use crate::calls::error_handlers::{self, Reference, Subject};
use crate::failure::{Result, fail};
use crate::table::lock;
use std::collections::BTreeMap;
use std::sync::Mutex;

static HANDLERS: Mutex<BTreeMap<FileHandle, Reference>> = Mutex::new(BTreeMap::new());

/// Whose handler hears of a failure on `file`, in the form of a communicator's handle.
pub(crate) fn responsible(file: FileHandle) -> CommHandle {
    CommHandle(if find(file).is_ok() { file.0 } else { FILE_NULL.0 })
}

/// The handler, if `owner` stands for a file or for `MPI_FILE_NULL`.
pub(crate) fn of(owner: CommHandle) -> Option<ErrhandlerHandle> {
    let file = FileHandle(owner.0);
    lock(&HANDLERS).get(&file).map(Reference::handle).or((file == FILE_NULL).then_some(ERRORS_RETURN))
}

fn current(file: FileHandle) -> ErrhandlerHandle {
    of(CommHandle(file.0)).unwrap_or(ERRORS_RETURN)
}

pub(super) fn inherit(file: FileHandle) -> Result {
    file_set_errhandler(file, current(FILE_NULL))
}

pub(super) fn forget(file: FileHandle) {
    lock(&HANDLERS).remove(&file);
}

fn check(file: FileHandle) -> Result {
    if file == FILE_NULL { Ok(()) } else { find(file).map(drop) }
}

pub(crate) fn file_create_errhandler(function: Option<FileErrhandlerFunction>, new: &Cell<ErrhandlerHandle>) -> Result {
    let Some(function) = function else { fail!(ERR_ARG, "the function is a null pointer") };
    // SAFETY: the two types differ only in what kind of handle is pointed to, and all kinds are one number.
    let function = unsafe { std::mem::transmute::<FileErrhandlerFunction, CommErrhandlerFunction>(function) };
    new.set(error_handlers::create(function, Subject::File));
    Ok(())
}

pub(crate) fn file_set_errhandler(file: FileHandle, handler: ErrhandlerHandle) -> Result {
    check(file)?;
    lock(&HANDLERS).insert(file, Reference::for_subject(handler, Subject::File)?);
    Ok(())
}

pub(crate) fn file_get_errhandler(file: FileHandle, handler: &Cell<ErrhandlerHandle>) -> Result {
    let current = check(file).map(|()| current(file))?;
    error_handlers::retain(current).map(|()| handler.set(current))
}

pub(crate) fn file_call_errhandler(file: FileHandle, code: c_int) -> Result {
    check(file)?;
    error_handlers::comm_call_errhandler(CommHandle(file.0), code)
}
