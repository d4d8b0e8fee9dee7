//! The error handlers of communicators, windows, files and sessions.
#![allow(unsafe_code)]

use super::properties::live_or_unfinished;
use crate::abi::extensions::{Adapted, HandlerAdapter};
use crate::abi::*;
use crate::failure::{Result, fail};
use crate::handles::{ObjectHandle, handler_handle, handler_of};
use rankwire_objects::{Callback, objects, raising};

/// # Safety
/// `function` is an error handler of the standard ABI.
unsafe extern "C-unwind" fn call_handler(function: usize, mut handle: u64, code: &mut c_int) {
    // SAFETY: the caller's promise. The type differs from the program's only in that the function may throw.
    unsafe {
        let function = std::mem::transmute::<usize, unsafe extern "C-unwind" fn(*mut u64, *mut c_int, ...)>(function);
        function(&mut handle, code);
    }
}

pub(crate) fn create_errhandler<H: ObjectHandle>(
    function: Option<unsafe extern "C" fn(*mut H, *mut c_int, ...)>,
    new: &Cell<ErrhandlerHandle>,
) -> Result {
    let function = function.map_or(0, |function| function as usize);
    create_adapted_errhandler::<H>(Adapted { adapter: call_handler, function }, new)
}

pub(crate) fn create_adapted_errhandler<H: ObjectHandle>(
    Adapted { adapter, function }: Adapted<HandlerAdapter>,
    new: &Cell<ErrhandlerHandle>,
) -> Result {
    if function == 0 {
        fail!(ERR_ARG, "the function is a null pointer");
    }
    new.set(handler_handle(objects().handlers.create(H::KIND, Callback { adapter, function })));
    Ok(())
}

pub(crate) fn errhandler_free(handler: &Cell<ErrhandlerHandle>) -> Result {
    objects().handlers.release(handler_of(handler.get())?).map(|()| handler.set(ERRHANDLER_NULL))
}

pub(crate) fn set_errhandler(handle: impl ObjectHandle, handler: ErrhandlerHandle) -> Result {
    let object = live_or_unfinished(handle)?;
    objects().set_handler(object, handler_of(handler)?)
}

pub(crate) fn get_errhandler(handle: impl ObjectHandle, handler: &Cell<ErrhandlerHandle>) -> Result {
    let (object, mut objects) = (live_or_unfinished(handle)?, objects());
    let current = objects.handler(object);
    objects.handlers.retain(current).map(|()| handler.set(handler_handle(current)))
}

pub(crate) fn call_errhandler(handle: impl ObjectHandle, code: c_int) -> Result {
    Err(raising::programs_own(live_or_unfinished(handle)?, code))
}
