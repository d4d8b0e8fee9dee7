//! Attributes and their keys. A value is kept as the address that the program gave.
#![allow(unsafe_code)]

use super::properties::live;
use crate::abi::*;
use crate::boundary;
use crate::failure::{Result, fail};
use crate::handles::ObjectHandle;
use rankwire_objects::attributes::{CopyCallback, DeleteCallback, KeyId, Value};
use rankwire_objects::{Kind, objects};
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::Arc;

type CopyFunction<H> = unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
type DeleteFunction<H> = unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;

fn address(value: &Value) -> *mut c_void {
    pointer(value.downcast_ref().copied().unwrap_or(0))
}

fn copy_callback<H: ObjectHandle>(function: Option<CopyFunction<H>>, key: c_int, state: usize) -> CopyCallback {
    Box::new(move |object, value| {
        let Some(function) = function else { return Ok(None) };
        if function as usize == COMM_DUP_FN {
            return Ok(Some(value.clone()));
        }
        let (mut copy, mut flag) = (0_usize, 0);
        // SAFETY: the program gave this function for just this call.
        match unsafe { function(H::of(object), key, pointer(state), address(value), (&raw mut copy).cast(), &mut flag) }
        {
            SUCCESS => Ok((flag != 0).then(|| Arc::new(copy) as Value)),
            code => fail!(code, "the copy callback of attribute key {key} returned {code}"),
        }
    })
}

fn delete_callback<H: ObjectHandle>(function: DeleteFunction<H>, key: c_int, state: usize) -> DeleteCallback {
    // SAFETY: the program gave this function for just this call.
    Box::new(move |object, value| match unsafe { function(H::of(object), key, address(value), pointer(state)) } {
        SUCCESS => Ok(()),
        code => fail!(code, "the delete callback of attribute key {key} returned {code}"),
    })
}

pub(crate) fn create_keyval<H: ObjectHandle>(
    copy: Option<CopyFunction<H>>,
    delete: Option<DeleteFunction<H>>,
    key: &Cell<c_int>,
    extra_state: *mut c_void,
) -> Result {
    let state = extra_state.expose_provenance();
    let callbacks = |key| (copy_callback(copy, key, state), delete.map(|delete| delete_callback(delete, key, state)));
    objects().keys.create(H::KIND, callbacks).map(|number| key.set(number))
}

fn free_keyval(kind: Kind, key: &Cell<c_int>) -> Result {
    objects().keys.free(kind, key.get()).map(|()| key.set(KEYVAL_INVALID))
}

pub(crate) fn comm_free_keyval(key: &Cell<c_int>) -> Result {
    free_keyval(Kind::Communicator, key)
}

pub(crate) fn type_free_keyval(key: &Cell<c_int>) -> Result {
    free_keyval(Kind::Datatype, key)
}

pub(crate) fn win_free_keyval(key: &Cell<c_int>) -> Result {
    free_keyval(Kind::Window, key)
}

pub(crate) fn set_attr(handle: impl ObjectHandle, key: c_int, value: *mut c_void) -> Result {
    // For when Rust code finalizes. After `MPI_Finalize`, which needs a callback's error code, nothing is left to do.
    rankwire_engine::before_finalize(|| _ = boundary::enter("MPI_Finalize", Some(COMM_NULL), true, delete_at_finalize));
    let object = live(handle)?;
    let (attributes, key) = objects().attributes_and_key(object, key)?;
    attributes.set(object, key, Arc::new(value.expose_provenance())).map(drop)
}

pub(crate) fn get_attr(handle: impl ObjectHandle, key: c_int, value: &Cell<*mut c_void>, flag: &Cell<c_int>) -> Result {
    let object = live(handle)?;
    let (attributes, _) = objects().attributes_and_key(object, key)?;
    let found = attributes.get::<usize>(KeyId::Number(key));
    flag.set(found.inspect(|address| value.set(pointer(**address))).is_some().into());
    Ok(())
}

pub(crate) fn delete_attr(handle: impl ObjectHandle, key: c_int) -> Result {
    let object = live(handle)?;
    let (attributes, _) = objects().attributes_and_key(object, key)?;
    attributes.delete(object, KeyId::Number(key)).map(drop)
}

/// The first step of `MPI_Finalize`, which libraries rely on to clean up while MPI still works.
pub(crate) fn delete_at_finalize() -> Result {
    [COMM_SELF, COMM_WORLD].map(ObjectHandle::object).into_iter().try_for_each(|comm| {
        let attributes = objects().record(comm).attributes.clone();
        attributes.delete_all(comm).map_err(|failure| failure.on(comm))
    })
}
