//! The other calls that take a program's procedures, and the adapters that call those.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on the program's arguments, or calls its procedure")]

use super::{Handles, Length, Terminated, read};
use crate::abi::{Abi, Kind, Object, Special};
use crate::arguments::{Output, Pointer};
use crate::c::{Count, Functions, Register, register_adapters, with_own_code};
use crate::engine::EXTENSIONS;
use rankwire_abi::extensions::{Adapted, UserOperation};
use rankwire_abi::*;
use std::mem::transmute;

/// Runs `create` with a place for a new handle, which Fortran is given if that succeeds.
unsafe fn created<A: Abi, H: Kind>(place: Pointer, create: impl FnOnce(&mut H) -> c_int) -> c_int {
    let mut new = H::PREDEFINED[0].0;
    let code = create(&mut new);
    if code == SUCCESS {
        unsafe { place.cast::<c_int>().write(A::integer_of(new)) };
    }
    A::code(code)
}

pub unsafe fn create_errhandler<A: Abi, H: Object>(call: &'static CStr, function: Pointer, new: Pointer) -> c_int {
    unsafe extern "C-unwind" fn adapter<A: Abi, H: Object>(function: usize, object: u64, code: &mut c_int) {
        let function: unsafe extern "C-unwind" fn(&mut c_int, &mut c_int) = unsafe { transmute(function) };
        with_own_code::<A>(code, |code| unsafe { function(&mut A::integer_of(H::from_bits(object)), code) });
    }

    let function = Adapted { adapter: adapter::<A, H> as _, function: function.expose_provenance() };
    unsafe { created::<A, _>(new, |new| (EXTENSIONS.create_errhandler)(call.as_ptr(), H::KIND, function, new)) }
}

pub unsafe fn op_create<A: Abi, C: Count>(
    call: &'static CStr,
    function: Pointer,
    commute: Pointer,
    new: Pointer,
) -> c_int {
    unsafe extern "C" fn adapter<A: Abi, C: Count>(
        function: usize,
        input: Pointer,
        inout: Pointer,
        count: i64,
        datatype: DatatypeHandle,
    ) {
        let function: unsafe extern "C" fn(Pointer, Pointer, &mut C, &mut c_int) = unsafe { transmute(function) };
        unsafe { function(input, inout, &mut C::new(count), &mut A::integer_of(datatype)) };
    }

    let function = Adapted { adapter: adapter::<A, C> as _, function: function.expose_provenance() };
    let operation =
        UserOperation { function, max_count: C::MAX, is_commutative: unsafe { read::<c_int>(commute) } != 0 };
    unsafe { created::<A, _>(new, |new| (EXTENSIONS.create_op)(call.as_ptr(), operation, new)) }
}

/// Calls the procedure at an address with these arguments and `ierror`, and gives that.
macro_rules! call_procedure {
    ($address:expr $(, $argument:expr => $type:ty)*) => {{
        let mut code = SUCCESS;
        unsafe { transmute::<usize, unsafe extern "C" fn($($type,)* &mut c_int)>($address)($($argument,)* &mut code) };
        code
    }};
}

/// The procedures are given the program's own variable as their state, and may change it. `start` is C's function.
pub unsafe fn grequest_start<A: Abi>(
    start: Register,
    query: Pointer,
    free: Pointer,
    cancel: Pointer,
    state: Pointer,
    request: Pointer,
) -> c_int {
    unsafe extern "C" fn on_query(&Functions([query, ..], state): &Functions, status: Pointer) -> c_int {
        call_procedure!(query, state => Pointer, status => Pointer)
    }

    unsafe extern "C" fn on_free(functions: Box<Functions>) -> c_int {
        call_procedure!(functions.0[1], functions.1 => Pointer)
    }

    unsafe extern "C" fn on_cancel(&Functions([.., cancel], state): &Functions, mut complete: c_int) -> c_int {
        call_procedure!(cancel, state => Pointer, &mut complete => &mut c_int)
    }

    let functions = Functions([query, free, cancel].map(Pointer::expose_provenance), state).into_state();
    let mut request = unsafe { Output::new(Handles::<A, RequestHandle>::NEW, request) };
    let code = unsafe { start(on_query as _, on_free as _, on_cancel as _, functions, request.pointer()) };
    if code != SUCCESS {
        drop(unsafe { Box::from_raw(functions.cast::<Functions>()) });
    }
    code
}

pub unsafe fn register_datarep<A: Abi, C: Count>(
    register: Register,
    name: Pointer,
    read_function: Pointer,
    write_function: Pointer,
    extent_function: Pointer,
    state: Pointer,
    name_length: Length,
) -> c_int {
    unsafe extern "C" fn on_conversion<A: Abi, C: Count, const WHICH: usize>(
        memory: Pointer,
        datatype: A::Word<DatatypeHandle>,
        mut count: C,
        file: Pointer,
        mut position: i64,
        &Functions(functions, mut state): &Functions,
    ) -> c_int {
        call_procedure!(functions[WHICH], memory => Pointer, &mut A::to_fortran::<DatatypeHandle>(datatype) => &mut c_int,
            &mut count => &mut C, file => Pointer, &mut position => &mut i64, &mut state => &mut Pointer)
    }

    unsafe extern "C" fn on_extent<A: Abi>(
        datatype: A::Word<DatatypeHandle>,
        extent: Pointer,
        &Functions(functions, mut state): &Functions,
    ) -> c_int {
        call_procedure!(functions[2], &mut A::to_fortran::<DatatypeHandle>(datatype) => &mut c_int, extent => Pointer,
            &mut state => &mut Pointer)
    }

    let address =
        |function| if A::is_special(Special::NoConversion, function) { 0 } else { function.expose_provenance() };
    let functions = Functions([read_function, write_function, extent_function].map(address), unsafe { read(state) });
    let adapters = [on_conversion::<A, C, 0> as _, on_conversion::<A, C, 1> as _, on_extent::<A> as _];
    unsafe { register_adapters(register, Terminated::new(name, name_length).pointer(), functions, adapters) }
}
