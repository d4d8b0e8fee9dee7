//! The error handlers of communicators, windows, files and sessions.
#![allow(unsafe_code)]

use super::properties::live_or_unfinished;
use crate::abi::*;
use crate::failure::{Result, fail};
use crate::handles::ObjectHandle;
use rankwire_objects::{Callback, Object, objects, raising};

/// # Safety
/// `function` is an error handler for handles of the type `H`.
unsafe fn call_handler<H: ObjectHandle>(function: usize, object: Object, code: &mut c_int) {
    // SAFETY: the caller's promise. The type differs from the program's only in that the function may throw.
    unsafe {
        let function = std::mem::transmute::<usize, unsafe extern "C-unwind" fn(*mut H, *mut c_int, ...)>(function);
        function(&mut H::of(object), code);
    }
}

pub(crate) fn create_errhandler<H: ObjectHandle>(
    function: Option<unsafe extern "C" fn(*mut H, *mut c_int, ...)>,
    new: &Cell<ErrhandlerHandle>,
) -> Result {
    let Some(function) = function else { fail!(ERR_ARG, "the function is a null pointer") };
    let callback = Callback { adapter: call_handler::<H>, function: function as usize };
    new.set(ErrhandlerHandle::of(objects().handlers.create(H::KIND, callback)));
    Ok(())
}

pub(crate) fn errhandler_free(handler: &Cell<ErrhandlerHandle>) -> Result {
    objects().handlers.release(handler.get().handler()?).map(|()| handler.set(ERRHANDLER_NULL))
}

pub(crate) fn set_errhandler(handle: impl ObjectHandle, handler: ErrhandlerHandle) -> Result {
    let object = live_or_unfinished(handle)?;
    objects().set_handler(object, handler.handler()?)
}

pub(crate) fn get_errhandler(handle: impl ObjectHandle, handler: &Cell<ErrhandlerHandle>) -> Result {
    let (object, mut objects) = (live_or_unfinished(handle)?, objects());
    let current = objects.handler(object);
    objects.handlers.retain(current).map(|()| handler.set(ErrhandlerHandle::of(current)))
}

pub(crate) fn call_errhandler(handle: impl ObjectHandle, code: c_int) -> Result {
    Err(raising::programs_own(live_or_unfinished(handle)?, code))
}
