//! Attributes, whose values are integers in Fortran.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on the program's arguments, or calls its function")]

use super::read;
use crate::abi::{Abi, Meaning, Object};
use crate::arguments::{Output, Plain, Pointer};
use crate::c::{AttributeValue, Values};
use crate::engine::EXTENSIONS;
use rankwire_abi::extensions::{Adapted, Attribute, Keyval, ValueForm};
use rankwire_abi::*;
use std::mem::transmute;
use std::ptr::null_mut;

/// The type of a value or a state: a default integer in MPI-1's calls, and else one the size of an address.
pub trait Integer: Copy + Default {
    const FORM: ValueForm;

    fn narrow(value: isize) -> Self;
    fn widen(self) -> isize;
}

macro_rules! integers {
    ($($type:ty: $form:ident),*) => {$(
        impl Integer for $type {
            const FORM: ValueForm = ValueForm::$form;

            fn narrow(value: isize) -> Self {
                value as Self
            }

            fn widen(self) -> isize {
                self as isize
            }
        }
    )*};
}

integers!(c_int: Integer, i64: Address);

/// The object, the key, the state and the value, as variables that a callback may even write.
fn variables<A: Abi, H: Object, I: Integer>(of: &Attribute) -> (c_int, c_int, I, I) {
    (A::integer_of(H::from_bits(of.object)), of.key, I::narrow(of.state), I::narrow(of.value))
}

unsafe extern "C" fn call_copy<A: Abi, H: Object, I: Integer>(
    function: usize,
    of: &Attribute,
    copy: &mut isize,
    flag: &mut c_int,
) -> c_int {
    let function: unsafe extern "C" fn(&mut c_int, &mut c_int, &mut I, &mut I, &mut I, &mut c_int, &mut c_int) =
        unsafe { transmute(function) };
    let ((mut object, mut key, mut state, mut value), mut copied, mut code) =
        (variables::<A, H, I>(of), I::default(), SUCCESS);
    unsafe { function(&mut object, &mut key, &mut state, &mut value, &mut copied, flag, &mut code) };
    *copy = copied.widen();
    A::value_to_standard(Meaning::Error, code)
}

unsafe extern "C" fn call_delete<A: Abi, H: Object, I: Integer>(function: usize, of: &Attribute) -> c_int {
    let function: unsafe extern "C" fn(&mut c_int, &mut c_int, &mut I, &mut I, &mut c_int) =
        unsafe { transmute(function) };
    let ((mut object, mut key, mut state, mut value), mut code) = (variables::<A, H, I>(of), SUCCESS);
    unsafe { function(&mut object, &mut key, &mut value, &mut state, &mut code) };
    A::value_to_standard(Meaning::Error, code)
}

pub unsafe fn create_keyval<A: Abi, H: Object, I: Integer>(
    call: &'static CStr,
    copy: Pointer,
    delete: Pointer,
    key: Pointer,
    state: Pointer,
) -> c_int {
    let keyval = Keyval {
        form: I::FORM,
        copy: Adapted { adapter: call_copy::<A, H, I>, function: copy.expose_provenance() },
        delete: Adapted { adapter: call_delete::<A, H, I>, function: delete.expose_provenance() },
        state: unsafe { read::<I>(state) }.widen(),
    };
    let mut key = unsafe { Output::new(Values::<A>::of(Meaning::Keyval), key) };
    A::code(unsafe { (EXTENSIONS.create_keyval)(call.as_ptr(), H::KIND, &keyval, key.pointer().cast()) })
}

unsafe fn object_and_key<A: Abi, H: Object>(object: Pointer, key: Pointer) -> (u64, c_int) {
    unsafe { (A::handle_of::<H>(read(object)).to_bits(), A::value_to_standard(Meaning::Keyval, read(key))) }
}

pub unsafe fn set_attr<A: Abi, H: Object, I: Integer>(
    call: &'static CStr,
    object: Pointer,
    key: Pointer,
    value: Pointer,
) -> c_int {
    let ((object, key), value) = unsafe { (object_and_key::<A, H>(object, key), read::<I>(value)) };
    A::code(unsafe { (EXTENSIONS.set_attr)(call.as_ptr(), H::KIND, object, key, value.widen(), I::FORM) })
}

pub unsafe fn get_attr<A: Abi, H: Object, I: Integer>(
    call: &'static CStr,
    object: Pointer,
    given_key: Pointer,
    value: Pointer,
    flag: Pointer,
) -> c_int {
    let ((object, key), mut found, mut is_found) = (unsafe { object_and_key::<A, H>(object, given_key) }, 0, 0);
    // C is given a predefined value by its address.
    let mut address: Pointer = null_mut();
    let (place, is_set) = ((&raw mut address).cast(), (&raw mut is_found).cast());
    let code = match key {
        TAG_UB..=UNIVERSE_SIZE if H::TYPE_INDEX == CommHandle::TYPE_INDEX => unsafe {
            call!("rankwire_MPI_Comm_get_attr" => c_int, u64 = object, c_int = key, Pointer = place, Pointer = is_set)
        },
        WIN_BASE..=WIN_MODEL if H::TYPE_INDEX == WinHandle::TYPE_INDEX => unsafe {
            call!("rankwire_MPI_Win_get_attr" => c_int, u64 = object, c_int = key, Pointer = place, Pointer = is_set)
        },
        _ => unsafe { (EXTENSIONS.get_integer_attr)(call.as_ptr(), H::KIND, object, key, &mut found, &mut is_found) },
    };
    if code == SUCCESS && is_found != 0 {
        let found = match key {
            WIN_BASE => address.expose_provenance().cast_signed(),
            _ if address.is_null() => found,
            WIN_SIZE => unsafe { read(address) },
            _ => unsafe { read::<c_int>(AttributeValue::<A>::of(read(given_key)).up(address)).widen() },
        };
        unsafe { value.cast::<I>().write(I::narrow(found)) };
    }
    unsafe { flag.cast::<c_int>().write(is_found) };
    A::code(code)
}
