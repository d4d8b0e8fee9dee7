//! Attributes and their keys, in C's form and in Fortran's.
#![allow(unsafe_code)]

use super::properties::live;
use crate::abi::extensions::{Adapted, Attribute, Keyval, ValueForm};
use crate::abi::*;
use crate::boundary;
use crate::failure::{Result, fail};
use crate::handles::ObjectHandle;
use rankwire_objects::attributes::{CopyCallback, DeleteCallback, KeyId, Value};
use rankwire_objects::{Kind, Object, objects};
use std::mem::transmute;
use std::ptr::{from_ref, with_exposed_provenance_mut};
use std::sync::Arc;

type CopyFunction<H> = unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
type DeleteFunction<H> = unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;

/// A value, and the form in which the program gave it.
struct Stored {
    form: ValueForm,
    address: isize,
    integer: c_int,
}

impl Stored {
    fn value(address: isize, form: ValueForm) -> Value {
        Arc::new(Self { form, address, integer: address as c_int })
    }

    fn seen_as(&self, wanted: ValueForm) -> isize {
        match (wanted, self.form) {
            (ValueForm::Pointer, ValueForm::Address) => number(from_ref(&self.address)),
            (ValueForm::Pointer, ValueForm::Integer) => number(from_ref(&self.integer)),
            (ValueForm::Integer, _) => self.integer as isize,
            _ => self.address,
        }
    }
}

fn number<T>(pointer: *const T) -> isize {
    pointer.expose_provenance().cast_signed()
}

fn pointer(number: isize) -> *mut c_void {
    with_exposed_provenance_mut(number.cast_unsigned())
}

/// # Safety
/// `function` is a [`CopyFunction`], or `MPI_COMM_DUP_FN`.
unsafe extern "C" fn call_copy(function: usize, of: &Attribute, copy: &mut isize, is_copied: &mut c_int) -> c_int {
    if function == COMM_DUP_FN {
        (*copy, *is_copied) = (of.value, 1);
        return SUCCESS;
    }
    // SAFETY: the caller's promise, and the program gave the function for just this call.
    unsafe {
        let function = transmute::<usize, CopyFunction<u64>>(function);
        function(of.object, of.key, pointer(of.state), pointer(of.value), (&raw mut *copy).cast(), is_copied)
    }
}

/// # Safety
/// `function` is a [`DeleteFunction`].
unsafe extern "C" fn call_delete(function: usize, of: &Attribute) -> c_int {
    // SAFETY: the caller's promise, and the program gave the function for just this call.
    unsafe {
        transmute::<usize, DeleteFunction<u64>>(function)(of.object, of.key, pointer(of.value), pointer(of.state))
    }
}

fn callbacks<H: ObjectHandle>(keyval: &Keyval, key: c_int) -> (CopyCallback, Option<DeleteCallback>) {
    let &Keyval { form, copy, delete, state } = keyval;
    let describe = move |object: Object, value: &Value| {
        let value = value.downcast_ref::<Stored>().map_or(0, |stored| stored.seen_as(form));
        Attribute { object: H::of(object).to_bits(), key, value, state }
    };
    let on_copy = move |object, value: &Value| {
        if copy.function == 0 {
            return Ok(None);
        }
        let (original, mut copied, mut flag) = (describe(object, value), 0, 0);
        // SAFETY: the adapter was made for this function.
        match unsafe { (copy.adapter)(copy.function, &original, &mut copied, &mut flag) } {
            SUCCESS if flag == 0 => Ok(None),
            // It keeps its form, and so the address of Fortran's value that C was given stays valid.
            SUCCESS if copied == original.value => Ok(Some(value.clone())),
            SUCCESS => Ok(Some(Stored::value(copied, form))),
            code => fail!(code, "the copy callback of attribute key {key} returned {code}"),
        }
    };
    // SAFETY: as above.
    let on_delete =
        move |object, value: &Value| match unsafe { (delete.adapter)(delete.function, &describe(object, value)) } {
            SUCCESS => Ok(()),
            code => fail!(code, "the delete callback of attribute key {key} returned {code}"),
        };
    (Box::new(on_copy), (delete.function != 0).then(|| Box::new(on_delete) as DeleteCallback))
}

pub(crate) fn create_keyval<H: ObjectHandle>(
    copy: Option<CopyFunction<H>>,
    delete: Option<DeleteFunction<H>>,
    key: &Cell<c_int>,
    extra_state: *mut c_void,
) -> Result {
    let keyval = Keyval {
        form: ValueForm::Pointer,
        copy: Adapted { adapter: call_copy, function: copy.map_or(0, |copy| copy as usize) },
        delete: Adapted { adapter: call_delete, function: delete.map_or(0, |delete| delete as usize) },
        state: number(extra_state),
    };
    create_adapted_keyval::<H>(&keyval, key)
}

pub(crate) fn create_adapted_keyval<H: ObjectHandle>(keyval: &Keyval, key: &Cell<c_int>) -> Result {
    objects().keys.create(H::KIND, |number| callbacks::<H>(keyval, number)).map(|number| key.set(number))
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
    set_attr_as(handle, key, number(value), ValueForm::Pointer)
}

pub(crate) fn set_attr_as(handle: impl ObjectHandle, key: c_int, value: isize, form: ValueForm) -> Result {
    // For when Rust code finalizes. After `MPI_Finalize`, which needs a callback's error code, nothing is left to do.
    rankwire_engine::before_finalize(|| _ = boundary::enter("MPI_Finalize", Some(COMM_NULL), true, delete_at_finalize));
    let object = live(handle)?;
    let (attributes, key) = objects().attributes_and_key(object, key)?;
    attributes.set(object, key, Stored::value(value, form)).map(drop)
}

pub(crate) fn get_attr(handle: impl ObjectHandle, key: c_int, value: &Cell<*mut c_void>, flag: &Cell<c_int>) -> Result {
    flag.set(attr_as(handle, key, ValueForm::Pointer)?.map(|found| value.set(pointer(found))).is_some().into());
    Ok(())
}

pub(crate) fn attr_as(handle: impl ObjectHandle, key: c_int, form: ValueForm) -> Result<Option<isize>> {
    let object = live(handle)?;
    let (attributes, _) = objects().attributes_and_key(object, key)?;
    Ok(attributes.get::<Stored>(KeyId::Number(key)).map(|stored| stored.seen_as(form)))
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
